"""No budget limit is exceeded, at any concurrency."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import strop
from strop.search.strategies import STRATEGIES
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion

FEW_EXAMPLES = settings(max_examples=5)

RUN_SETTINGS = {"concurrency": st.integers(1, 64), "strategy": st.sampled_from(sorted(STRATEGIES))}


@FEW_EXAMPLES
@given(budget=st.integers(80, 300), extra_calls=st.integers(0, 3), **RUN_SETTINGS)
def test_call_limit_is_never_exceeded(budget, extra_calls, concurrency, strategy):
    sent_requests = []

    async def run_student(messages):
        sent_requests.append(messages)
        await asyncio.sleep(random.random() / 5000)
        return ticket_routing.route_ticket(messages)

    async def run_program(row, run):
        """More calls than its one stage suggests, and more on some rows than on others."""
        for n in range(extra_calls * len(row["text"]) % 4):
            await run.call("route", attempt=n)
        return await run.call("route", attempt="last")

    prompt = {"route": f"{ticket_routing.PROMPT}\n{{{{attempt}}}} {{{{text}}}}"}
    options = {
        "student": run_student,
        "teacher": ticket_routing.teacher,
        "strategy": strategy,
        "on_event": lambda _: None,
    }
    options |= {"program": run_program, "budget": budget, "concurrency": concurrency}
    try:
        result = strop.optimize(prompt, ticket_routing.generate_tickets(), **options)
    except strop.StropError as error:  # its first rows showed that the budget is too small
        if "calls on a row" not in str(error):
            raise
        assert len(sent_requests) <= budget < 80 * 4
    else:
        assert result.usage.student.calls == len(sent_requests) <= budget


@FEW_EXAMPLES
@given(cents=st.integers(8, 20), **RUN_SETTINGS)
def test_cost_limit_is_never_exceeded(server, cents, concurrency, strategy):
    """The server bills the worst case: a token for every character, and every token allowed."""
    billed = []

    def bill_worst_case(body):
        input_tokens, output_tokens = (
            len(ticket_routing.join_messages(body["messages"])),
            body["max_tokens"],
        )
        billed.append(input_tokens + 2 * output_tokens)
        return build_completion(
            ticket_routing.generate_role_response(body["messages"]),
            usage=(input_tokens, output_tokens),
        )

    server.intercept, server.delay = bill_worst_case, lambda: random.random() / 1000
    options = {
        "student_price": (1, 2),
        "max_tokens": 200,
        "no_cache": True,
        "on_event": lambda _: None,
    }
    budget = f"${cents / 100}"
    result = strop.optimize(
        ticket_routing.PROMPT,
        ticket_routing.generate_tickets(),
        **server.options,
        **options,
        budget=budget,
        concurrency=concurrency,
        strategy=strategy,
    )
    assert sum(billed) / 1e6 <= cents / 100
    assert result.usage.student.cost + result.usage.teacher.cost == pytest.approx(sum(billed) / 1e6)
    assert result.test.n > 0


def test_deadline_cancels_calls_in_flight():
    """Calls in flight at the deadline are cancelled."""
    started_requests = []

    async def run_student(messages):
        started_requests.append(messages)
        await asyncio.sleep(3600 if len(started_requests) > 30 else 0)
        return ticket_routing.route_ticket(messages)

    with pytest.warns(UserWarning, match="ran out"):
        result = strop.optimize(
            ticket_routing.PROMPT,
            ticket_routing.generate_tickets(),
            student=run_student,
            teacher=ticket_routing.teacher,
            budget="1s",
            concurrency=16,
        )
    assert result.verdict == "unproven"
    assert result.usage.student.calls <= 30


def test_cached_responses_count_toward_call_limit(server):
    runs = [
        strop.optimize(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(), **server.options, budget=120
        )
        for _ in range(2)
    ]
    first, second = (run.usage.student for run in runs)
    assert second.calls == first.calls == second.cached_calls + second.test_calls
    assert len(server.student_requests) == first.calls + second.test_calls
    assert runs[0].messages == runs[1].messages


def test_unknown_price_is_none_and_rejects_cost_limit(server):
    options = {**server.options, "student": "openai/homemade"}
    with pytest.raises(strop.StropError, match="price of openai/homemade"):
        strop.optimize(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(), **options, budget="$5"
        )
    assert not server.requests
    assert (
        strop.evaluate(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(), **options
        ).usage.student.cost
        is None
    )


def test_cost_uses_listed_price(server):
    cost = strop.evaluate(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(5), **server.options
    ).usage.student.cost
    assert cost == pytest.approx(5 * (40 * 0.4 + 4 * 1.6) / 1e6)


def test_default_call_limit_applies_only_to_optimize(optimize):
    rows = ticket_routing.generate_tickets(1100)
    assert 0 < optimize(data=rows, strategy="reflective").usage.student.calls <= 1000
    assert (
        strop.evaluate(
            ticket_routing.PROMPT, rows, student=ticket_routing.route_ticket
        ).usage.student.calls
        == 1100
    )
    with pytest.raises(strop.StropError, match="takes 1,100 calls"):
        strop.evaluate(ticket_routing.PROMPT, rows, student=ticket_routing.route_ticket, budget=100)


def test_call_limit_counts_unreplayed_stored_responses():
    async def score_prompt_and_raise(search):
        await search.evaluate([search.original], search.train[:60])
        raise RuntimeError

    async def score_other_prompt(search):
        prompt = search.original.rewrite(search.original.editable[0].name, "Route it.")
        for example in search.train:
            await search.evaluate([prompt], [example])

    models = {"student": ticket_routing.route_ticket, "teacher": ticket_routing.teacher}
    with pytest.raises(RuntimeError):
        strop.optimize(
            ticket_routing.PROMPT,
            ticket_routing.generate_tickets(),
            strategy=score_prompt_and_raise,
            budget=200,
            out="run",
            **models,
        )
    result = strop.resume("run", strategy=score_other_prompt, **models)
    assert result.usage.student.calls - result.usage.student.test_calls == 120
    assert result.test.complete
