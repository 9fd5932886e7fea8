"""Gemini's `Content` and `Part`, in the REST API's camelCase or the Python SDK's snake_case."""

from typing import Any

from pydantic.alias_generators import to_snake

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


def unwrap_envelope(value: JsonObject) -> Any:
    """Returns the first candidate's content if `value` is a response, and otherwise None."""
    match value:
        case {"candidates": [{"content": {"parts": list()} as content}, *_]}:
            return content | {"role": "model"}
    return None


def translate_message(message: JsonObject) -> JsonObject | None:
    """Returns `message` with `role` and `content`, or None if it is not a `Content`."""
    match message:
        case {"role": role, "parts": list(parts)}:
            return {"role": role or "user", "content": parts}
        case {"parts": [dict(first), *_] as parts, **others} if not others and translate_part(
            first
        ):
            return {"role": "user", "content": parts}  # the API's default role
    return None


def translate_part(part: JsonObject) -> list[JsonObject] | None:
    """Returns the canonical parts for `part`, or None if it is not a supported `Part`."""
    match _normalize_keys(part):
        case {"type": _}:
            return None
        case {"thought": True}:
            return []
        case {"function_call": {"name": str(name)} as call}:
            return [build_call_part(call.get("id"), name, call.get("args"))]
        case {"function_response": {"parts": [_, *_]}}:  # a tool message cannot contain media
            return None
        case {"function_response": {"name": str(name)} as result}:
            return [build_result_part(result.get("id"), name, to_text(result.get("response")))]
        case {"inline_data": dict(media)} | {"file_data": dict(media)}:
            return _translate_media(_normalize_keys(media))
        case {"text": str(text)}:
            return [build_text_part(text)]
        case {"thought_signature": _, **others} if not others:
            return []
    return None


def _translate_media(media: JsonObject) -> list[JsonObject] | None:
    match media:
        case {"mime_type": media_type, "data": str(data)} if is_image_type(media_type):
            return [build_inline_image_part(media_type, data)]
        case {"mime_type": media_type, "file_uri": str(url)} if is_image_type(media_type):
            return [build_image_part(url)]
    return None


def _normalize_keys(value: JsonObject) -> JsonObject:
    return {to_snake(key): item for key, item in value.items() if item is not None}
