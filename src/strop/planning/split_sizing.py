"""Sizes a task's splits to its budget."""

import itertools
import math
import random
from collections.abc import Collection
from dataclasses import replace

from strop.base.errors import StropError
from strop.base.text import format_count
from strop.datasets.containment import find_contained_groups
from strop.datasets.examples import Example
from strop.datasets.splits import Splits, assign_pools, truncate_splits
from strop.datasets.table import Warn
from strop.evaluation.constraints import Constraint, check_constraint_coverage
from strop.planning.cost_estimation import LABELING_CALL_RATIO, CallCost
from strop.planning.holdout import load_history
from strop.planning.plan import (
    TEST_CALL_FRACTION,
    compute_budgeted_usd,
    count_planned_calls,
    estimate_initial_cost,
    get_budget,
)
from strop.search.evolution.schedule import MIN_EPOCHS, MIN_POPULATION_SIZE, PopulationConfig
from strop.search.strategies import SCHEDULES
from strop.tasks.judges.training_examples import find_judge_training_groups
from strop.tasks.preparation.labeling_plan import limit_unlabeled_examples
from strop.tasks.task import Task

MIN_HOLDOUT_SIZE, MAX_VALIDATION_SIZE, MAX_TEST_SIZE = 8, 1000, 2000
MAX_VAL_FILE_FRACTION = 0.1  # of the rollouts; a larger --val file is truncated
MIN_TRAIN_SIZE = 2000  # a training split is never truncated below this
MIN_SEARCH_ROLLOUTS = 24  # on training examples
MIN_SUGGESTED_ROLLOUTS = 80
SUGGESTED_COST_FACTOR = 1.2  # so that the suggested budget is not itself refused


class BudgetTooSmallError(StropError):
    """The budget cannot pay for the smallest search and the final test."""


