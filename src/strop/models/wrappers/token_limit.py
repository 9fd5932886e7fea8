"""Chooses the token limit of each request. A model's reasoning counts against that limit."""

import math
from dataclasses import dataclass, field

from strop.base.text import count_tokens
from strop.models.budget_tracker import Quote
from strop.models.model import FinishReason, Model, Request, Response, TokenLimitError

MIN_LIMIT = 128  # no limit is lowered below it
PROBE_TOKENS = 16  # the limit of a request that only checks access to a model
TIGHT_LIMIT_FACTOR = 2.5  # times the mean response length; few responses are longer
RESERVED_REASONING_TOKENS, DEFAULT_REASONING_TOKENS, MAX_REASONING_TOKENS = 4096, 16_384, 32_768
# The `answer_tokens` of a request that has no limit but must be sent with one. That limit starts
# at INITIAL_AUTOMATIC_LIMIT, follows the responses, and never exceeds AUTOMATIC_LIMIT.
AUTOMATIC_LIMIT, INITIAL_AUTOMATIC_LIMIT = 65_535, 4096
SERVER_LIMIT_RATIO = 0.9  # a response truncated below this fraction hit the server's own limit


@dataclass
class _LengthStatistics:
    count: int = 0
    total: int = 0
    maximum: int = 0


@dataclass
class OutputTokenLimiter:
    """Chooses token limits from the lengths of the responses so far.

    `answer_tokens` is the limit that a request specifies for its answer, without reasoning.
    """

    is_reserved: bool  # a call reserves its full limit, from a cost limit or a provider's quota
    is_fixed: bool  # the user set the limit, so nothing is added to it
    is_exact: bool = False  # the server may reject a lower limit, so a cost limit never lowers it
    reasoning_tokens: int = 0  # added to each limit
    is_tight: bool = False  # calls are often lost, and each of those counts at its full limit
    _lengths: dict[int, _LengthStatistics] = field(default_factory=dict)  # by `answer_tokens`

    def expect_reasoning(self) -> None:
        """Adds reasoning tokens to later limits, unless the user fixed the limit."""
        if not self.is_fixed:
            expected = RESERVED_REASONING_TOKENS if self.is_reserved else DEFAULT_REASONING_TOKENS
            self.reasoning_tokens = max(self.reasoning_tokens, expected)

    def create_plan(self, request: Request) -> TokenPlan:
        """Returns the plan for the first attempt at `request`."""
        if not (answer_tokens := self._get_answer_tokens(request)):
            return TokenPlan(self)
        limit, lengths = self.compute_initial_limit(answer_tokens), self._lengths.get(answer_tokens)
        is_automatic = answer_tokens == AUTOMATIC_LIMIT
        typical_length = (INITIAL_AUTOMATIC_LIMIT if is_automatic else answer_tokens) // 4
        min_limit = min(limit, max(MIN_LIMIT, lengths.maximum if lengths else typical_length))
        return TokenPlan(self, answer_tokens, limit, limit if self.is_exact else min_limit)

    def compute_initial_limit(self, answer_tokens: int) -> int:
        """Returns the limit for the first attempt at a request with `answer_tokens`."""
        is_automatic = answer_tokens == AUTOMATIC_LIMIT
        full_limit = answer_tokens if is_automatic else answer_tokens + self.reasoning_tokens
        if self.is_reserved and not self.is_fixed and (lengths := self._lengths.get(answer_tokens)):
            tight_limit = TIGHT_LIMIT_FACTOR * lengths.total / lengths.count
            sufficient_limit = tight_limit if self.is_tight else 2 * lengths.maximum
            return min(full_limit, max(MIN_LIMIT, int(sufficient_limit)))
        return INITIAL_AUTOMATIC_LIMIT + self.reasoning_tokens if is_automatic else full_limit

    def get_minimal_token_limit(self, request: Request, response: Response) -> int:
        """Returns the limit for another `request` with such a `response`, if calls were lost."""
        if self.is_fixed and (answer_tokens := self._get_answer_tokens(request)):
            return answer_tokens
        return max(MIN_LIMIT, int(TIGHT_LIMIT_FACTOR * response.usage.output_tokens))

    def record_response(self, request: Request, response: Response) -> None:
        """Updates the length statistics of `request`'s limit from `response`."""
        if not (answer_tokens := self._get_answer_tokens(request)):
            return
        if response.finish in ("stop", "length"):
            lengths = self._lengths.setdefault(answer_tokens, _LengthStatistics())
            lengths.count += 1
            lengths.total += response.usage.output_tokens
            lengths.maximum = max(lengths.maximum, response.usage.output_tokens)
        if response.usage.reasoning_tokens:
            self.expect_reasoning()

    def compute_retry_limit(self, answer_tokens: int, limit: int, response: Response) -> int:
        """Returns the limit for a retry of `response`, which was truncated at `limit`.

        That is `limit` itself if `answer_tokens` allows no more.
        """
        text_tokens, full_limit = count_tokens(response.text), answer_tokens
        # Some servers hide reasoning and do not report it. Then little text fills the limit.
        has_reasoning = response.usage.reasoning_tokens or 3 * text_tokens < limit
        is_extensible = not self.is_fixed and answer_tokens != AUTOMATIC_LIMIT
        if has_reasoning and text_tokens < answer_tokens and is_extensible:
            self.expect_reasoning()
            self.reasoning_tokens = min(MAX_REASONING_TOKENS, max(self.reasoning_tokens, 2 * limit))
            full_limit += self.reasoning_tokens
        next_limit = 3 * limit if self.is_tight else max(3 * limit, RESERVED_REASONING_TOKENS)
        retry_limit = min(full_limit, next_limit) if self.is_reserved else full_limit
        return limit if answer_tokens == PROBE_TOKENS else max(limit, retry_limit)

    def _get_answer_tokens(self, request: Request) -> int | None:
        return request.params.get("max_tokens") or (AUTOMATIC_LIMIT if self.is_reserved else None)


