"""Races candidates against the incumbent on training examples, by successive halving."""

import math
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.search.context import Search
from strop.search.coverage import interleave_groups
from strop.search.diagnosis import Diagnosis
from strop.search.selection.comparison import Comparison

MIN_RUNG_SIZE = 10  # examples


class Stratum(Enum):
    """The incumbent's outcome on an example."""

    ERROR = auto()
    SUCCESS = auto()
    UNSCORED = auto()


StratifiedSample = dict[Example, Stratum]  # in the order of evaluation


async def race_candidates(
    search: Search, diagnosis: Diagnosis, candidates: Sequence[Prompt], rollout_budget: int
) -> list[Comparison]:
    """Races `candidates` against the prompt of `diagnosis`, within `rollout_budget`.

    Each rung eliminates the worse half. Returns the last rung's comparisons, best first.
    """
    if not candidates:
        return []
    incumbent, sample = diagnosis.prompt, _build_stratified_sample(search, diagnosis)
    surviving_candidates = list(candidates[: rollout_budget // MIN_RUNG_SIZE])
    for candidate in candidates[len(surviving_candidates) :]:
        search.history.record_rejection(candidate, incumbent, "no budget was left")
    reserved_rollouts, rung_size = search.remaining - rollout_budget, 0
    rung_count = max(1, math.ceil(math.log2(len(surviving_candidates))))
    for remaining_rungs in range(rung_count, 0, -1):
        # A program's rollouts can take more calls than planned.
        available_rollouts = max(0, search.remaining - reserved_rollouts)
        increment = available_rollouts // remaining_rungs // len(surviving_candidates)
        rung_size = max(MIN_RUNG_SIZE, rung_size + increment)
        if len(candidates) == 1:  # unscored examples are more informative once it is the incumbent
            rung_size = min(rung_size, len(diagnosis.traces))
        prompts = [incumbent, *surviving_candidates]
        while (
            search.count_required_rollouts(prompts, list(sample)[:rung_size]) > available_rollouts
        ):
            rung_size -= 1
        comparisons = await _run_rung(search, incumbent, surviving_candidates, sample, rung_size)
        if remaining_rungs > 1:
            surviving_candidates = _eliminate_lower_half(search, comparisons)
    return comparisons


async def screen_candidate(
    search: Search, diagnosis: Diagnosis, candidate: Prompt, sample_size: int
) -> Comparison:
    """Compares `candidate` with the prompt of `diagnosis` on `sample_size` examples.

    Returns the comparison. The examples that other changes have broken come first.
    """
    errors = [trace.example for trace in diagnosis.errors]
    successes = [trace.example for trace in diagnosis.traces if trace.example not in errors]
    successes.sort(key=lambda example: search.history.min_broken_fractions.get(example, 1))
    sample = {
        example: Stratum.ERROR if example in errors else Stratum.SUCCESS
        for example in interleave_groups([successes[::2], successes[1::2], errors])
    }
    [comparison] = await _run_rung(search, diagnosis.prompt, [candidate], sample, sample_size)
    return comparison


def _eliminate_lower_half(search: Search, comparisons: Sequence[Comparison]) -> list[Prompt]:
    """Records the worse half of the sorted `comparisons`, and returns the other candidates."""
    survivor_count = math.ceil(len(comparisons) / 2)
    for comparison in comparisons[survivor_count:]:
        if rejection := comparison.find_rejection():
            search.history.record_race_loss(comparison, rejection)
        else:
            search.history.record_runner_up(comparison, comparisons[0], is_training=True)
    return [comparison.candidate for comparison in comparisons[:survivor_count]]


def _build_stratified_sample(search: Search, diagnosis: Diagnosis) -> StratifiedSample:
    """Alternates errors and successes, so that both fixes and regressions show early."""
    errors = {trace.example: Stratum.ERROR for trace in diagnosis.errors}
    successes = {t.example: Stratum.SUCCESS for t in diagnosis.traces if t.example not in errors}
    strata = errors | successes
    shuffled = (search.rng.sample(list(group), len(group)) for group in (errors, successes))
    sample = {example: strata[example] for example in interleave_groups(shuffled)}
    return sample | {example: Stratum.UNSCORED for example in search.train if example not in sample}


async def _run_rung(
    search: Search,
    incumbent: Prompt,
    candidates: list[Prompt],
    sample: StratifiedSample,
    rung_size: int,
) -> list[Comparison]:
    """Compares on the first `rung_size` examples, weighted to undo the oversampling of errors."""
    examples = list(sample)[:rung_size]
    strata = [sample[example] for example in examples]
    rung_counts, sample_counts = Counter(strata), Counter(sample.values())
    weights = [
        1 if stratum is Stratum.UNSCORED else sample_counts[stratum] / rung_counts[stratum]
        for stratum in strata
    ]
    comparisons = await search.compare_candidates(incumbent, candidates, examples, weights)
    for comparison in comparisons:
        search.history.record_score_changes(comparison)
    return comparisons
