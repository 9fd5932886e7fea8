"""Cache keys, sampling seeds, and when the shared cache is read."""

import json
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer, build_error_response

ROWS = ticket_routing.generate_tickets(12)

SNAPSHOT = "openai/gpt-4.1-mini-2025-04-14"


def evaluate_prompt_on_server(server, rows=ROWS, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", rows, **{**server.options, **options}
    )


def test_cache_key_covers_request_and_endpoint(server):
    other = ScriptedServer()
    server.options["student"] = other.options["student"] = SNAPSHOT
    evaluate_prompt_on_server(server)
    evaluate_prompt_on_server(other)
    other.close()
    assert len(other.requests) == 12
    sampled = {"student_params": {"temperature": 1}}
    for changed in (
        {"max_tokens": 5},
        {"student": "openai/b-20260101"},
        sampled,
        {**sampled, "seed": 1},
    ):
        server.requests.clear()
        evaluate_prompt_on_server(server, **changed)
        evaluate_prompt_on_server(server, **changed)
        assert len(server.requests) == 12


def test_equal_sampled_requests_have_distinct_seeds(server):
    with pytest.warns(UserWarning, match="too few to evolve"):
        strop.optimize(
            ticket_routing.PROMPT,
            ticket_routing.generate_tickets(),
            **server.options,
            strategy="reflective",
            budget=200,
        )
    mutations = [body for body in server.requests if "<advice>" in body["messages"][0]["content"]]
    assert len({body["messages"][0]["content"] for body in mutations}) < len(mutations)
    assert len({(body["messages"][0]["content"], body["seed"]) for body in mutations}) == len(
        mutations
    )


def test_student_request_contains_only_configured_params(server):
    Path("prompt.yaml").write_text("messages:\n  - role: system\n    content: Route it.\n")
    strop.evaluate(Path("prompt.yaml"), ROWS, **server.options)
    assert {name for body in server.requests for name in body} == {"model", "messages"}


def test_sampled_examples_have_distinct_seeds(server):
    evaluate_prompt_on_server(server, student_params={"temperature": 1})
    assert len({body["seed"] for body in server.requests}) == len(ROWS)


def test_legacy_run_resumes_at_zero_temperature_without_repeating_calls(server):
    def fail_after_60_requests(body):
        return build_error_response(401) if len(server.requests) > 60 else None

    server.intercept = fail_after_60_requests
    options = {**server.options, "budget": 200, "concurrency": 1, "no_cache": True, "out": "run"}
    with pytest.raises(strop.StropError, match="401"):
        strop.optimize(
            ticket_routing.PROMPT,
            ticket_routing.generate_tickets(),
            student_params={"temperature": 0},
            **options,
        )
    # Release 0.4 stored the same request keys, with no temperature in its options.
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["options"]["student_params"] = {}
    del manifest["default_temperature"]
    Path("run/run.json").write_text(json.dumps(manifest))
    server.intercept = lambda body: None
    strop.resume("run")
    assert {body["temperature"] for body in server.student_requests} == {0}
    assert len({json.dumps(body["messages"]) for body in server.answered}) == len(server.answered)


@pytest.mark.parametrize(("student", "expected"), [("openai/gpt-4.1-mini", 0), (SNAPSHOT, 1)])
def test_eval_reads_cache_only_for_dated_snapshot(server, student, expected):
    assert evaluate_prompt_on_server(server, student=student).score == 1
    server.model = lambda messages: "another model's answer"
    result = evaluate_prompt_on_server(server, student=student)
    assert (result.score, result.usage.student.cached_calls) == (expected, 12 * expected)
