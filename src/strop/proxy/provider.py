"""A `Provider` that forwards an application's raw request, and keeps the raw response."""

import contextlib
import json
import re
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, cast
from urllib.parse import unquote, urlsplit

import aiohttp
from yarl import URL

from strop.base.text import compute_hash
from strop.models.model import Provider, Request, Response, TransientProviderError, Usage
from strop.models.providers.chat_completions import find_http_proxy
from strop.models.providers.chat_response import parse_usage
from strop.models.providers.error_classification import NO_CREDIT, ErrorClassifier
from strop.proxy.exchange import SEMANTIC_HEADERS, ParsedRequest, RawResponse
from strop.proxy.protocols import base
from strop.proxy.upstreams import Upstream

# The request that the current task forwards. It is not a field of `Request`, since `CostQuoter`
# reserves one token for each byte of those, which would make an inline image unaffordable.
current_request: ContextVar[ParsedRequest] = ContextVar("current_request")

MIN_SECRET_LENGTH = 8  # a shorter key is a placeholder, and redacting it would corrupt responses

_CONTENT_HEADERS = (*SEMANTIC_HEADERS, "accept", "content-type", "user-agent")
_UNSUPPORTED_FIELD = re.compile("support|unrecognized|unknown|extra|not permitted|not allowed")
_INVALID_KEY = re.compile("api_key_invalid|api key (not valid|expired)")  # Gemini's status is 400


@dataclass(frozen=True)
class StoredResponse:
    """The content of a stored response's `turn`."""

    raw: RawResponse
    normalized: base.NormalizedResponse

    def serialize_response(self) -> Any:
        raw, normalized = self.raw, self.normalized
        return {
            "role": "assistant",
            "content": normalized.text,
            "tool_calls": normalized.tool_calls,
            "response_id": normalized.response_id,
            "http_response": {
                "status": raw.status,
                "content_type": raw.content_type,
                "body": raw.body.decode(errors="surrogateescape"),
            },
        }

    @classmethod
    def deserialize_response(cls, turn: Any) -> StoredResponse:
        http = turn["http_response"]
        body = http["body"].encode(errors="surrogateescape")
        return cls(
            RawResponse(http["status"], http["content_type"], body),
            base.NormalizedResponse(
                turn["content"], turn["tool_calls"], response_id=turn["response_id"]
            ),
        )


