"""OpenInference's `llm.input_messages` and `llm.output_messages`, as Phoenix exports them.

Keys are either dotted (`message.role`) or nested (`{"message": {"role": ...}}`).
"""

from typing import Any

from strop.datasets.messages.parts import JsonObject, build_image_part, build_text_part


def translate_message(message: JsonObject) -> JsonObject | None:
    """Returns `message` with `role`, `content` and `tool_calls`, or None for another dialect."""
    fields = _select_fields(message, "message")
    if "role" not in fields:
        return None
    calls = [_translate_tool_call(call) for call in fields.get("tool_calls") or ()]
    if name := fields.get("function_call_name"):
        calls.append({"name": name, "arguments": fields.get("function_call_arguments_json")})
    content = fields.get("contents") or fields.get("content")
    return fields | {"content": content, "tool_calls": calls}


def translate_part(part: JsonObject) -> list[JsonObject] | None:
    """Returns the canonical parts for `part`, or None if it is not a `message_content`."""
    fields = _select_fields(part, "message_content")
    image = _select_fields(fields, "image")
    if isinstance(url := _select_fields(image, "image").get("url") or image.get("url"), str):
        return [build_image_part(url)]
    match fields:
        case {"type": "reasoning"}:
            return []
        case {"text": str(text)}:
            return [build_text_part(text)]
    return None


def _translate_tool_call(call: Any) -> Any:
    fields = _select_fields(call, "tool_call") if isinstance(call, dict) else {}
    if not fields:
        return call
    return {"id": fields.get("id"), "function": _select_fields(fields, "function")}


def _select_fields(value: JsonObject, prefix: str) -> JsonObject:
    """Returns the fields under `prefix`, whether their keys are dotted or nested."""
    if isinstance(nested := value.get(prefix), dict):
        return nested
    start = f"{prefix}."
    return {key.removeprefix(start): item for key, item in value.items() if key.startswith(start)}
