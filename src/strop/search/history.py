"""Records each candidate and its outcome, for the run's events and for the teacher."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from strop.base.events import DecisionEvent, Rationale
from strop.candidates.changes import describe_change
from strop.candidates.deletions import Deletion
from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.objectives.search_policy import Rejection
from strop.search.budgeted_evaluator import BudgetedEvaluator
from strop.search.selection.comparison import Comparison


@dataclass(frozen=True)
class CandidateOutcome:
    """A change and its outcome. The teacher reads these, so they contain training traces only."""

    change: str
    rejection_reason: str | None  # None if the change was accepted
    fixed: Sequence[Trace] = ()
    broken: Sequence[Trace] = ()


@dataclass
class ExampleListing:
    """The labelled examples that the teacher has been sent, one part for each request."""

    token_budget: int = 0
    parts: list[list[Example]] = field(default_factory=list)


@dataclass
class SearchHistory:
    budgeted_evaluator: BudgetedEvaluator
    change_descriptions: dict[str, str] = field(default_factory=dict)  # by candidate id
    admitted_ids: set[str] = field(default_factory=set)  # the candidates that passed the guards
    admitted_patch_count: int = 0
    repair_ids: set[str] = field(default_factory=set)  # the sentences of a small teacher in `auto`
    incumbent_ids: set[str] = field(default_factory=set)  # the winners of races and trials
    outcomes: list[CandidateOutcome] = field(default_factory=list)
    harmful_deletions: set[Deletion] = field(default_factory=set)
    # For each example, the smallest fraction of examples that any change broke together with it.
    min_broken_fractions: dict[Example, float] = field(default_factory=dict)
    # The synthetic demonstration for each seed's text, or None where generation failed.
    synthetic_demos: dict[str, Demo | None] = field(default_factory=dict)
    listing: ExampleListing = field(default_factory=ExampleListing)
    read_groups: set[int] = field(default_factory=set)  # of the examples in any request
    # For each example that a change broke, the trace from before that change.
    earlier_successes: dict[Example, Trace] = field(default_factory=dict)
    is_noisy: bool = False  # whether any change has fixed an example

    def record_candidate(
        self, prompt: Prompt, origin: str, parents: Sequence[Prompt], rationale: Rationale
    ) -> None:
        """Emits `prompt` as a child of `parents`. `origin` and `rationale` are for display."""
        change = describe_change(parents[0], prompt) if parents else ""
        self.change_descriptions[prompt.id] = change
        self.budgeted_evaluator.events.emit(
            {
                "kind": "candidate",
                "id": prompt.id,
                "origin": origin,
                "parents": [parent.id for parent in parents],
                "change": change,
                "prompt": prompt.to_json(),
                **rationale,
            }
        )

    def record_rejection(self, prompt: Prompt, incumbent: Prompt, reason: str) -> None:
        """Records that `prompt` was rejected for `reason` without a comparison to `incumbent`."""
        self._add_outcome(prompt, reason)
        self.budgeted_evaluator.events.emit(self._build_decision(prompt, incumbent, reason))

    def record_validation(self, comparison: Comparison, reason: str, *, is_accepted: bool) -> None:
        """Records that `comparison` on validation was decided as `is_accepted`, for `reason`."""
        decision = self._build_decision(comparison.candidate, comparison.incumbent, reason)
        if isinstance(reason, Rejection):
            decision["why"] += " on validation"
        if not is_accepted:
            self._add_outcome(comparison.candidate, decision["why"])
        self.budgeted_evaluator.events.emit(
            {**decision, "accepted": is_accepted, **comparison.summarize_scores()}
        )

    def record_runner_up(
        self, comparison: Comparison, rival: Comparison, *, is_training: bool
    ) -> None:
        """Records an acceptable `comparison` that lost to `rival`, in a race if `is_training`."""
        reason = comparison.explain_lower_rank(rival)
        decision = self._build_decision(comparison.candidate, comparison.incumbent, reason)
        decision["rival"] = {"id": rival.candidate.id, "score": rival.summarize_scores()["after"]}
        if is_training:
            decision["split"] = "train"
            self._add_outcome(comparison.candidate, reason, comparison.fixed, comparison.broken)
        else:
            self._add_outcome(comparison.candidate, reason)
        self.budgeted_evaluator.events.emit({**decision, **comparison.summarize_scores()})

    def record_race_loss(self, comparison: Comparison, reason: str) -> None:
        """Records that `comparison` on training examples was rejected for `reason`."""
        self._add_outcome(comparison.candidate, reason, comparison.fixed, comparison.broken)
        decision = self._build_decision(comparison.candidate, comparison.incumbent, reason)
        self.budgeted_evaluator.events.emit(
            {**decision, "split": "train", **comparison.summarize_scores()}
        )

    def record_race_win(self, comparison: Comparison) -> None:
        """Records that the candidate of `comparison` is the new incumbent."""
        self.incumbent_ids.add(comparison.candidate.id)
        self._add_outcome(comparison.candidate, None, comparison.fixed, comparison.broken)
        self.budgeted_evaluator.events.emit(
            {
                "kind": "lead",
                "id": comparison.candidate.id,
                "against": comparison.incumbent.id,
                "calls": self.budgeted_evaluator.call_count,
                **comparison.summarize_scores(),
            }
        )

    def record_score_changes(self, comparison: Comparison) -> None:
        """Records what `comparison` broke. An example that breaks alone best tests a deletion."""
        self.is_noisy |= bool(comparison.fixed)
        self.earlier_successes |= {
            old.example: old for old, new in comparison.pairs if new.score.value < old.score.value
        }
        fractions = self.min_broken_fractions
        fraction = len(comparison.broken) / (len(comparison.candidate_traces) + 1)
        for trace in comparison.broken:
            fractions[trace.example] = min(fraction, fractions.get(trace.example, 1))

    def _add_outcome(
        self,
        prompt: Prompt,
        reason: str | None,
        fixed: Sequence[Trace] = (),
        broken: Sequence[Trace] = (),
    ) -> None:
        change = self.change_descriptions.get(prompt.id, "")
        self.outcomes.append(CandidateOutcome(change, reason, fixed, broken))

    def _build_decision(self, prompt: Prompt, incumbent: Prompt, reason: str) -> DecisionEvent:
        decision: DecisionEvent = {
            "kind": "decision",
            "id": prompt.id,
            "accepted": False,
            "why": str(reason),
            "against": incumbent.id,
            "calls": self.budgeted_evaluator.call_count,
        }
        if isinstance(reason, Rejection):
            decision["rejection"] = reason.name.lower()
        return decision
