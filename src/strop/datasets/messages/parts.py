"""The canonical parts that every dialect translates a message's content into."""

from typing import Any

from strop.base.errors import StropError
from strop.base.text import to_text, truncate_middle

type JsonObject = dict[str, Any]

ROLE_ALIASES = {
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
}
ROLES = ("system", "user", "assistant", "tool")


class MessageFormatError(StropError):
    """A value looks like a conversation, and no dialect can translate all of it."""

    def __init__(self, kind: str, value: Any) -> None:
        super().__init__(f"unsupported {kind} {truncate_middle(to_text(value), 160)}")


def build_text_part(text: Any) -> JsonObject:
    """Returns a text part that contains `text`, or its JSON if it is not a string."""
    return {"type": "text", "text": to_text(text)}


def build_image_part(url: str, detail: str | None = None) -> JsonObject:
    """Returns an image part for `url`, with `detail` if it is set."""
    return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}


def build_inline_image_part(media_type: str, base64_data: str) -> JsonObject:
    """Returns an image part with a data URL of `media_type`. `base64_data` may be URL-safe."""
    # Gemini's SDK serializes bytes in the URL-safe alphabet, which a data URL does not allow.
    data = base64_data.replace("-", "+").replace("_", "/")
    return build_image_part(f"data:{media_type};base64,{data}")


def build_call_part(call_id: str | None, name: str, arguments: Any) -> JsonObject:
    """Returns the call `call_id` of the tool `name`. `arguments` is an object or its JSON text."""
    function = {"name": name, "arguments": to_text(arguments or {})}
    return {"id": call_id, "type": "function", "function": function}


def build_result_part(call_id: str | None, name: str | None, content: Any) -> JsonObject:
    """Returns the result of the call `call_id` or the tool `name`. `content` is text or parts."""
    return {"type": "tool_result", "id": call_id, "name": name, "content": content}


def is_image_type(media_type: Any) -> bool:
    """Returns whether `media_type` is an image MIME type."""
    return str(media_type).startswith("image/")
