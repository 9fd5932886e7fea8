"""The latency and CPU time that the recording proxy adds to a call. The target is under 2 ms.

Usage: python -m benchmarks.speed.proxy [--calls N]

The upstream and the client each have a process, so this process's CPU time is the proxy's. Direct
and proxied calls alternate. Each is a cache miss under a money cap, and both stores are on disk.
"""

import argparse
import asyncio
import contextlib
import http.client
import json
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.factory import ModelFactory
from strop.models.store import ResponseStore
from strop.proxy.backend import MeteredBackend, RolloutContext
from strop.proxy.server import RecordingProxy

WARM_UP_CALLS = 50
SCENARIOS = {"unstreamed": 0, "stream of 20 chunks": 20, "stream of 200 chunks": 200}


def create_stream_template(chunk_count: int) -> bytes:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "gpt-4.1-mini"}
    choices = [{"delta": {"content": "word "}, "finish_reason": None}] * chunk_count
    choices.append({"delta": {}, "finish_reason": "stop"})
    events = [head | {"choices": [{"index": 0, **choice}]} for choice in choices]
    events.append(head | {"choices": [], "usage": "USAGE"})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"]).encode()


def serve_upstream(listener: socket.socket) -> None:
    streams = {count: create_stream_template(count) for count in SCENARIOS.values()}

    async def handle_request(request: web.Request) -> web.Response:
        body = await request.json()
        # The counts vary, as in production, so that the price is not always memoized.
        usage = {"prompt_tokens": 1000 + body["seed"], "completion_tokens": 100}
        if body["stream"]:
            stream = streams[body["chunk_count"]].replace(b'"USAGE"', json.dumps(usage).encode())
            return web.Response(body=stream, content_type="text/event-stream")
        choice = {"message": {"content": "word " * 100}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    application = web.Application()
    application.router.add_post("/v1/chat/completions", handle_request)
    web.run_app(application, sock=listener, print=None, access_log=None)


def measure_latencies(
    base_urls: list[str], token: str, chunk_count: int, indices: range
) -> list[float]:
    """Returns the median latency at each of `base_urls`, in milliseconds."""
    urls = [urlsplit(url) for url in base_urls]
    connections = [http.client.HTTPConnection(url.netloc) for url in urls]
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    latencies = [[] for _ in urls]
    for index in indices:
        messages = [{"role": "user", "content": "Classify this. " * 270 + "x" * (index % 500)}]
        body = {"model": "gpt-4.1-mini", "messages": messages, "seed": index}
        content = json.dumps(body | {"stream": bool(chunk_count), "chunk_count": chunk_count})
        for url, connection, samples in zip(urls, connections, latencies, strict=True):
            start = time.perf_counter()
            connection.request("POST", f"{url.path}/chat/completions", content.encode(), headers)
            response = connection.getresponse()
            response.read()
            samples.append(1000 * (time.perf_counter() - start))
            assert response.status == 200, response.status
    return [statistics.median(samples) for samples in latencies]


async def run_scenarios(upstream_url: str, directory: Path, call_count: int) -> None:
    environment = {"OPENAI_BASE_URL": upstream_url, "OPENAI_API_KEY": "benchmark-key"}
    async with contextlib.AsyncExitStack() as stack:
        os.environ["STROP_CACHE_DIR"] = str(directory)
        store = stack.enter_context(contextlib.closing(ResponseStore(directory / "run.sqlite")))
        tracker = BudgetTracker(Budget(cost_usd=1000), store, 0, time.monotonic())
        factory = ModelFactory(
            Options(), tracker, EventEmitter(), is_measurement=False, production_temperature=None
        )
        stack.push_async_callback(factory.aclose)
        backend = MeteredBackend(factory, environment)
        await stack.enter_async_context(backend)
        proxy = await stack.enter_async_context(RecordingProxy(backend))
        pool = stack.enter_context(ProcessPoolExecutor(1))

        async def run_rollout(chunk_count: int, indices: range) -> list[float]:
            async with proxy.open_session(
                RolloutContext("benchmark"), max_calls=len(indices)
            ) as session:
                urls = [upstream_url, session.environment["OPENAI_BASE_URL"]]
                token = session.environment["OPENAI_API_KEY"]
                future = pool.submit(measure_latencies, urls, token, chunk_count, indices)
                return await asyncio.wrap_future(future)

        for name, chunk_count in SCENARIOS.items():
            await run_rollout(chunk_count, range(call_count, call_count + WARM_UP_CALLS))
            cpu_start = time.process_time()
            direct, proxied = await run_rollout(chunk_count, range(call_count))
            cpu_milliseconds = 1000 * (time.process_time() - cpu_start) / call_count
            print(
                f"{name}: adds {proxied - direct:.2f} ms at the median ({direct:.2f} direct, "
                f"{proxied:.2f} proxied), {cpu_milliseconds:.2f} ms of CPU per call"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000)
    call_count = parser.parse_args().calls
    print(f"load average {os.getloadavg()[0]:.1f} on {os.process_cpu_count()} cores")
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as path:
        upstream = multiprocessing.Process(target=serve_upstream, args=(listener,), daemon=True)
        upstream.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            asyncio.run(run_scenarios(url, Path(path), call_count))
        finally:
            upstream.terminate()


if __name__ == "__main__":
    main()
