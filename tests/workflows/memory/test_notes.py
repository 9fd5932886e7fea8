"""Notes reach the teacher, and adding one never repeats a paid call."""

import pytest

import strop
from strop.search.strategies import STRATEGIES
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_error_response

NOTE, LATER_NOTE = "Vouchers are never shipped.", "Prefer short rules."


class RecordingTeacher:
    """Fails once for each count of answered requests in `interrupt_at`."""

    def __init__(self, *interrupt_at):
        self.requests, self.interrupt_at = [], set(interrupt_at)

    async def __call__(self, messages):
        if len(self.requests) in self.interrupt_at:
            self.interrupt_at.remove(len(self.requests))
            raise strop.StropError("interrupted")
        self.requests.append(ticket_routing.join_messages(messages))
        return ticket_routing.teacher(messages)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_note_is_in_every_teacher_request_and_no_student_request(optimize, strategy):
    teacher = RecordingTeacher()

    def route_ticket(messages):
        assert NOTE not in ticket_routing.join_messages(messages)
        return ticket_routing.route_ticket(messages)

    optimize(student=route_ticket, teacher=teacher, strategy=strategy, budget=120, note=NOTE)
    assert teacher.requests
    assert all(NOTE in request for request in teacher.requests)


def test_notes_added_on_resume_apply_only_to_uncached_requests(optimize):
    teacher = RecordingTeacher(1, 2)
    models = {"student": ticket_routing.route_ticket, "teacher": teacher}
    with pytest.raises(strop.StropError, match="interrupted"):
        optimize(**models, strategy="spell", budget=300, out="run", concurrency=1)
    with pytest.raises(strop.StropError, match="interrupted"):
        strop.resume("run", **models, note=NOTE)
    result = strop.resume("run", **models, note=[NOTE, LATER_NOTE])
    counts = [(text.count(NOTE), text.count(LATER_NOTE)) for text in teacher.requests]
    assert counts[:2] == [(0, 0), (1, 0)]
    assert set(counts[2:]) == {(1, 1)}
    assert result.usage.teacher.calls == len(teacher.requests)


def test_replay_with_new_note_repeats_no_request(server, tickets, cli):
    server.intercept = lambda body: build_error_response(401) if len(server.requests) > 90 else None
    with pytest.raises(strop.StropError):
        strop.optimize(ticket_routing.PROMPT, tickets, **server.options, out="run", budget=200)
    server.intercept, request_count = lambda body: None, len(server.requests)
    result = cli("resume", "run", "--note", NOTE, "--json").json
    total_calls = sum(usage["calls"] for usage in result["usage"].values())
    assert len(server.requests) - request_count <= total_calls - 80
    assert strop.runs()[0].notes == [NOTE]


def test_note_on_finished_run_requires_larger_budget(optimize):
    teacher = RecordingTeacher()

    def route_ticket(messages):
        return "shipping"

    models = {"student": route_ticket, "teacher": teacher}
    optimize(**models, budget=100, out="run", note=NOTE)
    assert strop.resume("run", **models, note=NOTE).verdict  # it already has that note
    with pytest.raises(strop.StropError, match="larger --budget"):
        strop.resume("run", **models, note=LATER_NOTE)
    assert strop.runs()[0].notes == [NOTE]
    teacher.requests.clear()
    strop.resume("run", **models, note=LATER_NOTE, budget=250)
    assert teacher.requests
    assert all(NOTE in request and LATER_NOTE in request for request in teacher.requests)


def test_blank_note_is_rejected(optimize):
    with pytest.raises(strop.StropError, match="note must be text"):
        optimize(note=" ")
