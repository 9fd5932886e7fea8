"""Converts chat messages for pydantic-ai, and converts its response back."""

import mimetypes
from collections.abc import Iterator, Mapping

from pydantic_ai import messages as ai

from strop.base.errors import StropError
from strop.chat.messages import Message, build_tool_call_part, get_content_parts, get_message_text
from strop.chat.tool_calls import ToolCall, escape_tool_call_text, serialize_tool_calls
from strop.models.model import UNREPORTED_USAGE, FinishReason, Request, Response, Usage
from strop.models.providers.capabilities import check_image_url
from strop.models.providers.prompt_cache import find_cache_breakpoint

_FINISH_REASONS: dict[str | None, FinishReason] = {"length": "length", "content_filter": "filtered"}
# Gemini's and Bedrock's finish reasons for output that they could not parse.
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "malformed_tool_use", "malformed_model_output")


def convert_messages(request: Request, provider: str) -> list[ai.ModelMessage]:
    """Returns `request`'s messages for `provider`. Raises `StropError` for unsupported content."""
    turns: list[ai.ModelMessage] = []
    calls = (call for message in request.messages for call in message.get("tool_calls") or ())
    tool_names = {call["id"]: call["function"]["name"] for call in calls}
    cache_location = _find_user_breakpoint(request)
    for message_index, message in enumerate(request.messages):
        if message["role"] == "assistant":
            stored_turns = ai.ModelMessagesTypeAdapter.validate_python(
                message.get("pydantic_ai_turn", [])
            )
            turns += stored_turns or [ai.ModelResponse(list(_convert_assistant_parts(message)))]
            continue
        cached_chars = (
            cache_location[1] if cache_location and cache_location[0] == message_index else None
        )
        part = _convert_request_part(message, tool_names, cached_chars, provider)
        previous_parts = (
            turns.pop().parts if turns and isinstance(turns[-1], ai.ModelRequest) else []
        )
        turns.append(ai.ModelRequest([*previous_parts, part]))
    return turns


def _find_user_breakpoint(request: Request) -> tuple[int, int] | None:
    """Returns the message index and the character offset of the cache breakpoint, or None.

    pydantic-ai accepts one only in a user's turn, after some text.
    """
    if not (location := find_cache_breakpoint(request)):
        return None
    shared_messages = enumerate(request.messages[: location[0] + 1])
    message_index = max(
        (index for index, message in shared_messages if message["role"] == "user"), default=None
    )
    if message_index is None or message_index == location[0]:
        return None if message_index is None else location
    return message_index, len(get_message_text(request.messages[message_index]))


def _convert_request_part(
    message: Message, tool_names: dict[str, str], cached_chars: int | None, provider: str
) -> ai.ModelRequestPart:
    text = get_message_text(message)
    if message["role"] in ("system", "developer"):
        return ai.SystemPromptPart(text)
    if message["role"] == "tool":
        call = message.get("tool_call_id", "")
        return ai.ToolReturnPart(tool_names.get(call, ""), text, call)
    if isinstance(message["content"], str):
        if cached_chars is None:
            return ai.UserPromptPart(text)
        suffix = [text[cached_chars:]] if text[cached_chars:] else []
        return ai.UserPromptPart([text[:cached_chars], ai.CachePoint(), *suffix])
    return ai.UserPromptPart(list(_convert_content(message, provider)))


def _convert_content(message: Message, provider: str) -> Iterator[ai.UserContent]:
    for part in get_content_parts(message):
        if part["type"] == "text":
            yield part["text"]
        elif part["type"] != "image_url":
            raise StropError(f"This protocol cannot send a message part of type {part['type']!r}.")
        else:
            yield _convert_image(part["image_url"], provider)


def _convert_image(image: Mapping[str, str], provider: str) -> ai.UserContent:
    """Returns `image` with its `detail`, in a form that pydantic-ai does not download."""
    url = image["url"]
    check_image_url(provider, url)
    metadata = {"detail": image["detail"]} if "detail" in image else None
    if url.startswith("data:"):
        content = ai.BinaryContent.from_data_uri(url)
        content.vendor_metadata = metadata
        return content
    media_type = mimetypes.guess_type(url)[0] or "image/jpeg"
    if provider == "google":
        return ai.UploadedFile(url, "google", media_type=media_type)
    return ai.ImageUrl(url, media_type=media_type, vendor_metadata=metadata)


def _convert_assistant_parts(message: Message) -> Iterator[ai.ModelResponsePart]:
    if text := get_message_text(message):
        yield ai.TextPart(text)
    for call in message.get("tool_calls") or ():
        yield ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])


def convert_response(response: ai.ModelResponse, has_tools: bool) -> Response:
    """Returns `response` in Strop's form. `has_tools` says whether the request offered tools."""
    calls = [{"name": call.tool_name, "arguments": call.args or {}} for call in response.tool_calls]
    details, request_usage = response.provider_details or {}, response.usage
    is_refused = "refusal" in details or details.get("finish_reason") == "refusal"
    usage = Usage(
        request_usage.input_tokens,
        request_usage.output_tokens,
        None,
        request_usage.cache_read_tokens,
        request_usage.output_reasoning_tokens,
        request_usage.cache_write_tokens,
    )
    text = escape_tool_call_text(response.text or "") if has_tools else response.text or ""
    finish: FinishReason = (
        "refused" if is_refused else _FINISH_REASONS.get(response.finish_reason, "stop")
    )
    return Response(
        serialize_tool_calls(calls) if calls else text,
        "malformed" if details.get("finish_reason") in _MALFORMED else finish,
        usage if usage.input_tokens else UNREPORTED_USAGE,
        _build_tool_turn(response) if calls else None,
        details.get("service_tier"),
    )


def _build_tool_turn(response: ai.ModelResponse) -> Message:
    calls = [ToolCall(call.tool_name, call.args, call.tool_call_id) for call in response.tool_calls]
    return {
        "role": "assistant",
        "content": response.text,
        "tool_calls": [*map(build_tool_call_part, calls)],
        "pydantic_ai_turn": ai.ModelMessagesTypeAdapter.dump_python([response], mode="json"),
    }
