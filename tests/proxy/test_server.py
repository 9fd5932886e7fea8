"""Tokens, routing, credentials and pass-through. Every upstream is a fake on loopback."""

import asyncio
import gc
import json
import weakref

import pytest
from aiohttp import web

from strop.base.errors import StropError
from strop.models.spec import ModelSpec
from strop.proxy.backend import RolloutContext
from strop.proxy.protocols.base import parse_sse_stream
from strop.proxy.server import _split_path
from strop.proxy.upstreams import APIS, create_environment, find_upstream
from tests.proxy import fakes
from tests.proxy.fakes import KEYS, REQUESTS, FakeUpstream, open_harness, run_async

CHAT_PATH, CHAT_BODY = REQUESTS["chat_completions"]


def test_environment_replaces_each_key_and_adds_none_for_unserved_api():
    names = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN")
    environment = dict.fromkeys(names, "real") | {"NO_PROXY": "example.test"}
    variables = create_environment("http://proxy", "token", environment, {"openai", "anthropic"})
    assert {name for name, value in variables.items() if value == "token"} == set(names)
    assert variables["GOOGLE_GEMINI_BASE_URL"] == "http://proxy/gemini"
    assert variables["no_proxy"] == "example.test,127.0.0.1"


def test_upstream_credentials_follow_sdk_precedence():
    upstream = find_upstream(APIS["gemini"], {"GEMINI_API_KEY": "b", "GOOGLE_API_KEY": "a"})
    assert upstream.create_headers() == {"x-goog-api-key": "a"}
    upstream = find_upstream(APIS["anthropic"], {"ANTHROPIC_AUTH_TOKEN": "a"})
    assert upstream.create_headers() == {"authorization": "Bearer a"}


@pytest.mark.parametrize(
    "path",
    ["/", "/other/v1/models", "/openai/v1/../admin", "/openai/v1/%2e%2e/admin", "/geminix/a"],
)
def test_path_outside_base_url_is_rejected(path):
    assert _split_path(path) is None


@run_async
async def test_only_active_tokens_are_accepted():
    async with open_harness() as harness:
        async with harness.open_session("a") as session:
            for value in ("", "Bearer unknown", f"Bearer {KEYS['OPENAI_API_KEY']}"):
                headers = {"authorization": value}
                status, _ = await harness.send_request(session, CHAT_PATH, headers=headers)
                assert status == 401
        assert (await harness.call_model(session))[0] == 401
    assert not harness.upstream.requests


@run_async
async def test_gemini_token_in_query_is_not_forwarded():
    path, body = REQUESTS["gemini"]
    async with open_harness() as harness, harness.open_session("a") as session:
        query = f"?key={session.environment['GEMINI_API_KEY']}&alt=json"
        await harness.send_request(session, path + query, headers={"authorization": ""}, json=body)
    assert harness.upstream.requests[0].path.endswith(":generateContent?alt=json")


@pytest.mark.parametrize("shares_token", [False, True])
@run_async
async def test_concurrent_rollouts_record_their_own_calls(shares_token):
    async def run_rollout(owner, name):
        async with owner.open_session(RolloutContext(name)) as session:
            for _ in range(2):
                await harness.call_model(session, messages=[{"role": "user", "content": name}])
        return [call.messages[0]["content"] for call in session.calls]

    async with open_harness() as harness:
        with harness.proxy.issue_token() as token:
            owner = token if shares_token else harness.proxy
            results = await asyncio.gather(*(run_rollout(owner, name) for name in "abc"))
            assert results == [[name, name] for name in "abc"]
            assert (await harness.call_model(token))[0] == 403
        assert (await harness.call_model(token))[0] == 401


@run_async
async def test_closed_session_is_freed():
    async with open_harness() as harness:
        async with harness.open_session("a") as session:
            await harness.call_model(session)
        references = [weakref.ref(session), weakref.ref(session.calls[0])]
        del session
        gc.collect()
        assert [reference() for reference in references] == [None, None]


@run_async
async def test_redirect_is_not_followed():
    async with open_harness() as harness, FakeUpstream() as other:
        location = f"{other.url}/v1/chat/completions"
        harness.upstream.intercept = lambda request: fakes.create_error(307, "", location=location)
        with pytest.raises(StropError, match="307"):
            async with harness.open_session("a") as session:
                await harness.call_model(session)
    assert not other.requests


@run_async
async def test_echoed_key_is_never_returned_or_stored(tmp_path):
    key, statuses, responses = KEYS["OPENAI_API_KEY"], iter([200, 400, 401]), []
    async with open_harness(store_path=tmp_path / "replies.sqlite") as harness:
        harness.upstream.intercept = lambda request: fakes.create_error(next(statuses), key)
        with pytest.raises(StropError) as raised:  # noqa: PT012
            async with harness.open_session("a") as session:
                for _ in range(3):
                    responses.append(await harness.send_request(session, "/openai/v1/other"))
    assert [status for status, _ in responses] == [200, 400, 424]
    assert key not in repr([responses, raised.value, session.calls, session.environment])
    stored_bytes = (tmp_path / "replies.sqlite").read_bytes()
    assert b"[key]" in stored_bytes
    assert key.encode() not in stored_bytes


