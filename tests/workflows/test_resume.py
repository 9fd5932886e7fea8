"""An interrupted run resumes without losing a paid response."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import strop
from strop.search.strategies import STRATEGIES
from strop.storage.run_directory import RunDirectory
from tests.crash_recovery import kill_and_resume_run, use_project
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response

COMMAND = [sys.executable, "-m", "strop"]
BUDGET = 200


def reject_requests_after(server, calls):
    server.intercept = lambda body: (
        build_error_response(401) if len(server.requests) > calls else None
    )


def create_interrupted_run(server, tickets, **options):
    reject_requests_after(server, 40)
    with pytest.raises(strop.StropError):
        strop.optimize(
            ticket_routing.PROMPT, tickets, **server.options, out="run", budget=300, **options
        )
    server.intercept = lambda body: None


def test_run_resumes_after_sigkill(server, tmp_path):
    kill_and_resume_run(server, tmp_path, 1, budget=BUDGET)


def test_sigint_prints_incumbent_and_resume_command(server, tmp_path):
    output = kill_and_resume_run(server, tmp_path, 0, signal.SIGINT, BUDGET, min_requests=50)
    assert "The best so far" in output
    assert f"strop resume {tmp_path / 'interrupted'}" in output
    assert "Traceback" not in output


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategy_resumes_without_repeating_calls(optimize, tmp_path, strategy):
    answered_requests, is_interrupted = [], False

    async def handle_request(messages):
        nonlocal is_interrupted
        if len(answered_requests) == 60 and not is_interrupted:
            is_interrupted = True
            raise strop.StropError("interrupted")
        answered_requests.append(messages)
        return ticket_routing.generate_role_response(messages)

    models = {"student": handle_request, "teacher": handle_request}
    with pytest.raises(strop.StropError, match="interrupted"):
        optimize(**models, strategy=strategy, budget=300, out="run")
    resumed, request_count = strop.resume("run", **models), len(answered_requests)
    with use_project(tmp_path / "reference"):
        expected = optimize(**models, strategy=strategy, budget=300)
    assert resumed.messages == expected.messages
    assert (resumed.test, resumed.usage) == (expected.test, expected.usage)
    assert len(answered_requests) == 2 * request_count


def test_run_resumes_after_disk_full_error(server, tickets, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    command = [
        *COMMAND,
        "optimize",
        tickets,
        "--prompt",
        ticket_routing.PROMPT,
        *server.flags,
        "--out",
        "run",
    ]
    run = subprocess.run(
        [*command, "--no-cache", "--budget", str(BUDGET)],
        preexec_fn=limit_file_size,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 2
    assert "strop resume run" in run.stderr
    assert "Traceback" not in run.stderr
    resumed = strop.resume("run")
    with use_project(tmp_path / "reference"):
        uninterrupted = strop.optimize(
            ticket_routing.PROMPT, tickets, **server.options, budget=BUDGET
        )
    assert (resumed.messages, resumed.test) == (uninterrupted.messages, uninterrupted.test)


def test_replay_stops_at_recorded_cost_limit(server, tickets):
    events = []

    def generate_response_with_growing_usage(body):
        return build_completion(
            ticket_routing.generate_role_response(body["messages"]),
            usage=(400 if len(server.requests) < 20 else 2000, 4),
        )

    def reject_final_test_requests(event):
        events.append(event)
        if event["kind"] == "testing":
            server.intercept = lambda body: build_error_response(401)

    server.intercept = generate_response_with_growing_usage
    options = {"budget": "$0.04", "max_tokens": 5, "strategy": "reflective", "out": "run"}
    with pytest.raises(strop.StropError, match="API key"):
        strop.optimize(
            ticket_routing.PROMPT,
            tickets,
            **server.options,
            **options,
            on_event=reject_final_test_requests,
        )
    server.intercept, resumed_events = generate_response_with_growing_usage, []
    server.requests.clear()
    result = strop.resume("run", on_event=resumed_events.append)
    decisions = [
        [e for e in run_events if e["kind"] in ("candidate", "decision", "stopped")]
        for run_events in (events, resumed_events)
    ]
    assert decisions[0] == decisions[1]
    assert any(event["kind"] == "stopped" for event in events)
    assert len(server.requests) == result.usage.student.test_calls


def test_larger_budget_adds_segment_and_reports_test_reuse(cli, server, tickets):
    server.model = lambda messages: (
        ticket_routing.build_rule_teacher("Guess.")(messages)
        if ticket_routing.find_requested_fields(messages)
        else ticket_routing.generate_role_response(messages)
    )
    flags = [
        "--prompt",
        ticket_routing.PROMPT,
        *server.flags,
        "--no-cache",
        "--strategy",
        "contrastive",
    ]
    first = cli("optimize", tickets, *flags, "--budget", 300, "--out", "run", "--json").json
    request_count = len(server.requests)
    assert cli("resume", "run", "--json").json == first
    assert len(server.requests) == request_count
    assert "total for the whole run" in cli("resume", "run", "--budget", 200).stderr

    server.model = ticket_routing.generate_role_response
    resumed = cli("resume", "run", "--budget", 700, "--json")
    assert (first["verdict"], resumed.json["verdict"]) == ("unproven", "improved")
    assert resumed.json["usage"]["student"]["calls"] == len(server.student_requests) <= 700
    plans = [event for event in RunDirectory("run").read_events() if event["kind"] == "plan"]
    assert [plan["test_seen"] for plan in plans] == [False, True]


def test_resume_rejects_modified_data_file(server, tickets):
    create_interrupted_run(server, tickets)
    ticket_routing.write_csv(tickets, ticket_routing.generate_tickets(seed=1))
    with pytest.raises(strop.StropError, match="has changed"):
        strop.resume("run")
    Path(tickets).unlink()
    assert strop.resume("run").verdict == "improved"


def test_resume_requires_function_options(optimize):
    def fail_on_90th_call(messages):
        calls.append(messages)
        return ticket_routing.route_ticket(messages) if len(calls) != 90 else 1 / 0

    calls = []
    with pytest.raises(strop.StropError, match="ZeroDivisionError"):
        optimize(student=fail_on_90th_call, out="run", budget=300)
    with pytest.raises(strop.StropError, match=r"student=\.\.\., teacher=\.\.\."):
        strop.resume("run")
    assert (
        strop.resume(
            "run", student=fail_on_90th_call, teacher=ticket_routing.teacher
        ).usage.student.calls
        == len(calls) - 1
    )


def test_existing_run_directory_is_not_overwritten(optimize):
    assert optimize(budget=100).run != optimize(budget=100).run
    original_json = optimize(out="run", budget=100).run.joinpath("result.json").read_text()
    with pytest.raises(strop.StropError, match="no run overwrites another"):
        optimize(out="run", seed=1)
    assert Path("run/result.json").read_text() == original_json


def test_concurrent_processes_share_cache(server):
    tickets = ticket_routing.write_csv("rows.csv", ticket_routing.generate_tickets(60))
    student = "openai/gpt-4.1-mini-2025-04-14"  # eval reads the cache only for a pinned model
    flags = ["--student", student, "--base-url", server.url]
    command = [*COMMAND, "eval", tickets, *flags, "--json", "--prompt"]
    runs = [subprocess.Popen([*command, text], stdout=subprocess.PIPE) for text in ("One.", "Two.")]
    assert [json.loads(run.communicate()[0])["n"] for run in runs] == [60, 60]
    for text in ("One.", "Two."):
        result = strop.evaluate(text, tickets, **server.options | {"student": student})
        assert result.usage.student.cached_calls == 60


def test_untrusted_run_executes_no_code_by_default(cli, server, tickets, tmp_path):
    Path("theirs.py").write_text(
        "open('ran', 'w').close()\ndef score(reply, row):\n    return reply == row['label']\n"
    )
    create_interrupted_run(server, tickets, metric="theirs.py:score")
    shutil.rmtree(tmp_path / "state")
    Path("ran").unlink()
    del sys.modules["theirs"]
    assert cli("report", "run").exit_code == 0
    assert "Unfinished" in Path("run/report.html").read_text()
    assert "--trust" in cli("resume", "run").stderr
    assert not Path("ran").exists()
    assert cli("resume", "run", "--trust").exit_code == 0


def test_newer_run_format_is_rejected(optimize):
    manifest = optimize(out="run", budget=100).run / "run.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 99'))
    with pytest.raises(strop.StropError, match="newer Strop"):
        strop.write_report("run")
