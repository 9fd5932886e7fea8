"""A ticket router with two prompts and a retrieval step, and the models that serve it."""

import json
import re
import shlex
import sys
from pathlib import Path

from tests.applications.repositories import write_files
from tests.fakes import ticket_routing

PYTHON = f"{shlex.quote(sys.executable)} -S"  # without site-packages, it starts in milliseconds
COMMAND = f"{PYTHON} app.py"
SERVICE = {"serve": f"{PYTHON} service.py {{port}}", "url": "http://127.0.0.1:{port}/route"}
PROMPT_FILES = ["app.py:TOPIC_PROMPT", "route.md"]
RETRIEVED_TEXT = "Handbook page on"
APP = """\
import json, os, socket, sys

TOPIC_PROMPT = "Name the topic of this ticket in a single word."


def call_model(instructions, text):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    body = json.dumps({"model": "gpt-4.1-mini", "messages": messages}).encode()
    address, _, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
    head = (
        f"POST /{path}/chat/completions HTTP/1.0\\r\\nContent-Length: {len(body)}\\r\\n"
        f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}\\r\\n\\r\\n"
    )
    with socket.create_connection(address.split(":")) as connection:
        connection.sendall(head.encode() + body)
        response = connection.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2]
    return json.loads(response)["choices"][0]["message"]["content"]


def route_ticket(row):
    topic = call_model(TOPIC_PROMPT, row["text"])
    instructions = open("route.md").read()
    return call_model(instructions, f"Handbook page on {topic}.\\n{row['text']}")


if __name__ == "__main__":
    row = json.load(sys.stdin)
    # BEFORE
    print(route_ticket(row))
"""
SERVICE_SCRIPT = """\
import http.server, json, os, sys
from app import route_ticket

with open(os.environ["START_LOG"], "a") as log:
    print("started", file=log)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        row = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # BEFORE
        body = route_ticket(row).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def write_application(directory: Path, row_count=12, statement="pass"):
    """Writes the application and cases.csv. `statement` runs before each row. Returns the rows."""
    rows = ticket_routing.generate_tickets(row_count)
    files = {
        "app.py": APP.replace("# BEFORE", statement),
        "service.py": SERVICE_SCRIPT.replace("# BEFORE", statement),
        "route.md": f"{ticket_routing.PROMPT}\n",
    }
    write_files(directory, files)
    ticket_routing.write_csv(directory / "cases.csv", rows)
    return rows


def generate_role_response(messages):
    """The teacher adds the missing rule to route.md, if a step of a failed rollout names it."""
    if messages[0]["role"] == "system":
        is_topic_request = "topic" in messages[0]["content"]
        return "payments" if is_topic_request else ticket_routing.route_ticket(messages)
    request = ticket_routing.join_messages(messages)
    if "edits" in ticket_routing.find_requested_fields(messages) and "Step route.md" in request:
        section = find_section(request, "route.md")
        edit = {"section": section, "old": "", "new": ticket_routing.RULE, "reason": "vouchers"}
        return json.dumps({"summary": "Route vouchers.", "edits": [edit]})
    return "{}"


def find_section(request, stage):
    """Returns the name of the first section of `stage` in the teacher's `request`."""
    pattern = rf'The stage {re.escape(stage)}:.*?<section name="([^"]*)"'
    return re.search(pattern, request, re.DOTALL)[1]
