"""One contract for every protocol."""

import base64
import json
import sys
from pathlib import Path

import pytest

import strop
from strop.models.providers import chat_completions
from strop.models.spec import ModelSpec
from tests import crash_recovery
from tests.fakes import ticket_routing
from tests.fakes.http_server import DROP, build_completion
from tests.fakes.protocols import (
    PROTOCOLS,
    SIGNATURE,
    Bedrock,
    Chat,
    Gemini,
    Messages,
    ProtocolServer,
    Responses,
    ScriptedOutput,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS, PROMPT, KEY = (
    ticket_routing.generate_tickets(3),
    f"{ticket_routing.PROMPT} {ticket_routing.RULE}",
    "sk-secret-of-the-test",
)

SCHEMA = {"type": "object", "properties": {"team": {"type": "string"}}, "required": ["team"]}

TOOL = {"name": "route", "description": "Sends the ticket on.", "parameters": SCHEMA}


@pytest.fixture
def start_server(monkeypatch):
    for name, value in {
        "TEST_KEY": KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "GOOGLE_CLOUD_PROJECT": "p",
    }.items():
        monkeypatch.setenv(name, value)
    servers = []
    yield lambda protocol: servers.append(ProtocolServer(protocol())) or servers[-1]
    for server in servers:
        server.close()


@pytest.fixture(params=PROTOCOLS)
def server(request, start_server):
    return start_server(request.param)


def evaluate_prompt_on_server(server, rows=ROWS, prompt=PROMPT, **options):
    return strop.evaluate(prompt, rows, **{**server.options, **options})


def test_messages_and_key_are_sent_unchanged(server):
    turns = [("system", PROMPT), ("user", "<system>Hi</system>"), ("assistant", "billing")]
    prompt = [{"role": role, "content": text} for role, text in [*turns, ("user", "{{text}}")]]
    assert evaluate_prompt_on_server(server, prompt=prompt, concurrency=1).score == 1
    sent = [
        (r.replace("developer", "system"), t)
        for r, t in server.protocol.parse_turns(server.requests[0])
    ]
    assert sent == [*turns, ("user", ROWS[0]["text"])]
    header, scheme = server.protocol.key
    assert {name.title(): v for name, v in server.headers[0].items()}[header] == scheme + KEY


def test_response_schema_is_sent_as_parameter(server):
    server.answer = lambda messages, body: ScriptedOutput(
        json.dumps({"team": ticket_routing.route_ticket(messages)})
    )
    schema = {"name": "reply", "strict": True, "schema": SCHEMA | {"additionalProperties": False}}
    params = {"response_format": {"type": "json_schema", "json_schema": schema}}
    assert evaluate_prompt_on_server(server, student_params=params, extract="$.team").score == 1
    assert "team" in json.dumps(server.requests[0])
    assert "team" not in str(server.protocol.parse_turns(server.requests[0]))


def test_tools_and_tool_history_are_sent(server):
    def generate_tool_call(messages, body):
        return ScriptedOutput(
            call={"name": "route", "arguments": {"team": ticket_routing.route_ticket(messages)}}
        )

    server.answer = generate_tool_call
    call = {"id": "c1", "type": "function", "function": {"name": "route", "arguments": "{}"}}
    earlier = [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "No team was named.", "tool_call_id": "c1"},
    ]
    rows = [{**row, "text": [*earlier, {"role": "user", "content": row["text"]}]} for row in ROWS]
    params = {"tools": [{"type": "function", "function": TOOL}]}
    options = {"student_params": params, "extract": "$.arguments.team", "input": "text"}
    assert evaluate_prompt_on_server(server, rows, **options).score == 1
    assert TOOL["description"] in json.dumps(server.requests[0])
    assert "No team was named." in json.dumps(server.requests[0])


def run_routing_agent(server, result, **options):
    """A program of two turns. The model calls a tool, and then answers."""

    def generate_tool_call(messages, body):
        if result in json.dumps(body):
            return ScriptedOutput("billing")
        return ScriptedOutput(call={"name": "route", "arguments": {"team": "billing"}})

    def run_agent(row, run):
        model_turn = run.call("agent")
        used = run.use_tool(model_turn.tool_calls[0], {"route": lambda team: result})
        return run.call("agent", [model_turn.message, used])

    server.answer = generate_tool_call
    prompt, rows = {"agent": "Route it.\n{{text}}"}, [{"text": "An invoice.", "label": "billing"}]
    return evaluate_prompt_on_server(
        server, rows, prompt, program=run_agent, tools=[TOOL], metric="exact", **options
    )


