"""A group-sequential test of superiority, which stops at an interim analysis if it is significant.

Each analysis is the fixed-size test at a nominal level. The levels keep a fixed ratio, and are
scaled so that the probability of crossing any boundary is alpha. The p-value and the interval are
the repeated ones of Jennison and Turnbull, so they are valid whether or not a stop is taken.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
lazy from scipy.special import ndtr, ndtri

from strop.metrics.score import Array
from strop.statistics.bootstrap import Interval
from strop.statistics.hypothesis import PairedScores
from strop.statistics.result import TestResult
from strop.statistics.superiority import SuperiorityTest

INTERIM_FRACTIONS = (0.25, 0.4, 0.6)  # of the groups
INTERIM_LEVEL_RATIO = 0.25  # of an interim analysis's nominal level to the final one's
MIN_SEQUENTIAL_GROUPS = 100  # a smaller test has no interim analysis
MIN_INTERIM_GROUPS = 40
QUADRATURE_NODES = 64
MIN_INTEGRATED_LEVEL = 1e-9  # below it, Bonferroni's bound replaces the integral
BISECTION_STEPS = 40
MIN_NONZERO_BOUND = 1e-9


def choose_interim_sizes(groups: Sequence[int]) -> tuple[int, ...]:
    """Returns the row counts of the interim analyses, none of which divides a group.

    `groups` has each row's group, in the order of scoring, with the rows of a group adjacent.
    """
    group_ends = list(itertools.accumulate(len(list(run)) for _, run in itertools.groupby(groups)))
    if len(group_ends) < MIN_SEQUENTIAL_GROUPS:
        return ()
    group_counts = (round(fraction * len(group_ends)) for fraction in INTERIM_FRACTIONS)
    return tuple(group_ends[count - 1] for count in group_counts if count >= MIN_INTERIM_GROUPS)


@dataclass(frozen=True)
class SequentialTest(SuperiorityTest):
    """Stops after any of `interim_sizes` rows at which a gain or a loss is significant."""

    interim_sizes: tuple[int, ...] = field(kw_only=True)

    @property
    def sample_sizes(self) -> tuple[int, ...]:
        """The row counts of the interim analyses, and of the final one."""
        return (*self.interim_sizes, self.sample_size)

    def should_stop(self, scores: PairedScores) -> bool:
        """Whether `scores` has reached the sample size, or is significant at an interim size."""
        return super().should_stop(scores) or self.compute_result(scores).is_complete

    def compute_result(self, scores: PairedScores) -> TestResult:
        """Returns the statistics of `scores`, with p and the interval adjusted for all analyses.

        A sample that the budget ended between two analyses is treated as the final analysis.
        """
        is_interim = len(scores.groups) in self.interim_sizes
        level_ratio = INTERIM_LEVEL_RATIO if is_interim else 1.0
        nominal_alpha = level_ratio * solve_final_level(self.sample_sizes, self.alpha)
        result = SuperiorityTest(self.sample_size, nominal_alpha).compute_result(scores)
        result = replace(result, alpha=self.alpha, confidence=1 - self.alpha)
        if not (statistics := result.statistics):
            return result
        p = compute_crossing_probability(self.sample_sizes, statistics.p / level_ratio)
        is_significant = p < self.alpha
        difference = statistics.after - statistics.before
        return replace(
            result,
            statistics=replace(
                statistics,
                p=p,
                ci=_reconcile_interval(statistics.ci, difference, is_significant),
                method=f"group-sequential {statistics.method}",
            ),
            is_complete=result.is_complete or (is_interim and is_significant),
        )


def compute_crossing_probability(sample_sizes: Sequence[int], final_level: float) -> float:
    """Returns the null probability that any analysis at `sample_sizes` is significant.

    `final_level` is the two-sided nominal level of the last analysis. The test statistic is
    approximated by Brownian motion, whose density is integrated from one analysis to the next.
    """
    levels = [INTERIM_LEVEL_RATIO * final_level] * (len(sample_sizes) - 1) + [final_level]
    if not MIN_INTEGRATED_LEVEL < final_level < 1:
        return min(1.0, sum(levels))
    nodes, weights = _get_quadrature()
    positions, masses, probability = np.zeros(1), np.ones(1), 0.0
    for (previous_size, size), level in zip(
        itertools.pairwise((0, *sample_sizes)), levels, strict=True
    ):
        boundary, deviation = -ndtri(level / 2) * math.sqrt(size), math.sqrt(size - previous_size)
        probability += 2 * float(masses @ ndtr((positions - boundary) / deviation))
        steps = (boundary * nodes[:, None] - positions) / deviation
        densities = np.exp(-(steps**2) / 2) @ masses / (deviation * math.sqrt(2 * math.pi))
        positions, masses = boundary * nodes, boundary * weights * densities
    return min(1.0, sum(levels), max(final_level, probability))


@functools.lru_cache(maxsize=16)
def solve_final_level(sample_sizes: tuple[int, ...], alpha: float) -> float:
    """Returns the final nominal level at which analyses at `sample_sizes` spend `alpha`."""
    low, high = 0.0, alpha
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        is_within_alpha = compute_crossing_probability(sample_sizes, middle) < alpha
        low, high = (middle, high) if is_within_alpha else (low, middle)
    return low


@functools.cache
def _get_quadrature() -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(QUADRATURE_NODES)


def _reconcile_interval(ci: Interval, difference: float, is_significant: bool) -> Interval:
    """Returns `ci`, with the exact test and not the bootstrap deciding whether it contains 0."""
    low, high = ci
    if not is_significant:
        return min(low, 0.0), max(high, 0.0)
    if difference > 0:
        return max(low, MIN_NONZERO_BOUND), high
    return low, min(high, -MIN_NONZERO_BOUND)
