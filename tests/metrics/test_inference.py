"""The default metric is inferred from the targets."""

import pytest

from strop.base.text import to_text
from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.metrics.inference import infer_metric
from tests.fakes.target_rows import SOLUTION_TEXT, evaluate_response


@pytest.mark.parametrize(
    ("target", "metric"),
    [
        ("spam", "exact"),
        ("007", "exact"),
        ("12.5", "number"),
        ("(A)", "choice"),
        ('{"a": 1}', "json"),
        ("a few words " * 9, "similarity"),
        ("我们明天上午在公司门口见面然后一起去机场" * 4, "similarity"),
        ('[{"a": 1}]', "json"),
        ("[1, 2]", "json"),
        ('["a", "b"]', "set"),
        ("a, b", "set"),
    ],
)
def test_metric_is_inferred_from_target_shape(target, metric):
    assert infer_metric_name([target] * 2) == metric


def infer_metric_name(targets, column="label"):
    examples = [
        Example(n, n + 1, Row(), to_text(target), f"row {n}", n) for n, target in enumerate(targets)
    ]
    return infer_metric(examples, column)


@pytest.mark.parametrize(
    ("targets", "metric"),
    [
        (["ok"] * 95 + ["fraud"] * 5, "macro-f1"),
        (["ok"] * 38 + ["fraud"] * 2, "macro-f1"),
        (["0"] * 95 + ["1"] * 5, "macro-f1"),
        (["a", "b"] * 47 + ["c"] * 6, "macro-f1"),
        (["a", "b"] * 47 + ["a typo"], "exact"),
        (["ok"] * 60 + ["fraud"] * 40, "exact"),
        (["a, b, c", "b, a, c", "c, b, a"] * 9, "exact"),
        ([f"{n}, {n + 1}, 7" for n in range(30)], "exact"),
        ([f"Town{n}, Land{n}" for n in range(30)], "exact"),
    ],
)
def test_metric_is_inferred_from_target_distribution(targets, metric):
    assert infer_metric_name(targets * 2) == metric


def test_list_in_answers_column_is_parsed_as_alternatives():
    targets = [["New York", f"NYC {n}"] for n in range(30)]
    assert (infer_metric_name(targets, "answers"), infer_metric_name(targets, "tags")) == (
        "exact",
        "set",
    )


@pytest.mark.parametrize(
    ("targets", "metric"),
    [
        (list("ABCD") * 3, "choice"),
        (["a)", "b)"] * 3, "choice"),
        (["M", "F"] * 3, "exact"),
        ([f"{SOLUTION_TEXT}#### {n}" for n in (12, "1,200", -3)], "number"),
        ([rf"{SOLUTION_TEXT}The answer is $\boxed{{{n}}}$." for n in range(3)], "number"),
        ([f"{SOLUTION_TEXT}Answer: {letter}" for letter in "ABC"], "choice"),
        (["1.1", "1.10", "1.2"] * 3, "exact"),
        (["3.9", "3.10", "3.11"] * 3, "exact"),
        (["2.50", "3.25", "4.00"] * 3, "number"),
        (["1", "1.0", "2.5"] * 3, "number"),
    ],
)
def test_metric_is_inferred_for_options_solutions_and_versions(targets, metric):
    assert infer_metric_name(targets) == metric


def test_numerically_equal_labels_are_distinct():
    assert evaluate_response("1.1", ["1.1", "1.10"] * 3).score == 0.5


def test_lists_in_answer_column_are_alternatives_unless_items_recur():
    spellings = [["town", "city"], ["car", "auto"]]
    assert [row.score for row in evaluate_response("city", spellings, "answer").rows] == [1, 0]
    assert evaluate_response("a", [["a", "b"], ["b", "c"], ["a", "c"]], "answer").metric == "set"