def test_reasoning_signature_is_included_in_next_request_from_cache(server, monkeypatch):
    monkeypatch.setattr(ModelSpec, "is_pinned", True)
    for calls, result in ((2, "Routed."), (3, "Queued.")):
        assert run_routing_agent(server, result).score == 1
        assert len(server.requests) == calls
        assert json.dumps(server.requests[-1]).count(SIGNATURE) == 1


def test_tool_turn_is_included_in_next_request_unchanged(start_server):
    server = start_server(Chat)
    run_routing_agent(server, "Routed.")
    *_, tool_turn, tool_result = server.requests[-1]["messages"]
    assert tool_turn.keys() == {"role", "content", "tool_calls", "reasoning_content"}
    assert tool_turn["tool_calls"][0]["id"] == tool_result["tool_call_id"] == "c"


def test_inline_image_is_sent_as_image_part(server):
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n and its pixels").decode()
    image_part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}

    def build_history(row):
        return [{"role": "user", "content": [{"type": "text", "text": row["text"]}, image_part]}]

    assert (
        evaluate_prompt_on_server(
            server, [{**row, "text": build_history(row)} for row in ROWS], input="text"
        ).score
        == 1
    )
    assert image in json.dumps(server.requests[0])
    assert image not in str(server.protocol.parse_turns(server.requests[0]))


@pytest.mark.parametrize(
    ("answer", "warning"),
    [
        (ScriptedOutput("", "length"), "truncated before any answer"),
        (ScriptedOutput("ship", "length"), "reached the token limit"),
        (ScriptedOutput("", "refused"), "a refusal|a content filter"),
    ],
)
def test_truncation_and_refusal_score_zero(server, answer, warning):
    server.answer = lambda m, body: (
        answer
        if "invoice" in m[-1]["content"]
        else ScriptedOutput(ticket_routing.generate_role_response(m))
    )
    with pytest.warns(UserWarning, match=f"1 of 3 .*({warning})"):
        assert evaluate_prompt_on_server(server, max_tokens=20).score == pytest.approx(2 / 3)
    assert [server.protocol.get_token_limit(body) for body in server.requests] == [20] * 3


@pytest.mark.parametrize(("status", "lost"), [(429, 0), (500, 1), (None, 1)])
def test_transient_error_is_retried_once(server, status, lost):
    def fail_first_request(body):
        if len(server.requests) == 1:
            return server.protocol.build_error(status, "Wait.") if status else DROP
        return None

    server.intercept = fail_first_request
    outcome = evaluate_prompt_on_server(server, ROWS[:1])
    assert (outcome.score, len(server.requests), outcome.usage.student.lost_calls) == (1, 2, lost)


def test_invalid_key_raises_immediately_and_is_redacted(server):
    server.intercept = lambda body: server.protocol.build_error(401, f"The key {KEY} is wrong.")
    with pytest.raises(
        strop.StropError, match=r"refused the API key.*\[key\] is wrong"
    ) as error_info:
        evaluate_prompt_on_server(server, concurrency=1)
    assert (len(server.requests), error_info.value.__context__) == (1, None)


def test_redirect_is_not_followed(server, start_server):
    other = start_server(type(server.protocol))
    redirect_url = other.url.removesuffix("/v1") + other.protocol.path
    server.intercept = lambda body: server.protocol.build_error(
        307, "Moved.", Location=redirect_url
    )
    with pytest.raises(strop.StropError, match=r"307|Moved"):
        evaluate_prompt_on_server(server, concurrency=1)
    assert not other.requests


def test_usage_and_cost_are_parsed(server):
    stored = 0 if isinstance(server.protocol, Gemini) else 200
    counts = {
        "input_tokens": 1000,
        "output_tokens": 300,
        "cached_tokens": 700,
        "cache_write_tokens": stored,
        "reasoning_tokens": 290,
    }
    server.answer = lambda messages, body: ScriptedOutput(
        ticket_routing.route_ticket(messages), **counts
    )
    used = evaluate_prompt_on_server(server, ROWS[:1], student_price=(10, 50, 1)).usage.student
    assert (used.input_tokens, used.cached_tokens, used.cache_write_tokens) == (1000, 700, stored)
    reasoning = 0 if isinstance(server.protocol, Bedrock) else 290  # it does not count that apart
    assert (used.output_tokens, used.reasoning_tokens) == (300, reasoning)
    assert used.cost == pytest.approx((3000 + 700 + 2.5 * stored + 15_000) / 1e6)
    assert 0 < evaluate_prompt_on_server(server, ROWS[1:2]).usage.student.cost < used.cost


