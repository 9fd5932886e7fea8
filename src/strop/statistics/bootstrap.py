"""Cluster resampling by group, and confidence intervals."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from statistics import NormalDist

import numpy as np

from strop.metrics.score import Array, Metric, Score, compute_weighted_means
from strop.statistics.repeated import get_samples

ALPHA = 0.05
MIN_RESAMPLES, MAX_RESAMPLES = 4000, 400_000
RESAMPLES_IN_TAILS = 10  # expected beyond the quantiles of `alpha`
MAX_BATCH_CELLS = 1_000_000

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class GroupResampler:
    """Generates row weights that resample groups. Groups with equal scores share one pattern."""

    def __init__(
        self, metric: Metric, groups: Sequence[int], *arms: Sequence[Score], alpha: float = ALPHA
    ) -> None:
        score_keys_by_group, scores_by_key = defaultdict(list), {}
        for group, scores in zip(groups, zip(*arms, strict=True), strict=True):
            key = tuple(_get_score_key(metric, score) for score in scores)
            score_keys_by_group[group].append(key)
            scores_by_key[key] = scores
        patterns = Counter(map(tuple, score_keys_by_group.values()))
        self.counts = np.array(list(patterns.values()))
        self._pattern_index = np.repeat(np.arange(len(patterns)), list(map(len, patterns)))
        rows = [scores_by_key[key] for pattern in patterns for key in pattern]
        self.arms: list[list[Score]] = [list(arm) for arm in zip(*rows, strict=True)]
        self._metric, self._rng = metric, np.random.default_rng(0)
        self._batch_sizes = get_batch_sizes(len(self._pattern_index), alpha)

    def sample_bootstrap_weights(self) -> Iterator[Array]:
        """Yields batches of weights that draw the groups with replacement."""
        group_count = self.counts.sum()
        for size in self._batch_sizes:
            draws = self._rng.multinomial(group_count, self.counts / group_count, size)
            yield draws[:, self._pattern_index].astype(float)

    def sample_bootstrap_gains(self) -> list[Array]:
        """Returns batches of the second arm's total minus the first arm's."""
        (baseline, candidate), aggregate = self.arms, self._metric.aggregate
        return [
            aggregate(candidate, weights) - aggregate(baseline, weights)
            for weights in self.sample_bootstrap_weights()
        ]

    def sample_augmented_weights(self) -> Iterator[Array]:
        """Yields Dirichlet weights for every row and, last, for one unobserved group."""
        mean_group_size = np.bincount(self._pattern_index) @ self.counts / self.counts.sum()
        for size in self._batch_sizes:
            weights = self._rng.gamma([*self.counts, 1], size=(size, len(self.counts) + 1))
            yield np.hstack([weights[:, self._pattern_index], mean_group_size * weights[:, -1:]])

    def sample_permutation_weights(self) -> Iterator[Array]:
        """Yields weights over both arms' rows, with each group's arms swapped at random."""
        index = self._pattern_index
        for size in self._batch_sizes:
            swapped = self._rng.binomial(self.counts, 0.5, (size, len(self.counts)))
            yield np.hstack([(self.counts - swapped)[:, index], swapped[:, index]]) * 1.0


def get_batch_sizes(column_count: int, alpha: float = ALPHA) -> list[int]:
    """Returns batches of enough resamples to resolve `alpha`, each of `column_count` weights."""
    count = min(MAX_RESAMPLES, max(MIN_RESAMPLES, math.ceil(RESAMPLES_IN_TAILS / alpha)))
    size = min(count, 1 + MAX_BATCH_CELLS // column_count)
    return [size] * math.ceil(count / size)


def is_binomial(metric: Metric, groups: Sequence[int], scores: Sequence[Score]) -> bool:
    """Whether `metric` is the mean of binary `scores`, with one row in each of `groups`."""
    is_independent = len(set(groups)) == len(groups)
    is_binary = all(score.value in (0, 1) for score in scores)
    return (
        metric.aggregate is compute_weighted_means
        and metric.sign > 0
        and is_independent
        and is_binary
    )


def compute_percentile_interval(samples: list[Array], sign: int, alpha: float = ALPHA) -> Interval:
    """Returns the central `1 - alpha` interval of `samples`, multiplied by `sign`."""
    low, high = np.quantile(sign * np.concatenate(samples), [alpha / 2, 1 - alpha / 2])
    return float(low) + 0.0, float(high) + 0.0  # adding zero turns -0.0 into 0.0


def compute_wilson_interval(successes: float, n: int) -> Interval:
    """Returns Wilson's 95% interval for `successes` in `n` trials."""
    center = (successes + _Z**2 / 2) / (n + _Z**2)
    half_width = _Z * math.sqrt(successes * (n - successes) / n + _Z**2 / 4) / (n + _Z**2)
    return max(0.0, round(center - half_width, 12)), min(1.0, round(center + half_width, 12))


def compute_score_interval(
    metric: Metric, scores: Sequence[Score], groups: Sequence[int]
) -> Interval:
    """Returns a 95% interval for `metric` over `scores`, clustered by `groups`."""
    if is_binomial(metric, groups, scores):
        return compute_wilson_interval(sum(score.value for score in scores), len(scores))
    resampler = GroupResampler(metric, groups, scores)
    totals = [metric.aggregate(resampler.arms[0], w) for w in resampler.sample_bootstrap_weights()]
    return compute_percentile_interval(totals, metric.sign)


def _get_score_key(metric: Metric, score: Score) -> Hashable:
    """The fields of a score on which the metric's total depends."""
    if metric.aggregate is compute_weighted_means:
        return score.value
    return tuple((sample.answer, sample.truth) for sample in get_samples(score))
