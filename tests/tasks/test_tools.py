"""A student with tools: their descriptions are optimized, and its calls are scored."""

import json
import subprocess
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing, tool_calling
from tests.fakes.http_server import build_completion
from tests.fakes.tool_calling import CLUE, PROMPT, TOOLS

ORDERS = tool_calling.generate_orders(72)
DESCRIPTION_EDIT = {"section": "tool trace", "new": CLUE}
INSTRUCTION_EDIT = {"section": "instructions", "new": "Be brief."}


def strip_descriptions(value):
    if isinstance(value, dict):
        return {k: strip_descriptions(v) for k, v in value.items() if k != "description"}
    return [strip_descriptions(item) for item in value] if isinstance(value, list) else value


@pytest.fixture
def optimize_tools(optimize):
    def run_optimization(prompt=PROMPT, **options):
        defaults = {"student": tool_calling.choose_tool, "teacher": tool_calling.describe_tools}
        return optimize(prompt, ORDERS, **defaults | {"tools": TOOLS, "rounds": 1} | options)

    return run_optimization


def test_descriptions_are_edited_and_exported(server, cli):
    server.generate_response = tool_calling.generate_role_response
    ticket_routing.write_csv("orders.csv", ORDERS)
    Path("tools.json").write_text(json.dumps(TOOLS))
    flags = ["--prompt", PROMPT, "--tools", "tools.json", "--out", "run", *server.flags]
    result = cli("optimize", "orders.csv", *flags, "--json").json
    assert (result["verdict"], result["test"]["metric"]) == ("improved", "tool-calls")
    refund_tool, trace_tool = (tool["function"] for tool in result["tools"])
    assert trace_tool["description"] == CLUE
    assert refund_tool["parameters"]["properties"]["order"]["description"] == 'The "{id}".'
    assert strip_descriptions(result["tools"]) == strip_descriptions(TOOLS)
    assert len(result["messages"]) == 2  # no demonstration teaches it to write calls as text
    exported_tools = json.loads(Path("run/prompt.json").read_text())["params"]["tools"]
    assert exported_tools == json.loads(Path("run/tools.json").read_text()) == result["tools"]
    assert strop.load_prompt("run/prompt.json").tools == exported_tools
    files = ["run/original.json", "run/candidate.json"]
    comparison = cli("compare", "orders.csv", *files, *server.flags, "--json").json
    assert (comparison["verdict"], comparison["test"]["after"]) == ("improved", 1)
    assert comparison["test"]["fixed"] == result["test"]["fixed"]  # only the holdout counts


