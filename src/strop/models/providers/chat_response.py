"""Parses the body of a Chat Completions response."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any, cast

from strop.base.text import parse_number
from strop.chat.messages import Message
from strop.chat.tool_calls import escape_tool_call_text, serialize_tool_calls
from strop.models.model import UNREPORTED_USAGE, FinishReason, Response, Usage

_FINISH_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "filtered",
    "refusal": "refused",
    "function_call_filter": "malformed",
}


def parse_response(content: bytes, has_tools: bool) -> Response | int:
    """Returns the response in `content`, or the status of an error that a gateway sent as a 200.

    `has_tools` says whether the request offered tools.
    """
    code = None
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(content)
        code = (body.get("error") or {}).get("code")
        choice, usage = body["choices"][0], body.get("usage") or {}
        # Gemini adds its own reason after a colon.
        reason = (choice.get("finish_reason") or "").partition(":")[0]
        message = choice.get("message") or {}
        if reason not in ("error", "insufficient_system_resource"):
            finish = "refused" if message.get("refusal") else _FINISH_REASONS.get(reason, "stop")
            tier = body.get("service_tier")
            text, tier = _extract_text(message, has_tools), tier if isinstance(tier, str) else None
            return Response(text, finish, parse_usage(usage), _extract_tool_turn(message), tier)
    if content.lstrip().startswith(b"<"):
        return 404  # a web page: the URL is not an API's
    return code if isinstance(code, int) else 502


def parse_usage(counts: Mapping[str, Any]) -> Usage:
    input_tokens, output_tokens = counts.get("prompt_tokens"), counts.get("completion_tokens")
    if not input_tokens or output_tokens is None:
        return UNREPORTED_USAGE
    # Some servers count reasoning only in the total.
    unlisted_tokens = max(0, (counts.get("total_tokens") or 0) - input_tokens - output_tokens)
    input_details = counts.get("prompt_tokens_details") or {}
    reasoning_tokens = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens")
    return Usage(
        input_tokens,
        output_tokens + unlisted_tokens,
        _parse_reported_cost(counts),
        input_details.get("cached_tokens") or 0,
        reasoning_tokens or unlisted_tokens,
        input_details.get("cache_write_tokens") or 0,
    )


def _parse_reported_cost(counts: Mapping[str, Any]) -> float | None:
    """Returns the cost that OpenRouter reports.

    If the user brings their own key, the model's provider bills its part separately.
    """
    if "cost" not in counts or (cost := parse_number(counts["cost"])) is None or cost < 0:
        return None
    upstream_cost = (counts.get("cost_details") or {}).get("upstream_inference_cost")
    return cost + (parse_number(upstream_cost) or 0) if counts.get("is_byok") else cost


def _extract_tool_turn(message: Mapping[str, Any]) -> Message | None:
    """Omits empty fields, since some servers reject them in a request.

    DeepSeek requires its `reasoning_content` back even when that is empty.
    """
    nonempty_fields = {
        name: value
        for name, value in message.items()
        if value or (name, value) == ("reasoning_content", "")
    }
    return cast(Message, nonempty_fields) if "tool_calls" in nonempty_fields else None


def _get_function(call: Mapping[str, Any]) -> Any:
    """Returns the name and arguments of `call`. A custom tool's one argument is its input."""
    if custom := call.get("custom"):
        return {"name": custom["name"], "arguments": {"input": custom["input"]}}
    return call["function"]


def _extract_text(message: Mapping[str, Any], has_tools: bool) -> str:
    if calls := message.get("tool_calls"):
        return serialize_tool_calls([_get_function(call) for call in calls])
    content = message.get("content") or ""
    text = (
        content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    )
    return escape_tool_call_text(text) if has_tools else text
