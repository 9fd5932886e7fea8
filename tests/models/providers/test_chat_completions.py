"""Responses and rejections of Chat Completions servers."""

import json
from pathlib import Path

import pytest
from aiohttp import web

import strop
from strop.base import limits
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response

ROWS = ticket_routing.generate_tickets(12)


def evaluate_prompt_on_server(server, rows=ROWS, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", rows, **{**server.options, **options}
    )


@pytest.mark.parametrize(
    ("create_response", "warning"),
    [
        (lambda: build_completion(""), "was empty"),
        (lambda: build_completion(None, refusal="No."), "was a refusal"),
        (lambda: build_completion(None, "content_filter"), "content filter"),
        (
            lambda: build_error_response(400, "The response was filtered", "content_filter"),
            "content filter",
        ),
        (
            lambda: build_error_response(400, "This model's maximum context length is 8192"),
            "context",
        ),
        (lambda: build_error_response(400, "prompt is too long: 210000 tokens"), "context"),
        (
            lambda: build_error_response(400, "the request exceeds the available context size"),
            "context",
        ),
        (lambda: build_completion("", "model_length"), "truncated"),
        (lambda: build_completion("<think>It is billing, or", "length"), "truncated"),
    ],
)
def test_response_without_content_scores_zero(server, create_response, warning):
    server.intercept = lambda body: (
        create_response() if "invoice" in ticket_routing.find_ticket(body["messages"]) else None
    )
    with pytest.warns(UserWarning, match=f"4 of 12 rows.*{warning}"):
        assert evaluate_prompt_on_server(server).score == pytest.approx(2 / 3)


def test_truncation_of_every_response_raises(server):
    server.intercept = lambda body: build_completion("", "length")
    with pytest.raises(strop.StropError, match="raise --max-tokens"):
        evaluate_prompt_on_server(server)


def test_reasoning_is_stripped_and_missing_usage_estimated(server):
    server.intercept = lambda body: build_completion(
        f"<think>shipping?</think>\n{ticket_routing.route_ticket(body['messages'])}", usage=False
    )
    outcome = evaluate_prompt_on_server(server)
    assert outcome.score == 1
    assert outcome.usage.student.input_tokens > 12 * 20


def test_reasoning_model_params_are_adapted(server):
    def generate_reasoning_response(body):
        if "temperature" in body:
            return build_error_response(
                400, "Unsupported value: 'temperature' does not support 0 with this model."
            )
        if "max_tokens" in body:
            return build_error_response(
                400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."
            )
        return (
            build_completion("", "length")
            if body.get("max_completion_tokens", 9999) < 2000
            else None
        )

    server.intercept = generate_reasoning_response
    result = strop.optimize(
        ticket_routing.PROMPT,
        ticket_routing.generate_tickets(),
        **server.options,
        strategy="contrastive",
        budget=200,
    )
    assert result.verdict == "improved"
    assert json.loads((result.run / "prompt.json").read_text())["params"] == {}


@pytest.mark.parametrize("name", ["response_format", "seed"])
def test_rejected_optional_param_is_dropped(server, name):
    server.intercept = lambda body: (
        build_error_response(400, f'Unknown name "{name}"') if name in body else None
    )
    result = strop.optimize(
        ticket_routing.PROMPT,
        ticket_routing.generate_tickets(),
        **server.options,
        strategy="contrastive",
        budget=200,
    )
    assert result.verdict == "improved"


def test_rejected_user_param_raises(server):
    server.intercept = lambda body: build_error_response(400, "temperature is not supported")
    with pytest.raises(strop.StropError, match="temperature is not supported"):
        evaluate_prompt_on_server(server, student_params={"temperature": 0.3})


def test_tool_calls_are_scored(server):
    def generate_tool_call(body):
        arguments = json.dumps({"team": ticket_routing.route_ticket(body["messages"])})
        return build_completion(
            None, "tool_calls", tool_calls=[{"function": {"name": "route", "arguments": arguments}}]
        )

    server.intercept = generate_tool_call
    assert (
        evaluate_prompt_on_server(
            server, extract="$.arguments.team", student_params={"tools": []}
        ).score
        == 1
    )


def create_groq_failure(code, failed_generation):
    error = {"message": "Adjust your prompt.", "code": code, "failed_generation": failed_generation}
    return web.json_response({"error": error}, status=400)