def compute_holdout_sizes(rollout_count: int) -> tuple[int, int]:
    """Returns the validation and test sizes for a budget of `rollout_count` rollouts.

    The validation size is sublinear in the budget, so that a larger one also buys more rounds.
    """
    validation_size = min(rollout_count // 13, round(0.35 * rollout_count**0.75))
    test_size = int(rollout_count * TEST_CALL_FRACTION / 2)
    return (
        min(MAX_VALIDATION_SIZE, max(MIN_HOLDOUT_SIZE, validation_size)),
        min(MAX_TEST_SIZE, max(MIN_HOLDOUT_SIZE, test_size)),
    )


def count_holdout_rollouts(splits: Splits) -> int:
    """Returns the minimum rollouts on `splits`: two arms on test, and three on validation."""
    return 2 * len(splits.test) + 3 * len(splits.val)


def split_task(task: Task, constraints: list[Constraint], warn: Warn) -> Task:
    """Returns `task` with as many examples of each pool as its budget can score.

    Examples that one of `constraints` pins go to validation, and the rest of that pool beyond the
    validation size goes to training. `warn` receives warnings about the split.
    Raises `StropError` if the data or the budget is too small.
    """
    cost = estimate_initial_cost(task)
    rollout_count = count_planned_calls(get_budget(task), cost) // task.calls_per_example
    predicates = [
        constraint.applies_to
        for constraint in constraints
        if constraint.pins_to_validation and constraint.applies_to
    ]

    def is_pinned(example: Example) -> bool:
        return any(predicate(example) for predicate in predicates)

    contained_groups = find_contained_groups(task.examples, task.prompts, task.columns.inputs)
    pools = assign_pools(
        task.splits,
        task.columns,
        history=load_history(task).find_pools(task.examples, task.columns),
        untestable_groups=find_judge_training_groups(task) | contained_groups,
        is_pinned=is_pinned,
        warn=warn,
    )
    validation_size, test_size = compute_holdout_sizes(rollout_count)
    if task.splits.val and len(pools.val) <= MAX_VAL_FILE_FRACTION * rollout_count:
        validation_size = len(pools.val)
    splits = truncate_splits(
        pools,
        validation_size,
        len(pools.test) if task.splits.test else test_size,
        task.build_constraint_filter() if task.splits.val else is_pinned,
    )
    validation_groups = {example.group for example in splits.val}
    surplus = [example for example in pools.val if example.group not in validation_groups]
    splits = replace(splits, train=splits.train + surplus)
    check_constraint_coverage(constraints, splits.val, "the validation split")
    if task.needs_labels and task.options.current:
        train = splits.train[: int(LABELING_CALL_RATIO * rollout_count)]
    else:
        train = splits.train[: max(MIN_TRAIN_SIZE, rollout_count)]
        train = limit_unlabeled_examples(train, rollout_count) if task.unlabeled_count else train
    random.Random(task.options.seed).shuffle(train)
    task = replace(
        task, splits=Splits(train, splits.val, splits.test), surplus_val=frozenset(surplus)
    )
    _require_sufficient_budget(task, cost, task.calls_per_example)
    _warn_about_small_population(task, rollout_count, warn)
    return task


def resize_splits(
    task: Task,
    cost: CallCost,
    calls_per_example: int,
    resizable_splits: Collection[str],
    scored_count: int,
) -> Task:
    """Returns `task` with the held-out examples that its budget buys at `cost`.

    Only the splits named in `resizable_splits` shrink. The first `scored_count` validation examples
    remain, as do those to which a constraint applies. Raises `BudgetTooSmallError` if the budget is
    too small at `calls_per_example`.
    """
    rollout_count = count_planned_calls(get_budget(task), cost) // calls_per_example
    validation_size, test_size = compute_holdout_sizes(rollout_count)
    splits = truncate_splits(
        task.splits,
        max(validation_size, scored_count) if "val" in resizable_splits else len(task.splits.val),
        test_size if "test" in resizable_splits else len(task.splits.test),
        task.build_constraint_filter(),
    )
    task = replace(task, splits=splits)
    _require_sufficient_budget(task, cost, calls_per_example)
    return task


def _require_sufficient_budget(task: Task, cost: CallCost, calls_per_example: int) -> None:
    budget = get_budget(task)
    required_calls = (count_holdout_rollouts(task.splits) + MIN_SEARCH_ROLLOUTS) * calls_per_example
    if count_planned_calls(budget, cost) >= required_calls:
        return
    suggested_calls = max(required_calls, MIN_SUGGESTED_ROLLOUTS * calls_per_example)
    suggestion = f"{suggested_calls:,} student calls"
    if budget.has_cost_limit:
        calls_usd = SUGGESTED_COST_FACTOR * suggested_calls * compute_budgeted_usd(cost)
        suggestion += f", or ${math.ceil(100 * (calls_usd + cost.sunk_usd)) / 100:.2f}"
    raise BudgetTooSmallError(
        f"A budget of {budget} cannot work: the final test and the smallest search "
        f"take about {suggestion}. Raise --budget."
    )


def _warn_about_small_population(task: Task, rollout_count: int, warn: Warn) -> None:
    """Warns if the strategy is evolutionary, and `rollout_count` is too small for it."""
    options, splits = task.options, task.splits
    if not (isinstance(options.strategy, str) and options.strategy in SCHEDULES):
        return
    schedule = SCHEDULES[options.strategy].override_epochs(options.rounds)

    def fit_population(total_count: int, validation_size: int, test_size: int) -> PopulationConfig:
        search_count = total_count - validation_size - 2 * test_size
        return schedule.fit_to_budget(search_count, len(splits.train), validation_size)

    def is_budget_sufficient(total_count: int) -> bool:
        """A larger budget also enlarges each held-out split that the user did not supply."""
        validation_size, test_size = compute_holdout_sizes(total_count)
        validation_size = max(len(splits.val), validation_size if options.val is None else 0)
        test_size = max(len(splits.test), test_size if options.test is None else 0)
        return schedule.can_evolve(fit_population(total_count, validation_size, test_size))

    population = fit_population(rollout_count, len(splits.val), len(splits.test))
    if schedule.can_evolve(population):
        return
    larger_counts = itertools.count(100 * (rollout_count // 100 + 1), 100)
    sufficient_calls = next(filter(is_budget_sufficient, larger_counts)) * task.calls_per_example
    warn(
        f"This budget gives {options.strategy} {population.size} prompts for "
        f"{format_count(population.epochs, 'epoch')}, each scored on "
        f"{format_count(population.example_count, 'row')}, which is too few to evolve. "
        f"--budget {sufficient_calls} gives it at least {MIN_POPULATION_SIZE} prompts for "
        f"{format_count(min(schedule.epochs, MIN_EPOCHS), 'epoch')}."
    )
