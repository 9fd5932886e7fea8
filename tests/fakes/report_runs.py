"""Data and models for the runs that the report's tests share."""

import itertools
import json
import re

import pytest

import strop
from tests.fakes import ticket_routing

MARKUP = '</script><img src=x onerror="window.ran=1"><b id=injected>```'
MARKUP_ROWS = [
    {**row, "text": f"{row['text']} {MARKUP}"} for row in ticket_routing.generate_tickets()
]
MARKUP_RULE = f"{ticket_routing.RULE} <b id=injected>```"
TOPICS = ("voucher", "coupon", "rebate")
RUBRIC = {
    "grade": {"name": "overall", "scale": [1, 5]},
    "dimensions": [
        {"name": "tone", "scale": [1, 3]},
        {"name": "facts", "scale": [1, 3], "weight": 3},
    ],
}


def optimize_prompt_in_directory(directory, prompt, rows, **options):
    """Runs `strop.optimize` with all state in `directory`, for a fixture that tests share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("STROP_CACHE_DIR", str(directory / "cache"))
        patch.setenv("XDG_STATE_HOME", str(directory / "state"))
        patch.delenv("STROP_PROJECT_DIR", raising=False)
        return strop.optimize(prompt, rows, out=directory / "run", **options)


def route_ticket_with_regression(messages):
    """With the rule, misroutes some parcel tickets in every split."""
    has_rule = ticket_routing.RULE in ticket_routing.join_messages(messages)
    if has_rule and re.match("parcel.* red ", ticket_routing.find_ticket(messages)):
        return "billing"
    return ticket_routing.route_ticket(messages)


def route_ticket_by_learned_topics(messages):
    """Routes each of `TOPICS` correctly only if the prompt has a rule for it."""
    topic = messages[-1]["content"].split()[0]
    has_rule = f"{topic} tickets are billing" in messages[0]["content"]
    return "billing" if topic == "invoice" or has_rule else "shipping"


def generate_topic_tickets(count):
    topics = itertools.islice(itertools.cycle([*TOPICS, "invoice", "parcel"]), count)
    return [
        {"text": f"{topic} t{index}x", "label": "shipping" if topic == "parcel" else "billing"}
        for index, topic in enumerate(topics)
    ]


def generate_graded_rows(count, low_grade=2):
    return [
        {"text": f"response {index}", "overall": 4 if index % 3 else low_grade}
        for index in range(count)
    ]


def grade_response(messages):
    """Overrates the facts of every third row, unless their section says "Be strict"."""
    is_strict = re.search(r"## facts\n[^#]*Be strict", messages[0]["content"])
    facts = 1 if is_strict and int(messages[-1]["content"].split()[-1]) % 3 == 0 else 3
    scores = {"tone": 2, "facts": facts, "overall": facts + 1}
    return json.dumps({name: {"rationale": "so", "score": score} for name, score in scores.items()})
