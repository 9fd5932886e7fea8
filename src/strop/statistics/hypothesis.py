"""The interface of a hypothesis test, and its input."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from strop.metrics.score import Metric, Score
from strop.statistics.result import TestResult


@dataclass(frozen=True)
class PairedScores:
    """Two arms' scores, row by row. The rows of one group are not independent."""

    metric: Metric
    baseline: Sequence[Score]
    candidate: Sequence[Score]
    groups: Sequence[int]

    def exclude_missing_scores(self) -> PairedScores:
        """Returns the pairs in which both scores are measurements."""
        indices = [index for index, reason in enumerate(self._missing_reasons) if not reason]
        return PairedScores(
            self.metric,
            [self.baseline[index] for index in indices],
            [self.candidate[index] for index in indices],
            [self.groups[index] for index in indices],
        )

    def compute_gain(self) -> float:
        """Returns the candidate's total minus the baseline's, over the measured pairs."""
        measured, compute_total = self.exclude_missing_scores(), self.metric.compute_total
        return compute_total(measured.candidate) - compute_total(measured.baseline)

    def count_missing_scores(self) -> Counter[str]:
        """Returns the number of pairs with a missing score, by reason."""
        return Counter(filter(None, self._missing_reasons))

    @property
    def _missing_reasons(self) -> list[str | None]:
        pairs = zip(self.baseline, self.candidate, strict=True)
        return [old.missing or new.missing for old, new in pairs]


class HypothesisTest(Protocol):
    """A stopping rule, and the analysis that is valid under it."""

    @property
    def sample_sizes(self) -> Sequence[int]:
        """The increasing numbers of examples after which to call `should_stop`."""

    def should_stop(self, scores: PairedScores) -> bool:
        """Whether the test requires no rows beyond `scores`."""

    def compute_result(self, scores: PairedScores) -> TestResult:
        """Returns the statistics of `scores`. The caller adds costs, violations and checks."""
