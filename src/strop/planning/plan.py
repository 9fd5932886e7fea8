"""A run's plan: the calls that its budget buys, their cost, and the gain that it can detect."""

import math

from strop.base.events import Plan
from strop.models.budget import Budget
from strop.models.budget_tracker import TEST_RESERVE_FACTOR
from strop.models.roles import BASELINE
from strop.models.roles.teacher import build_teacher_spec
from strop.planning.cost_estimation import CallCost, estimate_call_cost
from strop.planning.holdout import get_next_test_use
from strop.statistics.power import compute_detectable_gain, count_rows_for_margin
from strop.tasks.options_loader import get_short_name, is_function
from strop.tasks.search_setup import build_objective
from strop.tasks.task import Task, get_student_name

DEFAULT_CALLS = 1000
MIN_PLANNED_CALLS = 200  # under a cap on time
MAX_PLANNED_CALLS = 20_000  # under a cap on money or time
MIN_TEACHER_CALLS, MAX_TEACHER_CALLS = 100, 2000
ASSUMED_CALLS_PER_SECOND = 1
TEST_CALL_FRACTION = 0.4


def get_budget(task: Task) -> Budget:
    """Returns the budget in the options of `task`, or the default."""
    return Budget.parse_budget(
        DEFAULT_CALLS if task.options.budget is None else task.options.budget
    )


def estimate_initial_cost(task: Task) -> CallCost:
    """Returns the cost of `task` per student call under its budget, before any call."""
    return estimate_call_cost(task, get_budget(task).cost_usd)


def count_planned_calls(budget: Budget, cost: CallCost) -> int:
    """Returns the number of student calls that `budget` is expected to buy at `cost`."""
    if budget.calls < math.inf:
        return int(budget.calls)
    if not budget.has_cost_limit:
        call_count = int(budget.seconds * ASSUMED_CALLS_PER_SECOND)
        return min(MAX_PLANNED_CALLS, max(MIN_PLANNED_CALLS, call_count))
    if not (call_usd := compute_budgeted_usd(cost)):
        return DEFAULT_CALLS
    return min(MAX_PLANNED_CALLS, int(max(0, budget.cost_usd - cost.sunk_usd) / call_usd))


def compute_budgeted_usd(cost: CallCost) -> float:
    """Returns what a money cap must allow per call at `cost`, with the final test's reserve."""
    if cost.student_usd is None:
        return 0
    reserve_factor = 1 + TEST_CALL_FRACTION * (TEST_RESERVE_FACTOR - 1)
    evaluation_usd = (cost.student_usd + cost.baseline_usd) * reserve_factor
    # The teacher's token limit is estimated from few responses, so its lost calls count for more.
    return cost.safety_factor * evaluation_usd + cost.safety_factor**2 * (cost.teacher_usd or 0)


def describe_plan(task: Task, cost: CallCost, measured_calls_per_example: int = 0) -> Plan:
    """Returns the plan for `task` at `cost`.

    `measured_calls_per_example` replaces the task's estimate, unless it is 0.
    """
    calls_per_example = measured_calls_per_example or task.calls_per_example
    options, splits, budget = task.options, task.splits, get_budget(task)
    call_count, objective = count_planned_calls(budget, cost), build_objective(task)
    baseline_example_count = 0
    if BASELINE.name in objective.arm_roles:
        labeled_count = len(splits.train) if task.needs_labels else 0
        baseline_example_count = len(splits.val) + len(splits.test) + labeled_count
    test_use, margin = get_next_test_use(task), objective.claimed_margin
    test_group_count = len({example.group for example in splits.test})
    call_usd = cost.total_usd
    return {
        "strategy": get_short_name(options.strategy),
        "metric": get_short_name(options.metric or "agreement"),
        "own_metric": is_function(options.metric),
        "student": get_student_name(options),
        "goal": objective.settings.goal,
        "current": objective.settings.baseline_model,
        "current_calls": baseline_example_count * calls_per_example,
        "margin": margin,
        "rows_for_margin": count_rows_for_margin(margin, test_use.alpha) if margin else None,
        "teacher": build_teacher_spec(options).name,
        "inputs": task.columns.inputs,
        "target": task.columns.target,
        "rows": {"train": len(splits.train), "val": len(splits.val), "test": len(splits.test)},
        "rows_to_label": task.unlabeled_count,
        "budget": str(budget),
        "default_budget": options.budget is None,
        "student_calls": call_count,
        "test_calls": 2 * len(splits.test) * calls_per_example,
        "most_teacher_calls": min(MAX_TEACHER_CALLS, max(MIN_TEACHER_CALLS, call_count // 3)),
        "estimated_tokens": call_count * cost.tokens,
        "estimated_cost": None if call_usd is None else call_count * call_usd + cost.labeling_usd,
        "detectable_gain": compute_detectable_gain(test_group_count, test_use.alpha),
        "earlier_test_uses": test_use.earlier_use_count,
        "alpha": test_use.alpha,
    }
