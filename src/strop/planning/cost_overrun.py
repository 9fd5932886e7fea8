"""Pauses a run that has no money cap if its projected cost far exceeds the accepted estimate."""

from strop.models.budget_tracker import BudgetTracker
from strop.planning.cost_estimation import CallCost
from strop.planning.plan import count_planned_calls
from strop.planning.segment import ActiveSegment
from strop.tasks.preparation.step import RunPausedError

MIN_MEASURED_CALLS = 3
MAX_OVERRUN_FACTOR = 3
MIN_OVERRUN_USD = 1.0  # a smaller excess never pauses a run


class CostOverrunGuard:
    def __init__(self, segment: ActiveSegment, initial_cost: CallCost) -> None:
        self._segment, self._initial_cost = segment, initial_cost
        self._accepted_usd = segment.record.get("accepted_cost", segment.plan["estimated_cost"])

    def check_projected_cost(self, tracker: BudgetTracker) -> None:
        """Raises `RunPausedError` if the usage in `tracker` projects an overrun.

        The projection is stored as the cost that a resume accepts. The final test is never paused.
        """
        if not self._accepted_usd or tracker.budget.has_cost_limit or tracker.is_testing:
            return
        ledger, accepted_usd = tracker.ledger, self._accepted_usd
        if (call_count := ledger.usage_by_role["student"].calls) < MIN_MEASURED_CALLS:
            return
        cost = self._initial_cost.update_from_ledger(ledger)
        remaining_calls = max(0, count_planned_calls(tracker.budget, cost) - call_count)
        spent_usd = sum(usage.expected_usd for usage in ledger.usage_by_role.values())
        projected_usd = spent_usd + remaining_calls * (cost.total_usd or 0)
        if projected_usd <= max(MAX_OVERRUN_FACTOR * accepted_usd, accepted_usd + MIN_OVERRUN_USD):
            return
        if not (record := self._segment.record).get("paused"):
            record["paused"], record["accepted_cost"] = True, projected_usd
            self._segment.save_record()
        raise RunPausedError(
            f"This run will cost about ${projected_usd:.2f}, and the estimate was "
            f"${accepted_usd:.2f}, so it has stopped at ${ledger.cost_usd:.2f}. "
            f"A student call takes about {ledger.get_mean_call_usage().tokens:,} tokens. "
            "Resume it to accept that cost, or resume it with a cap, such as --budget '$5'."
        )
