"""Parses a target into the tool calls that it expects."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.errors import StropError, build_unknown_name_error
from strop.base.text import decode_json, normalize_text, truncate_middle
from strop.candidates.tools import Tool, get_tool_names
from strop.datasets.examples import Example
from strop.metrics.scorers.structures import compare_json

MIN_NAME_SIMILARITY = 0.8  # a word this similar to a tool's name is a misspelling of it

_NAME_KEYS = ("name", "tool", "toolname", "function", "functionname")
_ARGUMENT_KEYS = (
    *("arguments", "input", "args", "parameters", "params", "kwargs", "inputparameters"),
    *("toolinput", "toolargs", "toolarguments"),
)
_WRAPPER_KEYS = (
    "calls",
    "toolcalls",
    "toolcall",
    "tooluse",
    "tooluses",
    "function",
    "functioncall",
)
_METADATA_KEYS = ("id", "type", "index")
_NO_CALL_NAMES = ("", "none", "null", "na", "no", "nocall", "notool", "notools", "text", "reply")
_NAME_LIST = re.compile(r"[\w.-]+( [\w.-]+){0,3}(\s*[,;]\s*[\w.-]+)*")
_CALL_SYNTAX = re.compile(r"""[\[\s]*(\{\s*['"]|[\w.]+\()|\[\s*['"]|\w+_\w+$""")
_OMITTED = ""  # among accepted values, it makes the argument optional


@dataclass(frozen=True)
class ExpectedCall:
    name: str
    arguments: dict[str, Any] | None = None  # None accepts any arguments
    has_accepted_values: bool = False  # each argument is a list of accepted values

    def select_arguments(self, actual: dict[str, Any]) -> dict[str, Any]:
        """The expected arguments, with the accepted values that are closest to `actual`."""
        arguments = self.arguments or {}
        return _select_fields(actual, arguments) if self.has_accepted_values else arguments


def refers_to_tools(target: str, tools: Sequence[Tool]) -> bool:
    """Whether `target` is meant as a call of one of `tools`, even if it is malformed."""
    if not (names := get_tool_names(tools)):
        return False
    if any(call.arguments is not None for call in _parse_calls(target, tools) or ()):
        return True
    quoted_or_called = re.findall(r"""['"]([\w.-]+)['"]|([\w.]+)\(""", target)
    words = map("".join, quoted_or_called) if _CALL_SYNTAX.match(target) else ()
    return any(_is_similar_to_tool_name(word, names) for word in (*words, *_split_names(target)))


def parse_tool_targets(
    examples: Sequence[Example], tools: Sequence[Tool]
) -> dict[str, list[ExpectedCall]]:
    """The calls that each distinct target expects. Plain text expects none.

    Raises `StropError` for an unknown tool or a malformed call, which must not pass for plain text.
    """
    names = get_tool_names(tools)
    targets = dict.fromkeys(example.target for example in examples)
    parsed = {target: _parse_calls(target, tools) for target in targets}
    has_bare_names = any(calls and _split_names(target) for target, calls in parsed.items())
    for example in examples:
        target, calls = example.target, parsed[example.target]
        if calls is None and _normalize_name(target) in _NO_CALL_NAMES:
            continue
        if calls is None and _CALL_SYNTAX.match(target):
            raise StropError(
                f"The target {truncate_middle(target, 60)!r} in row {example.number} "
                "is no call of a tool. "
                'Write it as {"name": "TOOL", "arguments": {…}}, or a list of those. '
                "If the targets are not tool calls, name another --metric."
            )
        used_names = [call.name for call in calls or ()]
        if calls is None:
            # Among bare tool names, any other single word is a name too.
            is_name = has_bare_names and re.fullmatch(r"[\w-]+", target)
            words = _split_names(target)
            used_names = (
                words if is_name or any(_is_similar_to_tool_name(w, names) for w in words) else []
            )
        for name in used_names:
            if names and _resolve_name(name, names) not in names:
                error = build_unknown_name_error(f"tool in row {example.number}:", name, names)
                raise StropError(
                    f"{error} Write 'none' for no call. "
                    "If the targets are not tool calls, name another --metric."
                )
    return {target: calls or [] for target, calls in parsed.items()}


def _parse_calls(target: str, tools: Sequence[Tool]) -> list[ExpectedCall] | None:
    """None unless `target` is JSON of calls, or a list of the names of `tools`."""
    if target[:1] in ("{", "["):
        return _parse_json_calls(_decode_json(target), tools)
    return _parse_json_calls(words, tools) if (words := _split_names(target)) else None


def _parse_json_calls(value: Any, tools: Sequence[Tool]) -> list[ExpectedCall] | None:
    names = get_tool_names(tools)
    if isinstance(value, list):
        parts = [_parse_json_calls(item, tools) for item in value]
        return None if None in parts else [call for part in parts for call in part or ()]
    if isinstance(value, str):
        return [ExpectedCall(name)] if (name := _resolve_name(value, names)) in names else None
    if not isinstance(value, dict):
        return None
    if len(value) == 1:  # {"TOOL": {ARGUMENTS}}
        [(key, arguments)] = value.items()
        if (name := _resolve_name(key, names)) in names and isinstance(arguments, dict):
            return [ExpectedCall(name, arguments, _has_accepted_values(name, arguments, tools))]
    fields = {_normalize_name(key): field for key, field in value.items()}
    for key in _WRAPPER_KEYS:
        if isinstance(fields.get(key), dict | list):
            return _parse_json_calls(fields[key], tools)
    name_key = next((key for key in _NAME_KEYS if isinstance(fields.get(key), str)), None)
    if name_key is None:
        return None
    name = _resolve_name(fields[name_key], names)
    for key in _ARGUMENT_KEYS:
        if key in fields:
            arguments = _decode_json(fields[key] or {})
            return [ExpectedCall(name, arguments)] if isinstance(arguments, dict) else None
    is_name_only = fields.keys() <= {name_key, *_METADATA_KEYS}
    return [ExpectedCall(name)] if is_name_only and name in names else None


def _has_accepted_values(name: str, arguments: dict[str, Any], tools: Sequence[Tool]) -> bool:
    """Whether every argument is nested in one more list than the tool's schema declares."""
    function = next(t["function"] for t in tools if t.get("function", {}).get("name") == name)
    schemas = (function.get("parameters") or {}).get("properties") or {}

    def is_accepted_list(values: Any, schema: Any) -> bool:
        if not (isinstance(values, list) and values):
            return False
        is_array = isinstance(schema, dict) and any(
            "array" in str(variant.get("type")) for variant in (schema, *schema.get("anyOf", ()))
        )
        return not is_array or all(isinstance(v, list) or v in (_OMITTED, None) for v in values)

    return all(is_accepted_list(values, schemas.get(key)) for key, values in arguments.items())


def _select_fields(actual: dict[str, Any], accepted: dict[str, list[Any]]) -> dict[str, Any]:
    selected = {}
    for key, values in accepted.items():
        if actual.get(key) is not None or _OMITTED not in values:
            options = [_select_nested_fields(actual.get(key), value) for value in values]
            selected[key] = max(
                options, key=lambda option: compare_json(actual.get(key), option)[0]
            )
    return selected


def _select_nested_fields(actual: Any, value: Any) -> Any:
    """An accepted value that is an object may list accepted values for its own fields."""
    if isinstance(value, list) and isinstance(actual, list) and len(value) == len(actual):
        return list(map(_select_nested_fields, actual, value, strict=True))
    is_nested = isinstance(value, dict) and all(isinstance(v, list) and v for v in value.values())
    if is_nested and isinstance(actual, dict) and actual != value:
        return _select_fields(actual, value)
    return value


def _split_names(target: str) -> list[str]:
    return re.split(r"\s*[,;]\s*", target) if _NAME_LIST.fullmatch(target) else []


def _resolve_name(name: str, names: Sequence[str]) -> str:
    """The only one of `names` that equals `name` apart from case and separators, or else `name`."""
    matches = [
        tool_name for tool_name in names if _normalize_name(tool_name) == _normalize_name(name)
    ]
    return matches[0] if len(matches) == 1 else name


def _is_similar_to_tool_name(word: str, names: Sequence[str]) -> bool:
    normalized_names = list(map(_normalize_name, names))
    return bool(
        difflib.get_close_matches(_normalize_name(word), normalized_names, 1, MIN_NAME_SIMILARITY)
    )


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize_text(name))


def _decode_json(value: Any) -> Any:
    """The JSON that a string contains, or None if it is invalid. Any other value is unchanged."""
    try:
        return decode_json(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        return None
