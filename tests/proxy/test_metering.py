"""Budget, cache, retries and replay."""

import asyncio
import base64
import itertools

import pytest
from aiohttp import web

from strop.base.errors import BudgetExceededError, StropError
from strop.models.pricing import find_listed_price
from strop.proxy.session import CallLimitError
from tests.proxy import fakes
from tests.proxy.fakes import ANSWER, REQUESTS, open_harness, run_async, wait_until

EMBEDDING_REQUEST = {"model": "text-embedding-3-small", "input": "Zürich"}
EMBEDDING_RESPONSE = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000}}


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr("tenacity.wait_random_exponential", lambda **_: lambda state: 0)


@pytest.mark.parametrize("fields", [{}, {"temperature": 0}, {"max_tokens": 300, "n": 4}], ids=str)
@run_async
async def test_cost_limit_is_enforced_for_unbounded_concurrent_calls(fields):
    price, costs = find_listed_price("openai", fakes.OPENAI_MODEL, {}), []

    def generate_long_response(request):
        limit = request.body["max_tokens"]
        output_tokens = min(limit, 300) * request.body.get("n", 1)
        costs.append(price(fakes.INPUT_TOKENS, output_tokens))
        finish = "length" if limit < 300 else "stop"
        return fakes.create_chat_response(request.body, False, output_tokens, finish)

    async def call_model_indefinitely(session):
        while True:
            await harness.call_model(session, **fields)

    async with open_harness("$0.05") as harness:
        harness.upstream.intercept = generate_long_response
        with pytest.raises(BudgetExceededError):  # noqa: PT012
            async with harness.open_session("a", max_calls=10**9) as session:
                workers = [asyncio.create_task(call_model_indefinitely(session)) for _ in range(8)]
                await session.wait_for_stop_signal(60)
                for worker in workers:
                    worker.cancel()
    assert 0.04 < sum(costs) <= 0.05
    assert harness.tracker.ledger.cost_usd == pytest.approx(sum(costs))


@run_async
async def test_call_limit_fails_only_its_rollout():
    async with open_harness() as harness:
        with pytest.raises(CallLimitError):
            async with harness.open_session("a", max_calls=2) as session:
                statuses = [(await harness.call_model(session))[0] for _ in range(4)]
        assert (statuses, len(session.calls)) == ([200, 200, 424, 424], 2)
        async with harness.open_session("b") as session:
            assert (await harness.call_model(session))[0] == 200


@run_async
async def test_provider_error_replaces_call_limit_error():
    async with open_harness() as harness:
        harness.upstream.is_released.clear()
        harness.upstream.intercept = lambda request: fakes.create_error(503, "Unavailable.")
        with pytest.raises(StropError, match="Gave up"):  # noqa: PT012
            async with harness.open_session("a", max_calls=1) as session:
                calls = asyncio.gather(harness.call_model(session), harness.call_model(session))
                await session.wait_for_stop_signal(60)
                assert isinstance(session.error, CallLimitError)
                harness.upstream.is_released.set()
                await calls


@run_async
async def test_price_depends_on_model_of_each_request():
    async with open_harness("$5") as harness, harness.open_session("a") as session:
        await harness.call_model(session, model="gpt-4.1")
        await harness.call_model(session, model="gpt-4.1-mini")
        harness.upstream.intercept = lambda request: web.json_response(EMBEDDING_RESPONSE)
        await harness.send_request(session, "/openai/v1/embeddings", json=EMBEDDING_REQUEST)
    expected = [(40 * 2 + 7 * 8) / 1e6, (40 * 0.4 + 7 * 1.6) / 1e6, 1000 * 0.02 / 1e6]
    assert [call.usage.cost for call in session.calls] == pytest.approx(expected)
    assert harness.upstream.requests[-1].body == EMBEDDING_REQUEST


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("chat/completions", {"model": "unlisted", "messages": []}),
        ("images/generations", {"prompt": "A cat."}),
        ("responses", {"model": fakes.OPENAI_MODEL, "background": True}),
    ],
)
@run_async
async def test_cost_limit_rejects_request_without_price(path, body):
    async with open_harness("$5") as harness:
        with pytest.raises(StropError, match="cost limit"):
            async with harness.open_session("a") as session:
                await harness.send_request(session, f"/openai/v1/{path}", json=body)
    assert not harness.upstream.requests


@run_async
async def test_fallback_prices_apply_to_unlisted_model():
    async with (
        open_harness("$5", student_price=(1, 2)) as harness,
        harness.open_session("a") as session,
    ):
        await harness.call_model(session, model="unlisted")
    assert session.calls[0].usage.cost == pytest.approx((40 + 7 * 2) / 1e6)


