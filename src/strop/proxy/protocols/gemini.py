"""Gemini's generateContent protocol. A request's fields may be in camelCase or in snake_case."""

import functools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from strop.proxy.protocols import base
from strop.proxy.protocols.base import JsonObject, NormalizedRequest, NormalizedResponse, Settings

_FILTER_REASONS = re.compile("SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|MODEL_ARMOR")
_FINISH_REASONS: dict[str, base.FinishReason] = {
    "MAX_TOKENS": "length",
    "MALFORMED_FUNCTION_CALL": "malformed",
    "MALFORMED_RESPONSE": "malformed",
    "UNEXPECTED_TOOL_CALL": "malformed",
}


class Gemini(base.WireProtocol):
    name, api_name = "gemini", "gemini"
    path_pattern = re.compile(
        r"((?:\w+/)?)(?:models|tunedModels)/(.+)(:(?:generateContent|streamGenerateContent))"
    )

    def parse_settings(self, path: str, body: JsonObject) -> Settings:
        config = _get_field(body, "generationConfig") or {}
        return Settings(
            self.path_pattern.sub(r"\2", path),
            config.get("temperature"),
            base.parse_count(_get_field(config, "maxOutputTokens")),
            choice_count=base.parse_count(_get_field(config, "candidateCount")) or 1,
        )

    def normalize_request(self, body: JsonObject) -> NormalizedRequest:
        system = _get_field(body, "systemInstruction")
        turns = ([system | {"role": "system"}] if system else []) + body["contents"]
        config = _get_field(body, "generationConfig") or {}
        return NormalizedRequest(
            [message for turn in turns for message in _normalize_turn(turn)],
            [
                base.create_tool(tool, _get_field(tool, "parametersJsonSchema", "parameters"))
                for group in body.get("tools") or ()
                for tool in _get_field(group, "functionDeclarations")
                or [{"type": hosted_tool} for hosted_tool in group]
            ],
            _get_field(config, "responseJsonSchema", "responseSchema"),
        )

    def parse_response(self, body: Any) -> NormalizedResponse:
        """Without `alt=sse`, a stream is one JSON array of chunks."""
        return self.parse_stream(body if isinstance(body, list) else [body])

    def parse_stream(self, events: list[JsonObject]) -> NormalizedResponse:
        parts: list[JsonObject] = []
        usage: JsonObject = {}
        finish: base.FinishReason | None = None
        for event in events:
            if event.get("error"):
                raise base.InBandError(event["error"])
            usage = event.get("usageMetadata") or usage
            if (event.get("promptFeedback") or {}).get("blockReason"):
                finish = "filtered"
            for candidate in event.get("candidates") or ():
                if not candidate.get("index"):
                    parts += (candidate.get("content") or {}).get("parts") or ()
                    finish = _normalize_finish(candidate.get("finishReason")) or finish
        if not finish:
            raise ValueError("the response has no finishReason")
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return NormalizedResponse(text, _normalize_tool_calls(parts), finish, _get_usage(usage))

    def prepare_body(
        self, body: JsonObject, max_tokens: int | None, rejected_fields: Collection[str]
    ) -> JsonObject:
        if not max_tokens:
            return body
        config_key = _find_key(body, "generationConfig")
        config = body.get(config_key) or {}
        return body | {config_key: config | {_find_key(config, "maxOutputTokens"): max_tokens}}

    def replace_model(self, path: str, body: JsonObject, model: str) -> tuple[str, JsonObject]:
        return self.path_pattern.sub(
            lambda match: f"{match[1]}models/{model}{match[3]}", path
        ), body


@functools.cache
def _convert_to_snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()


def _find_key(value: JsonObject, name: str) -> str:
    """Returns the spelling of the camelCase `name` that `value` uses."""
    snake_case = _convert_to_snake_case(name)
    return snake_case if snake_case in value else name


def _get_field(value: JsonObject, *names: str) -> Any:
    """Returns the first of the fields `names` that is set."""
    return next(filter(None, (value.get(_find_key(value, name)) for name in names)), None)


def _normalize_finish(reason: str | None) -> base.FinishReason | None:
    if not reason:
        return None
    return "filtered" if _FILTER_REASONS.search(reason) else _FINISH_REASONS.get(reason, "stop")


def _normalize_turn(turn: JsonObject) -> Iterator[JsonObject]:
    parts, texts = turn.get("parts") or [], []
    for part in parts:
        if result := _get_field(part, "functionResponse"):
            text = json.dumps(result.get("response"), ensure_ascii=False)
            yield base.create_tool_result(result.get("id"), text)
        elif media := _get_field(part, "inlineData", "fileData"):
            texts.append(f"[{_get_field(media, 'mimeType') or 'file'}]")
        elif part.get("text") and not part.get("thought"):
            texts.append(part["text"])
    role, tool_calls = turn.get("role") or "user", _normalize_tool_calls(parts)
    if texts or tool_calls:
        role = "assistant" if role == "model" else role
        yield base.create_message(role, "\n".join(texts), tool_calls)


def _normalize_tool_calls(parts: list[JsonObject]) -> list[JsonObject]:
    return [
        base.create_tool_call(call.get("id"), call["name"], call.get("args"))
        for part in parts
        if (call := _get_field(part, "functionCall"))
    ]


def _get_usage(usage: JsonObject) -> JsonObject:
    """Gemini counts thoughts and the prompts of hosted tools separately, and omits zeros."""
    thought_count = usage.get("thoughtsTokenCount") or 0
    return base.create_usage(
        (usage.get("promptTokenCount") or 0) + (usage.get("toolUsePromptTokenCount") or 0),
        (usage.get("candidatesTokenCount") or 0) + thought_count,
        cached_tokens=usage.get("cachedContentTokenCount"),
        reasoning_tokens=thought_count,
    )
