"""The errors that hosted providers document."""

import time

import pytest
from aiohttp import web

import strop
from strop.models.wrappers import retry
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response
from tests.fakes.protocols import Chat

ROWS = ticket_routing.generate_tickets(12)
CHAT = Chat()


def evaluate_prompt_on_server(server, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", ROWS, **{**server.options, **options}
    )


def test_402_with_retry_after_is_retried(server):
    busy = build_error_response(
        402, "The in-flight budget is exhausted.", 402, **{"Retry-After": "0.01"}
    )
    server.intercept = lambda body: busy if len(server.requests) == 1 else None
    assert evaluate_prompt_on_server(server).score == 1


@pytest.mark.parametrize(
    "create_response",
    [
        lambda: build_error_response(
            403, 'The model requires moderation. Your input was flagged for "hate"', 403
        ),
        lambda: CHAT.build_error(400, "This request is not allowed.", "cyber_policy"),
        lambda: build_completion(None, "content_filter: PROHIBITED_CONTENT"),
    ],
)
def test_flagged_example_scores_zero(server, create_response):
    server.intercept = lambda body: (
        create_response() if ROWS[0]["text"] in body["messages"][-1]["content"] else None
    )
    with pytest.warns(UserWarning, match="1 of 12 rows.*content filter"):
        assert evaluate_prompt_on_server(server).score == pytest.approx(11 / 12)


def test_retry_delay_in_429_body_does_not_exhaust_attempts(server, monkeypatch):
    monkeypatch.setattr(retry, "MAX_ATTEMPTS", 2)
    served = []

    def limit_request_rate(body):
        if sum(timestamp > time.monotonic() - 0.3 for timestamp in served) < 3:
            return served.append(time.monotonic())
        wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.3s"}
        error = {
            "code": 429,
            "status": "RESOURCE_EXHAUSTED",
            "message": "Quota.",
            "details": [wait],
        }
        return web.json_response([{"error": error}], status=429)

    server.intercept = limit_request_rate
    assert evaluate_prompt_on_server(server).score == 1
    assert len(server.requests) <= 12 + 9 + 6 + 3


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (429, "project_spend_limit_exceeded"),
        (429, "organization_spend_limit_exceeded"),
        (429, "enforced_spend_limit_reached"),
        (429, "GenerateRequestsPerDayPerProjectPerModel"),
        (400, "billing_hard_limit_reached"),
        (403, "Budget limit exceeded"),
    ],
)
def test_spend_limit_error_is_not_retried(server, status, code):
    server.intercept = lambda body: CHAT.build_error(status, "No more.", code)
    with pytest.raises(strop.StropError, match="quota or credit"):
        evaluate_prompt_on_server(server, concurrency=1)
    assert len(server.requests) == 1
