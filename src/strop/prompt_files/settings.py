"""Finds the model and its parameters in a prompt file."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from strop.base.errors import StropError
from strop.prompt_files.source import MODEL, KeyPath, Setting

_CONTAINER_KEYS = (
    *("model", "parameters", "params", "options", "config", "settings", "additional_properties"),
    *("model_parameters", "model_params", "model_config", "model_settings", "model_kwargs"),
    *("generation_config", "execution_settings", "default"),
)
_INTEGER_PARAMS = ("max_tokens", "seed", "top_k")
_FLOAT_PARAMS = (
    *("temperature", "top_p", "min_p"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
KNOWN_PARAMS = (
    *_INTEGER_PARAMS,
    *_FLOAT_PARAMS,
    *("stop", "response_format", "reasoning_effort", "verbosity", "logit_bias", "service_tier"),
    *("tools", "tool_choice", "parallel_tool_calls"),
)
_ALIASES = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "allow_multiple_tool_calls": "parallel_tool_calls",
    "model_name": MODEL,
    "model_id": MODEL,
}
_REFERENCE_PREFIXES = ("${", "file://")


def find_settings(file_name: str, data: Any, prefix: KeyPath = ()) -> dict[str, Setting]:
    """Returns the model and the parameters in `data`, under their Chat Completions names.

    `prefix` is the key path of `data` in its file. Raises `StropError` for an invalid value.
    """
    if not isinstance(data, Mapping):
        return {}
    entries = {_normalize_key(str(key)): Setting(v, (*prefix, key)) for key, v in data.items()}
    settings = {
        name: _parse_param(file_name, name, entries)
        for name in KNOWN_PARAMS
        if name in entries and entries[name].value not in (None, [])
    }
    for key in (MODEL, "id", "name") if prefix[-1:] == (MODEL,) else (MODEL,):
        model = entries[key].value if key in entries else None
        if isinstance(model, str) and not model.startswith(_REFERENCE_PREFIXES):
            settings.setdefault(MODEL, entries[key])
    for container in filter(None, map(entries.get, _CONTAINER_KEYS)):
        settings |= find_settings(file_name, container.value, container.key_path)
    return settings


def parse_number(origin: str, name: str, value: Any) -> Any:
    """Returns `value` as a number if the parameter `name` takes one, and otherwise unchanged.

    Raises `StropError`, which names `origin`, if it should be a number and is not.
    """
    if value is None or name not in (*_INTEGER_PARAMS, *_FLOAT_PARAMS):
        return value
    is_integer = name in _INTEGER_PARAMS
    try:
        number = value if type(value) in (int, float) else float(str(value))
        if math.isfinite(number) and (not is_integer or number == int(number)):
            return int(number) if is_integer else number
    except ValueError, OverflowError:
        pass
    expected = "an integer" if is_integer else "a number"
    raise StropError(f"{name} in {origin} must be {expected}, got {value!r}.")


def _normalize_key(key: str) -> str:
    name = re.sub("(?<=[a-z])(?=[A-Z])|-", "_", key).lower()
    return _ALIASES.get(name, name)


def _parse_param(file_name: str, name: str, entries: Mapping[str, Setting]) -> Setting:
    value = entries[name].value
    if isinstance(value, str) and value.startswith(_REFERENCE_PREFIXES):
        raise StropError(f"{file_name} takes {name} from {value}. Put the value itself there.")
    if name == "response_format" and isinstance(value, str):
        return Setting({"type": value} | _parse_schema(file_name, entries.get("json_schema")))
    return Setting(parse_number(file_name, name, value), entries[name].key_path)


def _parse_schema(file_name: str, entry: Setting | None) -> dict[str, Any]:
    """The `json_schema` field of a response format. GitHub's prompt files store it as JSON text."""
    if not (schema := entry and entry.value):
        return {}
    try:
        return {"json_schema": json.loads(schema) if isinstance(schema, str) else schema}
    except ValueError as error:
        raise StropError(f"The jsonSchema of {file_name} is not valid JSON: {error}.") from error
