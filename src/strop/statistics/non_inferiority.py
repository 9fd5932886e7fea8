"""A fixed-size test of whether the candidate loses less than a margin."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from strop.metrics.score import Metric, Score
from strop.statistics.bootstrap import GroupResampler, Interval, compute_percentile_interval
from strop.statistics.hypothesis import PairedScores
from strop.statistics.result import TestResult
from strop.statistics.superiority import SuperiorityTest


@dataclass(frozen=True)
class NonInferiorityTest(SuperiorityTest):
    """Keeps the p-value of a difference, and replaces the interval with Gaffke's bound."""

    margin: float = field(kw_only=True)

    def compute_result(self, scores: PairedScores) -> TestResult:
        """Returns the statistics of those pairs of `scores` in which neither score is missing."""
        result = replace(super().compute_result(scores), margin=self.margin)
        if not result.statistics:
            return result
        ci = compute_gaffke_interval(
            scores.exclude_missing_scores(), self.alpha / self.comparison_count
        )
        return replace(result, statistics=replace(result.statistics, ci=ci))


def compute_gaffke_interval(scores: PairedScores, alpha: float) -> Interval:
    """Returns a `1 - alpha` interval of the difference in `scores`, valid for few changed rows.

    Each bound assumes one more row, which changes as much as a row can in that bound's direction.
    Where no row is fixed, the lower bound is Clopper and Pearson's.
    """
    metric = scores.metric
    resampler = GroupResampler(
        metric, scores.groups, scores.baseline, scores.candidate, alpha=alpha
    )
    baseline, candidate = resampler.arms
    best, worst = _get_extreme_scores(metric, [*scores.baseline, *scores.candidate])

    def compute_interval(baseline_score: Score, candidate_score: Score) -> Interval:
        gains = [
            metric.aggregate([*candidate, candidate_score], weights)
            - metric.aggregate([*baseline, baseline_score], weights)
            for weights in resampler.sample_augmented_weights()
        ]
        return compute_percentile_interval(gains, 1, alpha)

    low, high = compute_interval(best, worst)[0], compute_interval(worst, best)[1]
    return (low, high) if metric.sign > 0 else (-high, -low)


def _get_extreme_scores(metric: Metric, scores: Sequence[Score]) -> tuple[Score, Score]:
    """The best and the worst score for a row with the rarest target. They are at least 1 apart."""
    values, targets = [score.value for score in scores], Counter(score.truth for score in scores)
    rarest, max_value = min(targets, key=targets.__getitem__), max(metric.max_score, *values)
    return Score(max_value, answer=rarest, truth=rarest), Score(
        min(max_value - 1, *values), truth=rarest
    )
