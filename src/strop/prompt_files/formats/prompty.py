"""Microsoft's .prompty: front matter, then a Jinja template whose lines name the roles."""

import functools
from typing import Any

from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES
from strop.candidates.templates.prompty import ROLE_LINE
from strop.prompt_files.formats.alignment import align_messages
from strop.prompt_files.formats.prompty_settings import (
    find_prompty_settings,
    locate_prompty_option,
    resolve_file_references,
)
from strop.prompt_files.formats.text import (
    parse_front_matter,
    read_jinja_file,
    set_front_matter_value,
)
from strop.prompt_files.literal import build_unquoted_literal
from strop.prompt_files.source import Messages, PromptSource, Splice, UnrepresentableEditError


def read_prompty(file_name: str, text: str, _: str) -> PromptSource:
    """Returns the messages and settings in `text`. Raises `StropError` if they are invalid."""
    settings, start = parse_front_matter(file_name, text)
    if "mustache" in str(settings.get("template", "")).lower():
        raise StropError(
            f"{file_name} is a Mustache template, which Strop cannot render. Use Jinja."
        )
    settings = resolve_file_references(file_name, settings)
    turns = _find_turns(text, start)
    messages: Messages = [
        {"role": role, "content": text[body_start:body_end]}
        for role, _, body_start, body_end in turns
    ]

    def compute_splices(new: Messages) -> list[Splice]:
        old_indexes, changes, offset = align_messages(messages, new), list[Splice](), None
        for message, old_index in zip(new, old_indexes, strict=True):
            if old_index is not None:
                _, _, begin, offset = turns[old_index]
                changes += build_unquoted_literal(text, begin, offset).compute_splices(
                    message["content"]
                )
            elif offset is None:
                raise UnrepresentableEditError
            else:
                changes.append((offset, offset, f"\n\n{message['role']}:\n{message['content']}"))
        deleted_turns = (
            turn for old_index, turn in enumerate(turns) if old_index not in old_indexes
        )
        return changes + [(line, end, "") for _, line, _, end in deleted_turns]

    model = settings.get("model")
    is_version_2 = isinstance(model, dict) and bool(model.keys() & {"id", "options"})
    return PromptSource(
        messages,
        "prompty",
        find_prompty_settings(file_name, settings),
        _get_defaults(settings),
        splices=compute_splices,
        set_value=functools.partial(set_front_matter_value, text),
        locate_param=locate_prompty_option if is_version_2 else None,
    )


def read_jinja(file_name: str, text: str, key: str) -> PromptSource:
    """Reads `text` as prompty if it starts with a role line, as in promptflow, else as Jinja."""
    return (read_prompty if ROLE_LINE.match(text.lstrip()) else read_jinja_file)(
        file_name, text, key
    )


def _find_turns(text: str, start: int) -> list[tuple[str, int, int, int]]:
    """Each turn's role, the start of its role's line, and the start and end of its text.

    A role's line inside a loop or a condition stays in the text, since it depends on the row.
    """
    turns, role, line = [], "system", start
    start += len(text[start:]) - len(text[start:].lstrip())
    for match in [*ROLE_LINE.finditer(text, start), None]:
        body = text[start : match.start() if match else None]
        if match and SYNTAXES["prompty"].find_syntax_error(body):
            continue
        if body.strip():
            begin = start + len(body) - len(body.lstrip("\n"))
            turns.append((role, line, begin, start + len(body.rstrip("\n"))))
        if match:
            role, line, start = match[1].lower(), match.start(), match.end()
    return turns


def _get_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the inputs' defaults, without sample values, which the application never sends."""
    inputs = settings.get("inputs") or {}
    if isinstance(inputs, list):
        inputs = {item.get("name"): item for item in inputs if isinstance(item, dict)}
    definitions = inputs.items() if isinstance(inputs, dict) else ()
    return {k: v["default"] for k, v in definitions if isinstance(v, dict) and "default" in v}
