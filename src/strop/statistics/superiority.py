"""A fixed-size test of whether the candidate scores higher than the baseline."""

from dataclasses import dataclass, replace

from strop.metrics.score import compute_weighted_means
from strop.statistics.bootstrap import ALPHA
from strop.statistics.hypothesis import PairedScores
from strop.statistics.paired import compute_paired_statistics, compute_standard_error
from strop.statistics.result import TestResult


@dataclass(frozen=True)
class SuperiorityTest:
    """`comparison_count` tests share `alpha`, by Bonferroni's correction of p and the interval."""

    sample_size: int
    alpha: float = ALPHA
    comparison_count: int = 1

    @property
    def sample_sizes(self) -> tuple[int, ...]:
        """The sample size alone, since a fixed-size test has no interim analysis."""
        return (self.sample_size,)

    def should_stop(self, scores: PairedScores) -> bool:
        """Whether `scores` has reached the sample size."""
        return len(scores.groups) >= self.sample_size

    def compute_result(self, scores: PairedScores) -> TestResult:
        """Returns the statistics of those pairs of `scores` in which neither score is missing."""
        metric, missing, measured = (
            scores.metric,
            scores.count_missing_scores(),
            scores.exclude_missing_scores(),
        )
        result = TestResult(
            metric=metric.name,
            sign=metric.sign,
            alpha=self.alpha,
            confidence=1 - self.alpha,
            is_complete=self.should_stop(scores),
            planned_count=self.sample_size,
            missing_count=missing.total(),
            missing_reason=max(missing, key=missing.__getitem__, default=None),
        )
        if not measured.groups:
            return result
        sample = metric, measured.baseline, measured.candidate, measured.groups
        statistics = compute_paired_statistics(*sample, self.alpha / self.comparison_count)
        values = [score.value for score in (*measured.baseline, *measured.candidate)]
        return replace(
            result,
            statistics=replace(statistics, p=min(1.0, statistics.p * self.comparison_count)),
            standard_error=compute_standard_error(*sample),
            score_range=max(1.0, max(values) - min(values))
            if metric.aggregate is compute_weighted_means
            else 1.0,
        )