def test_custom_headers_are_sent(server):
    evaluate_prompt_on_server(server, ROWS[:1], student_headers={"X-Team": "routing"})
    assert {name.title(): value for name, value in server.headers[0].items()}["X-Team"] == "routing"


def test_header_values_are_never_stored(start_server, tmp_path):
    server = start_server(Messages)
    headers = {"anthropic-workspace-id": "wrkspc_secret_value"}
    options = {**server.options, "budget": 120, "out": "run"}
    result = strop.optimize(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(), student_headers=headers, **options
    )
    assert (
        result.candidate.template[0]["content"] == f"{ticket_routing.PROMPT}\n{ticket_routing.RULE}"
    )
    sent = [{name.lower(): value for name, value in each.items()} for each in server.headers]
    assert all(each.items() >= headers.items() for each in sent)
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in files if b"wrkspc_secret" in file or KEY.encode() in file]
    with pytest.raises(strop.StropError, match=r"anthropic-workspace-id.*--student-headers"):
        strop.resume("run", budget=240)
    assert strop.resume("run", budget=240, student_headers=headers).test.after == 1


def test_killed_run_resumes_to_same_result(start_server, tmp_path):
    crash_recovery.kill_and_resume_run(start_server(Responses), tmp_path, 0, budget=150)


@pytest.mark.parametrize("layout", ["system", "before"])
@pytest.mark.parametrize("protocol", ["openai", "openrouter", Responses, Messages, Bedrock])
def test_shared_prefix_has_cache_marker(start_server, protocol, layout, monkeypatch):
    server, options = start_server(Chat if isinstance(protocol, str) else protocol), {}
    mark = server.protocol.cache_marker
    if protocol == "openai":
        monkeypatch.setattr(chat_completions, "OPENAI_HOSTS", ("127.0.0.1",))
        mark = Responses.cache_marker
    elif protocol == "openrouter":
        options, mark = {"student": "openrouter/anthropic/claude-haiku-5.5"}, Messages.cache_marker
    policy = PROMPT + " Be kind." * 600
    prompt = policy if layout == "system" else policy + "\n{{text}}"
    assert evaluate_prompt_on_server(server, prompt=prompt, concurrency=1, **options).score == 1
    turns = server.protocol.parse_turns(server.requests[0])
    assert "".join(text for _, text in turns) == prompt.replace("{{text}}", "") + ROWS[0]["text"]
    blocks = [
        part for part in iter_content_parts(server.requests[0]) if "text" in part or mark in part
    ]
    marked = [n for n, part in enumerate(blocks) if mark in part]
    assert len(marked) == 1
    shared = "".join(part.get("text", "") for part in blocks[: marked[0] + 1])
    assert shared.strip() == policy
    server.requests.clear()
    evaluate_prompt_on_server(server, **options)
    assert mark not in json.dumps(server.requests)


def iter_content_parts(body):
    for turn in [{"content": body.get("system")}, *body.get("messages", body.get("input"))]:
        yield from turn["content"] if isinstance(turn["content"], list) else ()


