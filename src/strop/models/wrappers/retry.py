"""Retries transient failures with exponential backoff."""

import time
from collections.abc import Callable
from dataclasses import dataclass

lazy import tenacity

from strop.base.errors import StropError
from strop.models.model import Model, Request, Response, TransientProviderError

MAX_ATTEMPTS = 14
MAX_UNREACHABLE_ATTEMPTS = 4  # for a server that has never responded
MAX_TIMEOUT_ATTEMPTS = 2  # each one takes the full timeout, and may be billed
MAX_RETRY_AFTER_SECONDS = 300
RATE_LIMIT_SECONDS = 120  # a limit on calls per minute resets within this time


@dataclass
class RetryingModel:
    model: Model
    on_failure: Callable[[StropError], None]  # called when a request's attempts are exhausted
    _last_response_time: float = 0.0

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`. Raises `StropError` after the last attempt fails."""
        try:
            try:
                response = await self.model.complete_request(request)
            except TransientProviderError as error:  # tenacity's set-up would slow every call
                response = await self._retry_request(request, error)
        except TransientProviderError as error:
            hint = " Raise --timeout, or lower --concurrency." if error.is_timeout else ""
            failure = StropError(f"{error}. Gave up after retrying.{hint}")
            self.on_failure(failure)
            raise failure from None
        self._last_response_time = time.monotonic()
        return response

    async def _retry_request(
        self, request: Request, first_error: TransientProviderError
    ) -> Response:
        unreported_errors, timeout_count = [first_error], 0
        compute_backoff = tenacity.wait_random_exponential(multiplier=0.05, max=20)

        async def send_attempt() -> Response:
            if unreported_errors:
                raise unreported_errors.pop()
            return await self.model.complete_request(request)

        def should_stop(state: tenacity.RetryCallState) -> bool:
            nonlocal timeout_count
            error = _get_error(state)
            timeout_count += error.is_timeout
            if timeout_count >= MAX_TIMEOUT_ATTEMPTS or error.retry_after > MAX_RETRY_AFTER_SECONDS:
                return True
            # Under a rate limit, one request may be rejected many times while others succeed.
            stalled_seconds = time.monotonic() - max(self._last_response_time, state.start_time)
            if error.is_rate_limited and stalled_seconds < RATE_LIMIT_SECONDS:
                return False
            is_absent = error.is_unreachable and not self._last_response_time
            return state.attempt_number >= (MAX_UNREACHABLE_ATTEMPTS if is_absent else MAX_ATTEMPTS)

        return await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TransientProviderError),
            wait=lambda state: max(0, _get_error(state).retry_after) + compute_backoff(state),
            stop=should_stop,
            reraise=True,
        )(send_attempt)


def _get_error(state: tenacity.RetryCallState) -> TransientProviderError:
    return state.outcome.exception()  # type: ignore[union-attr,return-value]
