"""A scripted upstream on loopback for all four protocols, and a proxy in front of it.

If a request offers tools and has no tool result, the model calls get_weather. Otherwise it answers.
"""

import asyncio
import contextlib
import functools
import json
import time
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.factory import ModelFactory
from strop.models.store import ResponseStore
from strop.proxy.backend import MeteredBackend, RolloutContext
from strop.proxy.server import RecordingProxy

INSTRUCTIONS, QUESTION, ANSWER = "Be brief.", "Weather in Zürich?", "It is sunny in Zürich."
ARGUMENTS, TOOL_RESULT, DESCRIPTION = {"city": "Zürich"}, "21 degrees", "Gets the weather."
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
INPUT_TOKENS, OUTPUT_TOKENS = 40, 7
KEYS = {
    "OPENAI_API_KEY": "real-openai-key",
    "ANTHROPIC_API_KEY": "real-anthropic-key",
    "GEMINI_API_KEY": "real-gemini-key",
}
OPENAI_MODEL, ANTHROPIC_MODEL, GEMINI_MODEL = (
    "gpt-4.1-mini",
    "claude-haiku-4-5",
    "gemini-3.5-flash-lite",
)
_MESSAGES = [{"role": "user", "content": QUESTION}]
# For each protocol, a path on the proxy and a minimal body.
REQUESTS = {
    "chat_completions": (
        "/openai/v1/chat/completions",
        {"model": OPENAI_MODEL, "messages": _MESSAGES},
    ),
    "responses": ("/openai/v1/responses", {"model": OPENAI_MODEL, "input": QUESTION}),
    "anthropic_messages": (
        "/anthropic/v1/messages",
        {"model": ANTHROPIC_MODEL, "max_tokens": 200, "messages": _MESSAGES},
    ),
    "gemini": (
        f"/gemini/v1beta/models/{GEMINI_MODEL}:generateContent",
        {"contents": [{"parts": [{"text": QUESTION}]}]},
    ),
}


