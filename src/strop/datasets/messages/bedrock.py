"""The content blocks of Bedrock's Converse API. Its text blocks are the same as Gemini's."""

from strop.datasets.messages.parts import (
    JsonObject,
    build_call_part,
    build_inline_image_part,
    build_result_part,
    build_text_part,
)


def translate_part(part: JsonObject) -> list[JsonObject] | None:
    """Returns the canonical parts for `part`, or None if it is not a supported content block."""
    match part:
        case {"toolUse": {"toolUseId": call_id, "name": str(name), "input": arguments}}:
            return [build_call_part(call_id, name, arguments)]
        case {"toolResult": {"toolUseId": call_id, "content": list(content)}}:
            return [build_result_part(call_id, None, content)]
        # The SDK's raw bytes are stored as their repr, which is not base64.
        case {"image": {"format": str(subtype), "source": {"bytes": str(data)}}} if "'" not in data:
            return [build_inline_image_part(f"image/{subtype}", data)]
        case {"guardContent": {"text": {"text": str(text)}}}:
            return [build_text_part(text)]
        case {"citationsContent": {"content": list(blocks)}}:
            return [
                build_text_part(block.get("text")) for block in blocks if isinstance(block, dict)
            ]
        case {"json": value}:
            return [build_text_part(value)]
        case {"reasoningContent": dict()} | {"cachePoint": dict()}:
            return []
    return None
