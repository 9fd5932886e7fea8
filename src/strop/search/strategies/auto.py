"""The default search.

Each round diagnoses the incumbent, which is the best prompt so far on training examples. A capable
teacher's patch is tested in a trial, on examples that the teacher then reads. Other candidates
race. The last incumbents go to validation, and the teacher revises the winner from all the data.
"""

import contextlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from strop.base.errors import BudgetExceededError
from strop.candidates.prompt import Prompt
from strop.evaluation.constraints import find_prompt_violations
from strop.objectives.search_policy import Operator, Rejection
from strop.search.context import Search
from strop.search.diagnosis import Diagnosis, diagnose_prompt
from strop.search.proposers import Proposer
from strop.search.proposers.ablations import propose_ablation
from strop.search.proposers.demonstrations import propose_demonstrations
from strop.search.proposers.patches import propose_patch
from strop.search.proposers.small_models import propose_small_model_edits
from strop.search.selection.comparison import Comparison
from strop.search.selection.finalists import (
    FINALIST_COUNT,
    revise_best_prompt,
    validate_finalists,
    validate_many_demonstrations,
)
from strop.search.selection.racing import MIN_RUNG_SIZE, race_candidates
from strop.search.selection.trial import (
    MIN_TRIAL_ROLLOUTS,
    RECHECK_SIZE,
    run_trial,
    score_new_examples,
)
from strop.slices.table import compute_error_mask

ROUND_SIZE_FACTOR = 3.4  # a round's examples, per square root of the available rollouts
ROUNDS_PER_TRIAL = 2  # a trial's rollouts, in round sizes
MAX_HELD_OUT_FRACTION = 0.5  # of the training examples, so that the first patch has the others
MIN_RACE_ROLLOUTS = 3 * MIN_RUNG_SIZE  # with fewer, a lost trial is followed by another patch
MAX_ROUNDS_WITHOUT_IMPROVEMENT = 4
MAX_INCONCLUSIVE_LOSS = 2  # examples that a patch may break, net, without being refuted
MIN_ERRORS_FOR_CAUSES = 80  # the teacher reads fewer in its patch request, at no extra call


@dataclass
class AutoState:
    original: Prompt
    finalists: list[Prompt]  # the incumbent, and then its predecessors and runners-up
    rounds_without_improvement: int = 0
    is_incumbent_provisional: bool = False  # it won without a clear improvement
    round_count: int = 0
    supported_ids: set[str] = field(default_factory=set)  # the winners of trials
    is_last_trial_inconclusive: bool = False  # its patch lost, but only by a few examples

    @property
    def incumbent(self) -> Prompt:
        return self.finalists[0]

    @property
    def is_stalled(self) -> bool:
        """Whether to use every proposer. After a first win, one failed round is tolerated."""
        return self.rounds_without_improvement > (0 if self.incumbent is self.original else 1)

    @property
    def has_converged(self) -> bool:
        return self.rounds_without_improvement >= MAX_ROUNDS_WITHOUT_IMPROVEMENT

    def record_round(self, winners: Sequence[Prompt], is_improvement: bool) -> None:
        """Makes the first of `winners` the incumbent, provisionally unless `is_improvement`."""
        self.round_count += 1
        if winners:
            # A provisional incumbent is discarded, so the last clear improvement stays a finalist.
            predecessors = self.finalists[1:] if self.is_incumbent_provisional else self.finalists
            self.finalists = [*winners, *predecessors]
            self.is_incumbent_provisional = not is_improvement
        self.rounds_without_improvement = (
            0 if is_improvement else self.rounds_without_improvement + 1
        )

    def add_unraced_finalists(self, candidates: Sequence[Prompt]) -> None:
        """Ranks `candidates` directly after the incumbent."""
        self.finalists[1:1] = candidates


