"""A candidate preserves the original's output format and allowed answers."""

import json
from collections import Counter

import pytest

from strop.datasets.examples import Example
from strop.evaluation.output_format import find_format_violations
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric, Score
from strop.search.allowed_answers import AllowedAnswers
from tests.fakes.ticket_routing import (
    RULE,
    build_patch_teacher,
    generate_tickets,
    join_messages,
)

LENIENT_METRIC = Metric("lenient", lambda output, example: Score(1.0))


LABEL_COUNTS = Counter(billing=60, shipping=50, biling=1)


SUMS = [{"text": f"{n} plus {n * n}", "answer": str(n + n * n)} for n in range(120)]


def build_traces(output, target, value=1.0, count=20):
    examples = (Example(index, index, {}, target, "", index) for index in range(count))
    return [Trace(example, output, Score(value)) for example in examples]


@pytest.mark.parametrize(
    ("target", "original", "candidate", "is_violation"),
    [
        ("12", "12", "Five and seven make 12", True),
        ("12", "12", "12.0", False),
        ("12", "Answer: 12", "12", True),
        ("12", "So it is 12", "12", False),
        ("(B)", "B", "It is B, since", True),
        ("(B)", "(B)", "B", True),
        ("billing", "billing", "Billing.", True),
        ('{"a": 1}', '{"a": 1}', '```json\n{"a": 1}\n```', True),
        ('{"a": 1}', '{"a": 1, "note": ""}', '{"a": 1}', True),
        ('{"a": 1}', '{"a": 1}', '{ "a": 1 }', False),
        ("x", "<label>x</label>", "x", True),
        ("select 1", "SELECT 1", "```sql\nSELECT 1\n```", True),
    ],
)
def test_format_change_is_detected_under_lenient_metric(target, original, candidate, is_violation):
    traces = build_traces(original, target), build_traces(candidate, target)
    assert bool(find_format_violations(LENIENT_METRIC, *traces)) == is_violation


def test_format_with_zero_score_can_be_changed():
    baseline = build_traces("Label: billing", "billing", value=0.0)
    assert not find_format_violations(LENIENT_METRIC, baseline, build_traces("billing", "billing"))


def test_numeric_format_is_preserved_when_original_scores_zero():
    baseline = build_traces("7", "12", value=0.0)
    assert find_format_violations(LENIENT_METRIC, baseline, build_traces("It is 12", "12"))


@pytest.mark.parametrize(
    ("options", "expected"), [({}, "original"), ({"extract": r"(\d+)$"}, "candidate")]
)
def test_prose_ships_only_with_explicit_extraction(optimize, options, expected):
    def generate_sum_response(messages):
        left, right = map(int, messages[-1]["content"].splitlines()[-1].split(" plus "))
        if "Explain first." in join_messages(messages):
            return f"Adding them gives {left + right}"
        return str(left + right + left % 2)

    teacher = build_patch_teacher(["Explain first."])
    result = optimize(
        "Reply with the number only.", SUMS, student=generate_sum_response, teacher=teacher,
        budget=300, no_demos=True, keep_layout=True, **options,
    )  # fmt: skip
    assert result.shipped == expected
    assert ("changes the output format" in "".join(teacher.asked)) == (expected == "original")


@pytest.mark.parametrize(
    "prompt",
    [
        "Route the ticket to billing, shipping or escalate.",
        "Choose billing, shipping or escalate for each ticket.",
        "Teams: `escalate` | `billing` | `shipping`",
        "Teams:\n- billing: money\n- Escalate: threats\n- shipping: parcels",
        "Reply billing or shipping. If a lawyer writes, reply escalate.",
        'Pick a team. For threats, answer "escalate".',
    ],
)
def test_label_without_examples_is_retained(prompt):
    answers = AllowedAnswers.from_prompt(prompt, LABEL_COUNTS)
    assert (answers.unverifiable, answers.typos) == (("escalate",), {"biling"})
    assert answers.find_violation(prompt, f"{prompt}\nVouchers are billing, not shipping.") is None
    assert "drops" in answers.find_violation(prompt, "Reply billing or shipping.")
    assert "without" in answers.find_violation(prompt, f"{prompt}\nOnly say shipping or billing!")
    listed_typo = f"{prompt}\nUse: biling, billing, shipping, escalate."
    assert "misspells" in answers.find_violation(prompt, listed_typo)


@pytest.mark.parametrize(
    "prompt",
    [
        "Read the ticket, decide between billing and shipping, and reply with the team only.",
        "You are a careful, polite router. Answer briefly. Reply billing or shipping.",
    ],
)
def test_common_words_are_not_parsed_as_labels(prompt):
    assert AllowedAnswers.from_prompt(prompt, LABEL_COUNTS).unverifiable == ()


def test_added_label_list_contains_prompt_labels_and_no_typo(optimize):
    rows = generate_tickets()
    for row in rows[:18:3]:
        row["label"] = "biling"
    result = optimize("Route the ticket. For threats, reply ESCALATE.", rows, budget=300)
    assert "The answers include: billing, shipping, ESCALATE." in result.prompt.text
    assert "biling" not in json.dumps(result.messages)


def test_errors_outside_validation_are_found_and_fixed(optimize):
    rows = generate_tickets(300)
    validation = [row for row in rows[:45] if "voucher" not in row["text"]]
    result = optimize(data=rows[45:], val=validation, budget=400)
    assert result.events("baseline")[0]["score"] == 1
    assert (result.verdict, RULE in result.prompt.text) == ("improved", True)
