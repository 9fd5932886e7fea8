"""Places a provider's cache breakpoint after the prefix that many requests share."""

from typing import Any

from strop.chat.messages import get_message_text
from strop.models.model import Request

MIN_PREFIX_CHARS = 2000  # no provider caches fewer than about 500 tokens
# If fewer characters of a message are shared, the breakpoint goes on the previous message.
MIN_SPLIT_CHARS = 400


def find_cache_breakpoint(request: Request) -> tuple[int, int] | None:
    """Returns the message index and character offset where `request`'s shared prefix ends.

    Returns None if the prefix is too short to cache.
    """
    lengths = [len(get_message_text(message)) for message in request.messages]
    remaining_chars = sum(lengths[:-1]) if request.shared_chars is None else request.shared_chars
    if remaining_chars + len(str(request.params.get("tools", ""))) < MIN_PREFIX_CHARS:
        return None
    location = None
    for index, (message, length) in enumerate(zip(request.messages, lengths, strict=True)):
        is_plain_text = isinstance(message.get("content"), str) and message["role"] != "tool"
        if is_plain_text and length and remaining_chars >= min(length, MIN_SPLIT_CHARS):
            location = index, min(remaining_chars, length)
        remaining_chars -= length
    return location


def add_cache_marker(request: Request, marker: dict[str, Any]) -> list[Any]:
    """Returns `request`'s messages, with the fields of `marker` on the last shared text part."""
    messages: list[Any] = list(request.messages)
    if location := find_cache_breakpoint(request):
        index, offset = location
        text = get_message_text(messages[index])
        content = [{"type": "text", "text": text[:offset], **marker}]
        content += [{"type": "text", "text": text[offset:]}] if text[offset:] else []
        messages[index] = {**messages[index], "content": content}
    return messages