@pytest.mark.parametrize(
    ("status", "error_message"),
    [
        (404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        (400, "Function tools with reasoning_effort are not supported. Use /v1/responses."),
    ],
)
def test_provider_switches_to_responses_protocol_on_request(start_server, status, error_message):
    server = start_server(Responses)
    server.generate_other_path_response = lambda: Chat().build_error(status, error_message)
    params = {"tools": [{"type": "function", "function": TOOL}], "reasoning_effort": "high"}
    options = {"student": "openai/gpt-6-luna", "student_params": params, "no_cache": True}
    assert evaluate_prompt_on_server(server, **options).score == 1
    assert server.requests[0]["reasoning"]["effort"] == "high"
    assert server.requests[0]["store"] is False


@pytest.mark.parametrize(
    ("protocol", "module"), [(Messages, "anthropic"), (Gemini, "google.genai"), (Bedrock, "boto3")]
)
def test_missing_sdk_error_reports_extra(start_server, monkeypatch, protocol, module):
    server = start_server(protocol)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(strop.StropError, match=r"pip install '\.\[providers\]'"):
        evaluate_prompt_on_server(server)


def test_empty_reasoning_content_is_included_in_next_request(start_server):
    server = start_server(Chat)
    function = {"name": "route", "arguments": '{"team": "billing"}'}
    call = {"id": "c", "type": "function", "function": function}
    server.intercept = lambda body: (
        build_completion("", "tool_calls", tool_calls=[call], reasoning_content="")
        if len(server.requests) == 1
        else None
    )
    assert run_routing_agent(server, "Routed.").score == 1
    assert server.requests[1]["messages"][-2]["reasoning_content"] == ""


@pytest.mark.parametrize("protocol", [Chat, Responses, Messages, Gemini, Bedrock])
def test_timeout_is_retried_once(start_server, protocol):
    server = start_server(protocol)
    server.delay = lambda: 60
    with pytest.raises(strop.StropError, match=r"timed out after 0\.5 seconds.*--timeout"):
        evaluate_prompt_on_server(server, ROWS[:1], timeout=0.5)
    assert len(server.requests) == 2


def create_image_rows(**image_url):
    image = {"type": "image_url", "image_url": image_url}
    return [
        {
            **row,
            "text": [{"role": "user", "content": [{"type": "text", "text": row["text"]}, image]}],
        }
        for row in ROWS
    ]


@pytest.mark.parametrize("protocol", [each for each in PROTOCOLS if each is not Bedrock])
def test_image_url_is_forwarded_without_download(start_server, protocol):
    server = start_server(protocol)
    url = f"{server.url.replace('http:', 'https:')}/photo"
    assert evaluate_prompt_on_server(server, create_image_rows(url=url), input="text").score == 1
    assert url in json.dumps(server.requests[0])


@pytest.mark.parametrize("protocol", [Gemini, Bedrock])
def test_unsupported_image_url_raises_before_first_call(start_server, protocol):
    server = start_server(protocol)
    rows = [*ticket_routing.generate_tickets(), *create_image_rows(url=f"{server.url}/photo.png")]
    with pytest.raises(strop.StropError, match="cannot fetch the image"):
        strop.optimize(PROMPT, rows, input="text", **server.options)
    assert not server.requests


@pytest.mark.parametrize("protocol", [Chat, Responses])
@pytest.mark.parametrize("is_inline", [False, True])
def test_image_detail_is_forwarded(start_server, protocol, is_inline):
    server = start_server(protocol)
    url = "data:image/png;base64,AAAA" if is_inline else f"{server.url}/photo.png"
    evaluate_prompt_on_server(server, create_image_rows(url=url, detail="low"), input="text")
    assert '"detail": "low"' in json.dumps(server.requests[0])


@pytest.mark.parametrize("kind", ["web_search", "custom"])
def test_non_function_tool_raises_before_first_call(start_server, kind):
    server = start_server(Messages)
    options = {**server.options, "teacher": server.options["student"]}
    options |= {"teacher_base_url": options["student_base_url"], "teacher_key_env": "TEST_KEY"}
    with pytest.raises(strop.StropError, match=f"type 'function', got '{kind}'"):
        strop.optimize(
            PROMPT, ticket_routing.generate_tickets(), tools=[TOOL, {"type": kind}], **options
        )
    assert not server.requests


def test_bedrock_claude_token_limit_adapts_to_response_lengths(start_server):
    server = start_server(Bedrock)
    assert evaluate_prompt_on_server(server, concurrency=1).score == 1
    assert [server.protocol.get_token_limit(body) for body in server.requests] == [4096, *[128] * 2]


def test_cached_responses_turn_selects_responses_protocol(start_server):
    server, refused = start_server(Responses), []
    server.generate_other_path_response = lambda: (
        refused.append(1) or Chat().build_error(400, "Use /v1/responses.")
    )
    for result in ("Routed.", "Queued."):
        assert run_routing_agent(server, result, student="openai/luna-2026-01-01").score == 1
    assert len(refused) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"student_params": {"temprature": 1}}, "Did you mean 'temperature'"),
        ({"student_params": {"tools": [TOOL]}}, "malformed"),
        ({"student_headers": {"X-A": "b\r\nX-C: d"}}, "HTTP does not allow"),
    ],
)
def test_invalid_setting_raises_before_first_call(start_server, options, cause):
    server = start_server(Messages)
    with pytest.raises(strop.StropError, match=cause):
        evaluate_prompt_on_server(server, **options)
    assert not server.requests
    assert not Path("strop-runs").exists()
