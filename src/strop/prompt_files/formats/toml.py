"""A text in a TOML file, as FILE.toml:NAME."""

import functools
import operator
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

lazy import tomlkit

from strop.base.errors import StropError
from strop.prompt_files.formats.yaml_text import quote_string
from strop.prompt_files.literal import Literal, build_literal_source
from strop.prompt_files.settings import find_settings
from strop.prompt_files.source import KeyPath, PromptSource, UnrepresentableEditError


def read_toml(name: str, text: str, key: str) -> PromptSource:
    """Returns the string `key` in `text`. Raises `StropError`, naming `name`, if it is absent."""
    try:
        settings, document = tomllib.loads(text), tomlkit.parse(text)
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        raise StropError(f"{name} is not valid TOML: {error}.") from error
    texts = {_join_keys(key_path): (key_path, value) for key_path, value in _list_texts(document)}
    if not texts:
        raise StropError(f"{name} has no string value.")
    if key not in texts:
        raise StropError(f"Name a text in {name}, as {name}:NAME. It has: {', '.join(texts)}.")
    key_path, value = texts[key]
    raw = value.as_string()

    def is_literal_offset(start: int) -> bool:
        changed = _parse_toml(f'{text[:start]}"\\u0000"{text[start + len(raw) :]}')
        return (key_path, "\0") in _list_texts(changed)

    start = next(
        m.start() for m in re.finditer(re.escape(raw), text) if is_literal_offset(m.start())
    )
    table = _get_container(settings, key_path)
    return build_literal_source(
        [("", _build_literal(raw, start))],
        settings=find_settings(name, settings) | find_settings(name, table, key_path[:-1]),
        set_value=functools.partial(_set_value, text),
        is_free_text=False,
    )


def _get_container(document: Any, key_path: KeyPath) -> Any:
    """Returns the table or array that contains the value at `key_path`."""
    return functools.reduce(operator.getitem, key_path[:-1], document)


def _join_keys(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def _set_value(text: str, key_path: KeyPath, value: Any) -> str:
    document: Any = tomlkit.parse(text)
    try:
        _get_container(document, key_path)[key_path[-1]] = value
    except tomlkit.exceptions.TOMLKitError as error:  # TOML has no null
        raise UnrepresentableEditError from error
    return tomlkit.dumps(document)


def _build_literal(raw: str, start: int) -> Literal:
    quote = raw[:3] if raw[:3] in ('"""', "'''") else raw[0]

    def decode_literal(encoding: str) -> Any:
        return _parse_toml(f"k = {encoding}").get("k")

    def escape_multiline_text(text: str) -> str:
        return text.replace("\\", "\\\\").replace('"""', '""\\"')

    def escape_text(text: str) -> str:
        return (
            text
            if "'" in quote
            else escape_multiline_text(text)
            if quote == '"""'
            else quote_string(text)[1:-1]
        )

    def list_encodings(text: str) -> list[str]:
        return [
            f"{quote}{escape_text(text)}{quote}",
            f'"""\n{escape_multiline_text(text)}"""',
            quote_string(text),
        ]

    margins = len(quote) + raw[len(quote) :].startswith("\n"), len(quote)
    return Literal(
        decode_literal(raw), start, raw, decode_literal, escape_text, list_encodings, margins
    )


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _list_texts(container: Any, prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each text, with its key path."""
    for key, value in container.items() if isinstance(container, Mapping) else enumerate(container):
        if isinstance(value, str):
            yield (*prefix, key), value
        elif isinstance(value, Mapping | list):
            yield from _list_texts(value, (*prefix, key))
