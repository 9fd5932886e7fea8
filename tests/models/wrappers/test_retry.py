"""Transient failures are retried, and permanent ones stop the run."""

import time

import pytest
from aiohttp import web

import strop
from strop.models.wrappers import retry
from tests.fakes import ticket_routing
from tests.fakes.http_server import DROP, build_completion, build_error_response

ROWS = ticket_routing.generate_tickets(12)


def evaluate_prompt_on_server(server, rows=ROWS, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", rows, **{**server.options, **options}
    )


def fail_first_attempts(server, create_response):
    server.intercept = lambda body: create_response() if server.requests.count(body) == 1 else None


@pytest.mark.parametrize(
    "create_response",
    [
        lambda: build_error_response(429),
        lambda: build_error_response(503),
        lambda: DROP,
        lambda: build_completion("bil", "insufficient_system_resource"),
        lambda: web.json_response({"error": {"code": 502, "message": "upstream"}}),
        lambda: web.Response(text='{"choices": ['),
    ],
)
def test_transient_error_is_retried(server, create_response):
    fail_first_attempts(server, create_response)
    assert (evaluate_prompt_on_server(server).score, len(server.requests)) == (1, 24)


def test_timeout_is_retried(server):
    server.delay = lambda: 60 if len(server.requests) == 1 else 0
    assert (evaluate_prompt_on_server(server, ROWS[:1], timeout=1).score, len(server.requests)) == (
        1,
        2,
    )


def test_retry_after_header_delays_retry(server):
    times = []

    def reject_first_request(body):
        times.append(time.monotonic())
        return build_error_response(429, **{"Retry-After": "1"}) if len(times) == 1 else None

    server.intercept = reject_first_request
    evaluate_prompt_on_server(server, ROWS[:1])
    assert times[1] - times[0] >= 1


def test_transient_error_is_never_scored_or_cached(server, monkeypatch):
    monkeypatch.setattr(retry, "MAX_ATTEMPTS", 2)
    server.intercept = lambda body: build_error_response(500, "down")
    with pytest.raises(strop.StropError, match="answered 500: down"):
        evaluate_prompt_on_server(server)
    server.intercept = lambda body: None
    assert evaluate_prompt_on_server(server).score == 1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((401, "Incorrect API key"), "refused the API key"),
        ((400, "API key not valid"), "API key not valid"),
        ((404, "no such model"), "was not found"),
        ((429, "You exceeded your current quota", "insufficient_quota"), "quota or credit"),
        ((400, "Your credit balance is too low"), "quota or credit"),
        ((402, "more credits"), "quota or credit"),
    ],
)
def test_permanent_error_is_not_retried(server, response, cause):
    server.intercept = lambda body: build_error_response(*response)
    with pytest.raises(strop.StropError, match=cause):
        evaluate_prompt_on_server(server, concurrency=1)
    assert len(server.requests) == 1
