import re

import pytest
from playwright.sync_api import expect

import strop
from tests.fakes import report_runs
from tests.fakes.chromium import DESKTOP_VIEWPORT, PHONE_VIEWPORT


def read_cells(matrix):
    """Returns the count and the CSS class of each non-empty cell, by target and prediction."""
    cells = matrix.evaluate(
        """(table) => [...table.querySelectorAll("tbody td")].map((cell) => [
            cell.parentNode.cells[0].innerText, table.rows[0].cells[cell.cellIndex].innerText,
            cell.innerText, cell.className])"""
    )
    return {(target, label): (int(count), name) for target, label, count, name in cells if count}


def contains_label(output, row):
    return row["label"] in output.lower()


@pytest.mark.parametrize(
    ("metric", "targets", "outputs", "predictions"),
    [
        (
            contains_label,
            ("cat", "dog"),
            ("A Cat, I say", "A dog!", "Surely a cat"),
            ("cat", "dog"),
        ),
        ("choice", ("(A)", "(B)"), ("A", "The answer is (B).", "(A)"), ("(A)", "(B)")),
        ("agreement", ("1.50", "3.00"), ("2", "3", "2"), ("2", "3")),
        ("number", ("1.50", "3.00"), ("1.5", "It is 3.", "1.50"), ("1.5", "3")),
    ],
)
def test_matrix_counts_parsed_predictions(open_report, metric, targets, outputs, predictions):
    def classify_number(messages):
        if int(messages[-1]["content"]) % 2 == 0:
            return outputs[0]
        return outputs[1] if messages[0]["content"] == "new" else outputs[2]

    rows = [{"text": str(index), "label": targets[index % 2]} for index in range(20)]
    strop.compare("old", "new", rows, student=classify_number, metric=metric, report="page.html")
    baseline, candidate = map(read_cells, open_report("page.html").locator(".matrix").all())
    unchanged = {(targets[0], predictions[0]): (10, "correct")}
    assert baseline == unchanged | {(targets[1], predictions[0]): (10, "incorrect")}
    assert candidate == unchanged | {(targets[1], predictions[1]): (10, "correct")}


def test_predicted_grade_absent_from_targets_has_column(open_report):
    rows = report_runs.generate_graded_rows(30, low_grade=1)
    rubric = {**report_runs.RUBRIC, "derive_grade": True}
    options = {"student": report_runs.grade_response, "rubric": rubric, "report": "page.html"}
    strop.compare("Judge.", "Judge.\n## facts\nBe strict.", rows, **options)
    cells = read_cells(open_report("page.html").locator(".matrix").last)
    assert cells == {("1", "2"): (10, "incorrect"), ("4", "4"): (20, "correct")}


def test_too_many_labels_for_matrix_lists_most_common_errors(optimize, open_report):
    def classify_number(messages):
        return f"kind{max(9, int(messages[-1]['content'].split()[0]))}"

    rows = [
        {"text": f"{index % 77} of {index}", "label": f"kind{index % 77}"} for index in range(308)
    ]
    options = {"student": classify_number, "teacher": lambda messages: "", "no_demos": True}
    page = open_report(optimize("Sort it.", rows, rounds=1, **options))
    lines = page.locator(".common-errors tbody tr").all_inner_texts()
    assert len(lines) > 5
    assert all(re.fullmatch(r"kind[0-8] → kind9\t[1-4]", line) for line in lines)


@pytest.mark.parametrize(("label_count", "label_length"), [(6, 48), (6, 14), (14, 48)])
def test_tables_with_long_labels_fit_viewport(open_report, label_count, label_length):
    suffix = "_account_access_and_billing_dispute_escalation_team"
    labels = [f"k{index:02}{suffix}"[:label_length] for index in range(label_count)]
    rows = [{"text": str(index), "label": label} for index, label in enumerate(4 * labels)]

    def classify_number(messages):
        number = int(messages[-1]["content"])
        if number < 2:
            return ["", "unknown"][number]
        offset = number % 3 if messages[0]["content"] == "old" else 0
        return labels[(number + offset) % label_count]

    with pytest.warns(UserWarning, match="empty"):
        strop.compare("old", "new", rows, student=classify_number, report="page.html")
    page = open_report("page.html")
    for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
        page.set_viewport_size(viewport)
        tables = page.locator("#confusion table:visible").all()
        assert len(tables) == (1 if label_count > 6 and viewport == PHONE_VIEWPORT else 2)
        for table in tables:
            assert table.evaluate("(table) => table.offsetWidth <= table.parentNode.clientWidth")
            expect(table).to_contain_text(labels[1])
