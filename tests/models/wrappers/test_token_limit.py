"""A token limit that Strop chooses never changes a score."""

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response

ROWS, PROMPT = ticket_routing.generate_tickets(12), f"{ticket_routing.PROMPT} {ticket_routing.RULE}"

SNAPSHOT = "openai/gpt-4.1-mini-2025-04-14"


def serve_long_responses(server, token_count, *, model_max_tokens=10**6, rejects_higher=True):
    """Each row about an invoice takes `token_count` tokens, and has its answer at the end."""

    def generate_response_within_limit(body):
        limit = body.get("max_tokens", model_max_tokens)
        if limit > model_max_tokens and rejects_higher:
            return build_error_response(400, f"max_tokens is too large: {limit}.")
        if "invoice" not in ticket_routing.find_ticket(body["messages"]):
            return None
        limit = min(limit, model_max_tokens)
        if limit < token_count:
            return build_completion("Hmm " * limit, "length", (40, limit))
        return build_completion("Hmm " * (token_count - 2) + "\nbilling", usage=(40, token_count))

    server.intercept = generate_response_within_limit


def evaluate_prompt_on_server(server, **options):
    options = {**server.options, "student": SNAPSHOT, "extract": r"(\w+)$", **options}
    return strop.evaluate(PROMPT, ROWS, concurrency=1, on_event=lambda event: None, **options)


@pytest.mark.parametrize(
    ("token_count", "server_options", "expected_score"),
    [
        (5000, {}, 1),
        (20_000, {}, 1),
        (7000, {"model_max_tokens": 8000}, 1),
        (9000, {"model_max_tokens": 8000}, 2 / 3),
        (9000, {"model_max_tokens": 2000, "rejects_higher": False}, 2 / 3),
    ],
)
def test_score_is_equal_under_cost_and_call_limits(
    server, token_count, server_options, expected_score
):
    serve_long_responses(server, token_count, **server_options)
    for budget in (300, "$5"):
        result = evaluate_prompt_on_server(server, budget=budget, no_cache=True)
        assert (result.score, result.n) == (pytest.approx(expected_score), 12)


@pytest.mark.parametrize("output_price", [1, 100])
def test_capped_response_is_missing_and_not_cached(server, output_price):
    rows = [next(row for row in ROWS if "invoice" in row["text"])]
    rows += [row for row in ROWS if "invoice" not in row["text"]]
    options = {**server.options, "student": SNAPSHOT, "extract": r"(\w+)$"}
    options |= {"student_price": (1, output_price), "on_event": lambda event: None}
    serve_long_responses(server, 70_000)
    result = strop.evaluate(PROMPT, rows, budget="$5", **options)
    assert result.score == 1
    assert result.usage.student.cost <= 5
    server.requests.clear()
    assert strop.evaluate(PROMPT, rows, budget=300, **options).score == 1
    assert len(server.requests) == 1


def test_user_token_limit_is_never_increased(server):
    serve_long_responses(server, 5000)
    assert evaluate_prompt_on_server(server, budget="$5", max_tokens=100).score == pytest.approx(
        2 / 3
    )
    assert {body["max_tokens"] for body in server.requests} == {100}


def reject_request_over_credit(body, affordable=1500):
    limit = body.get("max_tokens", 65_536)
    message = (
        "This request requires more credits, or fewer max_tokens. "
        f"You requested up to {limit} tokens, but can only afford {affordable}."
    )
    return build_error_response(402, message, 402) if limit > affordable else None


def reject_request_over_quota(body, status=429):
    requested = 500 + body.get("max_tokens", 16_384)
    message = f"Request too large for m on tokens per min (TPM): Limit 2000, Requested {requested}."
    return (
        build_error_response(status, message, "rate_limit_exceeded") if requested > 2000 else None
    )


REJECTIONS = [
    reject_request_over_credit,
    reject_request_over_quota,
    lambda body: reject_request_over_quota(body, 413),
]


@pytest.mark.parametrize("reject", REJECTIONS)
def test_token_limit_over_credit_or_quota_is_lowered(server, reject):
    server.intercept = reject
    assert evaluate_prompt_on_server(server).score == 1
    assert len(server.requests) <= len(ROWS) + 2


@pytest.mark.parametrize("reject", REJECTIONS[:2])
def test_teacher_token_limit_is_lowered(server, reject):
    server.intercept = reject
    result = strop.optimize(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(), **server.options, budget=200
    )
    assert ticket_routing.RULE in result.candidate.text


@pytest.mark.parametrize(("affordable", "options"), [(20, {}), (1500, {"max_tokens": 2000})])
def test_credit_error_raises_if_limit_cannot_be_lowered(server, affordable, options):
    server.intercept = lambda body: reject_request_over_credit(body, affordable)
    with pytest.raises(strop.StropError, match="Add credit, or lower --max-tokens"):
        evaluate_prompt_on_server(server, **options)
    assert len(server.requests) == 1


def test_input_over_token_quota_overflows(server):
    message = "Request too large for m on tokens per min (TPM): Limit 2000, Requested 90000."
    server.intercept = lambda body: (
        build_error_response(429, message)
        if ROWS[0]["text"] == body["messages"][-1]["content"]
        else None
    )
    assert evaluate_prompt_on_server(server).score == pytest.approx(11 / 12)
    assert len(server.requests) == len(ROWS) + 1
