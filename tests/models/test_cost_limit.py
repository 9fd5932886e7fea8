"""Cost limits and estimates, against a server that bills each call."""

import asyncio
import json
import re
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import DROP, build_error_response
from tests.fakes.protocols import ScriptedOutput

ROWS = ticket_routing.generate_tickets(12)

QUIET = {"on_event": lambda event: None, "no_cache": True}


def evaluate_prompt_on_server(server, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", ROWS, **{**server.options, **options}
    )


def test_student_cost_overrun_stops_run_and_allows_resume(billing_server):
    billing_server.reasoning["student"] = 3000
    with pytest.raises(
        strop.StropError, match=r"will cost about \$2\d\.\d\d, and the estimate was \$1\."
    ):
        billing_server.optimize()
    assert billing_server.bill < 0.1
    assert strop.resume("run", **QUIET).verdict == "improved"
    assert len(billing_server.requests) == len(
        {json.dumps(body) for body in billing_server.requests}
    )


def test_run_stopped_by_overrun_resumes_with_cost_limit(billing_server):
    billing_server.reasoning["student"] = 3000
    with pytest.raises(strop.StropError, match="will cost about"):
        billing_server.optimize()
    result = strop.resume("run", budget="$5", **QUIET)
    assert (result.verdict, billing_server.bill <= 5) == ("improved", True)


def test_teacher_cost_overrun_stops_run(billing_server):
    billing_server.reasoning["teacher"], billing_server.prices["teacher"] = 19_000, (1, 100)
    with pytest.raises(strop.StropError, match="will cost about"):
        billing_server.optimize()
    assert sum(body["model"] == "teacher" for body in billing_server.requests) == 2


def test_revised_plan_fits_reasoning_student_in_cost_limit(billing_server):
    billing_server.reasoning["student"], billing_server.prices["student"] = 3000, (0.5, 2)
    result = billing_server.optimize(budget="$1")
    first, revised = (event for event in billing_server.events if "estimated_cost" in event)
    assert first["rows"]["test"] > 10 * revised["rows"]["test"] == 10 * result.test.n
    assert ticket_routing.RULE in result.candidate.text
    assert result.usage.student.cost + result.usage.teacher.cost == pytest.approx(
        billing_server.bill
    )
    assert billing_server.bill <= 1
    assert json.loads(Path("run/prompt.json").read_text())["params"] == {}


@pytest.mark.parametrize("reasoning", [9000])
def test_insufficient_cost_limit_error_reports_sufficient_limit(billing_server, reasoning):
    billing_server.reasoning["student"] = reasoning
    with pytest.raises(strop.StropError, match=r"\$1 cannot work.* or \$\d") as refusal:
        billing_server.optimize(budget="$1")
    assert (
        sum(body["model"] == "student" for body in billing_server.answered)
        - len(billing_server.truncated_requests)
        <= 3
    )
    required_budget = re.search(r"or (\$[\d.]+\d)", str(refusal.value))[1]
    result = strop.resume("run", budget=required_budget, **QUIET)
    assert (ticket_routing.RULE in result.candidate.text, result.test.n >= 16) == (True, True)
    assert billing_server.bill <= float(required_budget[1:])


def test_teacher_request_shrinks_to_fit_cost_limit(billing_server):
    billing_server.reasoning["teacher"], billing_server.prices = (
        300,
        {"student": (1, 4), "teacher": (2, 40)},
    )
    result = billing_server.optimize(budget="$0.4")
    assert (ticket_routing.RULE in result.candidate.text, billing_server.bill <= 0.4) == (
        True,
        True,
    )


def test_unaffordable_teacher_falls_back_to_demonstrations(billing_server):
    billing_server.prices = {"student": (0.1, 0.4), "teacher": (150, 1)}
    billing_server.optimize(budget="$0.8")
    assert "demonstrations" in {
        e["origin"] for e in billing_server.events if e["kind"] == "candidate"
    }
    assert billing_server.bill <= 0.8


@pytest.mark.parametrize("create_failure", [lambda: DROP, lambda: build_error_response(504)])
def test_billed_lost_calls_count_toward_cost(billing_server, create_failure):
    billing_server.reasoning["student"], loss_cycle = 200, [False, False, True]

    def drop_every_third_response(body):
        loss_cycle.append(loss_cycle.pop(0))
        return (
            billing_server.generate_response(body) and create_failure() if loss_cycle[0] else None
        )

    billing_server.intercept = drop_every_third_response
    result = billing_server.optimize(budget="$0.8", strategy="evoprompt-ga")
    assert result.usage.student.lost_calls > 20
    assert result.usage.student.cost + result.usage.teacher.cost == pytest.approx(
        billing_server.bill
    )
    assert billing_server.bill <= 0.8


def test_cancelled_calls_count_as_lost_after_resume(billing_server):
    billing_server.reasoning["student"] = 200

    async def interrupt_run():
        run = asyncio.create_task(
            strop.aoptimize(
                ticket_routing.PROMPT,
                ticket_routing.generate_tickets(900),
                student="openai/student",
                teacher=ticket_routing.teacher,
                base_url=billing_server.url,
                student_price=(2, 8),
                teacher_price=(0, 0),
                budget="$1",
                out="run",
                **QUIET,
            )
        )
        billing_server.delay = lambda: 60 * (len(billing_server.requests) > 20)
        for _ in range(3000):  # polls until calls hang, then yields until the rest are sent
            is_stalled = billing_server.in_flight_count >= 5 and len(billing_server.requests) >= 25
            await asyncio.sleep(0 if is_stalled else 0.01)
        run.cancel()
        await asyncio.gather(run, return_exceptions=True)

    asyncio.run(interrupt_run())
    in_flight, billing_server.delay = (
        len(billing_server.requests) - len(billing_server.answered),
        lambda: 0,
    )
    result = strop.resume("run", teacher=ticket_routing.teacher, **QUIET)
    assert result.usage.student.lost_calls == in_flight > 0


def test_listed_price_includes_cache_reads_and_writes(billing_server):
    billing_server.answer = lambda messages, body: ScriptedOutput(
        "billing", input_tokens=1000, cached_tokens=600, cache_write_tokens=300
    )
    listed = (100 * 0.1 + 600 * 0.01 + 300 * 0.125 + 4 * 0.5) / 1e6
    assert evaluate_prompt_on_server(billing_server).usage.student.cost == pytest.approx(
        12 * listed
    )
    doubled = evaluate_prompt_on_server(billing_server, student_price=(0.2, 1), no_cache=True)
    assert doubled.usage.student.cost == pytest.approx(24 * listed)


@pytest.mark.parametrize(
    "reported",
    [
        {"cost": 0.004, "cost_details": {"upstream_inference_cost": 0.0038}},
        {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.003}},
    ],
)
def test_reported_cost_overrides_listed_price_under_cost_limit(billing_server, reported):
    billing_server.answer = lambda messages, body: ScriptedOutput(
        ticket_routing.generate_role_response(messages), extra_usage=reported
    )
    billing_server.prices = {"student": (0.1, 0.1), "teacher": (0.1, 0.1)}
    result = billing_server.optimize(budget="$0.6", strategy="evoprompt-ga")
    billed = 0.004 * len(billing_server.requests)
    assert result.usage.student.cost + result.usage.teacher.cost == pytest.approx(billed)
    assert 0.3 < billed <= 0.6
