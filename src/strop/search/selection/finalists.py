"""The end of `auto`: validates its finalists, and revises the winner from all the data."""

import itertools
import math
from collections.abc import Collection, Sequence

from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.constraints import find_prompt_violations
from strop.objectives.costs import estimate_relative_cost
from strop.objectives.search_policy import Rejection
from strop.search.context import Search
from strop.search.diagnosis import diagnose_prompt
from strop.search.proposers import Proposer
from strop.search.proposers.demonstrations import propose_many_demonstrations
from strop.search.selection.comparison import Comparison
from strop.search.selection.trial import RECHECK_SIZE, fixes_source_error
from strop.slices.table import compute_error_mask

FINALIST_COUNT = 2
# With fewer unread errors, a revision can gain little, and it needs each of them.
MIN_ERRORS_TO_WITHHOLD, ERRORS_PER_WITHHELD_ERROR = 10, 4
GAIN_PER_COST_DOUBLING = 0.01  # what demonstrations must gain to pay for their tokens


async def validate_finalists(
    search: Search,
    finalists: Sequence[Prompt],
    supported_ids: Collection[str],
    reserved_rollouts: int,
) -> None:
    """Validates the first feasible `finalists`, as far as the budget allows.

    Until one is accepted, those in `supported_ids` may be behind within the noise. After that,
    `reserved_rollouts` are left unspent.
    """
    feasible = [p for p in finalists if not find_prompt_violations(search.constraints, p)]
    has_winner = False
    for finalist in search.objective.order_finalists(feasible[:FINALIST_COUNT]):
        prompt = search.remove_demos_with_label_issues(finalist)
        available_rollouts = search.remaining - reserved_rollouts * has_winner
        if search.count_required_rollouts([prompt], search.val) <= available_rollouts:
            is_supported = finalist.id in supported_ids and not has_winner
            await search.validator.validate_candidates([prompt], is_supported=is_supported)
            has_winner |= search.best.id == prompt.id
    search.estimator.add_traces(search.best, search.get_cached_traces(search.best, search.val))


async def validate_many_demonstrations(search: Search) -> None:
    """Adds many training examples to the best prompt, if their gain pays for their billed cost."""
    incumbent = search.best
    if search.remaining < len(search.val):
        return
    if not (candidate := await propose_many_demonstrations(search, incumbent)):
        return
    [comparison] = await search.compare_candidates(incumbent, [candidate], search.val)
    if comparison.gain <= comparison.standard_error + _compute_length_penalty(search, comparison):
        reason = (
            "its gain does not pay for its length" if comparison.gain > 0 else Rejection.NO_GAIN
        )
        search.history.record_validation(comparison, reason, is_accepted=False)
    elif await search.validator.validate_candidates([candidate]):
        search.estimator.add_parent(candidate, incumbent, comparison.gain)


async def revise_best_prompt(search: Search, propose: Proposer, reserved_rollouts: int) -> None:
    """Lets `propose` revise the best prompt from the remaining examples, and those of validation.

    The revision is accepted if it fixes an error, and passes validation's checks. A few errors may
    be withheld to estimate its gain. `reserved_rollouts` are left unspent.
    """
    incumbent = search.best
    if search.remaining < len(search.val):
        return
    error_weights = _select_withheld_errors(search, incumbent)
    search.stream.release_all_examples(search.val)
    search.stream.withhold_groups(error_weights)
    traces = search.get_cached_traces(incumbent, search.stream.readable_examples)
    diagnosis = await diagnose_prompt(search, incumbent, traces)
    for candidate in (await propose(search, diagnosis))[:1] if diagnosis.errors else ():
        if search.remaining < len(search.val):
            search.history.record_rejection(candidate, incumbent, "no budget was left")
            return
        [comparison] = await search.compare_candidates(incumbent, [candidate], search.val)
        gain = await _estimate_gain(search, comparison, error_weights)
        is_supported = (gain > 0 or bool(comparison.fixed)) or await fixes_source_error(
            search, diagnosis, candidate, search.remaining - reserved_rollouts
        )
        if await search.validator.validate_candidates([candidate], is_supported=is_supported):
            search.estimator.add_parent(candidate, incumbent, gain)


def _select_withheld_errors(search: Search, prompt: Prompt) -> dict[Example, float]:
    """Returns a few unread errors of `prompt`, with weights that sum to its error rate."""
    history = search.history
    traces = search.get_cached_traces(prompt, search.estimator.get_examples(prompt))
    error_mask = compute_error_mask(search.metric, traces)
    unread_errors = [
        trace.example
        for trace in itertools.compress(traces, error_mask)
        if trace.example.group not in history.read_groups
        if trace.example not in history.earlier_successes  # the history quotes those
    ]
    if len(unread_errors) < MIN_ERRORS_TO_WITHHOLD:
        return {}
    count = min(RECHECK_SIZE, len(unread_errors) // ERRORS_PER_WITHHELD_ERROR)
    return dict.fromkeys(unread_errors[:count], float(error_mask.mean()) / count)


async def _estimate_gain(
    search: Search, validation: Comparison, error_weights: dict[Example, float]
) -> float:
    """Returns the gain on the withheld errors and the successes of `validation`, or else 0."""
    incumbent, candidate = validation.incumbent, validation.candidate
    error_mask = compute_error_mask(search.metric, validation.incumbent_traces)
    successes = list(itertools.compress(search.val, ~error_mask))
    success_weight = (1 - sum(error_weights.values())) / max(1, len(successes))
    weights = dict.fromkeys(successes, success_weight) | error_weights
    required_rollouts = search.count_required_rollouts([candidate], list(weights))
    if not (error_weights and successes) or required_rollouts > search.remaining:
        return 0
    [comparison] = await search.compare_candidates(
        incumbent, [candidate], list(weights), list(weights.values())
    )
    return comparison.gain


def _compute_length_penalty(search: Search, comparison: Comparison) -> float:
    """Returns the gain that pays for the candidate's cost, with the provider's prompt cache."""
    incumbent_cost, candidate_cost = (
        estimate_relative_cost(traces, search.objective.settings.price)
        for traces in (comparison.incumbent_traces, comparison.candidate_traces)
    )
    if not (incumbent_cost and candidate_cost):
        incumbent_cost, candidate_cost = (
            max(1, comparison.incumbent.tokens),
            comparison.candidate.tokens,
        )
    return GAIN_PER_COST_DOUBLING * math.log2(max(1, candidate_cost / incumbent_cost))
