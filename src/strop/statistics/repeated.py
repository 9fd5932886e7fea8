"""Several samples of one example, which count as one unit in every statistic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, mean

import numpy as np

from strop.metrics.score import Aggregator, Array, Metric, Score, compute_weighted_means


@dataclass(frozen=True, slots=True)
class RepeatedScore(Score):
    """The mean of `samples`, with the feedback and the prediction of the lowest."""

    samples: tuple[Score, ...] = ()


def reduce_scores(samples: Sequence[Score]) -> RepeatedScore:
    """Returns one score for `samples`, which must be measurements of one example."""
    lowest = min(samples, key=lambda score: score.value)
    names = dict.fromkeys(name for score in samples for name in score.dimensions)
    dimensions = {
        name: fmean(score.dimensions[name] for score in samples if name in score.dimensions)
        for name in names
    }
    # Exact, so that the mean of equal values is not below a pass threshold that they reach.
    value = mean(float(score.value) for score in samples)
    return RepeatedScore(
        value, lowest.feedback, dimensions, lowest.answer, lowest.truth, samples=tuple(samples)
    )


def get_samples(score: Score) -> tuple[Score, ...]:
    """Returns the samples of `score`, which is its own only sample unless it was reduced."""
    return score.samples if isinstance(score, RepeatedScore) else (score,)


def pool_samples(metric: Metric) -> Metric:
    """Returns `metric` with a total that divides each example's weight among its samples.

    A corpus metric then estimates the score of one response, and not that of a majority vote.
    """
    if metric.aggregate is compute_weighted_means or isinstance(metric.aggregate, _PooledTotal):
        return metric
    return replace(metric, aggregate=_PooledTotal(metric.aggregate))


@dataclass(frozen=True)
class _PooledTotal:
    aggregate: Aggregator

    def __call__(self, scores: Sequence[Score], weights: Array) -> Array:
        samples = [sample for score in scores for sample in get_samples(score)]
        if len(samples) == len(scores):
            return self.aggregate(scores, weights)
        counts = np.array([len(get_samples(score)) for score in scores])
        return self.aggregate(samples, np.repeat(weights / counts, counts, axis=1))
