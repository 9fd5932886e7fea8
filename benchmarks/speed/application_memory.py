"""Strop's peak memory as a search runs more rollouts of an application.

Usage: python -m benchmarks.speed.application_memory [--candidates N]

Each rollout sends one request with 8 kB of retrieved text, which becomes a step of its trace.
"""

import argparse
import contextlib
import http.server
import json
import os
import resource
import tempfile
import threading
from pathlib import Path

import strop

ROW_COUNT = 200
APPLICATION = """\
printf '{"model": "m", "messages": [{"role": "user", "content": "%s %s %s"}]}' \\
    "$(cat prompt.txt)" "$(cksum)" "$(cat page.txt)" |
  curl -s -H "Authorization: Bearer $OPENAI_API_KEY" -d @- "$OPENAI_BASE_URL/chat/completions" >&2
echo yes
"""


class Upstream(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        body = {"choices": [{"message": {"content": "yes"}, "finish_reason": "stop"}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=12)
    candidate_count = parser.parse_args().candidates

    async def evaluate_candidates(search: strop.Search) -> None:
        name = search.original.editable[0].name
        for number in range(1, candidate_count + 1):
            candidate = search.original.rewrite(name, f"Answer yes or no, in variant {number}.")
            await search.evaluate([candidate], search.train)
            peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{number * len(search.train)} rollouts: {peak_megabytes:.1f} MB", flush=True)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ["OPENAI_API_KEY"] = "none"
    rows = [{"text": f"row {n * 7919}", "label": ("yes", "no")[n % 2]} for n in range(ROW_COUNT)]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("app.sh").write_text(APPLICATION)
        Path("prompt.txt").write_text("Answer yes or no.")
        Path("page.txt").write_text("Some retrieved text. " * 380)
        strop.optimize(
            data=rows,
            command="sh app.sh",
            prompt_file="prompt.txt",
            teacher=lambda messages: "{}",
            strategy=evaluate_candidates,
            budget=ROW_COUNT * (candidate_count + 2),
            concurrency=4,
            no_cache=True,
        )


if __name__ == "__main__":
    main()
