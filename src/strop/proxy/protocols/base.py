"""The interface of a protocol. Messages, tool calls and usage use Chat Completions' shapes."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

type JsonObject = dict[str, Any]
type FinishReason = Literal["stop", "length", "malformed", "refused", "filtered", "overflow"]

# What a parser raises for JSON of an unexpected shape.
PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

_SSE_EVENT_END = re.compile(rb"\r?\n\r?\n")
_SSE_OBJECT_LINE = re.compile(rb"\ndata: ?(\{.*)")


@dataclass(frozen=True)
class Settings:
    """The fields of a request that determine its price and its cache key."""

    model: str
    temperature: float | None = None
    max_tokens: int | None = None  # for each choice
    choice_count: int = 1
    requires_exact_limit: bool = False  # the upstream may reject a lower `max_tokens`
    previous_response_id: str | None = None


@dataclass(frozen=True)
class NormalizedRequest:
    messages: list[JsonObject] = field(default_factory=list)
    tools: list[JsonObject] = field(default_factory=list)  # name, description and parameters
    schema: JsonObject | None = None


@dataclass(frozen=True)
class NormalizedResponse:
    text: str = ""
    tool_calls: list[JsonObject] = field(default_factory=list)
    finish: FinishReason = "stop"
    usage: JsonObject = field(default_factory=dict)
    service_tier: str | None = None
    response_id: str | None = None  # set if a later request can continue from it


class InBandError(Exception):
    """An error object in a response with status 200. Its message is the object's JSON."""

    def __init__(self, error: Any) -> None:
        super().__init__(json.dumps(error))


class WireProtocol(ABC):
    """Parsers ignore unknown fields and events, and raise `PARSE_ERRORS` for a truncated body."""

    name: str
    api_name: str  # a key of `upstreams.APIS`
    path_pattern: re.Pattern[str]
    optional_fields: Collection[str] = ()  # added by `prepare_body` unless the upstream objects

    @abstractmethod
    def parse_settings(self, path: str, body: JsonObject) -> Settings: ...

    @abstractmethod
    def normalize_request(self, body: JsonObject) -> NormalizedRequest: ...

    @abstractmethod
    def parse_response(self, body: Any) -> NormalizedResponse: ...

    @abstractmethod
    def parse_stream(self, events: list[JsonObject]) -> NormalizedResponse: ...

    @abstractmethod
    def prepare_body(
        self, body: JsonObject, max_tokens: int | None, rejected_fields: Collection[str]
    ) -> JsonObject:
        """Returns the body to send upstream. `max_tokens=None` keeps the request's own limit."""

    def replace_model(self, path: str, body: JsonObject, model: str) -> tuple[str, JsonObject]:
        return path, body | {"model": model}

    def remove_added_events(self, stream: bytes, body: JsonObject) -> bytes:
        """Removes the events that only `prepare_body`, and not the original `body`, requested."""
        return stream


def parse_sse_stream(stream: bytes) -> list[JsonObject]:
    """Returns the data of each server-sent event whose data is a JSON object."""
    # Usually each data line is one object, and one parse of them all is several times faster.
    lines = _SSE_OBJECT_LINE.findall(b"\n" + stream)
    with contextlib.suppress(ValueError):
        events: list[JsonObject] = from_json(b"[%b]" % b",".join(lines))
        return events
    values = map(_parse_sse_event, _SSE_EVENT_END.split(stream))
    return [value for value in values if isinstance(value, dict)]


def _parse_sse_event(event: bytes) -> Any:
    data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
    try:
        return json.loads(data.decode(errors="replace"))
    except ValueError:
        return None


def extract_text(content: Any) -> str:
    """Joins the text parts of `content`. Any other part becomes its type, such as "[image]"."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part.get("text", f"[{part.get('type')}]") for part in content)


def create_message(role: str, text: str, tool_calls: Iterable[JsonObject] = ()) -> JsonObject:
    calls = list(tool_calls)
    return {"role": role, "content": text} | ({"tool_calls": calls} if calls else {})


def create_tool_result(call_id: str | None, text: str) -> JsonObject:
    return {"role": "tool", "content": text, "tool_call_id": call_id or ""}


def create_tool_call(call_id: str | None, name: str, arguments: Any) -> JsonObject:
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    function = {"name": name, "arguments": arguments}
    return {"id": call_id or "", "type": "function", "function": function}


def create_tool(definition: JsonObject, parameters: Any) -> JsonObject:
    """A tool that the provider hosts has no name, and is identified by its type."""
    return {
        "name": definition.get("name") or definition.get("type", ""),
        "description": definition.get("description") or "",
        "parameters": parameters,
    }


def create_usage(
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    reasoning_tokens: int | None = None,
) -> JsonObject:
    """`input_tokens` includes both cache counts, and `output_tokens` includes reasoning."""
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": cached_tokens,
            "cache_write_tokens": cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": reasoning_tokens},
    }


def parse_count(value: Any) -> int | None:
    """Returns `value` as a positive integer, or None. Servers accept "100" and 100.0 too."""
    try:
        count = int(value)
    except TypeError, ValueError, OverflowError:
        return None
    return count if count > 0 else None