@dataclass(frozen=True)
class Auto:
    """Uses the first proposer alone until the search stalls, and then all of them."""

    proposers: Sequence[Proposer] = (
        propose_patch,
        propose_ablation,
        propose_demonstrations,
        propose_small_model_edits,
    )

    async def __call__(self, search: Search) -> None:
        start = search.best
        await search.evaluate([start], search.val)
        state = AutoState(search.original, [start])
        with contextlib.suppress(BudgetExceededError):
            await self._run_rounds(search, state)
        has_rounds_left = state.round_count < (search.settings.rounds or sys.maxsize)
        # A teacher that has found nothing to fix may yet find it among the validation errors.
        # So may one whose patch had too small a trial.
        is_unrefuted = not search.history.admitted_patch_count or state.is_last_trial_inconclusive
        is_trusted = is_unrefuted or bool(state.supported_ids)
        will_revise = has_rounds_left and is_trusted and _uses_trials(search, state)
        demo_rollouts = _count_demo_rollouts(search)
        await validate_finalists(
            search,
            [prompt for prompt in state.finalists if prompt is not start],
            # A later winner of a race has the edits of a trial's winner too.
            search.history.incumbent_ids if state.supported_ids else (),
            demo_rollouts + will_revise * (len(search.val) + RECHECK_SIZE),
        )
        with contextlib.suppress(BudgetExceededError):
            if will_revise and (is_unrefuted or search.best.id != start.id):
                await revise_best_prompt(search, self.proposers[0], demo_rollouts)
            if demo_rollouts:
                await validate_many_demonstrations(search)

    async def _run_rounds(self, search: Search, state: AutoState) -> None:
        round_size = compute_round_size(count_available_rollouts(search))
        sample_size = _get_initial_sample_size(search, state, round_size)
        if _uses_trials(search, state):
            trial_rollouts = _count_trial_rollouts(search) - sample_size
            max_count = min(trial_rollouts, int(MAX_HELD_OUT_FRACTION * len(search.train)))
            search.stream.reserve_holdout_examples(
                max_count if trial_rollouts >= MIN_TRIAL_ROLLOUTS else 0
            )
            sample_size = min(sample_size, len(search.stream.readable_examples))
        while state.round_count < (search.settings.rounds or sys.maxsize):
            trial_rollouts = _count_trial_rollouts(search)
            is_trusted = state.incumbent.id in state.supported_ids
            if (is_trusted or state.is_last_trial_inconclusive) and trial_rollouts < round_size:
                # The remaining calls find errors for the final revision. Money or time pays for it.
                if not search.budgeted_evaluator.is_interruptible:
                    await score_new_examples(
                        search, state.incumbent, trial_rollouts, prefer_held_out=True
                    )
                return
            diagnosis = await _diagnose_incumbent(search, state.incumbent, sample_size)
            is_error_driven = search.get_policy(state.incumbent).is_error_driven
            if state.has_converged or (is_error_driven and not diagnosis.errors):
                return
            if not await self._run_round(search, state, diagnosis, round_size):
                return
            sample_size = _get_next_sample_size(search, state, round_size)

    async def _run_round(
        self, search: Search, state: AutoState, diagnosis: Diagnosis, round_size: int
    ) -> bool:
        """Proposes and tests candidates. Returns False if the budget cannot pay for a test."""
        has_trial_budget = _count_trial_rollouts(search) >= MIN_TRIAL_ROLLOUTS
        if not (has_trial_budget and _uses_trials(search, state)):
            search.stream.release_all_examples()
        candidates = await self.proposers[0](search, diagnosis)
        if len(candidates) == 1 and _uses_trials(search, state):
            trial_rollouts = _count_trial_rollouts(search)
            if trial_rollouts < MIN_TRIAL_ROLLOUTS:
                state.add_unraced_finalists(candidates)
                return False
            budget = min(trial_rollouts, ROUNDS_PER_TRIAL * round_size)
            if await _try_candidate(search, state, diagnosis, candidates.pop(), budget):
                return True
            can_race = count_available_rollouts(search) >= MIN_RACE_ROLLOUTS
            if not (can_race and (state.is_stalled or state.incumbent is state.original)):
                state.record_round([], is_improvement=False)
                return True
        elif not (candidates or state.is_stalled) and _uses_trials(search, state):
            state.record_round([], is_improvement=False)  # the next round finds other errors
            return True
        if state.is_stalled or not candidates:
            for propose in self.proposers[1:]:
                candidates += await propose(search, diagnosis)
        return await _race_candidates(search, state, diagnosis, candidates, round_size)


async def _try_candidate(
    search: Search, state: AutoState, diagnosis: Diagnosis, candidate: Prompt, rollout_budget: int
) -> bool:
    """Tests `candidate` within `rollout_budget`. If it wins, records the round and returns True."""
    result = await run_trial(search, diagnosis, candidate, rollout_budget)
    comparison = result.comparison
    winners = await select_winners(search, [comparison], is_supported=result.is_supported)
    net_loss = len(comparison.broken) - len(comparison.fixed)
    state.is_last_trial_inconclusive = not winners and 0 < net_loss <= MAX_INCONCLUSIVE_LOSS
    if winners:
        state.supported_ids.add(candidate.id)
        state.record_round(winners, is_improvement=comparison.gain > 0 or not comparison.broken)
    return bool(winners)


async def _race_candidates(
    search: Search,
    state: AutoState,
    diagnosis: Diagnosis,
    candidates: Sequence[Prompt],
    round_size: int,
) -> bool:
    """Records the race of `candidates`. Returns False if the budget cannot pay for one."""
    policy, rollouts = search.get_policy(state.incumbent), count_available_rollouts(search)
    if rollouts < MIN_RUNG_SIZE:
        repair_ids = search.history.repair_ids
        state.add_unraced_finalists([c for c in candidates if c.id not in repair_ids])
        return False
    race_budget = min(rollouts, policy.get_race_budget(round_size, len(candidates)))
    comparisons = await race_candidates(search, diagnosis, candidates, race_budget)
    winners = await select_winners(search, comparisons)
    state.record_round(winners, bool(winners) and comparisons[0].progress > policy.min_improvement)
    return True


