"""`compare` is unbiased by drift, and its margin holds for small samples."""

import itertools

import pytest
from scipy import stats

import strop
from tests.fakes import ticket_routing
from tests.fakes.hashing import hash_to_unit_interval


def test_model_drift_during_comparison_biases_neither_arm():
    call_counter = itertools.count()

    def handle_request(messages):
        return "yes" if hash_to_unit_interval(messages) < next(call_counter) / 800 else "no"

    rows = [{"text": f"row {n}", "label": "yes"} for n in range(400)]
    assert strop.compare("a", "b", rows, student=handle_request).verdict == "unproven"


def test_class_recall_rounds_mean_grades_to_integers():
    means = [1, 1.333, *[2.667, 3] * 4]
    rows = [{"text": f"reply {n} is {means[n % 10]}", "grade": means[n % 10]} for n in range(100)]

    def handle_request(messages):
        prompt, mean = messages[0]["content"], float(messages[-1]["content"].split()[-1])
        return "1" if mean < 2 and str(mean) in prompt else "3"

    def compare_prompt_with_baseline(second):
        return strop.compare("Fail 1.0.", second, rows, student=handle_request, metric="agreement")

    assert compare_prompt_with_baseline("Fail 1.333.").passed
    assert not compare_prompt_with_baseline("Fail nothing.").passed


def test_margin_interval_matches_clopper_pearson_when_no_score_changes():
    outcome = strop.compare(
        "a",
        "b",
        ticket_routing.generate_tickets(400),
        student=ticket_routing.route_ticket,
        margin=0.01,
    )
    assert outcome.passed
    exact = stats.binomtest(0, 400).proportion_ci().high
    assert outcome.test.ci == pytest.approx([-exact, exact], rel=0.1)


@pytest.mark.parametrize("metric", ["macro-f1", "mae", "kappa", "token-f1"])
def test_margin_interval_is_wide_for_small_unchanged_sample(metric):
    rows = [{"text": str(n % 3) + " " * n + f"x{n}", "label": n % 3} for n in range(15)]
    options = {"student": lambda messages: messages[-1]["content"][0], "metric": metric}
    outcome = strop.compare("a", "b", rows, margin=0.9, **options)
    assert outcome.passed
    assert min(map(abs, outcome.test.ci)) > 0.05
