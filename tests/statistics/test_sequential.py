"""The group-sequential test, and the reduction of repeated samples."""

import random

import numpy as np
import pytest
from scipy.stats import norm

from strop.metrics.corpus import compute_macro_f1
from strop.metrics.score import Metric, Score
from strop.statistics.hypothesis import PairedScores
from strop.statistics.paired import compute_mcnemar_p, compute_paired_statistics
from strop.statistics.repeated import pool_samples, reduce_scores
from strop.statistics.sequential import (
    INTERIM_LEVEL_RATIO,
    SequentialTest,
    choose_interim_sizes,
    solve_final_level,
)

MEAN = Metric("mean", lambda output, example: Score(0))
MACRO_F1 = Metric("macro-f1", MEAN.score, compute_macro_f1)
INTERIM_SIZES = (50, 80, 120)


def build_test(alpha=0.05):
    return SequentialTest(200, alpha, interim_sizes=INTERIM_SIZES)


def build_scores(row_count, fixed, broken, group_size=1):
    pairs = [(0, 1)] * fixed + [(1, 0)] * broken + [(1, 1)] * (row_count - fixed - broken)
    baseline, candidate = ([Score(value) for value in arm] for arm in zip(*pairs, strict=True))
    return PairedScores(MEAN, baseline, candidate, [n // group_size for n in range(row_count)])


@pytest.mark.parametrize(
    ("group_count", "group_size", "expected"),
    [(60, 1, ()), (60, 5, ()), (100, 1, (40, 60)), (200, 1, INTERIM_SIZES), (100, 3, (120, 180))],
)
def test_interim_sizes_count_whole_groups(group_count, group_size, expected):
    groups = [index // group_size for index in range(group_count * group_size)]
    assert choose_interim_sizes(groups) == expected


@pytest.mark.parametrize("alpha", [0.05, 0.015, 0.004])
def test_boundaries_spend_alpha_on_simulated_random_walks(alpha):
    sizes, walk_count = np.array([*INTERIM_SIZES, 200]), 400_000
    steps = np.random.default_rng(0).normal(size=(walk_count, 4)) * np.diff([0, *sizes]) ** 0.5
    levels = solve_final_level((*INTERIM_SIZES, 200), alpha) * np.array(
        [INTERIM_LEVEL_RATIO] * 3 + [1]
    )
    is_crossed = abs(steps.cumsum(axis=1)) > norm.isf(levels / 2) * sizes**0.5
    assert is_crossed.any(axis=1).mean() == pytest.approx(
        alpha, abs=4 * (alpha / walk_count) ** 0.5
    )


@pytest.mark.parametrize(
    ("scores", "alpha", "expected"),
    [
        (build_scores(50, 8, 0), 0.05, True),
        (build_scores(50, 0, 8), 0.05, True),
        (build_scores(50, 7, 0), 0.05, False),  # significant only in a fixed-size test
        (build_scores(50, 8, 0), 0.015, False),
        (build_scores(50, 20, 0, group_size=5), 0.05, False),  # only four groups changed
        (build_scores(51, 20, 0), 0.05, False),  # no analysis is planned at this size
        (build_scores(200, 0, 0), 0.05, True),
    ],
)
def test_stop_requires_significance_at_planned_size(scores, alpha, expected):
    assert build_test(alpha).should_stop(scores) == expected


def test_adjusted_p_and_interval_agree_with_verdict():
    rng, verdicts = random.Random(0), set()
    for _ in range(60):
        row_count, fixed, broken = rng.choice([50, 120, 200]), rng.randrange(16), rng.randrange(6)
        result = build_test().compute_result(build_scores(row_count, fixed, broken))
        low, high = result.statistics.ci
        assert (low > 0, high < 0) == (result.has_significant_gain, result.has_significant_loss)
        assert result.statistics.p >= compute_mcnemar_p(fixed, broken)
        assert result.has_stopped_early == (row_count < 200 and result.statistics.p < 0.05)
        verdicts.add(result.has_significant_gain)
    assert verdicts == {True, False}


def test_graded_and_corpus_metrics_stop_early():
    rng, labels = random.Random(0), ["a", "b"] * 25
    graded = ([Score(rng.random() + gain) for _ in labels] for gain in (0, 0.3))
    baseline = [Score(0, answer="a", truth=label) for label in labels]
    candidate = [Score(0, answer=label, truth=label) for label in labels]
    for scores in (
        PairedScores(MEAN, *graded, range(50)),
        PairedScores(MACRO_F1, baseline, candidate, range(50)),
    ):
        result = build_test().compute_result(scores)
        assert (result.has_stopped_early, result.has_significant_gain) == (True, True)


def test_corpus_metric_pools_samples_without_voting():
    def build_samples(label, answers):
        return [Score(answer == label, answer=answer, truth=label) for answer in answers]

    samples = [build_samples("a", "aab"), build_samples("b", "bbb")] * 10
    reduced = list(map(reduce_scores, samples))
    expected = MACRO_F1.compute_total([score for scores in samples for score in scores])
    perfect = [Score(1, answer=score.truth, truth=score.truth) for score in reduced]
    statistics = compute_paired_statistics(pool_samples(MACRO_F1), reduced, perfect, range(20))
    assert (statistics.n, statistics.before) == (20, pytest.approx(expected))
    assert statistics.ci[0] < 1 - expected < statistics.ci[1]
