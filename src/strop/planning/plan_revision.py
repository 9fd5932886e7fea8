"""Revises a run's plan and splits from the measured cost of its first calls."""

import sys
from dataclasses import dataclass, replace

from strop.base.errors import BudgetExceededError
from strop.datasets.examples import Example
from strop.planning.cost_estimation import CallCost
from strop.planning.plan import describe_plan
from strop.planning.segment import ActiveSegment
from strop.planning.split_sizing import BudgetTooSmallError, resize_splits
from strop.search.budgeted_evaluator import BudgetedEvaluator
from strop.tasks.context import RunContext
from strop.tasks.preparation.step import RunPausedError
from strop.tasks.search_setup import build_objective
from strop.tasks.task import Task

SAMPLE_SIZES = (3, 12, sys.maxsize)  # the splits are resized after so many validation examples


@dataclass(frozen=True)
class PlanRevision:
    """Scores the original on the validation split, which the search requires in any case."""

    segment: ActiveSegment
    initial_cost: CallCost

    def is_applicable(self, context: RunContext) -> bool:
        """Whether the plan is unrevised, and calls on `context` can correct its estimates."""
        has_measurable_cost = bool(self.initial_cost.student_usd) or _has_resizable_splits(context)
        return has_measurable_cost and not self.segment.record.get("revised")

    async def prepare_task(self, context: RunContext) -> Task:
        """Returns the task of `context` with resized splits, and updates the segment's plan.

        Raises `RunPausedError` if the budget is too small at the measured cost.
        """
        task, tracker, record = context.task, context.budget_tracker, self.segment.record
        evaluator = BudgetedEvaluator(
            evaluator=context.evaluator,
            budget_tracker=tracker,
            events=context.events,
            test_example_count=0 if _has_resizable_splits(context) else len(task.splits.test),
            planned_calls=self.segment.plan["student_calls"],
        )
        for sample_size in SAMPLE_SIZES:
            examples = task.splits.val[:sample_size]
            cost = await self._measure_cost(context, evaluator, examples)
            exceeds_estimate = context.evaluator.calls_per_example > task.calls_per_example
            if tracker.budget.has_cost_limit or exceeds_estimate:
                task = self._resize_splits(context, cost, len(examples))
        cost = self.initial_cost.update_from_ledger(tracker.ledger)
        plan = describe_plan(task, cost, context.evaluator.calls_per_example)
        if self.initial_cost.student_usd or task is not context.task:
            context.events.emit({"kind": "revised_plan", **plan})
        record.setdefault("accepted_cost", self.segment.plan["estimated_cost"])
        record["plan"], record["revised"] = plan, True
        return task

    async def _measure_cost(
        self, context: RunContext, evaluator: BudgetedEvaluator, examples: list[Example]
    ) -> CallCost:
        ledger = context.budget_tracker.ledger
        requests = [(context.task.prompts[0], example) for example in examples]
        try:
            await evaluator.evaluate_batch(requests)
            baseline_role, _ = build_objective(context.task).arm_roles
            await context.get_evaluator(baseline_role).evaluate_batch(requests)
        except BudgetExceededError:  # truncated responses may have consumed the whole budget
            cost = self.initial_cost.update_from_ledger(ledger)
            billed_usd = ledger.cost_usd / max(1, ledger.usage_by_role["student"].calls)
            return replace(cost, student_usd=max(billed_usd, cost.student_usd or 0))
        return self.initial_cost.update_from_ledger(ledger)

    def _resize_splits(self, context: RunContext, cost: CallCost, scored_count: int) -> Task:
        calls_per_example = context.evaluator.calls_per_example
        resizable_splits = self.segment.record.get("drawn", ())
        try:
            return resize_splits(
                context.task, cost, calls_per_example, resizable_splits, scored_count
            )
        except BudgetTooSmallError as error:
            cause = f"The program makes up to {calls_per_example} calls on a row."
            if context.budget_tracker.budget.has_cost_limit:
                cause = f"The first calls cost ${cost.student_usd:.2g} each."
            raise RunPausedError(f"{cause} {error}") from None


def _has_resizable_splits(context: RunContext) -> bool:
    has_cost_limit = context.budget_tracker.budget.has_cost_limit
    return has_cost_limit or context.task.system.has_variable_call_count
