"""The review's test, on known sequences and in simulation."""

import itertools

import pytest

from benchmarks.simulations import review as simulation
from strop.statistics.review import ReviewTest


def compute_result(gains, reviewed_indices, **options):
    test = ReviewTest(tuple(gain is not None for gain in gains), **options)
    return test.compute_result(simulation.build_scores(gains, set(reviewed_indices)))


def test_unanimous_choices_stop_review_early():
    gains = [1, None, None, None] * 50
    result, choice_count = simulation.review_in_order(gains)
    assert (choice_count, result.has_significant_gain) == (11, True)
    assert result.gain == pytest.approx(0.25)
    assert 0 < result.statistics.ci[0] < 0.25 < result.statistics.ci[1]


def test_complete_review_has_power_of_exact_test():
    result = compute_result([1] * 6 + [None] * 50, range(6))
    assert result.is_complete
    assert result.statistics.p == pytest.approx(2 / 2**6 / 0.8)


def test_skipped_example_counts_against_each_hypothesis():
    for direction, skipped_index in itertools.product((1, -1), (0, 7)):
        gains, indices = [direction] * 40, set(range(12))
        skipped = compute_result(gains, indices - {skipped_index})
        gains[skipped_index] = -direction
        assert skipped.statistics.p == compute_result(gains, indices).statistics.p > 0.05


def test_review_stops_for_futility():
    result, choice_count = simulation.review_in_order([1, -1] * 50)
    assert choice_count < 100
    assert (result.is_complete, result.has_significant_gain) == (True, False)


def test_margin_requires_minimum_count_of_tied_examples():
    assert not compute_result([0] + [None] * 20, [0], margin=0.02).is_non_inferior
    assert compute_result([0] + [None] * 400, [0], margin=0.02).is_non_inferior


@pytest.mark.parametrize("reviewer", simulation.REVIEWERS)
def test_false_positive_rate_is_bounded_under_null_hypothesis(reviewer):
    assert simulation.simulate_reviews("null", reviewer, 40)["improved"] <= 0.05
