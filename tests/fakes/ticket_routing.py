"""A simulated student and teacher, with a planted improvement that only an instruction unlocks."""

import csv
import json
import random
import re
import zlib

PROMPT = "Route the ticket to billing or shipping."
RULE = "Tickets about a voucher belong to billing."
FILLER = [
    "red",
    "blue",
    "green",
    "small",
    "large",
    "old",
    "new",
    "urgent",
    "minor",
    "odd",
    "late",
    "early",
    "cold",
    "warm",
    "soft",
    "loud",
]


def generate_tickets(count=240, seed=0):
    """A third mention a voucher, which the student misroutes until it is told the rule."""
    rng = random.Random(seed)
    topics = [("invoice", "billing"), ("parcel", "shipping"), ("voucher", "billing")]
    return [
        {
            "text": f"{topics[n % 3][0]} {' '.join(rng.sample(FILLER, 3))} t{n}x",
            "region": rng.choice(["north", "south", "east"]),
            "label": topics[n % 3][1],
        }
        for n in range(count)
    ]


def write_csv(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def join_messages(messages):
    return "\n".join(message["content"] for message in messages)


def find_ticket(messages):
    return re.findall(r"(?:invoice|parcel|voucher) [\w ]+ t\d+x", join_messages(messages))[-1]


def route_ticket(messages):
    topic = find_ticket(messages).split()[0]
    has_rule = "voucher belong to billing" in join_messages(messages)
    return "billing" if topic == "invoice" or (topic == "voucher" and has_rule) else "shipping"


def find_requested_fields(messages):
    return re.findall(r'^- "(.+?)":', messages[-1]["content"], re.MULTILINE)


def build_rule_teacher(rule):
    """Returns a teacher that fills each requested field, and appends `rule` to new prompts."""

    def propose_rule(messages):
        request = join_messages(messages)
        old = re.search(r"<(?:prompt|better|first|target)\b[^>]*>(.*?)</", request, re.DOTALL)
        salt = zlib.crc32(request.encode()) % 1000
        answers = {"instruction": rule, "phrase": rule, "replaces": "", "section": ""}
        if "edits" in find_requested_fields(messages):
            section = re.search(r'<section name="([^"]*)">', request)
            edit = {"section": section and section[1], "new": rule, "reason": "why", "slice": 1}
            return json.dumps({"summary": "Be exact.", "edits": [edit]})
        for n, name in enumerate(find_requested_fields(messages)):
            if name.startswith("prompt"):
                original_text = old[1].split(" Note")[0] if old else PROMPT
                answers[name] = f"{original_text} Note {salt + n}. {rule if n % 2 == 0 else ''}"
        return json.dumps(
            {name: answers.get(name, "Be exact.") for name in find_requested_fields(messages)}
        )

    return propose_rule


teacher = build_rule_teacher(RULE)


def build_patch_teacher(*patches):
    """Returns a teacher that responds with `patches` in order, and records requests in `asked`.

    A patch is a complete response, or a list of edits, in which a string is a line to append.
    """

    def propose_patch(messages):
        propose_patch.asked.append(messages[0]["content"])
        patch = patches[min(len(propose_patch.asked), len(patches)) - 1]
        if isinstance(patch, list):
            patch = {"edits": [{"new": e} if isinstance(e, str) else e for e in patch]}
        return json.dumps(patch)

    propose_patch.asked = []
    return propose_patch


def generate_role_response(messages):
    """One model in both roles."""
    if messages[-1]["content"] == "Say OK.":
        return "OK"
    return teacher(messages) if find_requested_fields(messages) else route_ticket(messages)