ANTHROPIC_TOOLS = [
    {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
    for f in (tool["function"] for tool in TOOLS)
]


@pytest.mark.parametrize(
    "original_text",
    [
        json.dumps(TOOLS, indent=4),
        "\ufeff" + json.dumps({"tools": TOOLS}, indent="\t").replace("\n", "\r\n"),
        json.dumps(ANTHROPIC_TOOLS),
        json.dumps([{"type": "function", **tool["function"]} for tool in TOOLS], indent=1),
    ],
    ids=["chat", "windows", "anthropic", "responses"],
)
def test_apply_changes_only_descriptions(optimize_tools, original_text):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("tools.json").write_bytes(original_text.encode())
    result = optimize_tools(tools="tools.json")
    subprocess.run(["git", "apply", "--check", result.run / "prompt.patch"], check=True)
    assert strop.apply(result.run).changed
    applied_text, original_lines = (
        Path("tools.json").read_bytes().decode(),
        original_text.splitlines(),
    )
    assert sum(line not in original_lines for line in applied_text.splitlines()) <= 3
    applied, original = (
        json.loads(t.removeprefix("\ufeff")) for t in (applied_text, original_text)
    )
    assert strip_descriptions(applied) == strip_descriptions(original)
    options = {"tools": "tools.json", "student": tool_calling.choose_tool}
    assert strop.evaluate(PROMPT, ORDERS[:3], **options).score == 1


def test_apply_writes_messages_and_tools_to_one_file(optimize_tools):
    path = Path("agent.json")
    body = {"messages": [{"role": "system", "content": PROMPT}], "tools": TOOLS}
    path.write_text(json.dumps(body, indent=1))
    teacher = ticket_routing.build_patch_teacher([INSTRUCTION_EDIT, DESCRIPTION_EDIT])
    result = optimize_tools(path, tools="agent.json", teacher=teacher)
    strop.apply(result.run)
    applied = json.loads(path.read_text())
    assert "Be brief." in applied["messages"][0]["content"]
    assert applied["tools"] == result.tools != TOOLS


def test_apply_rejects_tools_without_their_edited_messages(optimize_tools):
    Path("tools.json").write_text(json.dumps(TOOLS))
    teacher = ticket_routing.build_patch_teacher([INSTRUCTION_EDIT, DESCRIPTION_EDIT])
    result = optimize_tools(tools="tools.json", teacher=teacher)
    with pytest.raises(strop.StropError, match="both from"):
        strop.apply(result.run)


@pytest.mark.parametrize("frozen_name", ["trace", "tools"])
def test_frozen_tool_preserves_description(optimize_tools, frozen_name):
    teacher = ticket_routing.build_patch_teacher([DESCRIPTION_EDIT], ["Be brief."])
    result = optimize_tools(teacher=teacher, freeze=frozen_name, rounds=2)
    assert '<section name="tool trace" frozen>' in teacher.asked[0]
    assert not any(CLUE in json.dumps(event["prompt"]) for event in result.events("candidate"))


def test_call_with_incorrect_argument_is_not_shown_as_success(optimize_tools):
    def corrupt_order_id(messages, tools):
        output = tool_calling.choose_tool(messages, tools)
        return output.replace('"o', '"0').replace('"0rder', '"order')

    teacher = ticket_routing.build_patch_teacher([DESCRIPTION_EDIT])
    result = optimize_tools(student=corrupt_order_id, teacher=teacher)
    assert "that went right:" not in teacher.asked[0]
    assert "that did better:" in teacher.asked[0]
    assert "refund.order should be" in teacher.asked[0]
    assert not any("word count" in event["rule"] for event in result.events("slice"))


def test_call_written_as_text_scores_zero(server):
    server.generate_response = lambda body: build_completion(
        tool_calling.choose_tool(body["messages"], body["tools"])
    )
    assert strop.evaluate(PROMPT, ORDERS[:3], tools=TOOLS, **server.options).score == 0


def build_call(name, **arguments):
    return {"name": name, "arguments": arguments}


REFUND, TRACE = build_call("refund", order="a"), build_call("trace", order="b")
OPENAI_REFUND = [
    {"type": "function", "function": {"name": "refund", "arguments": '{"order": "a"}'}}
]


@pytest.mark.parametrize(
    ("target", "output", "expected_score"),
    [
        (REFUND, REFUND, 1),
        (OPENAI_REFUND, REFUND, 1),
        ({"name": "refund", "input": {"order": "a"}}, REFUND, 1),
        (REFUND, build_call("refund", order="a", whole=True), 1),
        (REFUND, build_call("refund", order="a", whole=False), 0.75),
        (REFUND, build_call("refund", order="b"), 0.5),
        (REFUND, {"name": "refund", "arguments": "{broken"}, 0.5),
        (REFUND, build_call("trace", order="a"), 0),
        (REFUND, "I would call refund.", 0),
        ([REFUND, TRACE], {"calls": [TRACE, REFUND]}, 1),
        ([REFUND, TRACE], REFUND, 0.5),
        (REFUND, {"calls": [REFUND, REFUND]}, 0.5),
        (
            [REFUND, build_call("refund", order="b")],
            {"calls": [build_call("refund", order="b"), REFUND]},
            1,
        ),
        ("refund", build_call("refund", order="z"), 1),
        ("trace, refund", {"calls": [REFUND, TRACE]}, 1),
        ("none", "Hello.", 1),
        ("[]", REFUND, 0),
        ("none", "", 0),
    ],
)
def test_call_is_scored_by_name_and_arguments(target, output, expected_score):
    text = output if isinstance(output, str) else json.dumps(output)
    rows = [{"text": "Help.", "expected": target}]
    options = {
        "student": lambda messages: text,
        "tools": TOOLS,
        "metric": "tool-calls",
    }
    assert strop.evaluate(PROMPT, rows, **options).score == expected_score


@pytest.mark.parametrize(
    ("tools", "target", "message"),
    [
        ([], REFUND, "must be a list of tools"),
        ([{"description": "x"}], REFUND, "Tool 1 of the option tools has no name"),
        ([TOOLS[0]] * 2, REFUND, "two tools named refund"),
        (TOOLS, build_call("refnud"), "Did you mean 'refund'"),
        (TOOLS, "refund(order='a')", "is no call of a tool"),
        (TOOLS, "{'name': 'refund', 'arguments': ", "is no call of a tool"),
    ],
)
def test_invalid_tools_and_targets_are_rejected_before_any_call(server, tools, target, message):
    rows = [*ORDERS[:30], {"text": "Help.", "expected": target}]
    with pytest.raises(strop.StropError, match=message):
        strop.optimize(PROMPT, rows, tools=tools, **server.options)
    assert not server.requests
