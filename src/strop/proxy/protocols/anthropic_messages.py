"""Anthropic's Messages protocol."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from strop.proxy.protocols import base
from strop.proxy.protocols.base import JsonObject, NormalizedRequest, NormalizedResponse, Settings

_NON_CONTENT_TYPES = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_FINISH_REASONS: dict[str, base.FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
    "schema_enforcement_failed": "malformed",
}


class AnthropicMessages(base.WireProtocol):
    name, api_name = "anthropic_messages", "anthropic"
    path_pattern = re.compile(r"(v1/)?messages")

    def parse_settings(self, path: str, body: JsonObject) -> Settings:
        return Settings(
            str(body.get("model") or ""),
            body.get("temperature"),
            base.parse_count(body.get("max_tokens")),
            # max_tokens must exceed thinking.budget_tokens.
            requires_exact_limit="budget_tokens" in (body.get("thinking") or {}),
        )

    def normalize_request(self, body: JsonObject) -> NormalizedRequest:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        output_format = (body.get("output_config") or {}).get("format") or body.get("output_format")
        return NormalizedRequest(
            [message for turn in system + body["messages"] for message in _normalize_turn(turn)],
            [base.create_tool(tool, tool.get("input_schema")) for tool in body.get("tools") or ()],
            (output_format or {}).get("schema"),
        )

    def parse_response(self, body: Any) -> NormalizedResponse:
        if body.get("error"):
            raise base.InBandError(body["error"])
        return NormalizedResponse(
            "".join(block["text"] for block in body["content"] if block["type"] == "text"),
            _normalize_tool_calls(body["content"]),
            _FINISH_REASONS.get(body.get("stop_reason"), "stop"),
            _normalize_usage(body.get("usage") or {}),
        )

    def parse_stream(self, events: list[JsonObject]) -> NormalizedResponse:
        blocks: dict[int, JsonObject] = {}
        fragments: dict[int, list[str]] = defaultdict(list)
        usage: JsonObject = {}
        stop_reason = None
        for event in events:
            match event:
                case {"type": "error"}:
                    raise base.InBandError(event)
                case {"type": "message_start", "message": message}:
                    usage = message.get("usage") or {}
                case {"type": "content_block_start", "index": index, "content_block": block}:
                    blocks[index] = block
                case {"type": "content_block_delta", "delta": {"type": "text_delta"} as delta}:
                    blocks[event["index"]]["text"] += delta["text"]
                case {"type": "content_block_delta", "delta": {"partial_json": fragment}}:
                    fragments[event["index"]].append(fragment)
                case {"type": "message_delta", "delta": delta}:
                    stop_reason = delta.get("stop_reason")
                    # These counts are cumulative, and a null one leaves the earlier count valid.
                    counts = (event.get("usage") or {}).items()
                    usage |= {name: count for name, count in counts if count is not None}
        if not stop_reason:
            raise ValueError("the stream ended without a stop_reason")
        for index, parts in fragments.items():
            blocks[index]["input"] = "".join(parts) or blocks[index].get("input")
        content = list(blocks.values())
        return self.parse_response({"content": content, "stop_reason": stop_reason, "usage": usage})

    def prepare_body(
        self, body: JsonObject, max_tokens: int | None, rejected_fields: Collection[str]
    ) -> JsonObject:
        return body | {"max_tokens": max_tokens} if max_tokens else body


def _normalize_turn(turn: JsonObject) -> Iterator[JsonObject]:
    content = turn["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for block in blocks:
        if block["type"] == "tool_result":
            text = base.extract_text(block.get("content"))
            yield base.create_tool_result(block.get("tool_use_id"), text)
    text = base.extract_text(block for block in blocks if block["type"] not in _NON_CONTENT_TYPES)
    tool_calls = _normalize_tool_calls(blocks)
    if text or tool_calls:
        yield base.create_message(turn["role"], text, tool_calls)


def _normalize_tool_calls(blocks: list[JsonObject]) -> list[JsonObject]:
    return [
        base.create_tool_call(block.get("id"), block["name"], block.get("input"))
        for block in blocks
        if block["type"] == "tool_use"
    ]


def _normalize_usage(usage: JsonObject) -> JsonObject:
    """Anthropic's `input_tokens` excludes cache reads and cache writes."""
    read_count = usage.get("cache_read_input_tokens") or 0
    write_count = usage.get("cache_creation_input_tokens") or 0
    return base.create_usage(
        (usage.get("input_tokens") or 0) + read_count + write_count,
        usage.get("output_tokens"),
        cached_tokens=read_count,
        cache_write_tokens=write_count,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens"),
    )
