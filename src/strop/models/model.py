"""The `Model` interface, with its requests, responses and errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from strop.base.errors import StropError
from strop.chat.messages import Message

if TYPE_CHECKING:
    from strop.models.wrappers.token_limit import TokenPlan

TIMEOUT_SECONDS = 600
CONNECT_TIMEOUT_SECONDS = 10

FinishReason = Literal[
    "stop",
    "length",  # truncated by the user's token limit or the server's, as it would be in production
    "capped",  # truncated by a token limit that Strop chose, so it is not a measurement
    "malformed",  # a tool call or JSON that the server could not parse, or an oversized response
    "refused",
    "filtered",
    "overflow",
    "unaffordable",  # never sent, since its maximum cost exceeded the remaining budget
]


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    params: Mapping[str, Any] = field(default_factory=dict)  # with their Chat Completions names
    # The length of the prefix that other requests share. The default is all but the last message.
    shared_chars: int | None = None
    # The client and the wrappers set these two. A provider ignores them.
    key: str = ""  # identifies the response in the run's store
    token_plan: TokenPlan | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # in USD; None if unknown
    cached_tokens: int = 0  # input tokens that the provider read from its prompt cache
    reasoning_tokens: int = 0  # output tokens that were spent on reasoning
    cache_write_tokens: int = 0  # input tokens that the provider added to its prompt cache
    seconds: float | None = field(default=None, compare=False)  # the latency; never stored

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def sum_calls(cls, calls: Sequence[Usage]) -> Usage:
        """Returns the sum of `calls`. Its cost is None unless every call has a cost."""
        costs = [call.cost for call in calls if call.cost is not None]
        return cls(
            sum(call.input_tokens for call in calls),
            sum(call.output_tokens for call in calls),
            sum(costs) if costs and len(costs) == len(calls) else None,
            sum(call.cached_tokens for call in calls),
            sum(call.reasoning_tokens for call in calls),
            sum(call.cache_write_tokens for call in calls),
            sum(call.seconds or 0 for call in calls) or None,
        )


UNREPORTED_USAGE = Usage()  # a sentinel: the provider gave no token counts, so they are estimated


@dataclass(frozen=True, slots=True)
class Response:
    text: str
    finish: FinishReason = "stop"
    usage: Usage = UNREPORTED_USAGE
    # For a response with tool calls, the message to send back. Some providers reject a
    # conversation that lacks the model's reasoning or its signature.
    turn: Message | None = None
    service_tier: str | None = None  # as the server reports it, for the price; never stored


class Model(Protocol):
    """The interface of every provider and every wrapper."""

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`.

        Raises `TransientProviderError` if a retry may succeed, and `StropError` otherwise.
        """


class Provider(Model, Protocol):
    """The innermost model, which sends a request once."""

    identity: str | None  # its namespace in the shared cache; None disables that cache

    def get_accepted_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `params` in the form that the server accepts."""
        return dict(params)

    async def close(self) -> None:
        """Releases the provider's connections and threads."""


class TransientProviderError(Exception):
    """A failure that may be temporary. It is retried, and never stored or scored."""

    def __init__(
        self,
        message: str,
        *,
        retry_after: float = 0,
        is_overloaded: bool = False,
        is_rate_limited: bool = False,
        is_unreachable: bool = False,
        is_possibly_billed: bool = False,
        is_timeout: bool = False,
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_overloaded = is_overloaded
        self.is_rate_limited = is_rate_limited
        self.is_unreachable = is_unreachable
        self.is_possibly_billed = is_possibly_billed
        self.is_timeout = is_timeout


class TokenLimitError(StropError):
    """The account's credit or its tokens-per-minute quota cannot cover the request's limit."""

    def __init__(
        self,
        message: str,
        *,
        is_credit: bool,
        max_tokens: int | None = None,
        excess_tokens: int | None = None,
    ) -> None:
        """A server may report the `max_tokens` that it accepts, or the `excess_tokens`."""
        super().__init__(message)
        self.is_credit, self.max_tokens, self.excess_tokens = is_credit, max_tokens, excess_tokens


def build_object_schema(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a JSON schema that requires exactly `properties`, as strict mode demands."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }


def build_response_format(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `response_format` parameter that enforces `schema`."""
    return {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": schema},
    }
