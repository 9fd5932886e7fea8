"""An anytime-valid test of a person's choices between the outputs of two arms.

The interim analyses are a confidence sequence by betting (Waudby-Smith and Ramdas, 2024), mixed
over constant bets. Ville's inequality bounds its error at all sample sizes at once, so the reviewer
may stop anywhere. A pair without a choice counts against each claim, which can only lower that
claim's e-value, so the reviewer may also skip any pair. Once every pair has a choice, the
fixed-size test applies. The two share `alpha` by the union bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from strop.metrics.score import Array, Metric, Score
from strop.statistics.bootstrap import ALPHA, Interval
from strop.statistics.hypothesis import PairedScores
from strop.statistics.non_inferiority import compute_gaffke_interval
from strop.statistics.paired import (
    PairedStatistics,
    compute_paired_statistics,
    compute_standard_error,
)
from strop.statistics.result import TestResult

# An arm scores on a row if the reviewer chose its output alone.
PREFERENCE = Metric("preference", lambda output, example: Score(0))
UNREVIEWED = Score(0, missing="the reviewer has not chosen")

INTERIM_ALPHA_SHARE = 0.2  # small, so that a complete review has nearly the fixed-size test's power
MIN_FUTILITY_CHOICES = 10
# The test is futile once its final z-score is predicted, with this z-score's confidence, to be
# below the one at which an unproven candidate ships.
FUTILITY_CONFIDENCE_Z, FUTILITY_FINAL_Z = 2.0, 1.28

_BET_FRACTIONS = np.linspace(0.05, 0.95, 10)
_MIN_MEAN = -1 + 1e-6
_BISECTION_STEPS = 30


@dataclass(frozen=True)
class _Sample:
    """The gains of the pairs, in the order of review."""

    gains: Array  # 0 where there is no choice
    is_pending: NDArray[np.bool_]
    is_chosen: NDArray[np.bool_]

    def get_worst_case(self, direction: int, size: int) -> Array:
        """Returns the first `size` gains times `direction`, with -1 for each pending pair."""
        return np.where(self.is_pending[:size], -1.0, direction * self.gains[:size])

    @property
    def reached_size(self) -> int:
        """The number of pairs before the first pending one that follows the last choice."""
        start = int(np.flatnonzero(self.is_chosen).max(initial=0))
        return start + int(np.append(self.is_pending[start:], True).argmax())


@dataclass(frozen=True)
class ReviewTest:
    """Takes one pair for each group of the test split, in a random order, with scores in [0, 1].

    `needs_choice` marks the pairs whose outputs differ. Each is `UNREVIEWED` until it has a choice,
    and the others are ties.
    """

    needs_choice: tuple[bool, ...]
    alpha: float = ALPHA
    margin: float | None = None  # of a non-inferiority test

    @property
    def sample_sizes(self) -> Sequence[int]:
        """Every size, since each choice is followed by an analysis."""
        return range(1, len(self.needs_choice) + 1)

    def should_stop(self, scores: PairedScores) -> bool:
        """Whether the choices in `scores` are complete, decisive or futile."""
        sample = self._build_sample(scores)
        if not sample.is_pending.any():
            return True
        return self._find_decisive_size(sample) is not None or self._is_futile(sample)

    def compute_result(self, scores: PairedScores) -> TestResult:
        """Returns the gain over all pairs of `scores`, estimated from those with a choice."""
        sample = self._build_sample(scores)
        result = TestResult(
            metric=PREFERENCE.name,
            alpha=self.alpha,
            confidence=1 - self.alpha,
            margin=self.margin,
            is_complete=self.should_stop(scores),
            standard_error=math.inf,  # under optional stopping, only the interval is valid
        )
        if sample.is_pending.any():
            return replace(result, statistics=self._compute_interim_statistics(scores, sample))
        arms = scores.metric, scores.baseline, scores.candidate, scores.groups
        final_share = 1 - INTERIM_ALPHA_SHARE
        statistics = compute_paired_statistics(*arms, final_share * self.alpha)
        if self.margin is not None:
            ci = compute_gaffke_interval(scores, final_share * self.alpha)
            statistics = replace(statistics, ci=ci)
        return replace(
            result,
            statistics=replace(statistics, p=min(1.0, statistics.p / final_share)),
            standard_error=compute_standard_error(*arms),
        )

    @property
    def _null_gain(self) -> float:
        return max(_MIN_MEAN, -(self.margin or 0))

    @property
    def _log_threshold(self) -> float:
        """The log e-value at which one tail of an interim analysis rejects."""
        return math.log(2 / (INTERIM_ALPHA_SHARE * self.alpha))

    def _build_sample(self, scores: PairedScores) -> _Sample:
        pairs = zip(scores.baseline, scores.candidate, strict=True)
        is_pending = np.array([bool(score.missing) for score in scores.candidate], dtype=bool)
        return _Sample(
            np.array([new.value - old.value for old, new in pairs], dtype=float),
            is_pending,
            np.array(self.needs_choice, dtype=bool) & ~is_pending,
        )

    def _find_decisive_size(self, sample: _Sample) -> int | None:
        """The longest prefix whose interval excludes the null gain, if there is one."""
        size = sample.reached_size
        log_e_values = np.maximum(
            _compute_log_e_values(sample.get_worst_case(1, size), self._null_gain),
            _compute_log_e_values(sample.get_worst_case(-1, size), -self._null_gain),
        )
        indices = np.flatnonzero(log_e_values > self._log_threshold)
        return int(indices[-1]) + 1 if len(indices) else None

    def _is_futile(self, sample: _Sample) -> bool:
        """Stopping for futility makes no claim, so it spends none of `alpha`."""
        size, needs_choice = sample.reached_size, np.array(self.needs_choice)
        best_case = -sample.get_worst_case(-1, size)[needs_choice[:size]]
        if (count := len(best_case)) < MIN_FUTILITY_CHOICES:
            return False
        final_count = int(needs_choice.sum())
        deviation = math.sqrt((best_case @ best_case + 1) / (count + 1))
        prediction_error = deviation * math.sqrt(1 / count - 1 / final_count)
        null_mean = self._null_gain * len(needs_choice) / final_count
        required_mean = null_mean + FUTILITY_FINAL_Z * deviation / math.sqrt(final_count)
        return bool(best_case.mean() + FUTILITY_CONFIDENCE_Z * prediction_error < required_mean)

    def _compute_interim_statistics(
        self, scores: PairedScores, sample: _Sample
    ) -> PairedStatistics:
        size = self._find_decisive_size(sample) or sample.reached_size
        indices = np.flatnonzero(sample.is_chosen[:size])
        weight = float(np.mean(self.needs_choice)) / max(1, len(indices))
        baseline_value, candidate_value = (
            weight * sum(arm[index].value for index in indices.tolist())
            for arm in (scores.baseline, scores.candidate)
        )
        tails = sample.get_worst_case(1, size), sample.get_worst_case(-1, size)
        log_e_value = max(_compute_log_e_value(gains, 0) for gains in tails)
        low, high = (_compute_lower_bound(gains, self._log_threshold) for gains in tails)
        # The estimate also uses the share of differing pairs beyond the prefix.
        ci: Interval = (
            min(low, candidate_value - baseline_value),
            max(-high, candidate_value - baseline_value),
        )
        return PairedStatistics(
            n=len(sample.gains),
            before=baseline_value,
            after=candidate_value,
            fixed=int((sample.gains[indices] > 0).sum()),
            broken=int((sample.gains[indices] < 0).sum()),
            ci=ci,
            p=min(1.0, 2 / INTERIM_ALPHA_SHARE * math.exp(-max(0.0, log_e_value))),
            method="anytime-valid betting test",
        )


def _compute_log_factors(gains: Array, mean: float) -> Array:
    """Each bet's log return on each of `gains`, against a mean of at most `mean`."""
    return np.log1p(np.outer((gains - mean) / (1 + mean), _BET_FRACTIONS))


def _compute_log_mixture(log_wealth: Array) -> Array:
    return np.asarray(np.logaddexp.reduce(log_wealth, axis=-1) - math.log(len(_BET_FRACTIONS)))


def _compute_log_e_values(gains: Array, mean: float) -> Array:
    return _compute_log_mixture(_compute_log_factors(gains, mean).cumsum(axis=0))


def _compute_log_e_value(gains: Array, mean: float) -> float:
    values, counts = np.unique(gains, return_counts=True)
    return float(_compute_log_mixture(counts @ _compute_log_factors(values, mean)))


def _compute_lower_bound(gains: Array, log_threshold: float) -> float:
    """The largest mean that `gains` reject. The e-value decreases with the mean."""
    low, high = -1.0, 1.0
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_rejected = _compute_log_e_value(gains, middle) > log_threshold
        low, high = (middle, high) if is_rejected else (low, middle)
    return low
