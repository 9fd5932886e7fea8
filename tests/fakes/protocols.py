"""A server on loopback for each protocol. Its responses are validated with the SDK's types."""

import json
from dataclasses import dataclass, field

import anthropic.types
import botocore.session
import botocore.validate
import google.genai.types
import openai.types.chat
import openai.types.responses
from aiohttp import web

from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer

SIGNATURE = "c2lnbmVk"  # a provider's signature of its model's reasoning


@dataclass
class ScriptedOutput:
    text: str = ""
    finish: str = "stop"  # or "length" or "refused"
    call: dict | None = None  # a tool's name and arguments
    input_tokens: int = 40  # including cache reads and writes
    output_tokens: int = 4  # with the reasoning
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    extra_usage: dict = field(default_factory=dict)


def build_validated_response(sdk_type, body):
    sdk_type.model_validate_json(json.dumps(body))
    return web.json_response(body)


def join_text_parts(content):
    parts = [{"text": content}] if isinstance(content, str) else content or []
    return "".join(part.get("text", "") for part in parts)


class Chat:
    prefix, model, path, url_suffix = "openai", "gpt-6-luna", "/v1/chat/completions", "/v1"
    key, cache_marker = ("Authorization", "Bearer "), None

    def parse_turns(self, body):
        return [
            (message["role"], join_text_parts(message["content"])) for message in body["messages"]
        ]

    def get_token_limit(self, body):
        return body.get("max_tokens") or body.get("max_completion_tokens")

    def build_response(self, output):
        message = {"role": "assistant", "content": output.text or None}
        if output.finish == "refused":
            message["refusal"] = "No."
        if output.call:
            function = {**output.call, "arguments": json.dumps(output.call["arguments"])}
            signed = {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
            message["tool_calls"] = [{"id": "c", "type": "function", "function": function} | signed]
            message |= {"reasoning_content": "shipping?", "refusal": None}
        reason = "length" if output.finish == "length" else "tool_calls" if output.call else "stop"
        usage = {
            "prompt_tokens": output.input_tokens,
            "completion_tokens": output.output_tokens,
            "total_tokens": output.input_tokens + output.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": output.cached_tokens,
                "cache_write_tokens": output.cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": output.reasoning_tokens},
        }
        body = {"id": "r", "object": "chat.completion", "created": 1, "model": self.model}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": reason}]
        return build_validated_response(
            openai.types.chat.ChatCompletion, body | {"usage": usage | output.extra_usage}
        )

    def build_error(self, status, message, code=None, **headers):
        error = {"message": message, "type": "invalid_request_error", "code": code, "param": None}
        openai.types.ErrorObject.model_validate(error)
        return web.json_response({"error": error}, status=status, headers=headers)


class Responses(Chat):
    prefix, path, cache_marker = "openai-responses", "/v1/responses", "prompt_cache_breakpoint"

    def parse_turns(self, body):
        items = [item for item in body["input"] if "role" in item]
        return [(item["role"], join_text_parts(item["content"])) for item in items]

    def get_token_limit(self, body):
        return body.get("max_output_tokens")

    def build_response(self, output):
        part = {"type": "output_text", "text": output.text, "annotations": []}
        part = {"type": "refusal", "refusal": "No."} if output.finish == "refused" else part
        item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        item["content"] = [part]
        if output.call:
            item = {"type": "function_call", "call_id": "c", "name": output.call["name"]}
            item["arguments"] = json.dumps(output.call["arguments"])
        is_truncated = output.finish == "length"
        body = {"id": "r", "object": "response", "created_at": 1, "model": self.model}
        body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        body["status"] = "incomplete" if is_truncated else "completed"
        body["incomplete_details"] = {"reason": "max_output_tokens"} if is_truncated else None
        body["output"] = [{"type": "reasoning", "id": "t", "summary": []}]
        body["output"][0]["encrypted_content"] = SIGNATURE
        body["output"] += [item] if output.text or not is_truncated else []
        body["usage"] = {
            "input_tokens": output.input_tokens,
            "output_tokens": output.output_tokens,
            "total_tokens": output.input_tokens + output.output_tokens,
            "input_tokens_details": {
                "cached_tokens": output.cached_tokens,
                "cache_write_tokens": output.cache_write_tokens,
            },
            "output_tokens_details": {"reasoning_tokens": output.reasoning_tokens},
        }
        return build_validated_response(openai.types.responses.Response, body)


class Messages:
    prefix, model, path, url_suffix = "anthropic-messages", "claude-haiku-5-5", "/v1/messages", ""
    key, cache_marker = ("Authorization", "Bearer "), "cache_control"

    def parse_turns(self, body):
        system = [("system", join_text_parts(body["system"]))] if body.get("system") else []
        return system + [(m["role"], join_text_parts(m["content"])) for m in body["messages"]]

    def get_token_limit(self, body):
        return body["max_tokens"]

    def build_response(self, output):
        content = [{"type": "thinking", "thinking": "shipping?", "signature": SIGNATURE}]
        content += [{"type": "text", "text": output.text}] if output.text else []
        if output.call:
            tool_use = {"type": "tool_use", "id": "c", "name": output.call["name"]}
            content.append(tool_use | {"input": output.call["arguments"]})
        reasons = {"length": "max_tokens", "refused": "refusal"}
        body = {"id": "r", "type": "message", "role": "assistant", "model": self.model}
        body["content"] = content
        body["stop_reason"] = reasons.get(output.finish, "tool_use" if output.call else "end_turn")
        body["usage"] = {
            "input_tokens": output.input_tokens - output.cached_tokens - output.cache_write_tokens,
            "output_tokens": output.output_tokens,
            "cache_read_input_tokens": output.cached_tokens,
            "cache_creation_input_tokens": output.cache_write_tokens,
            "output_tokens_details": {"thinking_tokens": output.reasoning_tokens},
        }
        return build_validated_response(anthropic.types.Message, body)

    def build_error(self, status, message, **headers):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 500: "api_error"}
        error = {"type": kinds.get(status, "invalid_request_error"), "message": message}
        body = {"type": "error", "error": error}
        anthropic.types.ErrorResponse.model_validate(body)
        return web.json_response(body, status=status, headers=headers)


