"""Each example application goes from `init` to an applied patch, with scripted models."""

import json
import os
import re

import pytest

from benchmarks.studies.applications import CALLS_PER_ROLLOUT, EXAMPLES, optimize_application
from tests.applications.fakes import find_section
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion

ROLLOUT_BUDGET = 110
# For each application, the rule that the teacher adds to each prompt that needs one.
RULES = {
    "helpdesk": {
        "agent.py:QUERY_PROMPT": 'Expand code names, such as "Heron" for VPN.',
        "agent.py:ANSWER_PROMPT": "Only contractors and interns get agent.",
    },
    "refunds": {"agent.ts:SYSTEM_PROMPT": "Costly orders are `escalate`, and the limit is longer."},
    "freight": {"booking.py:Booking.weight_kg.description": 'Round it "up" to a multiple of ten.'},
}
PROMPT_COUNTS = {"helpdesk": 2, "refunds": 2, "freight": 4}
STRING_LITERAL = re.compile(
    r'"""(?:[^\\]|\\.)*?"""|"(?:[^"\\\n]|\\.)*"|`(?:[^`\\]|\\.)*`', re.DOTALL
)
INTERPOLATION = re.compile(r"\$?\{[^{}]*\}")


def remove_literal_text(code):
    """Returns `code` with only the interpolations of each string literal."""
    return STRING_LITERAL.sub(lambda match: str(INTERPOLATION.findall(match[0])), code)


def generate_teacher_response(name, request):
    rules = {stage: rule for stage, rule in RULES[name].items() if f"The stage {stage}:" in request}
    edits = [
        {"section": find_section(request, stage), "old": "", "new": rule, "reason": "convention"}
        for stage, rule in rules.items()
        if rule not in request
    ]
    return build_completion(json.dumps({"summary": "State the conventions.", "edits": edits}))


def generate_helpdesk_response(body, target, has_rule):
    """The answer is correct only if the query retrieved the article."""
    instructions, article_id = body["messages"][0]["content"], target.partition("/")[0]
    if "search queries" in instructions:
        articles = json.loads((EXAMPLES / "helpdesk/articles.json").read_text())
        text = next(article["text"] for article in articles if article["id"] == article_id)
        return build_completion(text if has_rule else "printer")
    first_id = re.search(r"Articles:\n(KB-\d+)", instructions)[1]
    return build_completion(f"{first_id}/{target.partition('/')[2] if has_rule else 'self'}")


def generate_refunds_response(body, target, has_rule):
    last_message = body["messages"][-1]
    if last_message["role"] == "tool":
        return build_completion(
            target if has_rule and "price" in last_message["content"] else "deny"
        )
    arguments = json.dumps({"order_id": re.search(r"A\d{4}", last_message["content"])[0]})
    function = {"name": "get_order", "arguments": arguments}
    call = {"id": "call-1", "type": "function", "function": function}
    return build_completion(None, "tool_calls", tool_calls=[call])


def generate_freight_response(body, target, has_rule):
    return build_completion(json.dumps(target if has_rule else target | {"weight_kg": 1}))


STUDENTS = {
    "helpdesk": generate_helpdesk_response,
    "refunds": generate_refunds_response,
    "freight": generate_freight_response,
}


def build_responder(name):
    """Returns a function from a request's body to the response of the student or the teacher."""
    lines = (EXAMPLES / name / "cases.jsonl").read_text().splitlines()
    targets = dict(json.loads(line).values() for line in lines)

    def generate_response(body):
        if body["model"] != "gpt-6-luna":
            return generate_teacher_response(name, ticket_routing.join_messages(body["messages"]))
        text = next(message["content"] for message in body["messages"] if message["role"] == "user")
        has_rule = any(json.dumps(rule)[1:-1] in json.dumps(body) for rule in RULES[name].values())
        return STUDENTS[name](body, targets[text], has_rule)

    return generate_response


@pytest.mark.parametrize("name", RULES)
def test_example_application_patch_changes_only_prompt_text(name, upstream, tmp_path):
    if name == "refunds" and not (EXAMPLES / "refunds/node_modules").is_dir():
        (pytest.fail if os.getenv("CI") else pytest.skip)("needs `npm ci` in the example")
    upstream.generate_response = build_responder(name)
    budget = ROLLOUT_BUDGET * CALLS_PER_ROLLOUT[name]
    outcome = optimize_application(name, tmp_path / name, budget=budget, concurrency=2)
    assert len(outcome["prompts"]) == PROMPT_COUNTS[name]
    assert (outcome["result"]["verdict"], outcome["result"]["test"]["after"]) == ("improved", 1)
    [file_name] = {stage.partition(":")[0] for stage in RULES[name]}
    assert re.findall(r"^diff --git a/(\S+)", outcome["diff"], re.MULTILINE) == [file_name]
    old_code, new_code = ((root / name / file_name).read_text() for root in (EXAMPLES, tmp_path))
    assert remove_literal_text(new_code) == remove_literal_text(old_code)
    if name == "refunds":
        requests = json.dumps(upstream.requests)
        assert re.search(r"Step tool get_order gave: [^\n]{1,30}price", requests)
