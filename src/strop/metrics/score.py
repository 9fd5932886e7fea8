"""The types of a metric and of its scores."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from strop.datasets.examples import Example

Array = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Score:
    """The score of one output. Higher is better."""

    value: float
    feedback: str = ""  # shown to the teacher
    dimensions: Mapping[str, float] = field(default_factory=dict)  # further scores, by name
    answer: str | None = None  # the extracted prediction; None if the output has no valid one
    truth: str = ""  # the reference, for a corpus metric
    missing: str | None = None  # why `value` is no measurement, such as a judge that gave no grade


# Takes the scores and a matrix with one weighting of the examples in each row, and returns a total
# for each row. Resampling and stratification are both weightings, so they work for a metric that
# is not a mean.
Aggregator = Callable[[Sequence[Score], Array], Array]


def compute_weighted_means(scores: Sequence[Score], weights: Array) -> Array:
    """Returns the mean value of `scores` for each row of `weights`."""
    return np.asarray(weights @ [score.value for score in scores] / weights.sum(axis=1))


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[str, Example], Score | Awaitable[Score]]
    aggregate: Aggregator = compute_weighted_means
    sign: int = 1  # -1 if the metric is reported negated, as an error is
    pass_threshold: float = 1.0  # an example at or above this passes
    max_score: float = 1.0  # an example below this can still improve
    description: str = ""  # how an output is scored, for the teacher
    is_user_function: bool = False

    async def compute_score(self, output: str, example: Example) -> Score:
        """Returns the score of `output` for `example`. `score` may be sync or async."""
        score = self.score(output, example)
        return await score if inspect.isawaitable(score) else score

    def is_passing(self, score: Score) -> bool:
        """Returns whether `score` reaches `pass_threshold`."""
        return score.value >= self.pass_threshold

    def compute_total(
        self, scores: Sequence[Score], weights: Sequence[float] | None = None
    ) -> float:
        """Returns the aggregate of the non-missing `scores` under `weights`, or 0 if none."""
        weight_vector = np.ones(len(scores)) if weights is None else np.asarray(weights)
        weight_vector = weight_vector[[not score.missing for score in scores]]
        if not (scores := [score for score in scores if not score.missing]):
            return 0.0
        # Rounded, so that equal totals are equal whatever the order of summing.
        return round(float(self.aggregate(scores, weight_vector[None, :])[0]), 12)
