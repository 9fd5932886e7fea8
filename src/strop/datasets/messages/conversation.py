"""Recognizes a conversation in a cell, and assembles it from the dialects' translations."""

import re
from collections.abc import Callable, Iterable
from typing import Any, cast

from strop.base import limits
from strop.base.text import to_text
from strop.chat.messages import Message
from strop.datasets.messages import (
    anthropic,
    bedrock,
    gemini,
    langchain,
    openai,
    openinference,
    opentelemetry,
    sharegpt,
)
from strop.datasets.messages.parts import (
    ROLE_ALIASES,
    JsonObject,
    MessageFormatError,
    build_result_part,
    build_text_part,
)
from strop.datasets.nested_fields import decode_cell

_ENVELOPE_READERS = (openai.unwrap_envelope, gemini.unwrap_envelope, langchain.unwrap_envelope)
_MESSAGE_TRANSLATORS = (
    gemini.translate_message,
    openai.translate_message,
    openinference.translate_message,
    langchain.translate_message,
    sharegpt.translate_message,
)
_PART_TRANSLATORS = (
    openai.translate_part,
    anthropic.translate_part,
    opentelemetry.translate_part,
    gemini.translate_part,
    bedrock.translate_part,
    openinference.translate_part,
)

_ENVELOPE_KEYS = ("messages", "contents", "conversations", "input", "output", "message")
_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction", "instructions")
_ROLE_KEYS = ("role", "from", "type", "speaker", "author", "sender")
_SPEAKERS = ("user", "human", "assistant", "ai", "gpt", "bot", "chatbot")
_CONTENT_KEYS = frozenset({"content", "contents", "text", "message", "value", "parts", "utterance"})
# The repr of message objects, or a list of messages that is truncated or otherwise malformed.
_UNPARSED_MESSAGES = re.compile(
    r"""\[++\s*+(?:\w{0,40}Message\w{0,40}\(\w+="""
    r"""|\{\s*+["'](?:message\.)?role["']\s*+:\s*+["'](?:system|developer|user|assistant))"""
)


def parse_conversation(cell: Any) -> list[Message] | None:
    """Translates a cell into Chat Completions messages.

    Args:
        cell: A message, a list of messages, a request or a response, or the JSON text of one.

    Returns:
        The messages, or None if the cell is not a conversation.

    Raises:
        MessageFormatError: The cell resembles a conversation, and a dialect is missing for it.
    """
    value = decode_cell(cell)
    if isinstance(value, str) and _UNPARSED_MESSAGES.match(value):
        raise MessageFormatError("text, which is neither JSON nor a Python literal:", value)
    items = _find_messages(value, depth=0)
    if items is None:
        return None
    messages: list[JsonObject] = []
    for item in items:
        message = _get_first_result(_MESSAGE_TRANSLATORS, item)
        if message is None:
            raise MessageFormatError("message", item)
        # The Responses API lists an assistant turn's reasoning, text and calls as separate items.
        _append_message(messages, message, is_turn_fragment="type" in item)
    _link_tool_results(messages)
    return cast(list[Message], messages)


def contains_conversation(cell: Any, depth: int = 0) -> bool:
    """Returns whether `cell`, or a value at any depth in it, resembles a conversation."""
    value = decode_cell(cell)
    if not isinstance(value, dict | list) or depth > limits.MAX_NESTING_DEPTH:
        return False
    children = value.values() if isinstance(value, dict) else value
    return any(map(_is_message_like, children)) or any(
        contains_conversation(child, depth + 1) for child in children
    )


def translate_part(part: Any) -> list[JsonObject] | None:
    """Returns the canonical parts for one content part, or None if no dialect recognizes it."""
    return (
        [build_text_part(part)]
        if isinstance(part, str)
        else _get_first_result(_PART_TRANSLATORS, part)
    )


def _get_first_result[T](
    functions: Iterable[Callable[[JsonObject], T | None]], value: Any
) -> T | None:
    results = (function(value) for function in functions if isinstance(value, dict))
    return next((result for result in results if result is not None), None)


def _find_messages(value: Any, depth: int) -> list[Any] | None:
    """Returns the untranslated messages in `value`, without the lists and envelopes around them."""
    if depth > limits.MAX_NESTING_DEPTH or not value:
        return None
    if isinstance(value, list):
        if all(map(_is_role_pair, value)):
            return [{"role": role, "content": content} for role, content in value]
        if any(map(_is_message_like, value)):
            return value
        is_outer_list = len(value) == 1 and isinstance(value[0], list)
        return _find_messages(value[0], depth + 1) if is_outer_list else None
    if not isinstance(value, dict):
        return None
    if value.keys() == {"parts"}:  # Gemini's system instruction, which is no turn
        return None
    if _is_message_like(value):
        return [value]
    for nested in (_get_first_result(_ENVELOPE_READERS, value), *map(value.get, _ENVELOPE_KEYS)):
        if messages := _find_messages(nested, depth + 1):
            system = next(filter(None, map(value.get, _SYSTEM_KEYS)), None)
            return [build_system_message(system), *messages] if system else messages
    return None