def run_async(test):
    @functools.wraps(test)
    def run_test(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run_test


def encode_events(events, *, has_names=False, newline="\n"):
    lines = []
    for event in events:
        lines += [f"event: {event['type']}"] if has_names else []
        lines += [f"data: {json.dumps(event, ensure_ascii=False)}", ""]
    return newline.join([*lines, ""]).encode()


def create_stream_response(body):
    return web.Response(body=body, content_type="text/event-stream")


def create_error(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def split_text(text):
    return [text[:5], text[5:]]


def create_chat_response(body, calls_tool, output_tokens=OUTPUT_TOKENS, finish="stop"):
    head = {"id": "chat-1", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": output_tokens}
    usage["total_tokens"] = INPUT_TOKENS + output_tokens
    function = {"name": "get_weather", "arguments": json.dumps(ARGUMENTS)}
    call = {"id": "call-1", "type": "function", "function": function}
    finish = "tool_calls" if calls_tool else finish
    if not body.get("stream"):
        message = {"content": None, "tool_calls": [call]} if calls_tool else {"content": ANSWER}
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        return web.json_response(
            head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        )
    deltas = [{"content": text} for text in split_text(ANSWER)]
    if calls_tool:
        fragments = [call | {"function": function | {"arguments": ""}}]
        fragments += [{"function": {"arguments": s}} for s in split_text(function["arguments"])]
        deltas = [{"tool_calls": [{"index": 0, **fragment}]} for fragment in fragments]
    choices = [{"delta": delta} for delta in ({"role": "assistant"}, *deltas)]
    choices.append({"delta": {}, "finish_reason": finish})
    chunks = [{"choices": [{"index": 0, **choice}]} for choice in choices]
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]
    return create_stream_response(encode_events(events) + b"data: [DONE]\n\n")


def create_responses_response(body, calls_tool):
    part = {"type": "output_text", "text": ANSWER, "annotations": []}
    item = {"type": "message", "id": "item-1", "role": "assistant", "content": [part]}
    empty_item, delta_type, text = item | {"content": []}, "output_text", ANSWER
    if calls_tool:
        delta_type, text = "function_call_arguments", json.dumps(ARGUMENTS)
        item = {"type": "function_call", "id": "item-1", "call_id": "call-1", "name": "get_weather"}
        empty_item, item = item | {"arguments": ""}, item | {"arguments": text}
    item["status"] = "completed"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": "response-1", "object": "response", "created_at": 1, "model": body["model"]}
    response = head | {"status": "completed", "output": [item], "usage": usage}
    if not body.get("stream"):
        return web.json_response(response)
    position = {"item_id": "item-1", "output_index": 0, "content_index": 0}
    part_event = {"type": "response.content_part.added", "part": part | {"text": ""}, **position}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": empty_item},
        *([] if calls_tool else [part_event]),
        *(
            {"type": f"response.{delta_type}.delta", "delta": delta, "logprobs": [], **position}
            for delta in split_text(text)
        ),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    events = [event | {"sequence_number": index} for index, event in enumerate(events)]
    return create_stream_response(encode_events(events, has_names=True))


def create_anthropic_response(body, calls_tool):
    block, empty_block = {"type": "text", "text": ANSWER}, {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": text} for text in split_text(ANSWER)]
    if calls_tool:
        empty_block = {"type": "tool_use", "id": "call-1", "name": "get_weather", "input": {}}
        block, fragments = empty_block | {"input": ARGUMENTS}, split_text(json.dumps(ARGUMENTS))
        deltas = [{"type": "input_json_delta", "partial_json": text} for text in fragments]
    stop = {"stop_reason": "tool_use" if calls_tool else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS - 10, "cache_read_input_tokens": 10, "output_tokens": 1}
    head = {"id": "message-1", "type": "message", "role": "assistant", "model": body["model"]}
    if not body.get("stream"):
        usage["output_tokens"] = OUTPUT_TOKENS
        return web.json_response(head | stop | {"content": [block], "usage": usage})
    final_usage = {"input_tokens": None, "output_tokens": OUTPUT_TOKENS}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "ping"},
        {"type": "content_block_start", "index": 0, "content_block": empty_block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": final_usage},
        {"type": "message_stop"},
    ]
    return create_stream_response(encode_events(events, has_names=True))


def create_gemini_response(is_stream, calls_tool):
    parts = [{"text": text} for text in (split_text(ANSWER) if is_stream else [ANSWER])]
    if calls_tool:
        parts = [{"functionCall": {"name": "get_weather", "args": ARGUMENTS}}]
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    chunks[-1]["usageMetadata"] = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS - 2,
        "thoughtsTokenCount": 2,
    }
    if is_stream:
        return create_stream_response(encode_events(chunks, newline="\r\n"))
    return web.json_response(chunks[0])


@dataclass
class ReceivedRequest:
    path: str  # with the query
    headers: dict
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


class FakeUpstream:
    """`intercept(request)` may return a response, which replaces the scripted one."""

    def __init__(self):
        self.requests, self.intercept = [], lambda request: None
        self.is_released = asyncio.Event()  # clear it to delay every response
        self.is_released.set()

    async def __aenter__(self):
        application = web.Application(client_max_size=1 << 26)
        application.router.add_route("*", "/{path:.*}", self._handle_request)
        self._runner = web.AppRunner(application, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.environment = KEYS | {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }
        return self

    async def __aexit__(self, *exception_info):
        await self._runner.cleanup()

    async def _handle_request(self, http_request):
        headers = {name.lower(): value for name, value in http_request.headers.items()}
        request = ReceivedRequest(http_request.raw_path, headers, await http_request.read())
        self.requests.append(request)
        await self.is_released.wait()
        if (response := self.intercept(request)) is not None:
            return response
        body, path = request.body, http_request.path
        calls_tool = bool(body.get("tools")) and TOOL_RESULT.encode() not in request.content
        if path.startswith(("/v1/models/", "/v1beta/models/")):
            return create_gemini_response("stream" in path, calls_tool)
        create_response = {
            "/v1/chat/completions": create_chat_response,
            "/v1/responses": create_responses_response,
            "/v1/messages": create_anthropic_response,
        }[path]
        return create_response(body, calls_tool)


@dataclass
class Harness:
    upstream: FakeUpstream
    proxy: RecordingProxy
    tracker: BudgetTracker
    http: aiohttp.ClientSession
    student: object

    def open_session(self, rollout_id, sample_index=0, **options):
        rollout = RolloutContext(rollout_id, sample_index, student=self.student)
        return self.proxy.open_session(rollout, **options)

    async def send_request(self, owner, path, *, method="POST", headers=None, **options):
        """Returns the status and the body. `owner` is a session or a process token."""
        token = owner.environment["OPENAI_API_KEY"]
        headers = {"authorization": f"Bearer {token}", **(headers or {})}
        url = self.proxy.origin + path
        async with self.http.request(method, url, headers=headers, **options) as response:
            return response.status, await response.read()

    async def call_model(self, owner, protocol="chat_completions", **fields):
        path, body = REQUESTS[protocol]
        if protocol == "gemini" and fields.pop("stream", False):
            path = path.replace("generateContent", "streamGenerateContent?alt=sse")
        return await self.send_request(owner, path, json=body | fields)


@contextlib.asynccontextmanager
async def open_harness(
    budget=None,
    store_path=None,
    upstream=None,
    environment=None,
    student=None,
    is_measurement=False,
    **options,
):
    async with contextlib.AsyncExitStack() as stack:
        upstream = upstream or await stack.enter_async_context(FakeUpstream())
        store = stack.enter_context(contextlib.closing(ResponseStore(store_path)))
        tracker = BudgetTracker(Budget.parse_budget(budget), store, 0, time.monotonic())
        options = Options(**{"no_cache": True, **options})
        factory = ModelFactory(options, tracker, EventEmitter(), is_measurement, None)
        stack.push_async_callback(factory.aclose)
        environment = upstream.environment if environment is None else environment
        backend = await stack.enter_async_context(MeteredBackend(factory, environment))
        proxy = await stack.enter_async_context(RecordingProxy(backend))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        yield Harness(upstream, proxy, tracker, http, student)


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)
