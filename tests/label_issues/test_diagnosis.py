"""Label issues in `diagnose`, with embeddings, a teacher and images."""

import base64
from pathlib import Path

import pytest

import strop
from strop.base.text import count_tokens
from tests.fakes import ticket_routing
from tests.fakes.hashing import hash_to_unit_interval
from tests.fakes.http_server import build_error_response
from tests.fakes.noisy_labels import (
    FLIPPED_ROWS,
    LABELS,
    build_annotator,
    build_student,
    flip_labels,
    generate_predictions,
    generate_random_rows,
    get_row_numbers,
)

CLEAN_ROWS = generate_random_rows()
NOISY_ROWS = flip_labels(CLEAN_ROWS)
TRUE_LABELS = generate_predictions(CLEAN_ROWS)


def find_label_issues(rows, predictions, **options):
    student = build_student(predictions)
    return strop.diagnose("Sort it.", rows, student=student, **options).suspect_labels


def filter_label_requests(requests):
    return [request for request in requests if "# Rows to label" in str(request)]


def test_cli_reports_flipped_labels_but_not_missing_rule(cli, server):
    rows = flip_labels(ticket_routing.generate_tickets())
    ticket_routing.write_csv("flipped.csv", rows)
    run = cli("diagnose", "flipped.csv", "--prompt", ticket_routing.PROMPT, *server.flags, "--json")
    issues = {issue["row"] - 1: issue for issue in run.json["suspect_labels"]}
    assert issues.keys() == FLIPPED_ROWS
    assert issues[8] == {
        "row": 9,
        "inputs": {"text": rows[7]["text"]},
        "label": "billing",
        "proposed": "shipping",
        "reason": 'The student and similar rows point to "shipping".',
    }
    # The student misroutes vouchers, and so agrees with this wrong label.
    assert issues[102]["reason"] == 'Similar rows point to "billing".'
    assert len(server.requests) == len(rows)


def test_embeddings_identify_flipped_labels_and_are_computed_once():
    calls = []

    def embed_texts(texts):
        calls.append(texts)
        return [
            [(TRUE_LABELS[t] == label) + hash_to_unit_interval(t, label) / 2 for label in LABELS]
            for t in texts
        ]

    predictions = generate_predictions(CLEAN_ROWS, 0.3)
    issues = find_label_issues(NOISY_ROWS, predictions, embed=embed_texts, selector="clusters")
    assert (set(get_row_numbers(issues)), len(calls)) == (FLIPPED_ROWS, 1)


@pytest.mark.parametrize(
    ("get_target", "metric"),
    [(lambda n: str(n % 5), "mae"), (lambda n: f"text {n}", None), (lambda n: "same", None)],
)
def test_non_class_targets_have_no_label_issues(get_target, metric):
    rows = [{"text": f"kind{n % 5} n{n}", "label": get_target(n)} for n in range(100)]
    predictions, teacher = generate_predictions(rows), build_annotator({})
    issues = find_label_issues(flip_labels(rows, {3}), predictions, metric=metric, teacher=teacher)
    assert (issues, filter_label_requests(teacher.requests)) == ([], [])


def test_accurate_teacher_separates_flipped_labels_from_student_errors():
    predictions, teacher = generate_predictions(CLEAN_ROWS, 0.8), build_annotator(TRUE_LABELS)
    unassisted = get_row_numbers(find_label_issues(NOISY_ROWS, predictions))
    assert len(FLIPPED_ROWS.intersection(unassisted)) < len(FLIPPED_ROWS) / 2
    issues = find_label_issues(NOISY_ROWS, predictions, teacher=teacher)
    assert set(get_row_numbers(issues)) <= FLIPPED_ROWS
    assert len(issues) >= len(FLIPPED_ROWS) - 1
    assert all("teacher" in issue.reason for issue in issues)
    assert len(filter_label_requests(teacher.requests)) <= 4
    request_text = "\n".join(teacher.requests)
    assert all(request_text.count(f">{issue.inputs.text}<") == 1 for issue in issues)


def test_uninformative_teacher_does_not_change_ranking(subtests):
    predictions = generate_predictions(CLEAN_ROWS, 0.95)
    expected = get_row_numbers(find_label_issues(NOISY_ROWS, predictions))
    assert expected
    annotations_by_kind = {
        "copy of student": predictions,
        "random": generate_predictions(CLEAN_ROWS, 0.25),
        "constant": dict.fromkeys(predictions, "ant"),
    }
    for kind, annotations in annotations_by_kind.items():
        with subtests.test(kind):
            teacher = build_annotator(annotations)
            issues = find_label_issues(NOISY_ROWS, predictions, teacher=teacher)
            assert get_row_numbers(issues) == expected
            assert teacher.requests


@pytest.mark.parametrize("output", ["No.", '{"answers": [1, {"row": [], "label": "ant"}]}', None])
def test_teacher_failure_warns_and_preserves_ranking(server, output):
    server.model = lambda messages: output
    server.intercept = lambda body: None if output else build_error_response(401, "Bad key.")
    options = {"teacher": "openai/big", "teacher_base_url": server.url}
    with pytest.warns(UserWarning, match="The teacher checked 0"):
        issues = find_label_issues(NOISY_ROWS, TRUE_LABELS, **options)
    assert set(get_row_numbers(issues)) == FLIPPED_ROWS
    assert len(filter_label_requests(server.requests)) <= 2


def test_small_teacher_requests_are_under_2000_tokens(server):
    rows = [{**row, "text": row["text"] + " and so on" * 20} for row in CLEAN_ROWS]
    server.model = teacher = build_annotator(generate_predictions(rows))
    options = {"teacher": "openai/tiny-3b", "teacher_base_url": server.url}
    issues = find_label_issues(flip_labels(rows), generate_predictions(rows, 0.95), **options)
    assert set(get_row_numbers(issues)) == FLIPPED_ROWS
    assert max(map(count_tokens, teacher.requests)) < 2000


def test_image_examples_are_ranked_without_teacher():
    for n in range(100):
        Path(f"{n}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes([n]))
    rows = [{"image": f"{n}.png", "label": LABELS[n % 4]} for n in range(100)]

    def classify_image(messages):
        url = messages[-1]["content"][-1]["image_url"]["url"]
        return LABELS[base64.b64decode(url.partition(",")[2])[-1] % 4]

    options = {"student": classify_image, "teacher": (teacher := build_annotator({}))}
    issues = strop.diagnose("Sort it.", flip_labels(rows, {8, 41}), **options).suspect_labels
    assert set(get_row_numbers(issues)) == {8, 41}
    assert not filter_label_requests(teacher.requests)
    strop.evaluate("Sort it.", rows[:4], student=classify_image, rows="out.csv")
    assert '0.png","ant","ant"' in Path("out.csv").read_text("utf-8")


def test_cost_limit_prevents_teacher_requests(server):
    student = build_student(generate_predictions(CLEAN_ROWS, 0.8))
    teacher = build_annotator(TRUE_LABELS)
    server.model = lambda m: (teacher if "<row" in m[0]["content"] else student)(m)
    options = {"teacher": "openai/big", "teacher_price": (1000, 1000), "budget": "$0.5"}
    with pytest.warns(UserWarning, match="The teacher checked 0"):
        result = strop.diagnose("Sort it.", NOISY_ROWS, **server.options, **options)
    assert (result.n, teacher.requests) == (300, [])
