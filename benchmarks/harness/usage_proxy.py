"""A proxy on loopback that counts a search's calls and tokens the same way for every method."""

import bisect
import contextlib
import json
import threading
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.harness.trial import Model


@dataclass
class UsageCounter:
    counts: Counter[str] = field(default_factory=Counter)
    _requests: list[str] = field(default_factory=list)  # sorted
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def record_call(self, body: dict[str, Any], usage: dict[str, int]) -> None:
        """Counts `usage`. The longest prefix that `body` shares with an earlier one is repeated."""
        text = json.dumps([body.get("response_format"), body["messages"]])
        with self._lock:
            index = bisect.bisect(self._requests, text)
            nearest = self._requests[max(0, index - 1) : index + 1]
            prefix_length = max((_count_common_prefix(text, other) for other in nearest), default=0)
            self._requests.insert(index, text)
            self.counts.update(
                calls=1,
                prompt_tokens=usage["prompt_tokens"],
                repeated_tokens=usage["prompt_tokens"] * prefix_length // len(text),
                completion_tokens=usage["completion_tokens"],
            )


def _count_common_prefix(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


@contextlib.contextmanager
def start_usage_proxy(model: Model) -> Iterator[tuple[Model, Counter[str]]]:
    """Yields `model` with the proxy's URL, and the live usage counts."""
    counter = UsageCounter()

    class ForwardingHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            headers = {
                "Authorization": f"Bearer {model.api_key}",
                "Content-Type": "application/json",
            }
            request = urllib.request.Request(f"{model.url}/chat/completions", body, headers)
            try:
                status, content = 200, urllib.request.urlopen(request).read()
                counter.record_call(json.loads(body), json.loads(content)["usage"])
            except urllib.error.HTTPError as error:
                status, content = error.code, error.read()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), ForwardingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield replace(model, url=f"http://127.0.0.1:{server.server_port}/v1"), counter.counts
        finally:
            server.shutdown()
