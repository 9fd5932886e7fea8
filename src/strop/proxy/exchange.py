"""An application's HTTP request, classified, and the response that it gets."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from strop.proxy.protocols import PROTOCOLS
from strop.proxy.protocols.base import (
    PARSE_ERRORS,
    JsonObject,
    NormalizedRequest,
    Settings,
    WireProtocol,
)

# The cost of an "unpriced" request cannot be computed from token counts.
type RequestKind = Literal["generation", "embedding", "free", "unpriced"]

# The headers that change a response. Others, such as trace ids, must not change a cache key.
SEMANTIC_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")

_EMBEDDING_PATH = re.compile(r"embeddings|.*models/(.+):(?:embedContent|batchEmbedContents)")
_FREE_PATH = re.compile(
    r"moderations|responses/input_tokens|conversations(/.*)?|(v1/)?files"
    r"|(v1/)?messages/count_tokens|.*:countTokens"
)
_MULTIPART_BOUNDARY = re.compile(r'boundary="?([^";]+)')


@dataclass(frozen=True)
class RawRequest:
    """A request without its credentials."""

    api_name: str
    method: str
    path: str  # percent-encoded, and relative to the API's base URL
    query: str
    headers: Mapping[str, str] = field(repr=False)  # with lowercase names
    body: bytes = field(repr=False)

    def compute_digest(self) -> str:
        body = self.body
        if boundary := _MULTIPART_BOUNDARY.search(self.headers.get("content-type", "")):
            body = body.replace(boundary[1].encode(errors="replace"), b"")  # it is random
        headers = [self.headers.get(name) for name in SEMANTIC_HEADERS]
        head = json.dumps([self.api_name, self.method, self.path, self.query, headers])
        return hashlib.sha256(head.encode() + body).hexdigest()


@dataclass(frozen=True)
class RawResponse:
    status: int
    content_type: str
    body: bytes


@dataclass(frozen=True)
class ParsedRequest:
    raw: RawRequest
    digest: str
    kind: RequestKind
    settings: Settings
    protocol: WireProtocol | None = None  # set if `kind` is "generation"
    body: JsonObject = field(default_factory=dict, repr=False)

    def normalize_exchange(self) -> NormalizedRequest:
        """The result is empty for an unknown endpoint or an unknown shape of message."""
        with contextlib.suppress(*PARSE_ERRORS):
            if self.protocol:
                return self.protocol.normalize_request(self.body)
        return NormalizedRequest()


def parse_request(raw: RawRequest) -> ParsedRequest:
    digest, path = raw.compute_digest(), unquote(raw.path).rstrip("/")
    if raw.method in ("GET", "HEAD", "DELETE") or _FREE_PATH.fullmatch(path):
        return ParsedRequest(raw, digest, "free", Settings(""))
    with contextlib.suppress(*PARSE_ERRORS):
        body = json.loads(raw.body)
        if match := _EMBEDDING_PATH.fullmatch(path):
            settings = Settings(str(match[1] or body["model"]), temperature=0)
            return ParsedRequest(raw, digest, "embedding", settings)
        for protocol in PROTOCOLS:
            is_match = protocol.api_name == raw.api_name and protocol.path_pattern.fullmatch(path)
            # A background response is billed after its request has returned without usage.
            if is_match and not body.get("background"):
                settings = protocol.parse_settings(path, body)
                return ParsedRequest(raw, digest, "generation", settings, protocol, body)
    return ParsedRequest(raw, digest, "unpriced", Settings(""))


def create_error_response(status: int, code: str, message: str) -> RawResponse:
    """Returns an error in a shape that the OpenAI, Anthropic and Gemini SDKs all read."""
    error = {"message": message, "type": code, "code": code, "status": code}
    body = json.dumps({"type": "error", "error": error})
    return RawResponse(status, "application/json", body.encode())
