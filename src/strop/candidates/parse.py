"""Parses text or chat messages into a prompt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from strop.base import limits
from strop.base.errors import StropError, build_unknown_name_error
from strop.base.text import normalize_text
from strop.candidates.parts import Section
from strop.candidates.prompt import Prompt
from strop.candidates.sections import split_message
from strop.candidates.templates import SYNTAXES
from strop.candidates.templates.plain import double_braces
from strop.chat.messages import TextMessage

ROLES = ("system", "developer", "user", "assistant")


def convert_to_messages(source: Any, may_be_empty: bool = False) -> list[TextMessage]:
    """Returns `source`, which is a `Prompt`, a string or a message list, as messages.

    A string gets an empty role, since its role depends on whether it has an input. Raises
    `StropError` if `source` is malformed, too long, or blank without `may_be_empty`.
    """
    if isinstance(source, Prompt):
        return source.template
    messages: Any = [{"role": "", "content": source}] if isinstance(source, str) else source
    if not isinstance(messages, Sequence) or not all(
        isinstance(m, Mapping) and m.get("role") in (*ROLES, "")
        and isinstance(m.get("content"), str)
        for m in messages
    ):  # fmt: skip
        raise StropError(
            "A prompt is text, or a list of chat messages that each have "
            f"a role ({', '.join(ROLES)}) and text as content."
        )
    if not (messages and (may_be_empty or any(m["content"].strip() for m in messages))):
        raise StropError("The prompt is empty. Give one with --prompt or --prompt-file.")
    if sum(len(message["content"]) for message in messages) > limits.MAX_PROMPT_CHARS:
        raise StropError(f"The prompt is over {limits.MAX_PROMPT_CHARS:,} characters.")
    return [{"role": message["role"], "content": message["content"]} for message in messages]


def parse_prompt(
    source: Any,
    inputs: Sequence[str],
    stage: str = "",
    syntax: str = "plain",
    is_system: bool = False,
) -> Prompt:
    """Returns `source` as a prompt in the template `syntax`, or as a program's prompt `stage`.

    Those of `inputs` that have no placeholder are appended as a user message. A string with a
    placeholder is the user message, unless `is_system` and such a message follows. Raises
    `StropError` for an invalid `source`.
    """
    engine, messages = SYNTAXES[syntax], convert_to_messages(source, may_be_empty=bool(stage))
    texts = [m["content"] for m in messages]
    texts = [double_braces(text, inputs) for text in texts] if syntax == "plain" else texts
    used_inputs = [name for text in texts for name in engine.find_inputs(text, inputs)]
    unused_inputs = [name for name in inputs if name not in used_inputs and not stage]
    default_role = "user" if used_inputs and not (is_system and unused_inputs) else "system"
    sections = [
        Section(
            fragment.name,
            "".join(fragment.lines),
            message["role"] or default_role,
            turn,
            fragment.heading,
            stage,
            closing=fragment.closing,
            tags=fragment.tags,
        )
        for turn, (message, text) in enumerate(zip(messages, texts, strict=True))
        for fragment in split_message(text, lambda line: bool(engine.find_inputs(line, inputs)))
    ]
    if unused_inputs:
        has_user_message = any(section.role == "user" for section in sections)
        needs_labels = len(inputs if has_user_message else unused_inputs) > 1
        lines = (f"{normalize_text(name).capitalize()}: {{{{{name}}}}}" for name in unused_inputs)
        text = "\n".join(lines) if needs_labels else f"{{{{{unused_inputs[0]}}}}}"
        sections.append(
            Section("input", text, "user", len(messages), frozen=True, is_appended=True)
        )
    last_turn = sections[-1].turn
    # Turns of example dialogue are data, not instructions.
    has_example_turns = any(section.role == "assistant" for section in sections[:-1])
    sections = [
        replace(s, frozen=True, example=True)
        if s.role == "assistant" or (has_example_turns and s.role == "user" and s.turn < last_turn)
        else s
        for s in sections
    ]
    return Prompt(
        tuple(_deduplicate_names(sections)),
        tuple(dict.fromkeys([*used_inputs, *unused_inputs])),
        (),
        syntax,
    )


def parse_stages(
    sources: Mapping[str, Any], columns: Sequence[str], syntax: str = "plain"
) -> Prompt:
    """Returns a program's named `sources` as one prompt, whose inputs are among `columns`.

    Raises `StropError` for an invalid source.
    """
    stages = [parse_prompt(source, columns, stage, syntax) for stage, source in sources.items()]
    inputs = dict.fromkeys(name for stage in stages for name in stage.inputs)
    return Prompt(tuple(s for stage in stages for s in stage.sections), tuple(inputs), (), syntax)


def freeze_sections(prompt: Prompt, names: Iterable[str]) -> Prompt:
    """Returns `prompt` with the stages, tools, headings and tags in `names` frozen.

    Nested sections are frozen too. Raises `StropError` for a name that matches no section.
    """
    sections = list(prompt.all_sections)
    for name in names:
        normalized_name, frozen_level, has_match = (
            normalize_text(name.lstrip("# ").strip("<>")),
            0,
            False,
        )
        for index, section in enumerate(sections):
            level = len(section.heading) - len(section.heading.lstrip("#"))
            if 0 < level <= frozen_level or section.turn != sections[index - 1].turn:
                frozen_level = 0
            if section.stage != sections[index - 1].stage:
                frozen_level = 0
            aliases = (section.name, section.stage, section.heading.lstrip("#"), *section.tags)
            if is_match := normalized_name in map(normalize_text, filter(None, aliases)):
                frozen_level = frozen_level or level * (
                    normalized_name not in map(normalize_text, section.tags)
                )
            if is_match or frozen_level:
                sections[index], has_match = replace(section, frozen=True, example=False), True
        if not has_match:
            raise build_unknown_name_error(
                "section to freeze", name, (section.name for section in sections)
            )
    return prompt.replace_sections(sections)


def _deduplicate_names(sections: Iterable[Section]) -> Iterator[Section]:
    """Yields `sections` with unique names: prefixed by the stage, and numbered if repeated."""
    name_counts: Counter[str] = Counter()
    for section in sections:
        name = f"{section.stage}/{section.name}" if section.stage else section.name
        name_counts[name] += 1
        yield replace(
            section, name=name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
        )
