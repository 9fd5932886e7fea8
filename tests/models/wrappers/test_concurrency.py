"""The concurrency limit and the request rate adapt to the server."""

import time

import pytest

import strop
from strop.models.wrappers import concurrency
from strop.models.wrappers.rate_limit import RequestRateLimiter
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_error_response

ROWS = ticket_routing.generate_tickets(12)


def evaluate_prompt_on_server(server, rows=ROWS, **options):
    return strop.evaluate(
        f"{ticket_routing.PROMPT} {ticket_routing.RULE}", rows, **{**server.options, **options}
    )


def test_rate_limited_run_throttles_requests_and_warns(server):
    accepted_at = []

    def limit_request_rate(body):
        now = time.monotonic()
        if sum(now - timestamp < 1 for timestamp in accepted_at) >= 60:
            return build_error_response(429)
        return accepted_at.append(now)

    server.intercept = limit_request_rate
    events = []
    assert (
        evaluate_prompt_on_server(
            server, ticket_routing.generate_tickets(180), on_event=events.append
        ).score
        == 1
    )
    rejection_count = len(server.requests) - 180
    assert rejection_count < 180
    assert sum("(429)" in event.get("text", "") for event in events) == (rejection_count >= 5)


@pytest.mark.parametrize(
    ("response_times", "rejected_at", "expected_rate"),
    [
        ([index / 1000 for index in range(20)], 0.1, 20),  # a limit per second
        ([index / 100 for index in range(500)], 59.9, 500 / 59.9),  # a limit per minute
    ],
)
def test_rate_limiter_drops_below_accepted_rate_then_probes_above(
    response_times, rejected_at, expected_rate
):
    limiter = RequestRateLimiter()
    for timestamp in response_times:
        limiter.record_response(timestamp)
    assert not limiter.is_active
    limiter.record_rejection(rejected_at)
    assert limiter.get_rate(rejected_at) == pytest.approx(0.9 * expected_rate)
    assert limiter.get_rate(rejected_at + 3) == pytest.approx(expected_rate)
    assert limiter.get_rate(rejected_at + 15) > 10 * expected_rate


def test_concurrency_limit_adapts_to_server_capacity(server):
    server.delay = lambda: 0.05
    evaluate_prompt_on_server(server, ticket_routing.generate_tickets(120), no_cache=True)
    assert server.max_in_flight_count > concurrency.INITIAL_CONCURRENCY
    server.requests.clear()
    server.delay = lambda: 0.005 * (server.in_flight_count <= 4)
    server.intercept = lambda body: (
        build_error_response(429) if server.in_flight_count > 4 else None
    )
    assert (
        evaluate_prompt_on_server(server, ticket_routing.generate_tickets(150), no_cache=True).score
        == 1
    )
    assert len(server.requests) < 300
