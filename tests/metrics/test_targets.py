"""Each shape of target is parsed, or refused before any model call."""

import pytest

import strop
from tests.fakes import tool_calling
from tests.fakes.target_rows import SOLUTION_TEXT, build_target_rows, evaluate_response

TIDE_TOOLS = [
    tool_calling.build_tool(
        "get_tide",
        "Tides.",
        port={"type": "string"},
        days={"type": "array"},
        filter={"type": "object"},
    ),
    *tool_calling.TOOLS,
]


def build_call(name, **arguments):
    return {"name": name, "arguments": arguments}


def test_json_feedback_lists_extra_fields():
    [row] = evaluate_response({"city": "x", "zip": 1, "geo": 2}, [{"city": "x"}]).rows
    assert row.feedback == "Wrong fields: zip is an extra field, geo is an extra field."


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (['{"a": 1}', '{"a": 2}', '{"a": '], {}, "row 3 is not valid JSON.*--metric"),
        (["yes", "no", '{"a": 2}'], {}, "row 3 is JSON.*--metric"),
        ([f"{SOLUTION_TEXT}#### 1", f"{SOLUTION_TEXT}#### x + 1"], {}, "not a number.*--metric"),
        (
            [f"{SOLUTION_TEXT}#### 1", f"{SOLUTION_TEXT}#### 2", SOLUTION_TEXT],
            {},
            "no final answer.*--metric",
        ),
        (["1.1", "1.10", "1.2", "1.3"], {}, "--metric number or --metric exact"),
        ([{"text": ["a"], "answer_start": [3]}], {}, r"--target label\.text"),
        (["<think>yes", "no"], {"metric": "number"}, "cannot read the target.*--metric"),
        (["a", "Answer: a?"], {"metric": "label"}, "row 2 does not score full marks"),
        (["cash", "credit card"], {"extract": r"Answer: (\w+)"}, "--extract.*row 2"),
        (["5", "-5"], {"extract": r"(?:x|y) = (\d+)"}, "--extract.*row 2"),
        ([{"team": "a"}], {"extract": "$.team"}, "--extract.*row 1"),
        (["refunds", "traces"], {"tools": tool_calling.TOOLS}, "Did you mean 'refund'.*--metric"),
        (["refund", "cancel"], {"tools": tool_calling.TOOLS}, "row 2: 'cancel'"),
        ([[{"action": "refund", "with": {}}]], {"tools": tool_calling.TOOLS}, "no call.*--metric"),
        ([[{"refunds": {"order": ["a"]}}]], {"tools": tool_calling.TOOLS}, "no call.*--metric"),
        (["refund(order='a')"], {"tools": tool_calling.TOOLS}, "no call.*--metric"),
    ],
)
def test_unscorable_targets_are_rejected_before_any_call(server, targets, options, message):
    with pytest.raises(strop.StropError, match=message):
        strop.evaluate("Answer.", build_target_rows(targets), **server.options, **options)
    assert not server.requests


@pytest.mark.parametrize(
    ("response", "target", "options"),
    [
        ("Answer: credit card", "credit card", {"extract": "Answer: (.*)"}),
        ("Answer: yes", "yes", {"extract": r"(?<=Answer: )\w+"}),
        ("TEAM [BILLING]", "billing", {"extract": r"[(]?TEAM \[(?P<team>(BILL|SHIPP)ING)\]"}),
        ("n = 1000", "1,000", {"extract": r"= (\d+)"}),
        ("#### 12", f"{SOLUTION_TEXT}#### 12", {"extract": r"#### (\d+)"}),
        ("Grade 4", "3.7", {"extract": r"Grade ([45])", "metric": "agreement"}),
    ],
)
def test_extract_matching_target_is_accepted(response, target, options):
    assert evaluate_response(response, [target], **options).score == 1


ACCEPTED_PORTS = [{"get_tide": {"port": ["P0", "Port 0"]}}]


OPTIONAL_DAYS = [{"get_tide": {"port": ["P0"], "days": [[1, 2], ""]}}]


@pytest.mark.parametrize(
    ("target", "response", "score"),
    [
        ("Refund", build_call("refund", order="a"), 1),
        ("Refund", "I called nothing.", 0),
        ("Get tide", build_call("get_tide"), 1),
        (["refund", "trace"], {"calls": [build_call("trace"), build_call("refund")]}, 1),
        ({"name": "refund"}, build_call("refund", order="a"), 1),
        ([{"tool_name": "trace", "tool_input": {"order": "a"}}], build_call("trace", order="a"), 1),
        ([{"tool_name": "trace", "tool_input": {"order": "a"}}], build_call("trace"), 0.5),
        ({"functionCall": {"name": "trace", "args": {}}}, build_call("trace"), 1),
        ({"toolUse": {"toolUseId": "1", "name": "trace", "input": {}}}, build_call("trace"), 1),
        (ACCEPTED_PORTS, build_call("get_tide", port="P0"), 1),
        (ACCEPTED_PORTS, build_call("get_tide", port="Port 0"), 1),
        (ACCEPTED_PORTS, build_call("get_tide", port="P1"), 0.5),
        (ACCEPTED_PORTS, build_call("get_tide"), 0.5),
        (OPTIONAL_DAYS, build_call("get_tide", port="P0"), 1),
        (OPTIONAL_DAYS, build_call("get_tide", port="P0", days=[1, 2]), 1),
        (OPTIONAL_DAYS, build_call("get_tide", port="P0", days=[3]), 0.75),
        ({"get_tide": {"days": [1, 2]}}, build_call("get_tide", days=[1, 2]), 1),
        ({"get_tide": {"port": "P0"}}, build_call("get_tide", port="P0"), 1),
        (
            {"get_tide": {"filter": [{"kind": ["high", "peak"], "unit": ["", "m"]}]}},
            build_call("get_tide", filter={"kind": "peak"}),
            1,
        ),
    ],
)
def test_tool_call_target_shapes_are_scored(target, response, score):
    result = evaluate_response(response, [target], tools=TIDE_TOOLS)
    assert (result.metric, result.score) == ("tool-calls", score)


def test_no_call_targets_are_recognized_among_tool_names():
    assert (
        evaluate_response(
            "Hello.", ["refund", "none", "no_call", "How are you?"], tools=tool_calling.TOOLS
        ).score
        == 0.75
    )


def test_near_zero_score_is_explained_with_two_examples():
    events = []
    evaluate_response("It is spam.", ["spam", "spam", "ham"], on_event=events.append)
    [warning] = [event["text"] for event in events if event["kind"] == "warning"]
    _, first, second = warning.splitlines()
    assert "input 'row 0', response 'It is spam.', target 'spam'" in first
    assert "target 'ham'. It scores 0. The reply must equal" in second
