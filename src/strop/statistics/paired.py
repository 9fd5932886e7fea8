"""Statistics of two arms that were scored on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import bdtr

from strop.metrics.score import Metric, Score
from strop.statistics.bootstrap import (
    ALPHA,
    GroupResampler,
    Interval,
    compute_percentile_interval,
    is_binomial,
)


@dataclass(frozen=True)
class PairedStatistics:
    """In the metric's own units. The field names are those of a result's JSON."""

    n: int
    before: float
    after: float
    fixed: int
    broken: int
    ci: Interval  # of `after - before`
    p: float
    method: str


def compute_mcnemar_p(fixed: int, broken: int) -> float:
    """Returns the exact two-sided p-value for `fixed` and `broken` discordant rows."""
    return min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))


def compute_paired_statistics(
    metric: Metric,
    baseline: Sequence[Score],
    candidate: Sequence[Score],
    groups: Sequence[int],
    alpha: float = ALPHA,
) -> PairedStatistics:
    """Tests `candidate` against `baseline` under `metric`, clustered by `groups`.

    Returns the totals, a two-sided p-value and a `1 - alpha` interval of the difference.
    """
    fixed = sum(new.value > old.value for old, new in zip(baseline, candidate, strict=True))
    broken = sum(new.value < old.value for old, new in zip(baseline, candidate, strict=True))
    resampler = GroupResampler(metric, groups, baseline, candidate, alpha=alpha)
    ci = compute_percentile_interval(resampler.sample_bootstrap_gains(), metric.sign, alpha)
    baseline_total, candidate_total = (
        metric.compute_total(baseline),
        metric.compute_total(candidate),
    )
    if is_binomial(metric, groups, [*baseline, *candidate]):
        p, method = compute_mcnemar_p(fixed, broken), "exact McNemar test"
    else:
        old, new = resampler.arms
        null_gains = np.concatenate(
            [
                metric.aggregate(new + old, weights) - metric.aggregate(old + new, weights)
                for weights in resampler.sample_permutation_weights()
            ]
        )
        extreme_count = int((abs(null_gains) >= abs(candidate_total - baseline_total) - 1e-9).sum())
        p, method = (1 + extreme_count) / (1 + len(null_gains)), "paired permutation test"
    return PairedStatistics(
        len(baseline),
        metric.sign * baseline_total,
        metric.sign * candidate_total,
        fixed,
        broken,
        ci,
        p,
        method,
    )


def compute_standard_error(
    metric: Metric, baseline: Sequence[Score], candidate: Sequence[Score], groups: Sequence[int]
) -> float:
    """Returns the standard error of `candidate`'s gain over `baseline`, resampling `groups`."""
    resampler = GroupResampler(metric, groups, baseline, candidate)
    if (group_count := resampler.counts.sum()) < 2:
        return math.inf
    deviation = np.concatenate(resampler.sample_bootstrap_gains()).std()
    return float(deviation * math.sqrt(group_count / (group_count - 1)))


def estimate_standard_error(
    metric: Metric, baseline: Sequence[Score], candidate: Sequence[Score]
) -> float:
    """Returns a fast approximation of `compute_standard_error`, for the search only.

    It ignores groups, and takes 200 draws of a Bayesian bootstrap.
    """
    weights = np.random.default_rng(0).exponential(size=(200, len(baseline)))
    return float(np.std(metric.aggregate(candidate, weights) - metric.aggregate(baseline, weights)))