@pytest.mark.parametrize(
    ("create_response", "warning"),
    [
        (lambda: create_groq_failure("tool_use_failed", "<function=credit_balance"), "parse"),
        (lambda: create_groq_failure("json_validate_failed", "{"), "parse"),
        (
            lambda: build_error_response(
                500, "error parsing tool call: raw='{', err=unexpected end"
            ),
            "parse",
        ),
        (lambda: build_completion(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), "parse"),
        (lambda: build_completion("x" * (limits.MAX_RESPONSE_CHARS + 1)), "parse"),
        (
            lambda: create_groq_failure(
                "json_validate_failed",
                "max completion tokens reached before generating a valid document",
            ),
            "truncated",
        ),
        (
            lambda: build_error_response(
                400, "Please reduce the length of the messages or completion."
            ),
            "context",
        ),
    ],
)
def test_malformed_generation_scores_zero_without_retry(server, create_response, warning):
    server.intercept = lambda body: create_response() if len(server.requests) == 1 else None
    with pytest.warns(UserWarning, match=f"1 of 12 rows.*{warning}"):
        assert evaluate_prompt_on_server(server, concurrency=1).score == pytest.approx(11 / 12)
    assert len(server.requests) == 12


def test_openrouter_error_includes_upstream_cause(server):
    metadata = {"raw": json.dumps({"error": {"message": "top_k is not allowed"}})}
    error = {"message": "Provider returned error", "code": 400, "metadata": metadata}
    server.intercept = lambda body: web.json_response({"error": error}, status=400)
    with pytest.raises(strop.StropError, match="Provider returned error: top_k is not allowed"):
        evaluate_prompt_on_server(server)


@pytest.mark.parametrize(
    ("text", "input_tokens", "is_truncated"),
    [
        ("Be kind. " * 3000, 4096, True),
        ("Be kind. " * 3000, 2050, True),
        ("Be kind. " * 3000, 9030, False),
        ("Answer respectfully. " * 1500, 4096, True),
        ("\u8bf7\u793c\u8c8c\u56de\u7b54\u3002" * 3000, 2050, True),
        ("Be kind." + " " * 40_000, 400, False),
    ],
    ids=["at-context", "halved", "complete", "long-words", "chinese", "whitespace"],
)
def test_prompt_truncated_by_ollama_is_overflow(server, text, input_tokens, is_truncated):
    server.intercept = lambda body: build_completion("billing", usage=(input_tokens, 1))
    options = {"student": "ollama/qwen3", "student_base_url": server.url, "metric": "exact"}
    rows = [{"text": "An invoice.", "label": "billing"}]
    if is_truncated:
        with pytest.raises(strop.StropError, match="context"):
            strop.evaluate(text, rows, **options)
    else:
        assert strop.evaluate(text, rows, **options).score == 1


def test_custom_tool_call_is_parsed(server):
    call = {"id": "c", "type": "custom", "custom": {"name": "route", "input": "billing"}}
    server.intercept = lambda body: build_completion(None, "tool_calls", tool_calls=[call])
    params = {"tools": [{"type": "custom", "custom": {"name": "route"}}]}
    result = evaluate_prompt_on_server(server, extract="$.arguments.input", student_params=params)
    assert result.score == pytest.approx(sum(row["label"] == "billing" for row in ROWS) / 12)


def test_metric_exception_prints_traceback_and_row_number(cli, server, tickets):
    Path("mine.py").write_text(
        "def score(reply, row):\n    return 1 / ('t5x' not in row['text'])\n"
    )
    run = cli("eval", tickets, "--prompt", "Route.", *server.flags, "--metric", "mine.py:score")
    assert run.exit_code == 2
    assert 'mine.py", line 2, in score' in run.stderr
    assert "on row 7, raised ZeroDivisionError" in run.stderr


def test_cached_and_reasoning_tokens_are_counted(server):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 64},
        "completion_tokens_details": {"reasoning_tokens": 25},
    }
    choices = [{"message": {"content": "billing"}, "finish_reason": "stop"}]
    server.intercept = lambda body: web.json_response({"choices": choices, "usage": usage})
    student_usage = strop.evaluate(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(3), **server.options
    ).usage.student
    assert (student_usage.input_tokens, student_usage.cached_tokens) == (300, 192)
    assert (student_usage.output_tokens, student_usage.reasoning_tokens) == (90, 75)
