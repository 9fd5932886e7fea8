"""The ranking's precision and recall on flipped labels, without a run."""

import pytest

from strop.label_issues.encoding import EncodedExamples, get_checkable_labels
from strop.label_issues.predictors import build_naive_bayes_predictor
from strop.label_issues.ranking import LabelIssueRanking
from tests.fakes import ticket_routing
from tests.fakes.noisy_labels import (
    FLIPPED_ROWS,
    LABELS,
    flip_labels,
    generate_predictions,
    generate_random_rows,
)
from tests.fakes.traces import score_outputs


def find_proposed_labels(rows, predictions):
    """Returns the proposed label by row number, at the threshold that `diagnose` uses."""
    metric, traces = score_outputs(rows, [predictions[row["text"]] for row in rows])
    examples = [trace.example for trace in traces]
    encoded = EncodedExamples(examples, get_checkable_labels(examples, metric))
    ranking = LabelIssueRanking(encoded, [build_naive_bayes_predictor(encoded)], traces, metric)
    issues = (issue.to_json([]) for issue in ranking.find_label_issues(0.3))
    return {issue["row"]: issue["proposed"] for issue in issues}


@pytest.mark.parametrize(
    "student", [ticket_routing.route_ticket, lambda _: "No idea.", lambda _: "billing"]
)
def test_words_identify_flipped_labels_with_inaccurate_student(student):
    rows = ticket_routing.generate_tickets()
    predictions = {row["text"]: student([{"content": row["text"]}]) for row in rows}
    assert find_proposed_labels(rows, predictions) == {}
    assert find_proposed_labels(flip_labels(rows), predictions).keys() == FLIPPED_ROWS


@pytest.mark.parametrize(
    ("labels", "template"),
    [(LABELS, "{}"), (LABELS, "I would say {}, on balance."), (["0", "1", "2"], "{}")],
)
def test_predictions_identify_flipped_labels_with_uninformative_words(labels, template):
    rows = generate_random_rows(labels=labels)
    predictions = {row["text"]: template.format(row["label"]) for row in rows}
    assert find_proposed_labels(rows, predictions) == {}
    expected = {number: rows[number - 1]["label"] for number in FLIPPED_ROWS}
    assert find_proposed_labels(flip_labels(rows), predictions) == expected


@pytest.mark.parametrize("rename", [lambda label: label[1], lambda label: f"class {ord(label[1])}"])
def test_consistent_label_synonyms_identify_flipped_labels(rename):
    rows = generate_random_rows(labels=["(A)", "(B)", "(C)"])
    predictions = {row["text"]: rename(row["label"]) for row in rows}
    assert find_proposed_labels(flip_labels(rows), predictions).keys() == FLIPPED_ROWS


@pytest.mark.parametrize("accuracy", [0.3, 0.7])
def test_random_student_errors_are_not_flagged(accuracy):
    rows = generate_random_rows()
    assert find_proposed_labels(rows, generate_predictions(rows, accuracy)) == {}


def test_rare_unpredicted_label_is_not_flagged():
    rows = generate_random_rows() + [{"text": f"item m{n}", "label": "elk"} for n in range(5)]
    predictions = {row["text"]: row["label"].replace("elk", "dog") for row in rows}
    assert find_proposed_labels(rows, predictions) == {}


def test_examples_of_rare_rule_are_not_flagged():
    rows = generate_random_rows()
    exceptions = [{"text": f"item gift m{n}", "label": "ant"} for n in range(4)]
    predictions = generate_predictions(rows)
    predictions |= {row["text"]: LABELS[1 + n % 3] for n, row in enumerate(exceptions)}
    assert find_proposed_labels(flip_labels(rows) + exceptions, predictions).keys() == FLIPPED_ROWS


def test_flipped_labels_are_found_among_500_labels():
    rows = [{"text": f"about k{n % 500} n{n}", "label": f"l{n % 500}"} for n in range(3000)]
    predictions = generate_predictions(rows, 0.6)
    assert find_proposed_labels(flip_labels(rows), predictions).keys() == FLIPPED_ROWS
