"""The benchmark harness and the HotpotQA example, on synthetic data."""

import gzip
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import report
from benchmarks.harness.tasks import load_task
from benchmarks.harness.usage_proxy import UsageCounter
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_error_response

ROOT = Path(__file__).parents[2]


def run_python(*arguments):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "src", ROOT)))}
    return subprocess.check_output([sys.executable, *map(str, arguments)], env=env, text=True)


def test_harness_writes_table_and_skips_completed_trials(server):
    Path("sst2.jsonl").write_text("\n".join(map(json.dumps, ticket_routing.generate_tickets())))
    flags = ["--data", ".", "--out", "results", "--base-url", server.url, "--tasks", "sst2"]
    command = [
        "-m",
        "benchmarks.harness",
        *flags,
        "--methods",
        "first",
        "contrastive",
        "random-few-shot",
        "iterative-rewrite",
    ]
    run_python(*command)
    request_count = len(server.requests)
    run_python(*command)
    assert len(server.requests) == request_count
    assert (
        "| sst2 | macro-f1 | contrastive at 200 | 0 | 100.0" in Path("results/table.md").read_text()
    )


def test_hotpotqa_study_resumes_and_writes_both_tables(server):
    context = [{"title": f"T{n}", "sentences": ["It is here."]} for n in range(10)]
    rows = [
        {
            "question": row["text"],
            "answer": row["label"],
            "type": "bridge",
            "level": "hard",
            "context": context,
        }
        for row in ticket_routing.generate_tickets()
    ]
    Path("data.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    # The second invocation reads the baseline from the cache only for a pinned model.
    flags = ["--student", "openai/gpt-4.1-mini-2025-04-14", "--base-url", server.url]
    command = [ROOT / "examples/hotpotqa/run.py", "data.gz", *flags, "--out", "results"]
    command += ["--sizes", 60, 40, 100]
    server.intercept = lambda body: (
        build_error_response(401)
        if ticket_routing.find_requested_fields(body["messages"])
        else None
    )
    with pytest.raises(subprocess.CalledProcessError):
        run_python(*command, "--steps", "baseline", "failures")
    server.intercept = lambda body: None
    output = run_python(*command)
    assert output.count("| 100.0 | 100.0 | +") == 3
    assert "| Variant | Δ Val | Δ Test | Fixed | Broken |" in output
    assert output.count(ticket_routing.RULE) == 3

    requests = [ticket_routing.join_messages(request["messages"]) for request in server.requests]
    student_requests = [text for text in requests if text.startswith("Context:")]
    assert (
        len(student_requests) == 60 + 2 * 40 + 2 * 100 + 4 * 3
    )  # the three edits are the same here
    random.Random(0).shuffle(rows)
    teacher_text = "".join(text for text in requests if not text.startswith("Context:"))
    assert not any(row["question"] in teacher_text for row in rows[:140])
    result_text = "".join(path.read_text() for path in Path("results").iterdir())
    assert not any(row["question"] in result_text for row in rows)

    assert run_python(*command).endswith(output[output.index("Table 1") :])
    assert len(server.requests) == len(requests)


def test_repeated_prefix_is_counted_and_discounted():
    counter, usage = UsageCounter(), {"prompt_tokens": 1000, "completion_tokens": 10}
    for suffix in ("a", "b"):
        counter.record_call({"messages": [{"content": "x" * 50_000 + suffix * 50_000}]}, usage)
    assert counter.counts["repeated_tokens"] == 500
    run = {"usage": {"student": counter.counts, "teacher": counter.counts}}
    assert report.compute_cost(run) == 21 * (1500 + 50 + 20)


def test_hotpotqa_task_retrieves_four_paragraphs():
    context = [{"title": f"T{n}", "sentences": ["It is here."]} for n in range(10)]
    rows = [{"question": f"q{n}", "answer": f"a{n}", "context": context} for n in range(20)]
    content = "\n".join(map(json.dumps, rows)).encode()
    Path("hotpotqa.jsonl.gz").write_bytes(gzip.compress(content))
    task = load_task("hotpotqa", Path(), [4, 4, 4], 0, by_accuracy=False)
    assert task.splits.train[0].row["context"].count("It is here.") == 4