class ClaudeOnVertex(Messages):
    prefix = "vertex"
    path = f"/projects/p/locations/global/publishers/anthropic/models/{Messages.model}:rawPredict"


class Gemini:
    prefix, model, url_suffix = "google", "gemini-3.5-flash-lite", ""
    path = f"/v1beta/models/{model}:generateContent"
    key, cache_marker = ("X-Goog-Api-Key", ""), None

    def parse_turns(self, body):
        system = body.get("systemInstruction")
        roles = {"user": "user", "model": "assistant"}
        turns = [(roles[turn["role"]], join_text_parts(turn["parts"])) for turn in body["contents"]]
        return [("system", join_text_parts(system["parts"])), *turns] if system else turns

    def get_token_limit(self, body):
        return body.get("generationConfig", {}).get("maxOutputTokens")

    def build_response(self, output):
        parts = [{"text": "shipping?", "thought": True}] + [{"text": output.text}] * bool(
            output.text
        )
        if output.call:
            call = {"name": output.call["name"], "args": output.call["arguments"]}
            parts.append({"functionCall": call, "thoughtSignature": SIGNATURE})
        reason = {"length": "MAX_TOKENS", "refused": "PROHIBITED_CONTENT"}.get(
            output.finish, "STOP"
        )
        body = {"responseId": "r", "modelVersion": self.model}
        body["candidates"] = [
            {"content": {"role": "model", "parts": parts}, "finishReason": reason}
        ]
        body["usageMetadata"] = {
            "promptTokenCount": output.input_tokens,
            "candidatesTokenCount": output.output_tokens - output.reasoning_tokens,
            "thoughtsTokenCount": output.reasoning_tokens,
            "cachedContentTokenCount": output.cached_tokens,
            "totalTokenCount": output.input_tokens + output.output_tokens,
        }
        return build_validated_response(google.genai.types.GenerateContentResponse, body)

    def build_error(self, status, message, **headers):
        names = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
        error = {"code": status, "message": message, "status": names.get(status, "INTERNAL")}
        return web.json_response({"error": error}, status=status, headers=headers)


class Vertex(Gemini):
    prefix, path = "vertex", f"/v1beta1/publishers/google/models/{Gemini.model}:generateContent"


class Bedrock:
    prefix, model, url_suffix = "bedrock", "global.anthropic.claude-haiku-4-5-20251001-v1:0", ""
    path, key, cache_marker = "/model/{model}/converse", ("Authorization", "Bearer "), "cachePoint"
    converse = botocore.session.get_session().get_service_model("bedrock-runtime")

    def parse_turns(self, body):
        return Messages.parse_turns(self, body)

    def get_token_limit(self, body):
        return body.get("inferenceConfig", {}).get("maxTokens")

    def build_response(self, output):
        reasoning = {"text": "shipping?", "signature": SIGNATURE}
        content = [{"reasoningContent": {"reasoningText": reasoning}}]
        content += [{"text": output.text}] if output.text else []
        if output.call:
            tool_use = {
                "toolUseId": "c",
                "name": output.call["name"],
                "input": output.call["arguments"],
            }
            content.append({"toolUse": tool_use})
        reasons = {"length": "max_tokens", "refused": "content_filtered"}
        body = {"output": {"message": {"role": "assistant", "content": content}}}
        body["stopReason"] = reasons.get(output.finish, "tool_use" if output.call else "end_turn")
        body["metrics"] = {"latencyMs": 1}
        body["usage"] = {
            "inputTokens": output.input_tokens - output.cached_tokens - output.cache_write_tokens,
            "outputTokens": output.output_tokens,
            "totalTokens": output.input_tokens + output.output_tokens,
            "cacheReadInputTokens": output.cached_tokens,
            "cacheWriteInputTokens": output.cache_write_tokens,
        }
        shape = self.converse.operation_model("Converse").output_shape
        botocore.validate.validate_parameters(body, shape)
        return web.json_response(body)

    def build_error(self, status, message, **headers):
        names = {401: "AccessDeniedException", 429: "ThrottlingException"}
        headers["x-amzn-ErrorType"] = names.get(status, "InternalServerException")
        status = 403 if status == 401 else status
        return web.json_response({"message": message}, status=status, headers=headers)


PROTOCOLS = [Chat, Responses, Messages, Gemini, Vertex, ClaudeOnVertex, Bedrock]


class ProtocolServer(ScriptedServer):
    """`answer(messages, body)` returns a `ScriptedOutput`, or an HTTP response."""

    def __init__(self, protocol):
        super().__init__(path=protocol.path)
        self.protocol = protocol
        self.answer = lambda messages, body: ScriptedOutput(
            ticket_routing.generate_role_response(messages)
        )
        url = self.url.removesuffix("/v1") + protocol.url_suffix
        self.options = {"student": f"{protocol.prefix}/{protocol.model}", "student_base_url": url}
        self.options["student_key_env"] = "TEST_KEY"
        self.flags = [f"--{k.replace('_', '-')}={v}" for k, v in self.options.items()]

    def generate_response(self, body):
        messages = [
            {"role": role, "content": text} for role, text in self.protocol.parse_turns(body)
        ]
        answer = self.answer(messages, body)
        return (
            self.protocol.build_response(answer) if isinstance(answer, ScriptedOutput) else answer
        )