def compute_round_size(available_rollouts: int) -> int:
    """Returns the examples per round for a search with `available_rollouts`."""
    return max(2 * MIN_RUNG_SIZE, round(ROUND_SIZE_FACTOR * math.sqrt(available_rollouts)))


def count_available_rollouts(search: Search) -> int:
    """Returns the rollouts of `search` that are not reserved for validating the finalists."""
    # An interruptible search validates each incumbent as soon as it wins.
    validation_count = 1 if search.budgeted_evaluator.is_interruptible else FINALIST_COUNT
    return max(
        0, search.remaining - validation_count * len(search.val) - _count_demo_rollouts(search)
    )


async def select_winners(
    search: Search, comparisons: Sequence[Comparison], *, is_supported: bool = False
) -> list[Prompt]:
    """Records `comparisons`, and returns the candidates that beat the incumbent.

    `is_supported` is that of `Comparison.find_rejection`.
    """
    winners: list[Comparison] = []
    baseline = search.get_cached_traces(search.original, search.val)
    for comparison in comparisons:
        traces = search.get_cached_traces(comparison.candidate, search.train)
        violations = search.find_format_violations(baseline, traces)
        rejection = comparison.find_rejection(
            tolerate_noise=len(comparisons) == 1 and not is_supported, is_supported=is_supported
        )
        if comparison.candidate.id in search.history.repair_ids and not comparison.has_clear_gain:
            rejection = rejection or Rejection.NO_GAIN
        if reason := "; ".join(violations) or rejection:
            search.history.record_race_loss(comparison, reason)
        elif winners:
            search.history.record_runner_up(comparison, winners[0], is_training=True)
            winners.append(comparison)
        elif await _validate_incumbent_early(search, comparison.candidate, is_supported):
            search.history.record_race_win(comparison)
            winners.append(comparison)
    return [comparison.candidate for comparison in winners]


async def _validate_incumbent_early(search: Search, candidate: Prompt, is_supported: bool) -> bool:
    """Validates `candidate` at once under a constraint or an interruptible budget.

    Returns False if it then violates a constraint that the best prompt satisfies.
    """
    is_required = search.constraints or search.budgeted_evaluator.is_interruptible
    if not is_required or find_prompt_violations(search.constraints, candidate):
        return True
    await search.validator.validate_candidates([candidate], is_supported=is_supported)
    search.estimator.add_traces(candidate, search.get_cached_traces(candidate, search.val))
    return not search.find_violations(candidate) or bool(search.find_violations(search.best))


def _uses_trials(search: Search, state: AutoState) -> bool:
    """Whether a capable teacher writes patches from the incumbent's errors."""
    return search.get_policy(state.incumbent).is_error_driven and not search.teacher.is_small


def _count_demo_rollouts(search: Search) -> int:
    """Returns the rollouts that are reserved for validating many demonstrations."""
    settings = search.settings
    is_enabled = search.is_operator_enabled(Operator.DEMONSTRATIONS, search.best)
    is_allowed = is_enabled and settings.allow_demos and settings.allow_row_demos
    return len(search.val) if is_allowed and not search.teacher.is_small else 0


def _count_trial_rollouts(search: Search) -> int:
    return count_available_rollouts(search) - RECHECK_SIZE


def _get_initial_sample_size(search: Search, state: AutoState, round_size: int) -> int:
    # A short prompt is rewritten whatever its errors are, so a few of them suffice.
    if search.best.is_short_prompt and search.get_policy(search.best).is_error_driven:
        return max(MIN_RUNG_SIZE, round_size // 2 * _uses_trials(search, state))
    return round_size


def _get_next_sample_size(search: Search, state: AutoState, round_size: int) -> int:
    if search.get_policy(state.incumbent).compares_with_original:
        return 0  # a new example would need a rollout of the original too
    if state.incumbent.id in state.supported_ids and not state.rounds_without_improvement:
        return 0  # its trial has found the errors
    scored_count = len(search.get_cached_traces(state.incumbent, search.train))
    sample_size = max(round_size // 2, round_size - scored_count)
    if _uses_trials(search, state):
        return min(sample_size, max(0, _count_trial_rollouts(search) - round_size))
    return sample_size


async def _diagnose_incumbent(search: Search, incumbent: Prompt, sample_size: int) -> Diagnosis:
    """Scores `sample_size` new examples, and continues until there is an error if one is needed."""
    needs_error = search.get_policy(incumbent).is_error_driven
    while True:
        count = min(sample_size, count_available_rollouts(search))
        batch = await score_new_examples(search, incumbent, count, prefer_held_out=False)
        traces = search.get_cached_traces(incumbent, search.train)
        is_exhausted = bool(sample_size) and not batch
        error_count = int(compute_error_mask(search.metric, traces).sum())
        if is_exhausted or error_count or not needs_error:
            search.stream.release_examples(trace.example for trace in traces)
            find_causes = needs_error and error_count >= MIN_ERRORS_FOR_CAUSES
            return await diagnose_prompt(search, incumbent, traces, find_causes=find_causes)
        sample_size = max(sample_size, MIN_RUNG_SIZE)
