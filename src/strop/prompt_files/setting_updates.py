"""Writes the model and the parameters that were scored into a prompt file."""

import re
from collections.abc import Mapping
from typing import Any

from strop.base.errors import StropError
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.settings import KNOWN_PARAMS
from strop.prompt_files.source import MODEL, KeyPath, PromptSource, UnrepresentableEditError

# As pydantic-ai, LangChain and promptfoo write it. Ollama's `llama3:8b` has no such prefix.
_COLON_PREFIX = re.compile(r"[a-z][a-z_-]*:(?:(?:chat|messages|responses|completion):)?(?=[^\W\d])")


def update_settings(
    file: PromptFile, scored_settings: Mapping[str, Any]
) -> tuple[PromptFile, dict[str, Any]]:
    """Returns `file` with `scored_settings` in it, and the settings for which it has no key.

    Raises `StropError` if the file has another value that cannot be replaced.
    """
    unwritten: dict[str, Any] = {}
    for name, scored_value in scored_settings.items():
        setting = file.source.settings.get(name)
        is_model = name == MODEL and setting is not None
        value = format_model(scored_value, setting.value) if setting and is_model else scored_value
        if value == (setting.value if setting else None):
            continue
        try:
            file = _write_setting(file, name, value)
        except UnrepresentableEditError, StropError:
            if setting:
                raise StropError(
                    f"{file.path} sets {name} to {setting.value!r}, and that cannot be replaced by "
                    f"{value!r}: it is shared or derived. Set {name} in the file first."
                ) from None
            unwritten[name] = value
    return file, unwritten


def format_model(student: str, file_value: str) -> str:
    """Returns the model `student`, which is PROVIDER/NAME, in the notation of `file_value`."""
    provider, _, name = student.partition("/")
    if not name or file_value == name or file_value.endswith((f"/{name}", f":{name}")):
        return file_value
    if prefix := _COLON_PREFIX.match(file_value):
        return f"{prefix[0]}{name}" if prefix[0].startswith(provider) else f"{provider}:{name}"
    has_provider = "/" in file_value and ("/" not in name or file_value.startswith(f"{provider}/"))
    return student if has_provider else name


def _write_setting(file: PromptFile, name: str, value: Any) -> PromptFile:
    source = file.source
    key_path = (
        source.settings[name].key_path if name in source.settings else _locate_param(source, name)
    )
    if not (key_path and source.set_value):
        raise UnrepresentableEditError
    updated = file.replace_text(source.set_value(key_path, value))
    setting = updated.source.settings.get(name)
    is_read_back = (setting.value if setting else None) == value
    if updated.source.messages != source.messages or (
        name in (MODEL, *KNOWN_PARAMS) and not is_read_back
    ):
        raise UnrepresentableEditError
    return updated


def _locate_param(source: PromptSource, name: str) -> KeyPath:
    """The key path for a new parameter: where the format defines it, or beside another one."""
    if name == MODEL:
        return ()
    if source.locate_param:
        return source.locate_param(name)
    paths = (s.key_path for key, s in source.settings.items() if key not in (MODEL, "tools"))
    return next(((*path[:-1], name) for path in paths if path), ())
