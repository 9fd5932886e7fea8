"""`evaluate` groups near-duplicates in its confidence interval."""

import random

import pytest

import strop
from tests.fakes import ticket_routing


def measure_interval_width(texts, targets):
    """The student is correct on alternate blocks of five rows, so grouping widens the interval."""
    rows = [{"text": text, "label": target} for text, target in zip(texts, targets, strict=True)]
    outputs = {row["text"]: row["label"] if n // 5 % 2 else "?" for n, row in enumerate(rows)}
    low, high = strop.evaluate("?", rows, student=lambda m: outputs[m[-1]["content"]]).ci
    return high - low


WORDS = [f"w{n}" for n in range(60)]


SENTENCES = [" ".join(random.Random(n).sample(WORDS, 30)) for n in range(40)]


CHINESE = ["".join(chr(0x4E00 + 30 * n + k) for k in range(30)) for n in range(40)]


@pytest.mark.parametrize(
    "texts",
    [
        [
            f"Order #{1000 + 5 * n + k}: {text[:30]}"
            for n, text in enumerate(SENTENCES)
            for k in range(5)
        ],
        [f"{word} {text}" for text in SENTENCES for word in ticket_routing.FILLER[:5]],
        [text + "!" * k for text in SENTENCES for k in range(5)],
        [text + end for text in CHINESE for end in "吗呢吧啊呀"],
    ],
    ids=["number", "word", "punctuation", "Chinese"],
)
def test_near_duplicates_with_equal_targets_form_one_group(texts):
    assert measure_interval_width(texts, ["yes"] * 200) > 0.25
    assert measure_interval_width(texts, ["yes", "no"] * 100) < 0.15


def test_templated_inputs_with_distinct_targets_are_not_grouped():
    texts = [f"What do you get if you add {n} and {2 * n}?" for n in range(200)]
    assert measure_interval_width(texts, [str(3 * n) for n in range(200)]) < 0.15


@pytest.mark.parametrize(("threshold", "exit_code"), [(0, 0), (0.5, 0), (0.51, 1)])
def test_fail_under_sets_exit_code_and_passed(cli, server, threshold, exit_code):
    data = ticket_routing.write_csv("rows.csv", ticket_routing.generate_tickets(3)[1:])
    models = ("--student", server.options["student"], "--base-url", server.options["base_url"])
    result = cli("eval", data, "--prompt", "Route.", *models, "--fail-under", threshold, "--json")
    assert (result.json["score"], result.json["passed"]) == (0.5, not exit_code)
    assert result.exit_code == exit_code


@pytest.mark.parametrize(("threshold", "is_passing"), [(0.9, False), (1, True), (1.1, True)])
def test_fail_under_is_upper_limit_for_error_metric(threshold, is_passing):
    rows = [{"text": f"item {n}", "label": 1 + n % 2 * 2} for n in range(4)]
    result = strop.evaluate("?", rows, student=lambda _: "2", metric="mae", fail_under=threshold)
    assert (result.score, result.passed) == (1, is_passing)


def test_example_without_score_fails_threshold_check():
    def score_output(output, row):
        return strop.Score(0.0, missing="no grade") if row["text"].endswith("t0x") else 1.0

    options = {"student": ticket_routing.route_ticket, "metric": score_output, "fail_under": 0.5}
    result = strop.evaluate("?", ticket_routing.generate_tickets(20), **options)
    assert (result.score, result.missing, result.passed) == (1, 1, False)


def test_non_finite_threshold_is_rejected():
    with pytest.raises(strop.StropError, match="fail_under must be a finite number"):
        strop.evaluate("?", [{"text": "a", "label": "b"}], student=print, fail_under=float("nan"))
