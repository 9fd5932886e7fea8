"""A bike shop's support agent, and a fake backend for its six tools."""

import re

MAX_TURNS = 3
POLICIES = {
    "returns": "Unused goods can be returned within 30 days.",
    "warranty": "Frames have five years of warranty, and parts have one.",
    "delivery": "Delivery takes two days, and is free over 50 euros.",
    "payment": "We take cards, bank transfers and three instalments.",
}


def run_agent(row, run):
    turns = []
    for _ in range(MAX_TURNS):
        response = run.call("agent", turns)
        if not response.tool_calls:
            break
        turns += [response.message, *(run.use_tool(call, TOOLS) for call in response.tool_calls)]
    return run.tool_calls


def get_record(id):  # noqa: A002
    number = _parse_order_number(id)
    return {"total": number % 90 + 10, "ordered": "3 May", "parcel": f"P{number + 5000}"}


def get_status(code):
    if not re.fullmatch(r"P\d{4}", code):
        raise ValueError("unknown code")
    return "Out for delivery."


def search(query):
    return {"product": query, "price": 10 + 3 * len(query), "in_stock": True}


def lookup(topic):
    return POLICIES[topic]


def update(id, action):  # noqa: A002
    _parse_order_number(id)
    if action not in ("cancel", "hold", "wrap"):
        raise ValueError("unknown action")
    return "Done."


def create(team, urgent=False):
    if team not in ("workshop", "accounts"):
        raise ValueError("unknown team")
    return f"The {team} team will call {'today' if urgent else 'this week'}."


def _parse_order_number(name):
    if not re.fullmatch(r"A-\d{4}", name):
        raise ValueError("unknown id")
    return int(name[2:])


TOOLS = {tool.__name__: tool for tool in (get_record, get_status, search, lookup, update, create)}
