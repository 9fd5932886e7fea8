"""Text, Markdown and Jinja files. Each is one message, and may begin with YAML front matter."""

import functools
import re
from typing import Any

from strop.base.document import parse_yaml_document
from strop.prompt_files.formats.document_edit import set_document_value
from strop.prompt_files.literal import build_literal_source, build_unquoted_literal
from strop.prompt_files.settings import find_settings
from strop.prompt_files.source import KeyPath, PromptSource, UnrepresentableEditError

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:#.*\n|\s*\n)*[\w-]+:(?:.*\n)*?)---[ \t]*(?:\n|\Z)")


def parse_front_matter(file_name: str, text: str) -> tuple[dict[str, Any], int]:
    """Returns the front matter's mapping, and the offset of the body in `text`.

    Raises `StropError`, which names `file_name`, for invalid YAML.
    """
    match = _FRONT_MATTER.match(text)
    settings = (
        parse_yaml_document(f"The front matter of {file_name}", match[1]).value if match else None
    )
    return (settings, match.end()) if match and isinstance(settings, dict) else ({}, 0)


def set_front_matter_value(text: str, key_path: KeyPath, value: Any) -> str:
    """Returns `text` with `value` at `key_path` of its front matter.

    Raises `UnrepresentableEditError` if it has no front matter.
    """
    if not (match := _FRONT_MATTER.match(text)):
        raise UnrepresentableEditError
    updated = set_document_value(match[1], parse_yaml_document("", match[1]), key_path, value)
    return text[: match.start(1)] + updated + text[match.end(1) :]


def read_text_file(file_name: str, text: str, _: str) -> PromptSource:
    """Returns the stripped body of `text`. Raises `StropError` for invalid front matter."""
    settings, start = parse_front_matter(file_name, text)
    return _build_body_source(
        text,
        start,
        settings=find_settings(file_name, settings),
        set_value=functools.partial(set_front_matter_value, text),
        is_free_text=not settings,
    )


def read_opaque_text(file_name: str, text: str, _: str) -> PromptSource:
    """Returns the stripped body of `text`. Its front matter is skipped, and need not be valid."""
    match = _FRONT_MATTER.match(text)
    return _build_body_source(text, match.end() if match else 0)


def _build_body_source(text: str, start: int, **source_fields: Any) -> PromptSource:
    body = text[start:]
    literal = build_unquoted_literal(
        text, start + len(body) - len(body.lstrip()), max(start, len(text.rstrip()))
    )
    return build_literal_source([("", literal)], **source_fields)


def find_front_matter_span(text: str) -> tuple[int, int] | None:
    """Returns the offsets of the YAML between the delimiters of `text`, or None if it has none."""
    match = _FRONT_MATTER.match(text)
    return match.span(1) if match else None


def read_jinja_file(file_name: str, text: str, _: str) -> PromptSource:
    """Returns the exact body of `text`. Raises `StropError` for invalid front matter."""
    settings, start = parse_front_matter(file_name, text)
    return build_literal_source(
        [("", build_unquoted_literal(text, start, len(text)))],
        syntax="jinja",
        settings=find_settings(file_name, settings),
        set_value=functools.partial(set_front_matter_value, text),
    )
