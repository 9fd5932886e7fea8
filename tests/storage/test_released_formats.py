"""Runs, prompts and caches of each released format still open. Never regenerate these directories.

Each release wrote its own. The runs in `unfinished` used a served student, and were stopped when
the teacher had proposed the first candidate. Each cache holds one evaluation of 12 tickets.
"""

import contextlib
import json
import shutil
import socket
import sqlite3
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing

STORED = Path(__file__).parents[1] / "stored"
CACHED_MODEL, CACHED_PORT = "openai/gpt-4.1-mini-2025-04-14", 18473  # both are in the cache keys

parametrize_formats = pytest.mark.parametrize(
    "format_name", ["format-1", "format-2", "format-2-store-3"]
)


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def read_splits(directory):
    return {row["number"]: row["split"] for row in read_json_lines(f"{directory}/examples.jsonl")}


def read_responses(directory):
    with contextlib.closing(sqlite3.connect(f"{directory}/replies.sqlite")) as database:
        return set(database.execute("select key, role, text from replies"))


@parametrize_formats
def test_finished_run_opens_and_accepts_larger_budget(format_name):
    shutil.copytree(STORED / format_name, "run")
    result = strop.resume("run")
    assert result.messages[0]["content"] == f"{ticket_routing.PROMPT}\n{ticket_routing.RULE}"
    assert strop.load_prompt("run/prompt.json").template == result.messages
    assert "the input mentions &#34;voucher&#34;" in Path("run/report.html").read_text("utf-8")

    calls = []
    models = {
        "student": lambda m: calls.append(m) or ticket_routing.route_ticket(m),
        "teacher": ticket_routing.teacher,
    }
    more = strop.resume("run", budget=300, **models)
    assert (more.test.before, more.test.after) == (result.test.before, result.test.after)
    assert len(calls) == more.usage.student.calls - result.usage.student.calls < result.test.n
    assert (result.shipped, result.candidate.id) == ("candidate", result.prompt.id)


@parametrize_formats
def test_unfinished_run_resumes_with_its_responses_and_split(format_name, server):
    source = STORED / "unfinished" / format_name
    shutil.copytree(source, "run")
    assert "Unfinished" in strop.write_report("run").read_text("utf-8")
    paid_responses, splits = read_responses("run"), read_splits("run")
    texts = {n: row["text"] for n, row in enumerate(ticket_routing.generate_tickets(60))}
    paid_requests = [
        [{"role": "system", "content": ticket_routing.PROMPT}, {"role": "user", "content": text}]
        for event in read_json_lines("run/events.jsonl")
        for text in (texts[trace["example"]] for trace in event.get("traces", ()))
    ]

    result = strop.resume("run", base_url=server.url)

    assert (result.shipped, result.test.after) == ("candidate", 1)
    assert result.test.n == list(splits.values()).count("test")
    assert read_splits("run") == splits
    assert paid_responses < read_responses("run")
    assert len(paid_requests) > 10
    assert [body for body in server.requests if body["messages"] in paid_requests] == []
    student_requests = [
        b for b in server.requests if b["messages"][-1]["content"] in texts.values()
    ]
    assert {body["temperature"] for body in student_requests} == {0}  # those releases' default
    assert result.usage.student.calls == len(paid_requests) + len(student_requests)
    assert Path("run/.gitignore").read_text().splitlines()[-1] == "*"


@parametrize_formats
def test_unfinished_run_resumes_with_demo_rows_enabled(format_name, server):
    def generate_response(messages):
        """The teacher's edit has no effect, and any demonstration teaches the rule."""
        if ticket_routing.find_requested_fields(messages):
            return ticket_routing.build_rule_teacher("Be exact.")(messages)
        has_demonstration = any(message["role"] == "assistant" for message in messages)
        is_billing = "invoice" in messages[-1]["content"] or (
            has_demonstration and "voucher" in messages[-1]["content"]
        )
        return "billing" if is_billing else "shipping"

    shutil.copytree(STORED / "unfinished" / format_name, "run")
    server.model = generate_response
    result = strop.resume("run", base_url=server.url)
    splits = read_splits("run")
    assert {splits[number] for number in result.candidate.demo_rows} == {"train"}


def test_shared_cache_of_each_format_serves_its_responses(monkeypatch):
    """One test for all formats, because only one process can bind the port of the cache keys."""
    options = {"student": CACHED_MODEL, "base_url": f"http://127.0.0.1:{CACHED_PORT}/v1"}
    with socket.socket() as closed_endpoint:
        closed_endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        closed_endpoint.bind(("127.0.0.1", CACHED_PORT))  # it does not listen, so a miss fails
        outcomes = []
        for cache in sorted((STORED / "caches").iterdir()):
            monkeypatch.setenv("STROP_CACHE_DIR", str(shutil.copytree(cache, cache.name)))
            outcome = strop.evaluate(
                ticket_routing.PROMPT,
                ticket_routing.generate_tickets(12),
                student_params={"temperature": 0},
                **options,
            )
            outcomes.append((outcome.score, outcome.usage.student.cached_calls))
    assert outcomes == [(pytest.approx(2 / 3), 12)] * 3


@pytest.mark.parametrize(
    ("file_name", "old", "new", "key_path"),
    [
        ("run.json", '"events_from": 0', '"events_from": "start"', "legs.0.events_from"),
        ("run.json", '"columns"', '"fields"', "columns"),
        ("examples.jsonl", '"split": "val"', '"split": "dev"', "split"),
    ],
)
def test_schema_violation_is_rejected_with_key_path(file_name, old, new, key_path):
    path = Path(shutil.copytree(STORED / "format-2", "run")) / file_name
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    models = {"student": ticket_routing.route_ticket, "teacher": ticket_routing.teacher}
    with pytest.raises(strop.StropError, match=f"{file_name} is damaged.*{key_path}"):
        strop.resume("run", budget=300, **models)
