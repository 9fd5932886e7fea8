"""OpenAI's Chat Completions messages, and the items of its Responses API."""

from typing import Any

from strop.datasets.messages.parts import (
    JsonObject,
    MessageFormatError,
    build_call_part,
    build_image_part,
    build_result_part,
    build_text_part,
)


def unwrap_envelope(value: JsonObject) -> Any:
    """Returns the first choice's message if `value` is a completion, and otherwise None."""
    match value:
        case {"choices": [{"message": dict(message)}, *_]}:
            return message
    return None


def translate_message(message: JsonObject) -> JsonObject | None:
    """Returns `message` with `role` and `content` or `tool_calls`, or None for another dialect."""
    match message:
        case {"type": "function_call" | "function_call_output", "call_id": _}:
            is_call = message["type"] == "function_call"
            return {"role": "assistant" if is_call else "tool", "content": [message]}
        case {"type": "reasoning", "summary": list()}:
            return {"role": "assistant", "content": [message]}
        case {"role": "assistant", "audio": dict(audio)} if not message.get("content"):
            return message | {"content": [{"type": "audio", "audio": audio}]}  # refused as a part
        case {"role": _, "function_call": dict(function)}:
            return message | {"tool_calls": [{"function": function}]}
        case {"role": _, "refusal": str(refusal)} if not message.get("content"):
            return message | {"content": refusal}
        case {"role": _, "content": _} | {"role": _, "tool_calls": list()}:
            return message
    return None


def translate_part(part: JsonObject) -> list[JsonObject] | None:
    """Returns the canonical parts for `part`, or None if it is not a supported part or item."""
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return [build_text_part(text)]
        case {"type": "refusal", "refusal": str(text)}:
            return [build_text_part(text)]
        case {"type": "image_url", "image_url": {"url": str(url)} as image}:
            return [build_image_part(url, image.get("detail"))]
        case {"type": "image_url" | "input_image", "image_url": str(url)}:
            return [build_image_part(url, part.get("detail"))]
        # Hugging Face chat templates extend Chat Completions with this part.
        case {"type": "image", "image": str(url)} | {"type": "image", "url": str(url)}:
            return [build_image_part(url)]
        case {"type": "function_call", "call_id": call_id, "name": str(name)}:
            return [build_call_part(call_id, name, part.get("arguments"))]
        case {"type": "function_call_output", "call_id": call_id, "output": output}:
            return [build_result_part(call_id, None, output)]
        case {"type": "reasoning"}:
            return []
    return None


def translate_tool_call(call: Any) -> JsonObject:
    """Translates an item of `tool_calls`, with or without the `function` wrapper.

    Raises:
        MessageFormatError: The item has no function name, or no arguments under a known key.
    """
    match call:
        case {"function": {"name": str(name)} as function}:
            return build_call_part(call.get("id"), name, function.get("arguments"))
        case {"name": str(name), "arguments": arguments} | {"name": str(name), "args": arguments}:
            return build_call_part(call.get("id"), name, arguments)
    raise MessageFormatError("tool call", call)
