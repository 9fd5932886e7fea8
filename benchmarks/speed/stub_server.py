"""A server that answers every chat request after a fixed delay, and measures its concurrency."""

import asyncio
import json
import sys
import time

from aiohttp import web

from benchmarks.simulations import models

delay, simulate = float(sys.argv[2]), sys.argv[3] == "simulate"
spans: list[tuple[float, float]] = []


async def handle_chat(request: web.Request) -> web.Response:
    start_time, body = time.monotonic(), json.loads(await request.read())
    text = "<label>alpha</label>"  # the form that DSPy parses without a retry
    if simulate:
        model = models.propose_rules if "response_format" in body else models.classify_request
        text = await model(body["messages"])
    if delay:
        await asyncio.sleep(delay)
    spans.append((start_time, time.monotonic()))
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
    return web.json_response(
        {
            "id": "0",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }
    )


async def handle_load(_: web.Request) -> web.Response:
    """Calls and the mean number in flight, from the first request since the last reading."""
    seconds = max(end for _, end in spans) - min(start for start, _ in spans)
    load = {"calls": len(spans), "in_flight": sum(end - start for start, end in spans) / seconds}
    spans.clear()
    return web.json_response(load)


app = web.Application()
app.add_routes([web.post("/v1/chat/completions", handle_chat), web.get("/load", handle_load)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None)
