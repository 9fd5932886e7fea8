"""Finds the candidate's violations in the final test, including those that a stop would skip."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from strop.datasets.examples import Example
from strop.evaluation.class_recall import select_collapsible_examples
from strop.evaluation.constraints import find_violations
from strop.evaluation.evaluator import EvaluatorArm, evaluate_arms_paired
from strop.evaluation.output_format import has_format_drift
from strop.evaluation.pairs import exclude_missing_pairs, get_finished_traces
from strop.evaluation.recent_regression import select_recent_examples
from strop.evaluation.trace import Trace
from strop.objectives.decision import MAX_MISSING_SHARE
from strop.search.context import Search
from strop.statistics.hypothesis import PairedScores

ArmTraces = tuple[list[Trace], list[Trace]]  # of the baseline and of the candidate


@dataclass
class ViolationCheck:
    """The test's sample is a prefix of `examples`. Any further example counts only here."""

    search: Search
    arms: Sequence[EvaluatorArm]
    examples: Sequence[Example]
    validation: ArmTraces
    _checked: set[Example] = field(default_factory=set)
    _unscored: list[Example] = field(default_factory=list)  # skipped by a confirmed gain

    async def confirm_early_stop(self, scores: PairedScores) -> bool:
        """Whether the test can stop at `scores` without missing a violation.

        For a gain, it first scores each remaining example that could cause one. Raises
        `BudgetExceededError` if the budget does not cover them.
        """
        sample_size = len(scores.groups)
        if scores.count_missing_scores().total() > MAX_MISSING_SHARE / 2 * sample_size:
            return False  # the remaining examples decide whether the verdict is withheld
        if scores.compute_gain() < 0:
            return True
        while not self._has_format_drift(sample_size):
            remaining = [e for e in self.examples[sample_size:] if e not in self._checked]
            required = self._select_required_examples(sample_size, remaining)
            if len(required) == len(remaining):
                break  # a stop would save nothing
            if not required:
                self._unscored = remaining
                return True
            await evaluate_arms_paired(self.arms, required)
            self._checked.update(required)
        return False

    def list_scored_examples(self, sample_size: int) -> list[Example]:
        """Returns the first `sample_size` examples, and those that were checked beyond them."""
        return [e for i, e in enumerate(self.examples) if i < sample_size or e in self._checked]

    def find_violations(self, sample_size: int) -> list[str]:
        """Returns the candidate's rejection reasons, after a test of `sample_size` examples."""
        search, test = self.search, self._get_test_traces(sample_size)
        splits = test, self.validation
        return [
            *find_violations(
                search.constraints, search.metric, search.best, *splits, unscored=self._unscored
            ),
            *search.find_format_violations(*test),
            *filter(None, [search.guards.check_privacy(search.best)]),
        ]

    def _select_required_examples(
        self, sample_size: int, remaining: Sequence[Example]
    ) -> list[Example]:
        search, (baseline, candidate) = self.search, self._get_all_traces(sample_size)
        required = {
            *select_collapsible_examples(search.metric, baseline, candidate, remaining),
            *select_recent_examples([*(trace.example for trace in baseline), *remaining]),
        }
        return [
            example
            for example in remaining
            if example in required or any(c.depends_on(example) for c in search.constraints)
        ]

    def _has_format_drift(self, sample_size: int) -> bool:
        """Any example can change the format, so one excess deviation prevents a stop."""
        is_fixed, traces = (
            self.search.task.is_output_format_fixed,
            self._get_all_traces(sample_size),
        )
        return is_fixed and has_format_drift(self.search.metric, *traces)

    def _get_test_traces(self, sample_size: int) -> ArmTraces:
        examples = self.list_scored_examples(sample_size)
        return exclude_missing_pairs(*get_finished_traces(self.arms, examples))

    def _get_all_traces(self, sample_size: int) -> ArmTraces:
        baseline, candidate = self._get_test_traces(sample_size)
        return exclude_missing_pairs(baseline + self.validation[0], candidate + self.validation[1])
