"""The parts of OpenTelemetry's `gen_ai.input.messages` and `gen_ai.output.messages`.

The messages around them have `role` and `parts`, as Gemini's do.
"""

from strop.base.text import to_text
from strop.datasets.messages.parts import (
    JsonObject,
    build_call_part,
    build_image_part,
    build_inline_image_part,
    build_result_part,
    build_text_part,
    is_image_type,
)


def translate_part(part: JsonObject) -> list[JsonObject] | None:
    """Returns the canonical parts for `part`, or None if its type is not supported."""
    match part:
        case {"type": "text", "content": str(text)}:
            return [build_text_part(text)]
        case {"type": "tool_call", "name": str(name)}:
            # LangChain's standard block has the same type, and calls the arguments `args`.
            return [build_call_part(part.get("id"), name, part.get("arguments", part.get("args")))]
        # The specification has `response`. pydantic-ai follows a draft that has `result`.
        case {"type": "tool_call_response", "response": result} | {
            "type": "tool_call_response",
            "result": result,
        }:
            return [build_result_part(part.get("id"), part.get("name"), to_text(result))]
        case {"type": "uri", "modality": "image", "uri": str(url)}:
            return [build_image_part(url)]
        case {"type": "blob", "mime_type": media, "content": str(data)} if is_image_type(media):
            return [build_inline_image_part(media, data)]
    return None
