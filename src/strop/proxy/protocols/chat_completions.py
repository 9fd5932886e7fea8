"""OpenAI's Chat Completions protocol."""

import re
from collections.abc import Collection
from typing import Any

from strop.proxy.protocols import base
from strop.proxy.protocols.base import JsonObject, NormalizedRequest, NormalizedResponse, Settings

_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
_FINISH_REASONS: dict[str, base.FinishReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "filtered",
}
_SSE_LINE_EVENT = re.compile(rb"data:.*\n\r?\n")


class ChatCompletions(base.WireProtocol):
    name, api_name = "chat_completions", "openai"
    path_pattern = re.compile(r"chat/completions")
    optional_fields = ("max_tokens", "stream_options")

    def parse_settings(self, path: str, body: JsonObject) -> Settings:
        return Settings(
            str(body.get("model") or ""),
            body.get("temperature"),
            base.parse_count(body.get("max_completion_tokens") or body.get("max_tokens")),
            choice_count=base.parse_count(body.get("n")) or 1,
        )

    def normalize_request(self, body: JsonObject) -> NormalizedRequest:
        tools = [tool.get(tool.get("type", "function"), tool) for tool in body.get("tools") or ()]
        tools += body.get("functions") or ()
        return NormalizedRequest(
            [_normalize_message(message) for message in body["messages"]],
            [base.create_tool(tool, tool.get("parameters")) for tool in tools],
            ((body.get("response_format") or {}).get("json_schema") or {}).get("schema"),
        )

    def parse_response(self, body: Any) -> NormalizedResponse:
        if body.get("error"):
            raise base.InBandError(body["error"])
        choice = body["choices"][0]
        message, reason = choice.get("message") or {}, choice.get("finish_reason")
        if reason == "error":
            raise base.InBandError(choice.get("error") or reason)
        return NormalizedResponse(
            base.extract_text(message.get("content") or message.get("refusal")),
            _normalize_tool_calls(message),
            "refused" if message.get("refusal") else _FINISH_REASONS.get(reason, "stop"),
            body.get("usage") or {},
            body.get("service_tier"),
        )

    def parse_stream(self, events: list[JsonObject]) -> NormalizedResponse:
        body: JsonObject = {}
        deltas, reason = [], None
        for event in events:
            for key in ("error", "usage", "service_tier"):
                if value := event.get(key):
                    body[key] = value
            for choice in event.get("choices") or ():
                if not choice.get("index"):
                    deltas.append(choice.get("delta") or {})
                    reason = choice.get("finish_reason") or reason
        if not reason and not body.keys() & {"error", "usage"}:
            raise ValueError("the stream ended without a finish_reason")
        choice = {"message": _merge_deltas(deltas), "finish_reason": reason}
        return self.parse_response(body | {"choices": [choice]})

    def prepare_body(
        self, body: JsonObject, max_tokens: int | None, rejected_fields: Collection[str]
    ) -> JsonObject:
        if max_tokens:
            # Some servers ignore max_completion_tokens silently, and so it is the fallback.
            default = "max_completion_tokens" if "max_tokens" in rejected_fields else "max_tokens"
            fields = [name for name in _LIMIT_FIELDS if body.get(name)] or [default]
            body = body | dict.fromkeys(fields, max_tokens)
        if body.get("stream") and "stream_options" not in rejected_fields:
            options = (body.get("stream_options") or {}) | {"include_usage": True}
            body = body | {"stream_options": options}
        return body

    def remove_added_events(self, stream: bytes, body: JsonObject) -> bytes:
        """The usage chunk has no choices, so it would break a reader of `chunk.choices[0]`."""
        if (body.get("stream_options") or {}).get("include_usage"):
            return stream
        start = stream.rfind(b"data:", 0, max(0, stream.rfind(b'"usage"')))
        if start >= 0 and (event := _SSE_LINE_EVENT.match(stream, start)):
            chunks = base.parse_sse_stream(event[0])
            if chunks and chunks[0].get("usage") and not chunks[0].get("choices"):
                return stream[:start] + stream[event.end() :]
        return stream


def _merge_deltas(deltas: list[JsonObject]) -> JsonObject:
    calls: dict[Any, JsonObject] = {}
    for delta in deltas:
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for fragment in delta.get("tool_calls") or legacy:
            empty_call = base.create_tool_call("", "", "")
            call = calls.setdefault(fragment.get("index", fragment.get("id")), empty_call)
            function = fragment.get("function") or fragment.get("custom") or {}
            call["id"] = fragment.get("id") or call["id"]
            call["function"]["name"] = function.get("name") or call["function"]["name"]
            call["function"]["arguments"] += function.get("arguments", function.get("input")) or ""
    return {
        "content": "".join(base.extract_text(delta.get("content")) for delta in deltas),
        "refusal": "".join(delta.get("refusal") or "" for delta in deltas),
        "tool_calls": list(calls.values()),
    }


def _normalize_message(message: JsonObject) -> JsonObject:
    text = base.extract_text(message.get("content"))
    if message["role"] in ("tool", "function"):
        return base.create_tool_result(message.get("tool_call_id"), text)
    return base.create_message(message["role"], text, _normalize_tool_calls(message))


def _normalize_tool_calls(message: JsonObject) -> list[JsonObject]:
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    return [
        base.create_tool_call(
            call.get("id"), tool["name"], tool.get("arguments", tool.get("input"))
        )
        for call in message.get("tool_calls") or legacy
        if (tool := call.get("function") or call.get("custom"))
    ]
