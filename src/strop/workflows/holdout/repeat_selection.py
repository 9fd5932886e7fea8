"""Chooses the final test's samples for each example, where `--repeats` does not."""

import math

from strop.base.concurrency import map_concurrently
from strop.base.errors import BudgetExceededError
from strop.evaluation.evaluator import EvaluationRequest
from strop.evaluation.trace import exclude_missing_traces
from strop.planning.plan import TEST_CALL_FRACTION
from strop.search.budgeted_evaluator import BudgetedEvaluator
from strop.search.context import Search

MAX_REPEATS = 4  # beyond this, the variance between examples dominates
PROBE_SIZE = 6  # validation errors that are sampled again
MIN_SCORE_CHANGE = 0.1  # between two samples, to count as noise
MIN_NOISY_SHARE = 1 / 3  # of the probed errors


async def select_repeat_count(search: Search, test_size: int) -> int:
    """Returns the samples for each of `test_size` examples, after `search` has ended.

    It is 1 unless the examples are too few for the test's share of the budget, the search has left
    calls unspent, and the student is noisy. The student is probed only if the rest holds.
    """
    repeat_count = _count_affordable_repeats(search.budgeted_evaluator, test_size)
    try:
        return repeat_count if repeat_count > 1 and await _is_student_noisy(search) else 1
    except BudgetExceededError:  # the probe reached the test's reserve
        return 1


def _count_affordable_repeats(budgeted_evaluator: BudgetedEvaluator, test_size: int) -> int:
    tracker, test_rollouts = budgeted_evaluator.budget_tracker, 2 * test_size
    # The remaining time differs in a replay, so it must not determine the design.
    if not test_size or tracker.is_exhausted or tracker.budget.seconds < math.inf:
        return 1
    search_rollouts = (
        budgeted_evaluator.planned_calls // budgeted_evaluator.evaluator.calls_per_example
    )
    available_rollouts = budgeted_evaluator.remaining_rollouts - PROBE_SIZE
    if tracker.budget.has_cost_limit:  # the count is an estimate, and the candidate may be longer
        available_rollouts //= 2
    return min(
        MAX_REPEATS,
        int(TEST_CALL_FRACTION * (search_rollouts + test_rollouts)) // test_rollouts,
        1 + available_rollouts // test_rollouts,
    )


async def _is_student_noisy(search: Search) -> bool:
    """Samples errors again: the share that changes estimates how much of the error is noise."""
    evaluator = search.budgeted_evaluator.evaluator
    errors = [
        ((prompt, trace.example), trace.score.value)
        for prompt in (search.original, search.best)
        for trace in exclude_missing_traces(search.get_cached_traces(prompt, search.val))
        if trace.score.value < search.metric.max_score
    ][:PROBE_SIZE]

    async def has_score_changed(error: tuple[EvaluationRequest, float]) -> bool:
        request, first_value = error
        score = (await evaluator.run_sample(request, sample_index=1)).score
        return not score.missing and abs(score.value - first_value) >= MIN_SCORE_CHANGE

    changes = await map_concurrently(has_score_changed, errors, evaluator.concurrency)
    return any(changes) and sum(changes) >= MIN_NOISY_SHARE * len(changes)
