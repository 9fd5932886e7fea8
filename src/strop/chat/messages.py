"""Chat messages, in the shape of the Chat Completions protocol."""

import json
from typing import Any, Literal, NotRequired, TypedDict, cast

from strop.base.text import to_text
from strop.chat.images import compute_image_name, is_image, iter_images
from strop.chat.tool_calls import ToolCall, serialize_tool_calls


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class ImagePart(TypedDict):
    type: Literal["image_url"]
    image_url: dict[str, str]


class CallPart(TypedDict):
    id: str
    type: Literal["function"]
    function: dict[str, str]  # its name, and its arguments as JSON


class Message(TypedDict):
    """A message to a model. An example's chat history can contain images and tool calls."""

    role: str
    content: str | list[TextPart | ImagePart] | None
    tool_calls: NotRequired[list[CallPart]]
    tool_call_id: NotRequired[str]
    pydantic_ai_turn: NotRequired[Any]  # the same turn with its reasoning, for the other protocols


class TextMessage(TypedDict):
    """A message of a prompt, before its placeholders are filled."""

    role: str
    content: str


def build_tool_call_part(call: ToolCall) -> CallPart:
    """Returns `call` as a message part, without invalid arguments, which providers reject."""
    arguments = to_text(call.arguments if isinstance(call.arguments, dict) else {})
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def get_content_parts(message: Message) -> list[TextPart | ImagePart]:
    """Returns the content of `message` as a list of parts."""
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def get_message_text(message: Message) -> str:
    """Returns the text of `message`, without its images."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def parse_chat_history(value: Any) -> list[Message] | None:
    """Returns `value` as messages if it is a list of them or that list's JSON, or else None."""
    if isinstance(value, str) and value.startswith("["):
        try:
            value = json.loads(value)
        except ValueError, RecursionError:
            return None
    turns = value if isinstance(value, list) else []
    is_chat = all(isinstance(turn, dict) and {"role", "content"} <= set(turn) for turn in turns)
    return cast(list[Message], turns) if turns and is_chat else None


def format_cell(value: Any) -> str:
    """Returns the cell `value` as text: a chat history as a line per turn, an image as its name."""
    if isinstance(value, str) and not value.startswith("["):
        return value
    if history := parse_chat_history(value):
        return "\n".join(f"{turn['role']}: {_format_turn(turn)}" for turn in history)
    if is_image(value):
        return compute_image_name(value)
    if isinstance(value, list) and any(iter_images(value)):
        return "\n".join(
            format_cell(part.get("text", part) if isinstance(part, dict) else part)
            for part in value
        )
    return to_text(value)


def _format_turn(turn: Message) -> str:
    calls = [call["function"] for call in turn.get("tool_calls") or () if "function" in call]
    return format_cell(turn["content"]) or (serialize_tool_calls(calls) if calls else "")
