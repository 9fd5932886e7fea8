"""The calls of one rollout."""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from strop.base import limits
from strop.base.errors import StropError
from strop.proxy.backend import MeteredBackend, RecordedCall, RolloutContext
from strop.proxy.exchange import ParsedRequest, RawResponse, create_error_response

DEFAULT_MAX_CALLS = limits.MAX_STEPS_PER_ROLLOUT
_MIN_POLL_SECONDS = 0.05

# No SDK retries status 424. The cause is omitted, since an application's output may be stored.
_ABORTED = create_error_response(424, "strop_aborted", "Strop has aborted this rollout.")


class CallLimitError(StropError):
    """A rollout exceeded `max_calls`. This is a failure of the rollout, and not of the run."""


@dataclass
class _Call:
    task: asyncio.Task[tuple[RawResponse, RecordedCall] | None]
    is_delivered: bool = False


class Session:
    """Records one rollout's calls. After the first error, it rejects every later request."""

    def __init__(
        self,
        backend: MeteredBackend,
        environment: dict[str, str],
        rollout: RolloutContext,
        max_calls: int,
    ) -> None:
        self.environment = environment  # the variables to set in the application's process
        self.calls: list[RecordedCall] = []  # in order of arrival; filled when the session closes
        self.marker_indexes: set[int] = set()  # of the markers in its requests
        self.error: Exception | None = None
        self._backend, self._max_calls = backend, max_calls
        self._rollout = rollout
        self._is_stopped = asyncio.Event()  # by an error, or by `close`
        self._in_flight_count, self._call_seconds, self._last_update_time = 0, 0.0, 0.0
        self._is_open = True
        self._started_calls: list[_Call] = []
        self._occurrence_counts = Counter[str]()
        self._abandoned_calls = defaultdict[str, list[_Call]](list)  # by request digest
        self._response_tokens: dict[str | None, int] = {}  # by response id

    async def wait_for_stop_signal(self, timeout_seconds: float) -> None:
        """Returns when the application must be stopped: on an error, on `close`, or on a timeout.

        Time during which a call is in flight does not count towards `timeout_seconds`, since
        queueing and retries are not the application's fault.
        """
        deadline = self._get_application_time() + timeout_seconds
        while (remaining_seconds := deadline - self._get_application_time()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(remaining_seconds, _MIN_POLL_SECONDS)):
                    await self._is_stopped.wait()
                    return

    def _get_application_time(self) -> float:
        """Returns a monotonic clock that pauses while a call is in flight."""
        self._update_in_flight_count(0)
        return self._last_update_time - self._call_seconds

    def _update_in_flight_count(self, change: int) -> None:
        now = time.monotonic()
        if self._in_flight_count:
            self._call_seconds += now - self._last_update_time
        self._in_flight_count, self._last_update_time = self._in_flight_count + change, now

    def _abort_session(self, error: Exception) -> RawResponse:
        """Records `error` for the owner, and returns the response for the application.

        An error that ends the run replaces a `CallLimitError`, which the owner only scores.
        """
        if not self.error or isinstance(self.error, CallLimitError):
            self.error = error
        self._is_stopped.set()
        return _ABORTED

    async def handle_request(self, request: ParsedRequest) -> RawResponse:
        """A call outlives its connection, so an SDK's retry after a timeout is not billed again."""
        if self.error or not self._is_open:
            return _ABORTED
        if abandoned := self._abandoned_calls.get(request.digest):
            call = abandoned.pop(0)
        elif len(self._started_calls) < self._max_calls:
            call = self._start_call(request)
        else:
            message = f"The application made more than {self._max_calls} calls in one rollout."
            return self._abort_session(CallLimitError(message))
        try:
            await asyncio.wait([call.task])  # does not propagate cancellation to the task
        except asyncio.CancelledError:
            self._abandoned_calls[request.digest].append(call)
            raise
        if call.task.cancelled() or not (result := call.task.result()):
            return _ABORTED
        call.is_delivered = True
        return result[0]

    async def close(self, *, cancels_calls: bool) -> None:
        """Waits for the calls in flight, or cancels them, and fills `calls`.

        Waiting stores responses that are already billed, and exposes a provider error that the
        application has timed out on.
        """
        self._is_open = False
        self._is_stopped.set()
        pending = [call.task for call in self._started_calls if not call.task.done()]
        try:
            if pending and not cancels_calls:
                await asyncio.wait(pending)
        finally:
            if pending := [task for task in pending if task.cancel()]:
                await asyncio.wait(pending)
            self.calls = [
                replace(result[1], is_delivered=call.is_delivered)
                for call in self._started_calls
                if not call.task.cancelled() and (result := call.task.result())
            ]
            self._started_calls.clear()
            self._abandoned_calls.clear()

    def _start_call(self, request: ParsedRequest) -> _Call:
        occurrence_index = self._occurrence_counts[request.digest]
        self._occurrence_counts[request.digest] += 1
        call = _Call(asyncio.create_task(self._forward_request(request, occurrence_index)))
        self._started_calls.append(call)
        return call

    async def _forward_request(
        self, request: ParsedRequest, occurrence_index: int
    ) -> tuple[RawResponse, RecordedCall] | None:
        stored_input_tokens = self._response_tokens.get(request.settings.previous_response_id, 0)
        self._update_in_flight_count(+1)
        try:
            response, record = await self._backend.forward_request(
                request, self._rollout, occurrence_index, stored_input_tokens
            )
        except Exception as error:  # raised to the owner when the session closes
            self._abort_session(error)
            return None
        finally:
            self._update_in_flight_count(-1)
        if record.response_id:
            self._response_tokens[record.response_id] = record.usage.tokens
        return response, record