@pytest.mark.parametrize("protocol", REQUESTS)
@run_async
async def test_unknown_request_fields_are_forwarded_byte_for_byte(protocol):
    path, body = REQUESTS[protocol]
    content = json.dumps(body | {"new_field": [1.0], "tools": 3}, indent=3).encode()
    async with open_harness() as harness, harness.open_session("a") as session:
        await harness.send_request(session, path + "?x=a%20b", data=content, headers={"x-new": "1"})
    (request,) = harness.upstream.requests
    assert (request.content, request.headers["x-new"]) == (content, "1")
    assert request.path.endswith("?x=a%20b")


@pytest.mark.parametrize("includes_usage", [False, True])
@run_async
async def test_stream_preserves_unknown_events_and_drops_only_unrequested_usage(includes_usage):
    fields = {"stream": True, "stream_options": {"include_usage": includes_usage}}
    prefix = b': comment\n\nevent: new\ndata: {"choices": [], "new": 1}\n\n'

    def create_stream(body):
        return prefix + fakes.create_chat_response(body, False).body

    async with open_harness() as harness, harness.open_session("a") as session:
        harness.upstream.intercept = lambda r: fakes.create_stream_response(create_stream(r.body))
        assert await harness.call_model(session, **fields) == (
            200,
            create_stream(CHAT_BODY | fields),
        )
    assert session.calls[0].usage.output_tokens == fakes.OUTPUT_TOKENS


@run_async
async def test_binary_multipart_exchange_is_forwarded_and_replayed():
    content = bytes(range(256))
    async with open_harness() as harness:
        harness.upstream.intercept = lambda request: web.Response(body=content)
        for boundary in ("boundary1", "boundary2"):
            body = f"--{boundary}\r\n\r\n".encode() + content + f"\r\n--{boundary}--".encode()
            headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
            async with harness.open_session("a") as session:
                path = "/openai/v1/audio/speech"
                response = await harness.send_request(session, path, data=body, headers=headers)
            assert response == (200, content)
    (request,) = harness.upstream.requests
    assert content in request.content


@pytest.mark.parametrize(
    ("student", "url_path", "protocol"),
    [
        ("openai/gpt-4.1", "/v1", "chat_completions"),
        ("openai/gpt-4.1", "/v1", "responses"),
        ("anthropic/claude-sonnet-4-5", "/v1", "anthropic_messages"),
        ("gemini/gemini-2.5-pro", "/v1beta/openai", "gemini"),
        ("google/gemini-2.5-pro", "", "gemini"),
    ],
)
@run_async
async def test_student_overrides_generation_but_not_embeddings(
    student, url_path, protocol, monkeypatch
):
    monkeypatch.setenv("STUDENT_KEY", "real-student-key")
    model, (path, body) = student.partition("/")[2], REQUESTS[protocol]
    async with FakeUpstream() as override:
        spec = ModelSpec(student, override.url + url_path, "STUDENT_KEY", prices=(10, 10, 10))
        async with (
            open_harness(student=spec) as harness,
            harness.open_session("a") as session,
        ):
            await harness.send_request(session, path, json=body, headers={"x-gateway": "secret"})
            harness.upstream.intercept = lambda request: web.json_response({})
            await harness.send_request(session, "/openai/v1/embeddings", json={"model": "m"})
    (request,), (embedding_request,) = override.requests, harness.upstream.requests
    assert request.body.get("model") == model or f"/models/{model}:" in request.path
    assert "real-student-key" in repr(request.headers)
    assert not any(secret in repr(request) for secret in (*KEYS.values(), "secret"))
    assert (session.calls[0].model, session.calls[0].usage.cost) == (model, pytest.approx(47e-5))
    assert embedding_request.headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"


@pytest.mark.parametrize("has_student", [False, True])
@run_async
async def test_api_without_upstream_is_an_error(has_student):
    async with FakeUpstream() as upstream:
        options = {
            "environment": {"OPENAI_BASE_URL": upstream.url},
            "student": ModelSpec("openai/m", upstream.url) if has_student else None,
        }
        message = "does not serve" if has_student else "set ANTHROPIC_API_KEY"
        async with open_harness(upstream=upstream, **options) as harness:
            with pytest.raises(StropError, match=message):
                async with harness.open_session("a") as session:
                    await harness.call_model(session, "anthropic_messages")
    assert not upstream.requests


@pytest.mark.parametrize(
    "stream",
    [
        b'data: {"a": 1}\n\nevent: b\ndata:{"b": 2}\n\ndata: [DONE]\n\n',
        b': comment\r\n\r\ndata: {"a": 1}\r\n\r\ndata: {"b": 2}',
        b'data: {"a":\ndata: 1}\n\ndata: {invalid\n\ndata: 3\n\ndata: {"b": 2}\n\n',
    ],
)
def test_sse_parser_returns_only_json_objects(stream):
    assert parse_sse_stream(stream) == [{"a": 1}, {"b": 2}]
