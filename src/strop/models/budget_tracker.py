"""Enforces the budget on every call."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from strop.base.errors import BudgetExceededError, UnaffordableCallError
from strop.models.budget import Budget
from strop.models.cost_ledger import CostLedger
from strop.models.model import Response
from strop.models.roles import BASELINE, ROLES, Role
from strop.models.store import ResponseStore

TEST_RESERVE_FACTOR = 1.5  # the winner's calls may be longer than the calls so far
_REPORT_SECONDS = 4  # for the statistics and the report, after the last call
_MAX_COMPUTE_SECONDS = 2  # a search may compute this long between calls, and miss the deadline
_MAX_TEST_FRACTION = 0.6  # of the budget, reserved for the final test
# Of a cost limit, reserved by calls in flight. A kill or a provider failure loses no more.
_MAX_IN_FLIGHT_FRACTION = 0.25


@dataclass(frozen=True)
class Quote:
    """The maximum cost of a call, at its lowest useful token limit and at its full one."""

    min_usd: float
    max_usd: float
    is_confirmed: bool = True  # a response has shown that the provider bills no more than this


class BudgetTracker:
    """Counts distinct requests, records their responses, and reserves budget for the final test."""

    def __init__(
        self, budget: Budget, store: ResponseStore, segment_index: int, start_time: float
    ) -> None:
        """Continues from the usage in `store`. `start_time` is a `time.monotonic` value."""
        self.budget, self.store, self._segment_index = budget, store, segment_index
        self.ledger = CostLedger(store, segment_index)
        self._reserved_test_calls = 0
        self._is_testing = self._is_exhausted = self._is_paired = self._is_replay_only = False
        self._response_listeners: list[Callable[[], None]] = []
        self._call_guards: list[Callable[[], None]] = []

        self._counted_keys = store.list_keys_before_segment(segment_index)
        self._stored_keys = store.list_keys_before_segment(segment_index + 1)
        self._limited_roles = {
            role.name for role in ROLES.values() if role.counts_toward_call_limit
        }
        # Stored responses that the replay has not requested yet. A later release can search
        # differently and never request them, but they have consumed the budget.
        self._unreplayed_keys = {
            (key, role_name)
            for key, role_name in self._stored_keys - self._counted_keys
            if role_name in self._limited_roles
        }
        self.call_counts = Counter(role_name for _, role_name in self._counted_keys)
        self._limited_call_count = sum(self.call_counts[name] for name in self._limited_roles)
        self.response_counts = Counter(
            {role_name: usage["calls"] for role_name, usage in store.summarize_usage().items()}
        )
        self._start_time = start_time - store.get_spending()[1]
        self._reservations: list[float] = []
        self._reservation_released = asyncio.Event()
        # The duration of new scoring calls, from which the test's time reserve is estimated.
        self._scoring_call_count, self._scoring_seconds, self._last_update_seconds = 0, 0.0, 0.0

    @property
    def is_testing(self) -> bool:
        return self._is_testing

    @property
    def is_exhausted(self) -> bool:
        return self._is_exhausted

    @property
    def requires_new_responses(self) -> bool:
        """Whether the shared cache is bypassed: in a paired comparison, and in a replay."""
        return self._is_paired or self._is_replay_only

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def remaining_calls(self) -> float:
        return self.budget.calls - self._reserved_test_calls - self._limited_call_count

    @property
    def remaining_cost_fraction(self) -> float:
        """The unspent fraction of the search's cost limit. A replay sees the same at each step."""
        return round(1 - self.ledger.consumed_usd / self._cost_limit_usd, 9)

    @property
    def key_suffix(self) -> list[int]:
        """Appended to a request's key, so that a test reuses no response of an earlier segment."""
        return [self._segment_index] if self._is_paired and self._segment_index else []

    def add_response_listener(self, listener: Callable[[], None]) -> None:
        """Calls `listener` after each response is recorded."""
        self._response_listeners.append(listener)

    def add_call_guard(self, guard: Callable[[], None]) -> None:
        """Calls `guard` before each paid call. It raises to prevent the call."""
        self._call_guards.append(guard)

    def reserve_test_calls(self, call_count: int) -> None:
        """Withholds the budget for `call_count` student calls until `begin_test`."""
        self._reserved_test_calls = call_count

    def mark_budget_exhausted(self) -> None:
        """Records that the search stopped at a limit that its caller enforces."""
        self._is_exhausted = True

    def begin_replay(self) -> None:
        """Serves only stored responses until `begin_test`, to replay up to a recorded stop."""
        self._is_replay_only = self._is_exhausted = True

    def begin_paired_comparison(self) -> None:
        """Bypasses the shared cache from now on, so that both arms get new responses."""
        self._is_paired = True

    def begin_test(self) -> None:
        """Ends a replay, releases the test's reserve, and begins a paired comparison."""
        self._is_replay_only, self._reserved_test_calls = False, 0
        self._is_testing = self._is_paired = True

    def count_request(self, key: str, role: Role) -> bool:
        """Counts `role`'s request `key`, and returns False if it was already counted.

        Raises `BudgetExceededError` if it would exceed the call limit.
        """
        role_key = key, role.name
        if role_key in self._counted_keys:
            return False
        if role.counts_toward_call_limit:
            is_replayed = role_key in self._unreplayed_keys
            self._unreplayed_keys.discard(role_key)
            if self.remaining_calls < 1 + (0 if is_replayed else len(self._unreplayed_keys)):
                raise self._exhaust_budget()
            self._limited_call_count += 1
        self._counted_keys.add(role_key)
        self.call_counts[role.name] += 1
        return True

    def find_response(self, key: str, role: Role) -> Response | None:
        """Returns this run's stored response to `role`'s request `key`, or None."""
        is_stored = (key, role.name) in self._stored_keys
        return self.store.get_response(key, role.name) if is_stored else None

    def record_response(
        self, key: str, role: Role, response: Response, *, is_cached: bool = False
    ) -> None:
        """Stores `response` to `role`'s request `key`, and adds its cost.

        `is_cached` means that it came from the shared cache. Raises `StropError` on a write error.
        """
        self.ledger.add_cost(response.usage.cost or 0)
        self.response_counts[role.name] += 1
        self._scoring_call_count += role.counts_toward_call_limit and not is_cached
        self.store.put_response(
            key,
            response,
            role.name,
            is_cached=is_cached,
            is_test=self._is_testing,
            segment_index=self._segment_index,
            elapsed_seconds=self.elapsed_seconds,
        )
        self._stored_keys.add((key, role.name))
        for listener in self._response_listeners:
            listener()

    async def run_until_deadline[**P, T](
        self, call: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns the result of `call(*args, **kwargs)`.

        Raises `BudgetExceededError` at the deadline, or immediately during a replay.
        """
        if self._is_replay_only:
            raise self._exhaust_budget()
        if self.budget.seconds == math.inf:
            return await call(*args, **kwargs)
        remaining_seconds = self._time_limit_seconds - self.elapsed_seconds
        if remaining_seconds <= 0:
            raise self._exhaust_budget()
        try:
            async with asyncio.timeout(remaining_seconds):
                return await call(*args, **kwargs)
        except TimeoutError:
            raise self._exhaust_budget() from None

    async def reserve_cost(self, role: Role, get_quote: Callable[[], Quote | None]) -> float | None:
        """Admits one paid call of `role`, which must end with `release_cost`.

        Returns the USD reserved from `get_quote()`, or None without a cost limit. Raises
        `UnaffordableCallError` if the remaining budget cannot cover the quote.
        """
        for guard in self._call_guards:
            guard()
        has_limit = self.budget.has_cost_limit
        reserved_usd = await self._wait_for_available_budget(get_quote) if has_limit else None
        self._update_scoring_seconds(role)
        self._reservations.append(reserved_usd or 0)
        return reserved_usd

    def release_cost(self, role: Role, reserved_usd: float | None) -> None:
        """Ends the call of `role` for which `reserve_cost` returned `reserved_usd`."""
        self._update_scoring_seconds(role)
        self._reservations.remove(reserved_usd or 0)
        self._reservation_released.set()

    async def _wait_for_available_budget(self, get_quote: Callable[[], Quote | None]) -> float:
        """Returns the USD to reserve.

        A call of unknown cost runs alone. An expensive one gets less than its maximum cost, and
        therefore a lower token limit.
        """
        while True:
            remaining_usd = self._cost_limit_usd - self.ledger.cost_usd
            quote = get_quote() or Quote(remaining_usd, remaining_usd, is_confirmed=False)
            reserved_usd = min(quote.max_usd, max(quote.min_usd, remaining_usd / 2))
            if not self._reservations:
                if remaining_usd <= 0 or reserved_usd > remaining_usd:
                    raise self._exhaust_budget(UnaffordableCallError)
                return reserved_usd
            max_in_flight_usd = min(remaining_usd, _MAX_IN_FLIGHT_FRACTION * self.budget.cost_usd)
            if quote.is_confirmed and reserved_usd + sum(self._reservations) <= max_in_flight_usd:
                return reserved_usd
            self._reservation_released.clear()
            await self._reservation_released.wait()

    def _update_scoring_seconds(self, role: Role) -> None:
        """Accumulates the time during which a scoring call is in flight."""
        now = self.elapsed_seconds
        if self._reservations and role.is_scoring:
            self._scoring_seconds += now - self._last_update_seconds
        self._last_update_seconds = now

    @property
    def _cost_limit_usd(self) -> float:
        usd_per_call = self.ledger.get_mean_call_usage().budgeted_usd
        baseline_usage = self.ledger.usage_by_role[BASELINE.name]
        if baseline_usage.calls:  # in a model migration, it gets half of the test's calls
            usd_per_call = (usd_per_call + baseline_usage.budgeted_usd / baseline_usage.calls) / 2
        return self._subtract_test_reserve(self.budget.cost_usd, usd_per_call)

    @property
    def _time_limit_seconds(self) -> float:
        limit = max(self.budget.seconds / 2, self.budget.seconds - _REPORT_SECONDS)
        call_count = self._scoring_call_count
        seconds_per_call = self._scoring_seconds / call_count if call_count else 0
        margin = min(_MAX_COMPUTE_SECONDS, limit / 5) if self._reserved_test_calls else 0
        return self._subtract_test_reserve(limit, seconds_per_call, margin)

    def _subtract_test_reserve(self, limit: float, per_call: float, margin: float = 0) -> float:
        reserve = TEST_RESERVE_FACTOR * self._reserved_test_calls * per_call + margin
        return limit - min(_MAX_TEST_FRACTION * limit, reserve)

    def _exhaust_budget(
        self, error_type: type[BudgetExceededError] = BudgetExceededError
    ) -> BudgetExceededError:
        """Marks the budget as exhausted, and returns the error to raise."""
        self._is_exhausted = True
        return error_type(f"The budget of {self.budget} is spent.")
