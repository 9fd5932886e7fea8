"""The teacher's token limit includes its reasoning."""

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion
from tests.fakes.protocols import Chat

CHAT = Chat()

QUIET = {"on_event": lambda event: None, "no_cache": True}


@pytest.mark.parametrize("strategy", ["auto", "reflective"])
def test_reasoning_teacher_is_not_truncated(billing_server, strategy):
    billing_server.reasoning["teacher"], billing_server.prices["teacher"] = 6000, (0, 0)
    assert billing_server.optimize(strategy=strategy, budget=200).verdict == "improved"
    assert (
        len(billing_server.truncated_requests) == 1
    )  # the access probe, which reveals that it reasons


@pytest.mark.parametrize("reasoning_style", ["hidden", "tags"])
def test_small_teacher_limit_is_increased_once_after_truncation(server, reasoning_style):
    is_truncated = []

    def generate_teacher_response(body):
        if not ticket_routing.find_requested_fields(body["messages"]):
            return None
        text, limit = ticket_routing.teacher(body["messages"]), body["max_tokens"]
        text = text[:20] if limit < 1000 else text
        text = f"<think>{'Well. ' * 120}</think>{text}" if reasoning_style == "tags" else text
        is_truncated.append(limit < 1000)
        return build_completion(text, "length" if limit < 1000 else "stop", (500, min(limit, 1000)))

    server.intercept = generate_teacher_response
    options = {**server.options, "teacher": "openai/thinker-3b", "concurrency": 1}
    result = strop.optimize(
        ticket_routing.PROMPT,
        ticket_routing.generate_tickets(),
        **options,
        strategy="contrastive",
        budget=200,
    )
    assert (result.verdict, sum(is_truncated), result.usage.teacher.lost_calls) == (
        "improved",
        1,
        1,
    )


def test_verbose_teacher_is_allocated_no_reasoning_tokens(server):
    def generate_teacher_response(body):
        limit = body.get("max_tokens")
        return limit and build_completion("so " * (limit * 4 // 3), "length", (500, limit))

    server.intercept = generate_teacher_response
    options = {**server.options, "teacher": "openai/rambler-3b", **QUIET}
    strop.optimize(ticket_routing.PROMPT, ticket_routing.generate_tickets(), **options, budget=200)
    assert max(body.get("max_tokens", 0) for body in server.requests) < 1000


def test_output_limit_error_counts_as_truncation(server):
    error_message = (
        "Could not finish the message because max_tokens or model output limit was reached."
    )
    server.intercept = lambda body: (
        CHAT.build_error(400, error_message) if body.get("max_tokens", 999) < 500 else None
    )
    options = {**server.options, "teacher": "openai/gpt-6.2-sol"}
    assert (
        strop.optimize(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(), budget=200, **options
        ).verdict
        == "improved"
    )


@pytest.mark.parametrize(
    "error_template",
    [
        "This model's maximum context length is 8192 tokens. However, you requested {} tokens.",
        "max_tokens is too large: {}. This model supports at most 8192 completion tokens.",
        "max_tokens: {} > 8192, which is the maximum allowed number of output tokens",
    ],
)
def test_context_overflow_lowers_token_limit_and_preserves_teacher_context(server, error_template):
    def reject_context_overflow(body):
        total = len(ticket_routing.join_messages(body["messages"])) // 4 + body.get("max_tokens", 0)
        return CHAT.build_error(400, error_template.format(total)) if total > 8192 else None

    server.intercept = reject_context_overflow
    events = []
    result = strop.optimize(
        ticket_routing.PROMPT,
        ticket_routing.generate_tickets(),
        **server.options,
        on_event=events.append,
        budget=200,
    )
    assert result.verdict == "improved"
    assert [e["origin"] for e in events if e["kind"] == "candidate"] == ["original", "patch"]
    assert result.usage.teacher.calls == 1
