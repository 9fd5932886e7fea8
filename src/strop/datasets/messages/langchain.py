"""LangChain's messages, as LangSmith exports them: serialized, stored or dumped."""

from typing import Any

from strop.datasets.messages.parts import JsonObject

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "function", "chat")


def unwrap_envelope(value: JsonObject) -> Any:
    """Returns the first generation's message if `value` is an `LLMResult`, and otherwise None."""
    match value.get("generations"):
        case [[dict(generation), *_]] | [dict(generation), *_]:
            fields = generation.get("kwargs", generation)
            if isinstance(fields, dict) and (fields.get("message") or "text" in fields):
                return fields.get("message") or {"type": "ai", "content": fields["text"]}
    return None


def translate_message(message: JsonObject) -> JsonObject | None:
    """Returns `message` with `role`, `content` and `tool_calls`, or None for another dialect."""
    match message:
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)}:
            return _translate_fields(class_name, fields)
        case {"type": str(message_type), "data": dict(fields)}:
            return _translate_fields(message_type, fields)
        case {"type": str(message_type), "content": _}:
            return _translate_fields(message_type, message)
    return None


def _translate_fields(class_name: str, fields: JsonObject) -> JsonObject | None:
    message_type = class_name.lower().removesuffix("chunk").removesuffix("message")
    if message_type not in _MESSAGE_TYPES or "content" not in fields:
        return None
    if message_type == "chat" and "role" not in fields:
        return None
    calls = fields.get("tool_calls")
    match fields.get("additional_kwargs"):
        case {"tool_calls": list(provider_calls)} if not calls:
            calls = provider_calls
        case {"function_call": dict(function)} if not calls:
            calls = [{"function": function}]
    return fields | {"role": fields.get("role") or message_type, "tool_calls": calls}
