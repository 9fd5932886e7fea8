"""A model's tool calls, and their JSON form in a response or a target."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.text import decode_json

NOT_A_CALL = "Text, and no call of a tool: "

_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any  # by name, unless the model wrote invalid JSON
    id: str = ""


def serialize_tool_calls(calls: Sequence[Mapping[str, Any]]) -> str:
    """Returns the name and arguments of each of `calls` as JSON, for scoring."""
    decoded_calls = [
        {**call, "arguments": _try_decode_json(call.get("arguments", {}))} for call in calls
    ]
    return json.dumps(
        decoded_calls[0] if len(decoded_calls) == 1 else {"calls": decoded_calls},
        ensure_ascii=False,
    )


def escape_tool_call_text(text: str) -> str:
    """Returns `text`, with a prefix if it parses as a call, since text would run no tool."""
    return NOT_A_CALL + text if parse_tool_calls(text) else text


def parse_tool_calls(text: str) -> list[ToolCall]:
    """Returns the calls in `text`, in any provider's format. Empty if it has anything else."""
    value = _try_decode_json(text) if text.lstrip()[:1] in ("{", "[") else None
    if isinstance(value, dict):
        value = value.get("calls") or value.get("tool_calls") or [value]
    calls = list(map(_parse_tool_call, value)) if isinstance(value, list) else []
    return [call for call in calls if call] if all(calls) else []


def _parse_tool_call(item: Any) -> ToolCall | None:
    item = item.get("function", item) if isinstance(item, dict) else None
    if not (isinstance(item, dict) and isinstance(name := item.get("name", item.get("tool")), str)):
        return None
    matches = (
        ToolCall(name, _try_decode_json(item[key] or {})) for key in _ARGUMENT_KEYS if key in item
    )
    return next(matches, None)


def _try_decode_json(value: Any) -> Any:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return decode_json(value)
    return value