@run_async
async def test_inline_image_is_not_reserved_by_its_byte_count():
    url = "data:image/png;base64," + base64.b64encode(bytes(2_000_000)).decode()
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    async with open_harness("$0.05") as harness, harness.open_session("a") as session:
        await harness.call_model(session, messages=messages)
    assert harness.upstream.requests[0].body["messages"] == messages
    assert session.calls[0].messages == [{"role": "user", "content": "[image_url]"}]


@run_async
async def test_previous_response_is_reserved_as_input(monkeypatch):
    monkeypatch.setattr(fakes, "INPUT_TOKENS", 100_000)  # $0.04 for each call
    async with open_harness("$0.05") as harness:
        with pytest.raises(BudgetExceededError):  # noqa: PT012
            async with harness.open_session("a") as session:
                await harness.call_model(session, "responses")
                await harness.call_model(session, "responses", previous_response_id="response-1")
    assert len(harness.upstream.requests) == 1


@run_async
async def test_limit_with_thinking_budget_is_never_lowered():
    async with open_harness("$0.07") as harness, harness.open_session("a") as session:
        thinking = {"type": "enabled", "budget_tokens": 9000}
        await harness.call_model(
            session, "anthropic_messages", max_tokens=10_000, thinking=thinking
        )
    assert harness.upstream.requests[0].body["max_tokens"] == 10_000


@run_async
async def test_truncation_by_automatic_limit_is_reported_as_capped():
    def exhaust_limit(request):
        return fakes.create_chat_response(request.body, False, request.body["max_tokens"], "length")

    async with open_harness("$0.03") as harness, harness.open_session("a") as session:
        harness.upstream.intercept = exhaust_limit
        await harness.call_model(session)
        await harness.call_model(session, max_tokens=20)
    assert [call.finish for call in session.calls] == ["capped", "length"]


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("protocol", REQUESTS)
@run_async
async def test_resume_replays_identical_bytes(protocol, is_stream, tmp_path):
    results = []
    for expected_request_count in (2, 0):  # the second upstream has another port
        async with open_harness("$5", tmp_path / "replies.sqlite") as harness:
            async with harness.open_session("a") as session:
                responses = [
                    await harness.call_model(session, protocol, stream=is_stream) for _ in range(2)
                ]
            assert len(harness.upstream.requests) == expected_request_count
            results.append((responses, session.calls, harness.tracker.ledger.consumed_usd))
    assert results[0] == results[1]


@run_async
async def test_shared_cache_serves_another_run_at_no_cost():
    tools = [{"type": "function", "function": {"name": "get_weather"}}]
    async with fakes.FakeUpstream() as upstream:
        for is_measurement, is_cached in ((False, False), (False, True), (True, False)):
            options = {"no_cache": False, "is_measurement": is_measurement}
            async with (
                open_harness(upstream=upstream, **options) as harness,
                harness.open_session("a") as session,
            ):
                await harness.call_model(session, tools=tools)
            assert (session.calls[0].usage.cost == 0) == is_cached
            assert session.calls[0].tool_calls
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("fields", [{}, {"temperature": 0}], ids=str)
@run_async
async def test_sample_index_separates_identical_requests(fields):
    async with open_harness() as harness:
        for rollout_id, sample_index in (("a", 0), ("b", 0), ("a", 1)):
            async with harness.open_session(rollout_id, sample_index) as session:
                await harness.call_model(session, **fields)
    assert len(harness.upstream.requests) == 2


@run_async
async def test_stateful_endpoint_is_not_shared_between_rollouts():
    ids, bodies = itertools.count(), []
    async with open_harness("$5") as harness:
        harness.upstream.intercept = lambda request: web.json_response({"id": next(ids)})
        for rollout_id in "aba":
            async with harness.open_session(rollout_id) as session:
                bodies.append(await harness.send_request(session, "/openai/v1/conversations"))
    assert bodies[0] == bodies[2] != bodies[1]


