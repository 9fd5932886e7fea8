"""The only path by which a candidate becomes a search's best prompt."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from strop.candidates.prompt import Prompt
from strop.evaluation.constraints import find_prompt_violations
from strop.objectives.search_policy import Rejection
from strop.search.selection.comparison import Comparison

if TYPE_CHECKING:
    from strop.search.context import Search


class Validator:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._best = search.start
        self.finalists = {prompt.id: prompt for prompt in (search.original, search.start)}

    @property
    def best(self) -> Prompt:
        return self._best

    async def validate_candidates(
        self,
        candidates: Sequence[Prompt],
        *,
        prefer_shorter: bool = False,
        is_supported: bool = False,
    ) -> bool:
        """Scores `candidates` on the validation split, and selects the best acceptable one.

        Returns whether there is one. `prefer_shorter` and `is_supported` are those of
        `Comparison.find_rejection`, and relax neither a guard nor a constraint.
        """
        search, history = self._search, self._search.history
        sanitized = [search.remove_demos_with_label_issues(prompt) for prompt in candidates]
        challengers = {prompt.id: prompt for prompt in sanitized if prompt.id != self.best.id}
        prompts = list(challengers.values())
        await search.evaluate([search.original, self.best, *prompts], search.val)
        self.finalists |= challengers
        winner: Comparison | None = None
        for comparison in await search.compare_candidates(self.best, prompts, search.val):
            if reason := self._find_rejection_reason(comparison, prefer_shorter, is_supported):
                history.record_validation(comparison, reason, is_accepted=False)
            elif winner:
                history.record_runner_up(comparison, winner, is_training=False)
            else:
                winner, reason = comparison, self._explain_acceptance(comparison, is_supported)
                history.record_validation(comparison, reason, is_accepted=True)
        if winner:
            self._best = winner.candidate
        return winner is not None

    def revalidate_demos(self) -> None:
        """Removes the demonstrations of `best` whose labels became suspect after validation."""
        self._best = self._search.remove_demos_with_label_issues(self.best)
        self.finalists[self.best.id] = self.best

    def _find_rejection_reason(
        self, comparison: Comparison, prefer_shorter: bool, is_supported: bool
    ) -> str | None:
        search, candidate = self._search, comparison.candidate
        # Data that a program has read since the proposal can make a value private.
        guard_reason = (
            search.guards.check_privacy(candidate)
            if candidate.id in search.history.admitted_ids
            else search.find_rejection_reason(candidate, self.best)
        )
        violations = [
            *find_prompt_violations(search.constraints, candidate),
            *search.find_violations(candidate),
        ]
        if guard_reason or violations:
            return guard_reason or "; ".join(violations)
        rejection = comparison.find_rejection(
            prefer_shorter=prefer_shorter, is_supported=is_supported
        )
        if rejection is Rejection.NO_GAIN and self._wins_training_tiebreak(comparison):
            return None
        return rejection

    def _explain_acceptance(self, comparison: Comparison, is_supported: bool) -> str:
        if self._wins_training_tiebreak(comparison):
            return "as good on validation, and it gains on training rows"
        if is_supported and comparison.gain <= 0:
            return "not clearly worse on validation, and it fixes training rows"
        return "it gains on validation" if comparison.gain > 0 else "as good, and shorter"

    def _wins_training_tiebreak(self, comparison: Comparison) -> bool:
        """Whether the candidate changes no validation score, and gains on training examples.

        It may fix errors too rare to occur in validation, so the final test decides.
        """
        is_tie = not (comparison.fixed or comparison.broken or comparison.removes_system_message)
        if not (is_tie and comparison.policy.breaks_ties_on_training):
            return False
        search = self._search
        candidate_traces = search.get_cached_traces(comparison.candidate, search.train)
        incumbent_traces = search.get_cached_traces(
            comparison.incumbent, [trace.example for trace in candidate_traces]
        )
        candidate_traces = search.get_cached_traces(
            comparison.candidate, [trace.example for trace in incumbent_traces]
        )
        return bool(incumbent_traces) and (
            search.compute_total_score(candidate_traces)
            > search.compute_total_score(incumbent_traces)
        )
