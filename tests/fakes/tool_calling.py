"""A simulated student with tools. It chooses among them by the words of their descriptions."""

import json
import re

from tests.fakes.http_server import build_completion

PROMPT = "Help the customer."
CLUE = "Use it when a parcel is late."


def build_tool(name, description, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    build_tool(
        "refund", "Money.", order={"type": "string"}, whole={"type": "boolean", "default": True}
    ),
    build_tool("trace", "Looks.", order={"type": "string", "description": "An id."}),
]


def generate_orders(count=150):
    kinds = [("broken", "refund"), ("late", "trace"), ("faulty", "refund")]
    return [
        {
            "text": f"{kinds[n % 3][0]} order o{n}x",
            "expected": json.dumps({"name": kinds[n % 3][1], "arguments": {"order": f"o{n}x"}}),
        }
        for n in range(count)
    ]


def choose_tool(messages, tools):
    """Refunds a late parcel until the description of `trace` says when to use that."""
    if messages[-1]["role"] == "tool":
        return f"Done: {messages[-1]['content']}"
    kind, order = re.search(r"(\w+) order (\w+)", messages[-1]["content"]).groups()
    descriptions = {t["function"]["name"]: t["function"]["description"] for t in tools}
    name = "trace" if kind == "late" and "late" in descriptions.get("trace", "") else "refund"
    return json.dumps({"name": name, "arguments": {"order": order}})


def describe_tools(messages):
    edits = [
        {"section": "tool trace", "old": "(all)", "new": CLUE, "reason": "why", "slice": 1},
        {"section": "tool refund.order", "old": "", "new": 'The "{id}".', "reason": "why"},
    ]
    describe_tools.last_request = messages[-1]["content"]
    return json.dumps({"summary": "Say when.", "edits": edits})


def generate_role_response(body):
    """Responds as the student if `body` has tools, and otherwise as the teacher."""
    if "tools" not in body:
        return build_completion(describe_tools(body["messages"]))
    output = choose_tool(body["messages"], body["tools"])
    if not output.startswith("{"):
        return build_completion(output)
    call = json.loads(output)
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    calls = [{"id": "x", "type": "function", "function": function}]
    return build_completion(None, "tool_calls", tool_calls=calls)


def issue_refund(order):
    if int(order[1:-1]) % 3 == 1:
        raise LookupError("it has not arrived")
    return {"refunded": order}


FUNCTIONS = {"refund": issue_refund, "trace": lambda order: "in the van"}


def run_agent(row, run):
    turns = []
    while (turn := run.call("agent", turns)).tool_calls:
        turns += [turn.message, *(run.use_tool(call, FUNCTIONS) for call in turn.tool_calls)]
    return run.tool_calls


async def run_async_agent(row, run):
    async def trace_order(order):
        return "in the van"

    turns = []
    while (turn := await run.call("agent", turns)).tool_calls:
        turns.append(turn.message)
        for call in turn.tool_calls:
            turns.append(await run.use_tool(call, FUNCTIONS | {"trace": trace_order}))
    return run.tool_calls
