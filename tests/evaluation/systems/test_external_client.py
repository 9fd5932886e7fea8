import pytest

import strop
from strop.base import limits
from tests.fakes import programs, ticket_routing

PROMPTS = {"classify": programs.PROMPTS["classify"]}
TICKETS = ticket_routing.generate_tickets(90)
OPTIONS = {"program": programs.call_external_client, "student": None, "teacher_price": (1, 1)}


def test_budget_counts_rollouts(optimize):
    result = optimize(PROMPTS, TICKETS, **OPTIONS, budget=200)
    assert result.verdict == "improved"
    assert result.usage.student.input_tokens == 100 * result.usage.student.calls <= 100 * 200


def test_cost_limit_bounds_reported_usage(optimize):
    usage = optimize(PROMPTS, TICKETS, **OPTIONS, budget="$0.3", student_price=(10, 10)).usage
    assert 0.1 < usage.student.cost + usage.teacher.cost <= 0.3


def test_cost_limit_requires_cost_or_price():
    with pytest.raises(strop.StropError, match="report_usage"):
        strop.evaluate(PROMPTS, TICKETS, program=programs.call_external_client, budget="$1")


def test_student_is_rejected_for_external_client():
    with pytest.raises(strop.StropError, match="client of its own"):
        strop.evaluate(PROMPTS, TICKETS, program=programs.call_external_client, student=str)


def test_run_call_requires_student():
    with pytest.raises(strop.StropError, match="--student"):
        strop.evaluate(PROMPTS, TICKETS, program=lambda row, run: run.call("classify"))


def test_oversized_rollout_is_rejected():
    def return_oversized_output(row, run):
        return "x" * limits.MAX_RESPONSE_CHARS

    with pytest.raises(strop.StropError, match="trace is over"):
        strop.evaluate(PROMPTS, TICKETS[:1], program=return_oversized_output)


def test_resume_replays_stored_rollouts_and_their_errors(optimize):
    completed_rollouts, max_rollout_count = [], 40

    def route_ticket_until_disconnected(row, run):
        if len(completed_rollouts) == max_rollout_count:
            raise ConnectionError
        messages = run.prompt("classify").messages(row)
        completed_rollouts.append(messages)
        run.record("lookup", "<think>kept</think>")
        if " red " in row["text"]:
            raise ValueError("Invalid JSON.")
        return ticket_routing.route_ticket(messages)

    options = OPTIONS | {"program": route_ticket_until_disconnected, "concurrency": 1, "out": "run"}
    with pytest.raises(strop.StropError, match="ConnectionError"):
        optimize(PROMPTS, TICKETS, **options, budget=200)
    max_rollout_count, events = None, []
    result = strop.resume(
        "run",
        program=route_ticket_until_disconnected,
        teacher=ticket_routing.teacher,
        on_event=events.append,
    )
    assert result.usage.student.calls == len(completed_rollouts)
    replayed_traces = next(event for event in events if event["kind"] == "traces")["traces"]
    assert {trace["steps"][0]["output"] for trace in replayed_traces} == {"<think>kept</think>"}
    assert any("Invalid JSON." in trace["feedback"] for trace in replayed_traces)