class ForwardingProvider(Provider):
    def __init__(
        self, http: aiohttp.ClientSession, upstream: Upstream, model: str, *, is_override: bool
    ) -> None:
        """With `is_override=True`, `model` replaces the model of each request."""
        header_digest = compute_hash(sorted(upstream.headers.items()))
        self.identity: str | None = f"proxy {upstream.url} {model} {header_digest}"
        self._http, self._model, self._is_override = http, model, is_override
        self._url, self._headers = urlsplit(upstream.url), upstream.create_headers()
        self._http_proxy = find_http_proxy(upstream.url)
        self._rejected_fields: set[str] = set()
        header_words = [word for value in upstream.headers.values() for word in value.split()]
        # Other headers are redacted only in errors: a model's output may contain their words.
        self._keys = [key for key in upstream.keys.values() if len(key) >= MIN_SECRET_LENGTH]
        self._error_secrets = [word for word in header_words if len(word) >= MIN_SECRET_LENGTH]
        self._error_classifier = ErrorClassifier(
            f"{model or 'the API'} at {self._url.hostname}",
            self._keys + self._error_secrets,
            http.timeout.total or 0,
        )

    async def complete_request(self, request: Request) -> Response:
        parsed = current_request.get()
        path, body = self._rewrite_request(parsed, request.params.get("max_tokens"))
        content = parsed.raw.body if body == parsed.body else json.dumps(body).encode()
        response, headers = await self._send_request(parsed, path, content)
        if response.status < 300:
            return self._read_response(parsed, response)
        text = response.body.decode(errors="replace")
        if fields := _find_rejected_fields(parsed, body, response.status, text):
            self._rejected_fields |= fields
            return await self.complete_request(request)
        if failure := self._error_classifier.classify_example_failure(response.status, text):
            return _attach_error(failure, response)
        if _is_application_error(parsed, response.status, text):
            return _attach_error(Response("", "refused", Usage(cost=0.0)), response)
        raise self._error_classifier.classify_status(response.status, text, headers)

    async def close(self) -> None:
        """The backend owns the connection pool."""

    def _rewrite_request(
        self, parsed: ParsedRequest, max_tokens: int | None
    ) -> tuple[str, base.JsonObject]:
        path, body = parsed.raw.path, parsed.body
        if not parsed.protocol:
            return path, body
        if self._is_override:
            path, body = parsed.protocol.replace_model(unquote(path), body, self._model)
        choice_limit = max(1, max_tokens // parsed.settings.choice_count) if max_tokens else None
        return path, parsed.protocol.prepare_body(body, choice_limit, self._rejected_fields)

    async def _send_request(
        self, parsed: ParsedRequest, path: str, content: bytes
    ) -> tuple[RawResponse, Any]:
        raw, base_url = parsed.raw, self._url
        url = base_url._replace(
            path=f"{base_url.path.rstrip('/')}/{path}",
            query="&".join(filter(None, (base_url.query, raw.query))),
        )
        headers = dict(raw.headers)
        if self._is_override:  # the others may be credentials for the application's own gateway
            headers = {name: headers[name] for name in _CONTENT_HEADERS if name in headers}
        try:
            async with self._http.request(
                raw.method,
                URL(url.geturl(), encoded=True),
                data=content or None,
                headers=headers | self._headers,
                proxy=self._http_proxy,
                allow_redirects=False,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            is_unconnected = isinstance(
                error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            raise self._error_classifier.classify_connection_error(
                str(error),
                is_connected=not is_unconnected,
                is_timeout=isinstance(error, TimeoutError),
            ) from None
        for secret in self._keys if response.status < 300 else self._error_classifier.secrets:
            body = body.replace(secret.encode(), b"[key]")
        content_type = response.headers.get("content-type", "application/octet-stream")
        return RawResponse(response.status, content_type, body), response.headers

    def _read_response(self, parsed: ParsedRequest, response: RawResponse) -> Response:
        if not (protocol := parsed.protocol):
            return _create_opaque_response(parsed, response)
        try:
            if response.content_type.startswith("text/event-stream"):
                normalized = protocol.parse_stream(base.parse_sse_stream(response.body))
                stream = protocol.remove_added_events(response.body, parsed.body)
                response = replace(response, body=stream)
            else:
                normalized = protocol.parse_response(json.loads(response.body))
            usage = parse_usage(normalized.usage)
        except base.InBandError as error:
            if failure := self._error_classifier.classify_example_failure(400, str(error)):
                return _attach_error(failure, response)
            raise self._error_classifier.classify_status(502, str(error), {}) from None
        except base.PARSE_ERRORS as error:
            if response.body.lstrip().startswith(b"<"):
                raise self._error_classifier.classify_status(
                    404, "the response is HTML", {}
                ) from None
            message = (
                f"Cannot parse the response of {self._error_classifier.endpoint_name}: {error}"
            )
            raise TransientProviderError(message, is_possibly_billed=True) from None
        # Only a response with text is cached, and missing usage is estimated from that text.
        tool_text = json.dumps(normalized.tool_calls) if normalized.tool_calls else ""
        turn = StoredResponse(response, normalized).serialize_response()
        text = normalized.text + tool_text
        return Response(text, normalized.finish, usage, turn, normalized.service_tier)


def _create_opaque_response(parsed: ParsedRequest, response: RawResponse) -> Response:
    turn = StoredResponse(response, base.NormalizedResponse()).serialize_response()
    if parsed.kind != "embedding":
        return Response("", "stop", Usage(), turn)
    counts: base.JsonObject = {}
    with contextlib.suppress(*base.PARSE_ERRORS):
        counts = cast(base.JsonObject, json.loads(response.body)["usage"]) | {
            "completion_tokens": 0
        }
    return Response("[embedding]", "stop", parse_usage(counts), turn)


def _attach_error(failure: Response, response: RawResponse) -> Response:
    return replace(
        failure, turn=StoredResponse(response, base.NormalizedResponse()).serialize_response()
    )


def _find_rejected_fields(
    parsed: ParsedRequest, sent_body: base.JsonObject, status: int, text: str
) -> set[str]:
    """Returns the optional fields that the proxy added and the upstream does not support."""
    if not (parsed.protocol and status in (400, 422) and _UNSUPPORTED_FIELD.search(text.lower())):
        return set()
    return {
        name
        for name in parsed.protocol.optional_fields
        if name in text and sent_body.get(name) and not parsed.body.get(name)
    }


def _is_application_error(parsed: ParsedRequest, status: int, text: str) -> bool:
    """True if the request itself is invalid, as opposed to the key, the credit or the model."""
    if NO_CREDIT.search(text.lower()) or _INVALID_KEY.search(text.lower()):
        return False
    return status in (400, 415, 422) or (status in (404, 405) and not parsed.settings.model)
