"""The commands, end to end over HTTP."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response

PROMPT_FLAGS = ["--prompt", ticket_routing.PROMPT]
ROW_COUNT = 90


@pytest.fixture
def tickets():
    return ticket_routing.write_csv("tickets.csv", ticket_routing.generate_tickets(ROW_COUNT))


def test_optimize_prints_one_json_object_and_records_run(cli, server, tickets):
    run = cli("optimize", tickets, *PROMPT_FLAGS, *server.flags, "--json", "--out", "run")
    result = run.json
    assert set(result) == {
        *("verdict", "shipped", "next", "run", "messages"),
        *("candidate", "demo_rows", "finalists", "dropped", "estimate", "test", "usage"),
    }
    assert (result["verdict"], result["test"]["after"], result["test"]["broken"]) == (
        "improved",
        1,
        0,
    )
    assert result["usage"]["student"]["calls"] == len(server.student_requests)
    assert result["usage"]["student"]["test_calls"] == 2 * result["test"]["n"]
    assert result["usage"]["student"]["input_tokens"] == 40 * len(server.student_requests)
    for text in (
        "can detect a gain",
        "Estimate",
        "Slice: ",
        "Accepted",
        "Verdict",
    ):
        assert text in run.stderr
    assert json.loads(Path("run/run.json").read_text())["format"] == 2
    kinds = {json.loads(line)["kind"] for line in Path("run/events.jsonl").read_text().splitlines()}
    assert {"plan", "candidate", "slice", "decision", "traces", "result"} <= kinds


def test_exported_prompt_reproduces_evaluated_requests(cli, server, tickets):
    def route_ticket_with_demos(messages):
        return ticket_routing.route_ticket(
            [{"content": ticket_routing.RULE}, *messages] if len(messages) > 2 else messages
        )

    server.model = lambda messages: (
        "" if ticket_routing.find_requested_fields(messages) else route_ticket_with_demos(messages)
    )
    flags = ["--max-tokens", 7, "--allow-row-demos", "--json", "--out", "run"]
    result = cli("optimize", tickets, *PROMPT_FLAGS, *server.flags, *flags).json
    assert any(message["role"] == "assistant" for message in result["messages"])
    evaluated_requests = [
        body for body in server.requests if body["messages"][:-1] == result["messages"][:-1]
    ]
    server.requests.clear()
    cli("eval", tickets, "--prompt-file", "run/prompt.json", *server.flags, "--no-cache")
    assert len(evaluated_requests) >= result["test"]["n"]
    assert all(body in server.requests for body in evaluated_requests)


def test_eval_scores_every_example_and_reuses_cache(cli, server, tickets):
    flags = ["--student", "openai/gpt-4.1-mini-2025-04-14", "--base-url", server.url, "--json"]
    first = cli("eval", tickets, *PROMPT_FLAGS, *flags).json
    assert (first["n"], first["score"], first["metric"]) == (
        ROW_COUNT,
        pytest.approx(2 / 3),
        "exact",
    )
    assert first["ci"] == pytest.approx([0.564, 0.755], abs=0.001)
    second = cli("eval", tickets, *PROMPT_FLAGS, *flags).json
    assert len(server.requests) == second["usage"]["student"]["cached_calls"] == ROW_COUNT
    assert (second["score"], second["usage"]["student"]["cost"]) == (first["score"], 0)


def test_flags_override_task_file_options(cli, server, tickets):
    Path("sub").mkdir()
    Path("sub/task.toml").write_text(
        f'data = "../tickets.csv"\nprompt = "{ticket_routing.PROMPT}"\nmax-tokens = 5\n'
        f'student = "openai/m"\nbase_url = "{server.url}"\n[student_params]\ntop_p = 0.5\n'
    )
    assert cli("eval", "sub/task.toml", "--max-tokens", 9, "--json").json["n"] == ROW_COUNT
    assert (server.requests[0]["max_tokens"], server.requests[0]["top_p"]) == (9, 0.5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target", "team"], "no column 'team'. Its columns are: text, region, label"),
        (["--prompt", "Route {{ticket}}"], "{{ticket}} is no column"),
        (["--prompt", "Route {{text}} {{label}}", "--target", "label"], "contains right answers"),
        (["--prompt", " "], "prompt is empty"),
        (["--teacher", "gpt4"], "Unknown model 'gpt4'"),
        (["--teacher", "anthropic/claude"], "set ANTHROPIC_API_KEY"),
        (["--metric", "exakt"], "Did you mean 'exact'"),
        (["--metric", "number"], "cannot read the target 'billing' in row"),
        (["--metric", "nowhere.py:f"], "no file"),
        (["--strategy", "best"], "Unknown strategy"),
        (["--freeze", "Rules"], "Unknown section to freeze"),
        (["--extract", "("], "not a regular expression"),
        (["--budget", "30"], "cannot work"),
        (["--budget", "lots"], "Cannot read the budget"),
        (["--constraint", "broken"], "Write broken:SHARE"),
        (["--constraint", "dimension:tone:0"], "Unknown scored dimension"),
        (["--constraint", "subgroup:region=west:0"], "No row"),
        (["--student-params", "{"], "not valid JSON"),
        (["--concurrency", "0"], "at least 1"),
        (["--evidence", "all"], "evidence is not valid"),
    ],
)
def test_invalid_option_prints_one_error_before_any_call(cli, server, tickets, flags, cause):
    run = cli("optimize", tickets, *PROMPT_FLAGS, *server.flags, *flags, "--out", "run")
    assert (run.exit_code, run.stderr.count("Error:")) == (2, 1)
    assert cause in run.stderr
    assert not server.requests
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\nfirst one,a\nsecond one,b\n", "Too few rows"),
        ("a.toml", 'data = "tickets.csv"\nbudgte = 5', "Did you mean 'budget'"),
        ("a.toml", 'data = "tickets.csv"\n[rubric]\ngrad = 1', "Did you mean 'grade'"),
        ("a.toml", "data = ", "not valid TOML"),
    ],
)
def test_invalid_file_exits_with_error(cli, server, tickets, name, content, cause):
    Path(name).write_text(content)
    run = cli("optimize", name, *PROMPT_FLAGS, *server.flags)
    assert run.exit_code == 2
    assert cause in run.stderr


def test_missing_api_key_error_reports_variable(cli, tickets):
    run = cli("eval", tickets, *PROMPT_FLAGS, "--student", "openai/gpt-4.1-mini")
    assert (run.exit_code, run.stderr) == (
        2,
        "Error: openai/gpt-4.1-mini needs an API key: set OPENAI_API_KEY.\n",
    )


def test_connection_failure_error_reports_host(cli, tickets):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        run = cli("optimize", tickets, *PROMPT_FLAGS, "--student", "openai/m", "--base-url", url)
    assert run.exit_code == 2
    assert "Cannot connect to m at 127.0.0.1" in run.stderr


@pytest.mark.parametrize("strategy", ["contrastive", "reflective"])
def test_teacher_without_usable_edit_stops_run(cli, server, tickets, strategy):
    server.intercept = lambda body: (
        build_completion("No.") if ticket_routing.find_requested_fields(body["messages"]) else None
    )
    run = cli("optimize", tickets, *PROMPT_FLAGS, *server.flags, "--strategy", strategy)
    assert run.exit_code == 2
    assert "The teacher gave no usable edit. Its last response was 'No.'" in run.stderr


def test_dry_run_sends_no_requests(cli, server):
    data = ticket_routing.write_csv("rows.csv", ticket_routing.generate_tickets(240))
    plan = cli("optimize", data, *PROMPT_FLAGS, *server.flags, "--dry-run", "--json").json
    assert sum(plan["rows"].values()) == 240
    assert plan["rows"] == pytest.approx({"train": 82, "val": 62, "test": 96}, abs=15)
    assert plan["estimated_cost"] > 0
    assert not server.requests
    assert not Path("strop-runs").exists()


@pytest.mark.parametrize(
    ("second", "flags", "code"),
    [
        (f"Be brief. {ticket_routing.RULE}", [], 0),
        ("Be brief.", [], 1),
        ("Be brief.", ["--margin", "0.5"], 0),
        ("Be brief.", ["--margin", "0.3"], 1),
        (f"Be brief. {ticket_routing.RULE}", ["--constraint", "length:5"], 1),
    ],
)
def test_compare_exit_code_reflects_check(cli, server, tickets, second, flags, code):
    Path("a.txt").write_text(ticket_routing.RULE)
    Path("b.md").write_text(second)
    assert cli("compare", tickets, "a.txt", "b.md", *server.flags, *flags).exit_code == code


def test_init_writes_runnable_task_file(cli, server, tickets):
    assert cli("init", tickets).exit_code == 0
    assert 'target = "label"' in Path("task.toml").read_text()
    assert cli("eval", "task.toml", *server.flags, "--json").json["n"] == ROW_COUNT
    assert "already exists" in cli("init", tickets).stderr


def test_demo_accepts_student_override(cli, server):
    server.model = lambda messages: (
        ticket_routing.teacher(messages)
        if ticket_routing.find_requested_fields(messages)
        else "billing"
    )
    result = cli("demo", *server.flags, "--budget", 200, "--json").json
    assert (result["verdict"], result["test"]["fixed"]) == ("unproven", 0)


def test_control_characters_in_data_are_escaped(cli, server):
    rows = [
        {**row, "text": f"\x1b]0;x\x07[red]{row['text']}"}
        for row in ticket_routing.generate_tickets(60)
    ]
    ticket_routing.write_csv("odd.csv", rows)
    output = cli("diagnose", "odd.csv", *PROMPT_FLAGS, *server.flags).output
    assert "\x1b" not in output
    assert "\\x1b]0;x\\x07[red]voucher" in output


def test_app_import_loads_no_heavy_modules():
    heavy_modules = "{'numpy', 'openai', 'rich', 'pydantic'}"
    code = f"import sys, strop.cli.app; print(sorted({heavy_modules} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_ascii_pipe_receives_escaped_text_without_colour():
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output([sys.executable, "-m", "strop", "demo", "--dry-run"], env=env)
    assert b"message \\u2192 team" in output
    assert b"\x1b" not in output


def test_shell_completion_lists_matching_command():
    env = {
        **os.environ,
        "_STROP_COMPLETE": "complete_bash",
        "COMP_WORDS": "strop op",
        "COMP_CWORD": "1",
    }
    assert (
        subprocess.check_output([sys.executable, "-m", "strop"], env=env, text=True) == "optimize\n"
    )


def test_missing_extra_raises_one_line_error(monkeypatch, tickets):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(
        strop.StropError, match=r"^This needs torch.*pip install '.\[local\]'[^\n]*$"
    ):
        strop.evaluate("Route it.", tickets, student="hf/some/model")


@pytest.mark.parametrize(
    ("arguments", "error_type", "cause"),
    [
        *(([name, "absent.csv"], "strop", "") for name in ("optimize", "eval", "diagnose", "init")),
        *(([name, "absent"], "strop", "absent") for name in ("resume", "apply", "report")),
        (["compare", "absent.csv", "a.txt", "b.txt"], "strop", ""),
        (["demo", "--strategy", "best"], "strop", "Unknown strategy"),
        (["eval"], "usage", "DATA"),
        (["eval", "a.csv", "--bugdet", "5"], "usage", "--bugdet"),
        (["eval", "a.csv", "--seed", "many"], "usage", "--seed"),
        (["evaluate"], "usage", "evaluate"),
        ([], "usage", "--json"),
    ],
)
def test_json_flag_prints_error_object(cli, arguments, error_type, cause):
    run = cli(*arguments, "--json")
    error = run.json["error"]
    assert (run.exit_code, error["type"], error["run"]) == (2, error_type, None)
    assert cause in error["message"]
    assert error["message"] in run.stderr


@pytest.mark.parametrize(
    ("error", "error_type", "exit_code"),
    [
        (KeyboardInterrupt(), "interrupted", 130),
        (PermissionError("denied"), "os", 2),
        (KeyError("bug"), "internal", 2),
        (SystemExit(0), "internal", 2),
    ],
)
def test_json_flag_reports_unexpected_exceptions(cli, monkeypatch, error, error_type, exit_code):
    def raise_error(run):
        raise error

    monkeypatch.setattr(strop, "write_report", raise_error)
    run = cli("report", "run", "--json")
    assert (run.exit_code, run.json["error"]["type"]) == (exit_code, error_type)
    assert ("Traceback" in run.stderr) == (error_type == "internal")


def test_failed_run_is_resumable_and_ignored_by_git(cli, server, tickets):
    server.intercept = lambda body: (
        build_error_response(401, "Revoked.") if len(server.requests) > 5 else None
    )
    run = cli("optimize", tickets, *PROMPT_FLAGS, *server.flags, "--out", "runs/my run", "--json")
    assert run.json["error"]["run"] == str(Path("runs/my run"))
    assert "strop resume 'runs/my run'" in run.stderr
    subprocess.run(["git", "init", "--quiet"], check=True)
    assert Path("runs/my run/examples.jsonl").exists()
    assert subprocess.check_output(["git", "add", "--dry-run", "--all", "runs"]) == b""


def test_output_directory_with_user_gitignore_is_rejected(cli, server, tickets):
    Path("run").mkdir()
    Path("run/.gitignore").write_text("*.log\n")
    run = cli("optimize", tickets, *PROMPT_FLAGS, *server.flags, "--out", "run")
    assert "is in use" in run.stderr
    assert Path("run/.gitignore").read_text() == "*.log\n"


def test_init_accepts_column_flags_and_prints_json(cli, tickets):
    run = cli("init", tickets, "--input", "text", "--target", "region", "--json")
    assert 'target = "region"' in Path(run.json["task"]).read_text()
