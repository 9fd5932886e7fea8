"""Routes each proxied request through the run's budget, cache, retries and store."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import aiohttp
import truststore

from strop.base.errors import StropError
from strop.base.text import compute_hash
from strop.models.client import ModelClient
from strop.models.factory import ModelFactory
from strop.models.model import (
    CONNECT_TIMEOUT_SECONDS,
    TIMEOUT_SECONDS,
    FinishReason,
    Request,
    Response,
    Usage,
)
from strop.models.pricing import Price, build_price_per_million
from strop.models.roles import STUDENT, Role
from strop.models.spec import ModelSpec
from strop.models.wrappers.cost_quoter import MAX_IMAGE_TOKENS
from strop.models.wrappers.token_limit import OutputTokenLimiter
from strop.proxy.exchange import ParsedRequest, RawResponse, RequestKind, create_error_response
from strop.proxy.protocols.base import JsonObject, NormalizedResponse
from strop.proxy.provider import ForwardingProvider, StoredResponse, current_request
from strop.proxy.upstreams import APIS, Upstream, find_student_upstreams, find_upstreams

# A JSON string that is a data URL of an image, or base64 that starts as a PNG, JPEG, GIF or WebP.
_INLINE_IMAGE = re.compile(
    r'"(?:data:image/[\w.+-]+;base64,|iVBORw0KGg|[/_]9j[/_]|R0lGOD|UklGR.{6}XRUJQ)[\w+/=-]*"'
)
_IMAGE_PART = re.compile(r'"type":\s*"(?:image|image_url|input_image)"')


@dataclass(frozen=True)
class RolloutContext:
    """The rollout that a call belongs to."""

    rollout_id: str  # must be the same when the run resumes
    sample_index: int = 0
    role: Role = STUDENT
    student: ModelSpec | None = None  # overrides the model and upstream of generation requests


class Route(NamedTuple):
    """What selects a request's client. A client has one price and one token limit policy."""

    api_name: str
    kind: RequestKind
    model: str
    # Who chooses the limit: Strop, the application, or the application with no lowering allowed.
    limit_mode: Literal["automatic", "fixed", "exact"]
    service_tier: str | None
    speed: str | None


class CallReference(NamedTuple):
    """Identifies a stored response, so that a replay can account for it without its request."""

    route: Route
    key: str
    max_tokens: int | None


@dataclass(frozen=True)
class RecordedCall:
    """One call of a rollout. Messages and tool calls have the shapes of Chat Completions."""

    reference: CallReference
    protocol: str | None  # None for an endpoint that does not generate text, such as embeddings
    path: str
    model: str  # the model that was called, which is the student's if there is an override
    messages: list[JsonObject]
    tools: list[JsonObject]  # name, description and parameters
    schema: JsonObject | None
    status: int
    text: str  # of the first choice, or the error's body if `status` >= 400
    tool_calls: list[JsonObject]
    finish: FinishReason  # "capped" if Strop's own token limit truncated the response
    usage: Usage
    response_id: str | None = None
    is_delivered: bool = True  # False if the application disconnected before the response


