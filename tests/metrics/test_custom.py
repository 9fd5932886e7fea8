"""Metrics that the user defines: a function, or criteria for a judge."""

import json

import pytest

import strop
from tests.fakes import ticket_routing


def evaluate_output(output, target, metric=None, **options):
    rows = [{"text": f"row {n}", "label": label} for n, label in enumerate([target, target])]
    return strop.evaluate("Answer.", rows, student=lambda _: output, metric=metric, **options)


def test_async_metric_function_returns_dimensions():
    async def score_length(output, row):
        return strop.Score(0.5, dimensions={"short": len(output) < len(row["label"])})

    result = evaluate_output("a", "long", score_length)
    assert (result.score, result.dimensions) == (0.5, {"short": 1})


@pytest.mark.parametrize("value", [None, float("nan"), "1"])
def test_non_numeric_metric_result_raises(value):
    with pytest.raises(strop.StropError, match="finite number"):
        evaluate_output("a", "a", lambda output, row: value)


def test_rubric_metric_requires_no_target():
    def grade_output(messages):
        assert "Is it billing?" in messages[0]["content"]
        return json.dumps(
            {"reason": "", "grade": 4 if ">billing<" in messages[0]["content"] else 1}
        )

    rows = [{"text": row["text"]} for row in ticket_routing.generate_tickets(30)]
    options = {"student": ticket_routing.route_ticket, "metric": "rubric:Is it billing?"}
    result = strop.evaluate("Route.", rows, teacher=grade_output, **options)
    assert (result.score, result.usage.grader.calls) == (0.5, 30)
    with pytest.raises(strop.StropError, match="gave no grade"):
        strop.evaluate("Route.", rows, teacher=lambda _: "Hmm", **options)


def test_search_continues_when_passing_scores_are_below_maximum(optimize):
    def generate_ticket_response(messages):
        return "better" if ticket_routing.RULE in ticket_routing.join_messages(messages) else "good"

    def handle_teacher_request(messages):
        if "<criteria>" not in (request := messages[0]["content"]):
            return ticket_routing.teacher(messages)
        return json.dumps({"grade": 3 + ("<response>better" in request)})

    result = optimize(
        data=ticket_routing.generate_tickets(60),
        student=generate_ticket_response,
        teacher=handle_teacher_request,
        metric="rubric:Is it kind?",
    )
    assert (result.test.before, result.test.after) == (0.75, 1)


def test_metric_function_rejecting_all_targets_stops_before_search(optimize):
    def fail_if_called(messages):
        raise AssertionError("The teacher must not be called.")

    with pytest.raises(strop.StropError, match="even one that equals its target"):
        optimize(metric=lambda output, row: output == row["label"].upper(), teacher=fail_if_called)
