"""Evaluates prompts within the search's part of the budget."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from strop.base.errors import BudgetExceededError
from strop.base.events import EventEmitter
from strop.evaluation.evaluator import EvaluationRequest, Evaluator
from strop.evaluation.trace import Trace
from strop.models.budget_tracker import BudgetTracker


@dataclass(kw_only=True)
class BudgetedEvaluator:
    evaluator: Evaluator
    budget_tracker: BudgetTracker
    events: EventEmitter
    test_example_count: int  # to reserve the final test's calls
    planned_calls: int

    def __post_init__(self) -> None:
        self._reserve_test_calls()

    @property
    def call_count(self) -> int:
        return self.budget_tracker.call_counts["student"]

    @property
    def remaining_rollouts(self) -> int:
        """Exact under a limit on calls, and an estimate under a limit on cost or time."""
        tracker = self.budget_tracker
        remaining_calls = (
            self.planned_calls - self.call_count
            if self.is_interruptible
            else tracker.remaining_calls
        )
        # If calls cost less than planned, up to twice the planned number are made.
        if tracker.budget.has_cost_limit:
            remaining_calls = min(
                self.planned_calls * tracker.remaining_cost_fraction,
                self.planned_calls + remaining_calls,
            )
        return max(0, int(remaining_calls // self.evaluator.calls_per_example))

    @property
    def is_interruptible(self) -> bool:
        """Whether the budget can end at any call, so that a strategy should validate early."""
        return self.budget_tracker.remaining_calls == math.inf

    async def evaluate_batch(self, requests: Sequence[EvaluationRequest]) -> list[Trace]:
        """Returns a trace for each of `requests`.

        Raises BudgetExceededError, before any call, if they do not fit the budget.
        """
        uncached_requests = self.evaluator.find_uncached_examples(requests)
        if len(uncached_requests) > self.remaining_rollouts:
            raise BudgetExceededError("The search has used its share of the budget.")
        try:
            return await self.evaluator.evaluate_batch(requests)
        finally:
            self._reserve_test_calls()
            self._emit_traces(uncached_requests)

    def _emit_traces(self, requests: Sequence[EvaluationRequest]) -> None:
        for prompt_id, group in itertools.groupby(requests, key=lambda request: request[0].id):
            traces = filter(None, itertools.starmap(self.evaluator.get_cached_trace, group))
            records = [trace.to_json() for trace in traces]
            self.events.emit({"kind": "traces", "prompt": prompt_id, "traces": records})

    def _reserve_test_calls(self) -> None:
        call_count = 2 * self.test_example_count * self.evaluator.calls_per_example
        self.budget_tracker.reserve_test_calls(call_count)
