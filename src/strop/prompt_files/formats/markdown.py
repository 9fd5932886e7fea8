"""A Markdown file: its body, or as FILE.md:NAME one string in its front matter."""

from dataclasses import replace
from typing import Any

from strop.base.errors import StropError
from strop.prompt_files.formats.structured import read_yaml
from strop.prompt_files.formats.text import find_front_matter_span, read_opaque_text, read_text_file
from strop.prompt_files.source import PromptSource, Splice


def read_markdown(file_name: str, text: str, key: str) -> PromptSource:
    """Returns the front matter's `key`, or else the body. Raises `StropError` if invalid."""
    return (_read_front_matter_string if key else read_text_file)(file_name, text, key)


def read_opaque_markdown(file_name: str, text: str, key: str) -> PromptSource:
    """Like `read_markdown`, but the front matter of `text` is parsed only for a `key`."""
    return (_read_front_matter_string if key else read_opaque_text)(file_name, text, key)


def _read_front_matter_string(file_name: str, text: str, key: str) -> PromptSource:
    if not (span := find_front_matter_span(text)):
        raise StropError(f"{file_name} has no front matter, so it has no key {key!r}.")
    offset, source = span[0], read_yaml(file_name, text[span[0] : span[1]], key)

    def compute_splices(messages: Any) -> list[Splice]:
        assert source.splices
        return [(start + offset, end + offset, new) for start, end, new in source.splices(messages)]

    return replace(source, splices=compute_splices, settings={}, set_value=None)