@pytest.mark.parametrize("protocol", REQUESTS)
@run_async
async def test_transient_failures_are_retried(protocol):
    error_event = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    failures = [
        fakes.create_error(429, "Slow down."),
        fakes.create_stream_response(fakes.encode_events([error_event])),
        fakes.create_stream_response(b'data: {"type": "ping"}\n\ndata: {"trunc'),
    ]
    async with open_harness() as harness, harness.open_session("a") as session:
        harness.upstream.intercept = lambda request: failures.pop() if failures else None
        assert (await harness.call_model(session, protocol, stream=True))[0] == 200
    assert ([call.text for call in session.calls], failures) == ([ANSWER], [])


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (503, "Unavailable."),
        (401, "Incorrect API key."),
        (404, "No such model."),
        (400, "Your credit balance is too low."),
        (400, "API key not valid."),
    ],
)
@run_async
async def test_provider_error_propagates_to_caller_when_application_ignores_it(status, message):
    async with open_harness() as harness:
        harness.upstream.intercept = lambda request: fakes.create_error(status, message)
        with pytest.raises(StropError, match=message):
            async with harness.open_session("a") as session:
                response = await harness.call_model(session)
        assert (response[0], harness.tracker.store.summarize_usage()["student"]["calls"]) == (
            424,
            0,
        )


@pytest.mark.parametrize(
    ("message", "finish"), [("Invalid schema.", "refused"), ("context_length_exceeded", "overflow")]
)
@run_async
async def test_invalid_request_is_returned_to_application(message, finish):
    async with open_harness("$5") as harness, harness.open_session("a") as session:
        harness.upstream.intercept = lambda request: fakes.create_error(400, message)
        assert await harness.call_model(session) == (400, fakes.create_error(400, message).body)
    (call,) = session.calls
    assert (call.status, call.finish, call.usage.cost) == (400, finish, 0)


@run_async
async def test_rejected_optional_fields_are_not_sent_again():
    def reject_fields(request):
        names = sorted(request.body.keys() & {"max_tokens", "stream_options"})
        return fakes.create_error(400, f"Unsupported parameter: {names[0]}") if names else None

    async with open_harness("$5") as harness, harness.open_session("a") as session:
        harness.upstream.intercept = reject_fields
        for _ in range(2):
            await harness.call_model(session, stream=True)
    assert len(harness.upstream.requests) == 4
    assert "max_completion_tokens" in harness.upstream.requests[-1].body
    assert all(call.text == ANSWER and call.usage.cost for call in session.calls)


async def abandon_call(harness, session):
    harness.upstream.is_released.clear()
    call = asyncio.create_task(harness.call_model(session))
    await wait_until(lambda: harness.upstream.requests)
    call.cancel()
    await wait_until(lambda: session._abandoned_calls)
    harness.upstream.is_released.set()


@pytest.mark.parametrize("is_retried", [False, True])
@run_async
async def test_abandoned_call_is_recorded_and_billed_once(is_retried):
    async with open_harness() as harness, harness.open_session("a") as session:
        await abandon_call(harness, session)
        if is_retried:
            assert (await harness.call_model(session))[0] == 200
    assert [call.is_delivered for call in session.calls] == [is_retried]
    assert len(harness.upstream.requests) == 1


@run_async
async def test_transient_provider_error_propagates_to_caller_after_application_timeout():
    async with open_harness() as harness:
        harness.upstream.intercept = lambda request: fakes.create_error(503, "Unavailable.")
        with pytest.raises(StropError, match="Gave up"):
            async with harness.open_session("a") as session:
                await abandon_call(harness, session)


@run_async
async def test_cancellation_counts_call_in_flight_as_lost():
    async def run_rollout():
        async with harness.open_session("a") as session:
            await harness.call_model(session)

    async with open_harness("$5") as harness:
        harness.upstream.is_released.clear()
        rollout = asyncio.create_task(run_rollout())
        await wait_until(lambda: harness.upstream.requests)
        rollout.cancel()
        with pytest.raises(asyncio.CancelledError):
            await rollout
        assert harness.tracker.store.summarize_usage()["student"]["lost_calls"] == 1


@run_async
async def test_connection_failure_propagates_to_caller():
    async with fakes.FakeUpstream() as stopped_upstream:
        pass
    async with open_harness(upstream=stopped_upstream) as harness:
        with pytest.raises(StropError, match="Cannot connect"):
            async with harness.open_session("a") as session:
                await harness.call_model(session)


@run_async
async def test_error_event_about_the_request_is_returned_to_application():
    event = {"type": "error", "code": "context_length_exceeded", "message": "Too long."}
    stream = fakes.encode_events([event], has_names=True)
    async with open_harness() as harness, harness.open_session("a") as session:
        harness.upstream.intercept = lambda request: fakes.create_stream_response(stream)
        assert await harness.call_model(session, "responses", stream=True) == (200, stream)
    assert session.calls[0].finish == "overflow"
