"""The agent as an HTTP service: python server.py PORT, then POST {"question": ...}."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from agent import route_question


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        row = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = route_question(row["question"]).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