def build_system_message(instructions: Any) -> JsonObject:
    """Builds an untranslated message from instructions that are stored beside the conversation."""
    content = instructions.get("parts") if isinstance(instructions, dict) else instructions
    return {"role": "system", "content": content}


def _is_role_pair(value: Any) -> bool:
    match value:
        case [str(role), str()]:
            return role in (*_SPEAKERS, "system")
    return False


def _is_message_like(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if _get_first_result(_MESSAGE_TRANSLATORS, value) is not None:
        return True
    match value:
        case {"parts": [{"part_kind": _}, *_]} | {"author": {"role": _}, "content": _}:
            return True
    has_speaker = any(str(value.get(key)).lower() in _SPEAKERS for key in _ROLE_KEYS)
    return has_speaker and not _CONTENT_KEYS.isdisjoint(value)


def _translate_content(content: Any) -> list[JsonObject]:
    if content is None:
        return []
    if not isinstance(content, list):
        is_structured = isinstance(content, dict) and ("parts" in content or "type" in content)
        return (is_structured and translate_part(content)) or [build_text_part(content)]
    parts = []
    for part in content:
        if (translated := translate_part(part)) is None:
            raise MessageFormatError("content part", part)
        parts += translated
    return parts


def _append_message(messages: list[JsonObject], source: JsonObject, is_turn_fragment: bool) -> None:
    """Appends a tool message for each result in `source`, then one for the rest of its content."""
    role = to_text(source["role"]).strip().lower()
    role = ROLE_ALIASES.get(role, role)
    content = source.get("content")
    if role == "tool" and not _has_result_part(content):
        parts = [build_result_part(source.get("tool_call_id"), source.get("name"), content)]
    else:
        parts = _translate_content(content)
    results = [part for part in parts if part["type"] == "tool_result"]
    messages += map(_build_tool_message, results)
    # LangChain lists a call both in `tool_calls` and among the content's parts.
    calls = [*map(openai.translate_tool_call, source.get("tool_calls") or ())]
    calls = calls or [part for part in parts if part["type"] == "function"]
    content_parts = [part for part in parts if part["type"] in ("text", "image_url")]
    if results and not (content_parts or calls):
        return
    if is_turn_fragment and role == "assistant" and messages and messages[-1]["role"] == role:
        previous = messages.pop()
        content_parts = _translate_content(previous["content"] or None) + content_parts
        calls = previous.get("tool_calls", []) + calls
    is_text = all(part["type"] == "text" for part in content_parts)
    text = "".join(part["text"] for part in content_parts) if is_text else content_parts
    message = {"role": role, "content": text or (None if calls else "")}
    optional = {"tool_calls": calls, "name": source.get("name")}
    messages.append(message | {key: value for key, value in optional.items() if value})


def _has_result_part(content: Any) -> bool:
    parts = map(translate_part, content if isinstance(content, list) else ())
    return any(part["type"] == "tool_result" for each in parts for part in each or ())


def _build_tool_message(result: JsonObject) -> JsonObject:
    """A list is content parts if a dialect recognizes any item, and otherwise the tool's data."""
    content = result["content"]
    items = content if isinstance(content, list) else []
    if any(isinstance(item, dict) and translate_part(item) for item in items):
        parts = _translate_content(content)
        if any(part["type"] != "text" for part in parts):
            raise MessageFormatError("tool result, which must be text:", content)
        content = "".join(part["text"] for part in parts)
    link = {"tool_call_id": result["id"], "name": result["name"]}
    return {"role": "tool", "content": to_text(content)} | link


def _link_tool_results(messages: list[JsonObject]) -> None:
    """Assigns the call ids that Gemini and older formats omit, and pairs results by tool name."""
    pending_calls: list[JsonObject] = []
    call_count = 0
    for message in messages:
        if "tool_calls" in message:
            pending_calls = list(message["tool_calls"])
            for call in pending_calls:
                call_count += 1
                call["id"] = call["id"] or f"call{call_count:05}"
        if message["role"] != "tool":
            continue
        name = message.pop("name")
        if not message["tool_call_id"]:
            matches = (call for call in pending_calls if name in (None, call["function"]["name"]))
            if not (matching_call := next(matches, None)):
                raise MessageFormatError("tool result, which follows no call:", message["content"])
            pending_calls.remove(matching_call)
            message["tool_call_id"] = matching_call["id"]
