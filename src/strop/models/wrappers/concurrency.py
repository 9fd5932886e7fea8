"""Limits the number of calls in flight, and adapts that limit to the server."""

import asyncio
import collections
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from strop.base.errors import StropError
from strop.models.model import Model, Request, Response, TransientProviderError
from strop.models.wrappers.rate_limit import RequestRateLimiter

MAX_CONCURRENCY = 64
INITIAL_CONCURRENCY = 16
MAX_LATENCY_SECONDS = 120  # a slower server is queueing, and more calls would only time out
DECREASE_FACTOR, TIMEOUT_DECREASE_FACTOR = 0.7, 0.25
MIN_REJECTIONS_TO_REPORT = 5
MIN_CONSECUTIVE_REJECTIONS, MIN_CONCURRENCY_WITHOUT_PACING = 8, 2.5


class AdaptiveConcurrencyLimiter:
    """Raises the concurrency limit additively on success, and multiplies it down on overload."""

    def __init__(self, max_concurrency: int | None, on_rate_limit: Callable[[], None]) -> None:
        """`on_rate_limit` is called once, after the server has repeatedly answered 429."""
        self._on_rate_limit = on_rate_limit
        self._rate_limiter = RequestRateLimiter()
        self._rejection_count = self._consecutive_rejections = 0
        self.max_concurrency = max_concurrency or MAX_CONCURRENCY
        self._limit = float(max_concurrency or INITIAL_CONCURRENCY)
        self._in_flight_count = 0
        self._waiters: collections.deque[asyncio.Future[None]] = collections.deque()
        self._last_decrease_time = 0.0
        self._failure: StropError | None = None

    async def run_with_concurrency_limit[**P, T](
        self, call: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns the result of `call(*args, **kwargs)`, which starts when a slot is free."""
        while self._in_flight_count >= int(self._limit):
            self._waiters.append(asyncio.get_running_loop().create_future())
            await self._waiters[-1]
        self._in_flight_count += 1
        try:
            if self._rate_limiter.is_active:
                await self._rate_limiter.acquire_permit()
            if self._failure:
                raise self._failure
            start_time = time.monotonic()
            try:
                result = await call(*args, **kwargs)
            except TransientProviderError as error:
                self._record_error(start_time, error)
                raise
            self._record_success(start_time)
            return result
        finally:
            self._release_slot()

    def abort_requests(self, failure: StropError) -> None:
        """Makes each queued and later request raise `failure` instead of being sent."""
        self._failure = failure

    def _record_success(self, start_time: float) -> None:
        now = time.monotonic()
        self._rate_limiter.record_response(now)
        self._consecutive_rejections = 0
        if now - start_time > MAX_LATENCY_SECONDS:
            self._decrease_limit(start_time, DECREASE_FACTOR)
        else:
            increment = 2 / self._limit if self._last_decrease_time else 1
            self._limit = min(self.max_concurrency, self._limit + increment)

    def _record_error(self, start_time: float, error: TransientProviderError) -> None:
        if error.is_overloaded and not (error.is_rate_limited and self._rate_limiter.is_active):
            factor = TIMEOUT_DECREASE_FACTOR if error.is_timeout else DECREASE_FACTOR
            self._decrease_limit(start_time, factor)
        if not error.is_rate_limited:
            return
        self._rejection_count += 1
        self._consecutive_rejections += 1
        # A server's concurrency limit admits calls between 429s, and needs no pacing.
        if (
            self._consecutive_rejections >= MIN_CONSECUTIVE_REJECTIONS
            or self._limit < MIN_CONCURRENCY_WITHOUT_PACING
            or self._rate_limiter.is_active
        ):
            self._rate_limiter.record_rejection(time.monotonic())
        if self._rejection_count == MIN_REJECTIONS_TO_REPORT:
            self._on_rate_limit()

    def _decrease_limit(self, start_time: float, factor: float) -> None:
        # A call sent before the last decrease is no evidence about the current limit.
        if start_time > self._last_decrease_time:
            self._limit, self._last_decrease_time = max(1, self._limit * factor), time.monotonic()

    def _release_slot(self) -> None:
        self._in_flight_count -= 1
        free_slot_count = int(self._limit) - self._in_flight_count
        while self._waiters and free_slot_count > 0:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(None)
                free_slot_count -= 1


@dataclass
class ConcurrencyLimitedModel:
    model: Model
    limiter: AdaptiveConcurrencyLimiter

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`, sent when `limiter` has a free slot."""
        return await self.limiter.run_with_concurrency_limit(self.model.complete_request, request)