@dataclass(slots=True)
class TokenPlan:
    """The token limit of one request, which its attempts revise.

    In each method, `sent_limit` is the limit of the last attempt.
    """

    limiter: OutputTokenLimiter
    answer_tokens: int | None = None
    limit: int | None = None
    min_limit: int = 0  # below it, the response would probably be truncated
    can_raise_limit: bool = True
    # The server's own maximum is below `limit`, so the request is bounded without sending it.
    omits_limit: bool = False
    is_revised: bool = False  # the last attempt changed the plan, so the request is sent again

    @property
    def is_automatic(self) -> bool:
        return self.answer_tokens == AUTOMATIC_LIMIT

    def compute_affordable_limit(self, reserved_usd: float, quote: Quote | None) -> int:
        """Returns the largest limit that `reserved_usd` pays for under `quote`."""
        assert self.limit
        if not quote or reserved_usd >= quote.max_usd:
            return self.limit
        fraction = (reserved_usd - quote.min_usd) / (quote.max_usd - quote.min_usd)
        return self.min_limit + int(fraction * (self.limit - self.min_limit))

    def decrease_token_limit(self, sent_limit: int | None, error: TokenLimitError) -> bool:
        """Lowers the limit after `error`. Returns False if it is the user's, or already too low."""
        if self.limiter.is_fixed:
            return False
        self.limiter.is_reserved = True  # later limits follow the responses, and avoid the error
        self.answer_tokens = self.answer_tokens or AUTOMATIC_LIMIT
        if error.max_tokens is not None and error.max_tokens < (sent_limit or math.inf):
            limit = error.max_tokens
        elif not sent_limit:
            limit = self.limiter.compute_initial_limit(self.answer_tokens)
        elif error.excess_tokens and error.excess_tokens > 0:
            limit = sent_limit - error.excess_tokens
        else:
            limit = sent_limit // 2
        if limit < MIN_LIMIT:
            return False
        self.limit, self.min_limit = limit, min(self.min_limit or limit, limit)
        self.can_raise_limit = self.omits_limit = False
        return True

    def fit_limit_to_context(self, sent_limit: int) -> bool:
        """Omits or halves a limit that overflowed the context. Returns whether to retry."""
        if self.is_automatic:
            self.limit = self.min_limit = sent_limit
            self.omits_limit, self.can_raise_limit = self.can_raise_limit, False
            return self.omits_limit
        if sent_limit <= self.min_limit or self.limiter.is_fixed:
            return False
        self.limit, self.can_raise_limit = max(self.min_limit, sent_limit // 2), False
        return True

    def increase_token_limit(self, sent_limit: int, response: Response) -> bool:
        """Raises a limit that truncated `response`. Returns whether a retry can get further."""
        if not self.can_raise_limit:
            return False
        answer_tokens = self.answer_tokens or sent_limit
        self.limit = self.limiter.compute_retry_limit(answer_tokens, sent_limit, response)
        self.min_limit = min(self.limit, 2 * sent_limit)
        if self.is_automatic and _is_at_server_limit(sent_limit, response):
            return False
        return self.limit > sent_limit

    def classify_truncation(self, sent_limit: int, response: Response) -> FinishReason:
        """Returns the finish reason of a truncated `response` that will not be retried."""
        if self.is_automatic:
            return "length" if _is_at_server_limit(sent_limit, response) else "capped"
        return "length" if self.can_raise_limit else "overflow"


@dataclass
class TokenLimitedModel:
    """Attaches a `TokenPlan` to a request, and sends it until an attempt leaves the plan as is."""

    model: Model
    limiter: OutputTokenLimiter

    async def complete_request(self, request: Request) -> Response:
        """Returns the final response to `request`. Raises what `model` raises."""
        plan = self.limiter.create_plan(request)
        request = Request(request.messages, request.params, request.shared_chars, request.key, plan)
        while True:
            response = await self.model.complete_request(request)
            if not plan.is_revised:
                return response
            plan.is_revised = False


def _is_at_server_limit(sent_limit: int, response: Response) -> bool:
    return response.usage.output_tokens < SERVER_LIMIT_RATIO * sent_limit
