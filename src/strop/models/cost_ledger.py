"""The costs of a run: its responses, and its lost calls.

A lost call may have been billed, but gave no usable response. A segment is one search and its
test; a finished run that gets a new budget starts another segment.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from strop.base.errors import StropError
from strop.models.model import TransientProviderError, Usage
from strop.models.roles import JUDGE, STUDENT, Role
from strop.models.store import ResponseStore


@dataclass
class RoleUsage:
    """The totals of one role's responses, as if none had come from the cache."""

    calls: int = 0
    tokens: int = 0
    expected_usd: float = 0  # with each lost call at the cost of its retry
    lost_calls: int = 0  # those whose cost is unknown
    # The additional amount that these calls would have consumed of the limit if they had been lost.
    excess_usd: float = 0

    @property
    def budgeted_usd(self) -> float:
        """The amount of a cost limit that the same number of calls would consume."""
        return self.expected_usd + self.excess_usd * self.lost_calls / max(1, self.calls)


class MeanCallUsage(NamedTuple):
    tokens: int
    expected_usd: float
    budgeted_usd: float


class CostLedger:
    """Tracks spending in two ways.

    `cost_usd` covers everything in the store. `consumed_usd` and `usage_by_role` cover only the
    responses returned so far, so a replay sees the same values at each step and decides the same.
    """

    def __init__(self, store: ResponseStore, segment_index: int) -> None:
        self._store, self._segment_index = store, segment_index
        self.cost_usd, _ = store.get_spending()
        self._lost_keys = store.list_lost_keys()
        self.usage_by_role, self.consumed_usd = defaultdict[str, RoleUsage](RoleUsage), 0.0
        for role_name, totals in store.compute_totals_before_segment(segment_index).items():
            call_count, token_count, expected_usd, max_usd = totals
            self.usage_by_role[role_name] = RoleUsage(call_count, token_count, expected_usd)
            self.consumed_usd += max_usd

    def get_mean_call_usage(self) -> MeanCallUsage:
        """Returns the mean tokens and cost of one student call, including its judge calls."""
        student, judge = self.usage_by_role[STUDENT.name], self.usage_by_role[JUDGE.name]
        call_count = max(1, student.calls)
        return MeanCallUsage(
            student.tokens // call_count,
            (student.expected_usd + judge.expected_usd) / call_count,
            (student.budgeted_usd + judge.budgeted_usd) / call_count,
        )

    def add_cost(self, cost_usd: float) -> None:
        """Adds the `cost_usd` of a response that is being stored."""
        self.cost_usd += cost_usd

    def record_usage(
        self, key: str, role: Role, usage: Usage, uncached_usd: float, excess_usd: float
    ) -> None:
        """Adds the `usage` of a returned response to `role`'s request `key`, and its lost calls.

        `uncached_usd` is its cost without the cache. For `excess_usd`, see `RoleUsage`.
        """
        totals = self.usage_by_role[role.name]
        totals.calls += 1
        totals.tokens += usage.tokens
        totals.expected_usd += uncached_usd
        totals.excess_usd += excess_usd
        self.consumed_usd += usage.cost or 0
        if self.has_lost_calls(key, role):
            for expected_usd, max_usd in self._store.list_losses(key, role.name):
                totals.expected_usd += expected_usd
                totals.lost_calls += expected_usd != max_usd
                self.consumed_usd += max_usd

    def has_lost_calls(self, key: str, role: Role) -> bool:
        """Returns whether a call for `role`'s request `key` was lost."""
        return (key, role.name) in self._lost_keys

    def reconcile_lost_calls(
        self, key: str, role: Role, retry_usd: float, overestimate_usd: float
    ) -> None:
        """Corrects the lost calls for `role`'s request `key`, after a retry has succeeded.

        Their expected cost becomes `retry_usd`, and their maximum drops by `overestimate_usd`.
        """
        settled_count = self._store.reconcile_losses(key, role.name, retry_usd, overestimate_usd)
        self.cost_usd -= settled_count * overestimate_usd

    def record_lost_call(self, key: str, role: Role, cost_usd: float | None) -> None:
        """Records a lost call for `role`'s request `key`. `cost_usd` is None if unknown."""
        self._store.add_loss(key, role.name, self._segment_index, cost_usd, cost_usd)
        self._count_lost_call(key, role, cost_usd)

    @contextlib.contextmanager
    def track_call(self, key: str, role: Role, reserved_usd: float | None) -> Iterator[None]:
        """Wraps a call for `role`'s request `key`, and records it as lost on a billable failure.

        With `reserved_usd`, the loss is stored first and deleted on success, so that it still
        counts if the process is killed.
        """
        loss_id = None
        if reserved_usd is not None:
            loss_id = self._store.add_loss(key, role.name, self._segment_index, reserved_usd)
        try:
            yield
        except BaseException as error:
            is_billed = isinstance(error, TransientProviderError) and error.is_possibly_billed
            is_interrupted = not isinstance(error, TransientProviderError | StropError)
            if loss_id and (is_billed or is_interrupted):
                self._count_lost_call(key, role, reserved_usd)
                loss_id = None
            elif is_billed:
                self.record_lost_call(key, role, None)
            raise
        finally:
            if loss_id:
                self._store.delete_loss(loss_id)

    def _count_lost_call(self, key: str, role: Role, max_usd: float | None) -> None:
        self.cost_usd += max_usd or 0
        self._lost_keys.add((key, role.name))
