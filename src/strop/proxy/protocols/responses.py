"""OpenAI's Responses protocol."""

import re
from collections.abc import Collection
from typing import Any

from strop.proxy.protocols import base
from strop.proxy.protocols.base import JsonObject, NormalizedRequest, NormalizedResponse, Settings

_CALL_TYPES = ("function_call", "custom_tool_call")
_RESULT_TYPES = ("function_call_output", "custom_tool_call_output")
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_FINISH_REASONS: dict[str, base.FinishReason] = {
    "max_output_tokens": "length",
    "content_filter": "filtered",
}


class Responses(base.WireProtocol):
    name, api_name = "responses", "openai"
    path_pattern = re.compile(r"responses")

    def parse_settings(self, path: str, body: JsonObject) -> Settings:
        return Settings(
            str(body.get("model") or ""),
            body.get("temperature"),
            base.parse_count(body.get("max_output_tokens")),
            previous_response_id=str(body.get("previous_response_id") or "") or None,
        )

    def normalize_request(self, body: JsonObject) -> NormalizedRequest:
        items = body.get("input") or []
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        if body.get("instructions"):
            items = [{"role": "system", "content": body["instructions"]}, *items]
        # A namespace tool is a group of function tools.
        tools = [tool for group in body.get("tools") or () for tool in group.get("tools", [group])]
        return NormalizedRequest(
            [message for item in items if (message := _normalize_item(item))],
            [base.create_tool(tool, tool.get("parameters")) for tool in tools],
            ((body.get("text") or {}).get("format") or {}).get("schema"),
        )

    def parse_response(self, body: Any) -> NormalizedResponse:
        if body.get("error") or body.get("status") == "failed":
            raise base.InBandError(body.get("error"))
        items = body["output"] or []
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        reason = (body.get("incomplete_details") or {}).get("reason", "")
        is_refusal = any(part.get("refusal") for part in parts)
        return NormalizedResponse(
            "".join(part.get("text") or part.get("refusal") or "" for part in parts),
            [_normalize_tool_call(item) for item in items if item["type"] in _CALL_TYPES],
            "refused" if is_refusal else _FINISH_REASONS.get(reason, "stop"),
            _normalize_usage(body.get("usage") or {}),
            body.get("service_tier"),
            body.get("id"),
        )

    def parse_stream(self, events: list[JsonObject]) -> NormalizedResponse:
        items = []
        for event in events:
            if event.get("type") == "error" or event.get("error"):
                raise base.InBandError(event)
            if event.get("type") == "response.output_item.done":
                items.append(event["item"])
            if event.get("type") in _TERMINAL_EVENTS:
                response = event["response"]
                return self.parse_response(response | {"output": response.get("output") or items})
        raise ValueError("the stream ended without a response.completed event")

    def prepare_body(
        self, body: JsonObject, max_tokens: int | None, rejected_fields: Collection[str]
    ) -> JsonObject:
        return body | {"max_output_tokens": max_tokens} if max_tokens else body


def _normalize_item(item: JsonObject) -> JsonObject | None:
    if item.get("type") in _CALL_TYPES:
        return base.create_message("assistant", "", [_normalize_tool_call(item)])
    if item.get("type") in _RESULT_TYPES:
        return base.create_tool_result(item.get("call_id"), base.extract_text(item.get("output")))
    if "role" in item:
        return base.create_message(item["role"], base.extract_text(item.get("content")))
    return None


def _normalize_tool_call(item: JsonObject) -> JsonObject:
    arguments = item.get("arguments", item.get("input"))
    return base.create_tool_call(item.get("call_id"), item["name"], arguments)


def _normalize_usage(usage: JsonObject) -> JsonObject:
    """Keeps the other fields, among which OpenRouter reports the cost."""
    return usage | {
        "prompt_tokens": usage.get("input_tokens"),
        "completion_tokens": usage.get("output_tokens"),
        "prompt_tokens_details": usage.get("input_tokens_details"),
        "completion_tokens_details": usage.get("output_tokens_details"),
    }
