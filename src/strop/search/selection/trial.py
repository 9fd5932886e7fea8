"""Tests one candidate on held-out examples, which then become the teacher's evidence.

Only the candidate runs on the whole batch. The incumbent runs on a sample of it, stratified by the
candidate's outcome and weighted, which grows until the comparison is clear.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.search.context import Search
from strop.search.diagnosis import Diagnosis
from strop.search.selection.comparison import Comparison
from strop.slices.table import compute_error_mask

MIN_TRIAL_ROLLOUTS = 20
BATCH_FRACTION = 0.65  # of a trial's rollouts; the incumbent may take the others
MIN_CHUNK_SIZE = 20
# A batch ends once it has this many errors, or one for so many of the trial's rollouts.
MIN_ERROR_COUNT, ROLLOUTS_PER_ERROR = 15, 8
INITIAL_STRATUM_SIZE = 5
RECHECK_SIZE = 6  # source errors that are scored at once


@dataclass(frozen=True)
class TrialResult:
    comparison: Comparison
    is_supported: bool  # whether the candidate fixes any example, of the batch or its sources


async def run_trial(
    search: Search, diagnosis: Diagnosis, candidate: Prompt, rollout_budget: int
) -> TrialResult:
    """Compares `candidate` with the prompt of `diagnosis`, within `rollout_budget`."""
    incumbent, reserved_rollouts = diagnosis.prompt, search.remaining - rollout_budget
    traces = await _score_batch(search, candidate, rollout_budget)
    is_held_out = all(search.stream.is_held_out(trace.example) for trace in traces)
    comparison = await _compare_on_sample(
        search, incumbent, candidate, traces, reserved_rollouts + RECHECK_SIZE // 2
    )
    search.history.record_score_changes(comparison)
    # The original's few scores say little about a rewrite.
    if incumbent.id != search.original.id:
        search.estimator.add_parent(candidate, incumbent, comparison.gain * is_held_out)
    is_supported = bool(comparison.fixed) or await fixes_source_error(
        search, diagnosis, candidate, search.remaining - reserved_rollouts
    )
    search.stream.release_examples(trace.example for trace in traces)
    return TrialResult(comparison, is_supported)


async def score_new_examples(
    search: Search, prompt: Prompt, count: int, *, prefer_held_out: bool
) -> list[Trace]:
    """Returns the traces of `prompt` on up to `count` training examples that it has not run on.

    `prefer_held_out` is that of `ExampleStream.sample_examples`.
    """
    examples = search.stream.sample_examples(
        min(count, search.remaining),
        lambda example: not search.get_cached_traces(prompt, [example]),
        prefer_held_out=prefer_held_out,
    )
    [traces] = await search.evaluate([prompt], examples)
    is_original = prompt.id == search.original.id
    held_out = (t for t in traces if is_original or search.stream.is_held_out(t.example))
    search.estimator.add_traces(prompt, held_out)
    return traces


async def fixes_source_error(
    search: Search, diagnosis: Diagnosis, candidate: Prompt, rollout_budget: int
) -> bool:
    """Whether `candidate` fixes an error of `diagnosis`, as far as `rollout_budget` can show.

    The candidate was written from these errors, so this shows that it has an effect, and is never
    a score. A rule for rare examples may have no other evidence.
    """
    slice_errors = (trace for evidence in diagnosis.slices for trace in evidence.errors[:1])
    errors = {trace.example: trace for trace in (*slice_errors, *diagnosis.errors)}
    examples = list(errors)[: max(0, rollout_budget)]
    for batch in itertools.batched(examples, RECHECK_SIZE, strict=False):
        [traces] = await search.evaluate([candidate], batch[: search.remaining])
        if any(
            trace.score.value > errors[trace.example].score.value and not trace.score.missing
            for trace in traces
        ):
            return True
    return False


async def _score_batch(search: Search, candidate: Prompt, rollout_budget: int) -> list[Trace]:
    """Scores until there are enough errors to learn from, so a weak student gets more rounds."""
    max_size = max(1, round(BATCH_FRACTION * rollout_budget))
    max_error_count = max(MIN_ERROR_COUNT, rollout_budget // ROLLOUTS_PER_ERROR)
    traces: list[Trace] = []
    while compute_error_mask(search.metric, traces).sum() < max_error_count:
        count = min(max(MIN_CHUNK_SIZE, max_error_count), max_size - len(traces))
        if not (chunk := await score_new_examples(search, candidate, count, prefer_held_out=True)):
            break
        traces += chunk
    return traces


async def _compare_on_sample(
    search: Search,
    incumbent: Prompt,
    candidate: Prompt,
    traces: Sequence[Trace],
    reserved_rollouts: int,
) -> Comparison:
    """Doubles the sample of `traces` until it is conclusive, or `reserved_rollouts` remain."""
    error_mask = compute_error_mask(search.metric, traces)
    errors, successes = (
        [trace.example for trace in itertools.compress(traces, mask)]
        for mask in (error_mask, ~error_mask)
    )
    stratum_size = INITIAL_STRATUM_SIZE
    while True:
        available_rollouts, is_last = search.remaining - reserved_rollouts, False
        weights = _sample_strata([errors, successes], stratum_size)
        while stratum_size > 1 and (
            search.count_required_rollouts([incumbent], list(weights)) > available_rollouts
        ):
            stratum_size, is_last = stratum_size - 1, True
            weights = _sample_strata([errors, successes], stratum_size)
        [comparison] = await search.compare_candidates(
            incumbent, [candidate], list(weights), list(weights.values())
        )
        is_never_worse = stratum_size >= len(errors) and not comparison.broken
        is_conclusive = is_never_worse or abs(comparison.gain) > comparison.noise_tolerance
        if is_last or is_conclusive or len(weights) == len(traces):
            return comparison
        stratum_size *= 2


def _sample_strata(strata: Sequence[Sequence[Example]], size: int) -> dict[Example, float]:
    """Returns the first `size` examples of each of `strata`, with their sampling weights."""
    return {
        example: len(stratum) / min(size, len(stratum))
        for stratum in strata
        for example in stratum[:size]
    }
