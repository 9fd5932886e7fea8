"""The teacher's context budget, retries and fallback."""

import json
import math

import pytest

import strop
from strop.search.teacher.teacher import SMALL_CONTEXT_TOKENS, compute_context_token_budget
from tests.fakes.http_server import build_completion, build_error_response
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    build_patch_teacher,
    find_requested_fields,
    generate_tickets,
    join_messages,
)


def test_empty_first_patch_does_not_mark_teacher_as_small(optimize):
    assert RULE in optimize(teacher=build_patch_teacher([], [RULE])).prompt.text


def test_unparsable_patch_falls_back_to_sentence_repairs(optimize):
    def generate_teacher_response(messages):
        return json.dumps({"instruction": RULE})

    assert optimize(teacher=generate_teacher_response).messages[0]["content"] == f"{PROMPT}\n{RULE}"


LONG_TICKETS = [
    {**row, "text": f"{'Dear team. ' * 30}{row['text']}"} for row in generate_tickets(600)
]


def test_context_shrinks_after_overflow(server):
    def reject_long_request(body):
        too_long = len(join_messages(body["messages"])) > 16_000
        return build_error_response(400, "maximum context length exceeded") if too_long else None

    server.intercept, events = reject_long_request, []
    strop.optimize(PROMPT, LONG_TICKETS, **server.options, budget=300, on_event=events.append)
    assert len(server.answered) < len(server.requests)
    assert [e["origin"] for e in events if e["kind"] == "candidate"] == ["original", "patch"]


def test_truncated_patch_is_retried_with_higher_token_limit(server):
    def truncate_patch(body):
        patch = "edits" in find_requested_fields(body["messages"])
        return build_completion("", "length") if patch and body["max_tokens"] < 10_000 else None

    server.intercept, events = truncate_patch, []
    strop.optimize(
        PROMPT,
        generate_tickets(),
        **server.options,
        on_event=events.append,
    )
    assert [e["origin"] for e in events if e["kind"] == "candidate"] == ["original", "patch"]


def test_expensive_teacher_receives_smaller_context_under_cost_limit(optimize):
    def measure_first_request(price):
        teacher = build_patch_teacher([RULE])
        prices = {"student_price": (0.1, 0.4), "teacher_price": price, "max_tokens": 8}
        assert optimize(data=LONG_TICKETS, teacher=teacher, budget="$1", **prices).test.after == 1
        return len(teacher.asked[0])

    assert measure_first_request((10, 50)) < measure_first_request((1, 5)) / 2


def test_truncated_reasoning_is_retried(server):
    def truncate_reasoning(body):
        if find_requested_fields(body["messages"]) and body["max_tokens"] < 1000:
            return build_completion('<think>Maybe {"instruction": "Muse."} or', "length")
        return None

    server.intercept = truncate_reasoning
    result = strop.optimize(
        PROMPT,
        generate_tickets(),
        **server.options,
        strategy="contrastive",
    )
    assert result.messages[0]["content"] == f"{PROMPT}\n{RULE}"


@pytest.mark.parametrize(
    ("name", "is_small"),
    [
        ("SmolLM3-3B", True),
        ("qwen3:0.6b", True),
        ("SmolLM2-360M-Instruct", True),
        ("Qwen3-235B-A22B", False),
        ("qwen-long-1m", False),
        ("gpt-4.1", False),
    ],
)
def test_parameter_count_in_name_sets_context_budget(name, is_small):
    token_budget = compute_context_token_budget(f"openai/{name}", None, math.inf)
    assert (token_budget == SMALL_CONTEXT_TOKENS) == is_small


def test_teacher_with_small_name_receives_no_patch_request(server):
    options = {**server.options, "teacher": "openai/SmolLM3-3B", "budget": 200}
    assert RULE in strop.optimize(PROMPT, generate_tickets(), **options).prompt.text
    assert not any("edits" in find_requested_fields(body["messages"]) for body in server.requests)
