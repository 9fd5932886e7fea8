"""The content blocks of Anthropic's Messages API. Its text blocks are the same as OpenAI's."""

from strop.datasets.messages.parts import (
    JsonObject,
    build_call_part,
    build_image_part,
    build_inline_image_part,
    build_result_part,
)


def translate_part(part: JsonObject) -> list[JsonObject] | None:
    """Returns the canonical parts for `part`, or None if it is not a supported content block."""
    match part:
        case {"type": "tool_use", "name": str(name), "input": arguments}:
            return [build_call_part(part.get("id"), name, arguments)]
        case {"type": "tool_result", "tool_use_id": call_id}:
            return [build_result_part(call_id, None, part.get("content"))]
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return [build_inline_image_part(media_type, data)]
        case {"type": "image", "source": {"url": str(url)}}:
            return [build_image_part(url)]
        case {"type": "thinking" | "redacted_thinking"}:
            return []
    return None