@dataclass
class MeteredBackend:
    """Use it as an async context manager. `environment` configures the upstreams."""

    factory: ModelFactory
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

    def __post_init__(self) -> None:
        self._upstreams = find_upstreams(self.environment)
        self._clients: dict[tuple[str, Route], ModelClient] = {}  # by role name and route

    async def __aenter__(self) -> Self:
        tls_context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        timeout_seconds = self.factory.options.timeout or TIMEOUT_SECONDS
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls_context),
            timeout=aiohttp.ClientTimeout(timeout_seconds, sock_connect=CONNECT_TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self._http.close()

    def list_served_apis(self, student: ModelSpec | None) -> set[str]:
        """Returns the APIs that have an upstream. Raises `StropError` for an invalid `student`."""
        return {*self._upstreams, *(find_student_upstreams(student) if student else ())}

    async def forward_request(
        self,
        request: ParsedRequest,
        rollout: RolloutContext,
        occurrence_index: int,
        stored_input_tokens: int,
    ) -> tuple[RawResponse, RecordedCall]:
        """Returns the response to `request` of `rollout`, and the record of the call.

        `occurrence_index` counts the identical requests earlier in the rollout, and the upstream
        adds `stored_input_tokens` from a previous response. Raises `BudgetExceededError`, or
        `StropError` for a transient provider error or a configuration error.
        """
        settings = request.settings
        # An endpoint that generates no text is sent no limit. 1 reserves the cost of its input.
        max_tokens = settings.max_tokens if request.protocol else 1
        reference = CallReference(
            _select_route(request, rollout.student),
            self._compute_key(request, rollout, occurrence_index),
            max_tokens and max_tokens * settings.choice_count,
        )
        with current_request.set(request):
            messages = _create_budget_messages(request, stored_input_tokens)
            response = await self._complete_call(reference, rollout, messages)
        stored = _load_response(response)
        normalized, raw = request.normalize_exchange(), stored.raw
        return raw, RecordedCall(
            reference=reference,
            protocol=request.protocol.name if request.protocol else None,
            path=request.raw.path,
            model=reference.route.model,
            messages=normalized.messages,
            tools=normalized.tools,
            schema=normalized.schema,
            status=raw.status,
            text=stored.normalized.text if raw.status < 400 else raw.body.decode(errors="replace"),
            tool_calls=stored.normalized.tool_calls,
            finish=response.finish,
            usage=response.usage,
            response_id=stored.normalized.response_id,
        )

    async def replay_call(self, reference: CallReference, rollout: RolloutContext) -> Response:
        """Returns the stored response for `reference`, and counts it as a call of `rollout`.

        The run's store must have it. Raises `BudgetExceededError` at the call limit.
        """
        return await self._complete_call(reference, rollout, [])

    async def _complete_call(
        self, reference: CallReference, rollout: RolloutContext, messages: list[Any]
    ) -> Response:
        client_key = rollout.role.name, reference.route
        if client_key not in self._clients:
            self._clients[client_key] = self._create_client(reference.route, rollout)
        params = {"max_tokens": reference.max_tokens} if reference.max_tokens else {}
        request = Request(messages, params, key=reference.key)
        return await self._clients[client_key].model.complete_request(request)

    def _compute_key(
        self, request: ParsedRequest, rollout: RolloutContext, occurrence_index: int
    ) -> str:
        """The layout of the hashed value is a stored format: existing runs replay by it."""
        # Temperature 0 is not deterministic, so a repeat is a new call.
        is_sampled = request.settings.temperature != 0 or rollout.sample_index > 0
        return compute_hash(
            [
                request.digest,
                occurrence_index,
                [self.factory.options.seed, rollout.sample_index] if is_sampled else None,
                None if _is_stateless(request.kind) else rollout.rollout_id,
                *self.factory.budget_tracker.key_suffix,
            ]
        )

    def _create_client(self, route: Route, rollout: RolloutContext) -> ModelClient:
        student = rollout.student if route.kind == "generation" else None
        upstream = self._get_upstream(route.api_name, student)
        name = f"{APIS[route.api_name].provider_prefix}/{route.model or 'unnamed'}"
        prices = self.factory.options.student_price if route.kind == "generation" else None
        spec = replace(
            student or ModelSpec(name, upstream.url, prices=prices),
            params={"service_tier": route.service_tier, "speed": route.speed},
        )
        provider = ForwardingProvider(self._http, upstream, route.model, is_override=bool(student))
        if not _is_stateless(route.kind):
            provider.identity = None
        token_limiter = OutputTokenLimiter(
            is_reserved=self.factory.budget_tracker.budget.has_cost_limit,
            is_fixed=route.limit_mode != "automatic",
            is_exact=route.limit_mode == "exact",
        )
        price = self._find_price(route, spec)
        return self.factory.wrap_provider(rollout.role, spec, provider, price, token_limiter)

    def _get_upstream(self, api_name: str, student: ModelSpec | None) -> Upstream:
        upstreams = find_student_upstreams(student) if student else self._upstreams
        if upstream := upstreams.get(api_name):
            return upstream
        if student:
            raise StropError(
                f"The application calls the {api_name} API, which student={student.name!r} does "
                "not serve. The proxy does not translate between protocols."
            )
        raise StropError(
            f"The application calls the {api_name} API: "
            f"set {APIS[api_name].primary_key_variable} in Strop's environment."
        )

    def _find_price(self, route: Route, spec: ModelSpec) -> Price | None:
        is_required = self.factory.budget_tracker.budget.has_cost_limit
        if route.kind == "free":
            return build_price_per_million(0, 0)
        if route.kind == "unpriced":
            if is_required:
                raise StropError(
                    f"A cost limit cannot price the application's request to {route.model}. "
                    "Limit calls instead."
                )
            return None
        fallback = replace(spec, prices=self.factory.options.student_price)
        return spec.get_price() or fallback.get_price(is_required)


def _select_route(request: ParsedRequest, student: ModelSpec | None) -> Route:
    settings, model = request.settings, request.settings.model
    if request.kind == "unpriced":
        model = f"/{request.raw.path.partition('/')[0]}"  # the rest may be a resource's id
    elif student and request.protocol:
        model = student.name.partition("/")[2]
    is_exact = settings.requires_exact_limit or not request.protocol
    service_tier, speed = (
        value if isinstance(value := request.body.get(name), str) else None
        for name in ("service_tier", "speed")
    )
    return Route(
        request.raw.api_name,
        request.kind,
        model,
        "exact" if is_exact else "fixed" if settings.max_tokens else "automatic",
        service_tier,
        speed,
    )


def _is_stateless(kind: RequestKind) -> bool:
    """Other endpoints may create or read server-side state, which rollouts must not share."""
    return kind in ("generation", "embedding")


def _create_budget_messages(request: ParsedRequest, stored_input_tokens: int) -> list[Any]:
    """Returns the messages from which `CostQuoter` computes an upper bound on the input tokens.

    It counts one token for each byte of text and `MAX_IMAGE_TOKENS` for each image part, so empty
    image parts also represent `stored_input_tokens`.
    """
    if not _is_stateless(request.kind):
        return []
    text, inline_count = _INLINE_IMAGE.subn('""', request.raw.body.decode(errors="replace"))
    image_count = max(inline_count, len(_IMAGE_PART.findall(text)))
    image_count += -(-stored_input_tokens // MAX_IMAGE_TOKENS)
    images = [{"type": "image_url", "image_url": {}}] * image_count
    return [{"role": "user", "content": [{"type": "text", "text": text}, *images]}]


def _load_response(response: Response) -> StoredResponse:
    """The wrappers create a response without a turn for an oversized request or response."""
    if response.turn:
        return StoredResponse.deserialize_response(response.turn)
    message = f"The request or its response exceeds a size limit (finish={response.finish!r})."
    error = create_error_response(400, "context_length_exceeded", message)
    return StoredResponse(error, NormalizedResponse())
