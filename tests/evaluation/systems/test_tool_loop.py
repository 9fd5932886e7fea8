import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import strop
from tests.fakes import tool_calling
from tests.fakes.tool_calling import TOOLS, generate_orders

PROMPTS = {"agent": "Help the customer.\n{{text}}"}
OPTIONS = {"student": tool_calling.choose_tool, "tools": TOOLS, "program": tool_calling.run_agent}


def test_search_budgets_every_turn_and_sends_complete_loop_to_teacher(server, optimize):
    server.generate_response = tool_calling.generate_role_response
    options = OPTIONS | server.options | {"teacher": None, "budget": 300}
    result = optimize(PROMPTS, generate_orders(), **options)
    assert result.verdict == "improved"
    assert len(server.student_requests) <= 300
    assert result.test.n == result.events("revised_plan")[0]["rows"]["test"] == 30
    for text in ('"name": "refund"', "LookupError: it has not arrived", "Done: Error", "required"):
        assert text in tool_calling.describe_tools.last_request


@pytest.mark.parametrize("use_executor", [False, True])
@pytest.mark.parametrize("program", [tool_calling.run_agent, tool_calling.run_async_agent])
def test_tool_results_and_errors_return_to_model(server, program, use_executor):
    server.generate_response = tool_calling.generate_role_response
    rows = generate_orders(2)
    with ThreadPoolExecutor(2) as pool:
        options = {"program": program, "executor": pool if use_executor else None}
        result = strop.evaluate(PROMPTS, rows, tools=TOOLS, **options, **server.options)
    assert [row.score for row in result.rows] == [1, 0]
    exchanges = [body["messages"][1:] for body in server.requests if len(body["messages"]) > 1]
    assert all(call["tool_calls"][0]["id"] == answer["tool_call_id"] for call, answer in exchanges)
    assert {answer["content"] for _, answer in exchanges} == {
        '{"refunded": "o0x"}',
        "Error: LookupError: it has not arrived",
    }


def test_async_program_awaits_async_tool():
    tools = copy.deepcopy(TOOLS)
    tools[1]["function"]["description"] = tool_calling.CLUE
    options = OPTIONS | {"program": tool_calling.run_async_agent, "tools": tools}
    tool_outputs = []

    def choose_tool(messages, tools):
        tool_outputs.extend(message["content"] for message in messages if message["role"] == "tool")
        return tool_calling.choose_tool(messages, tools)

    result = strop.evaluate(PROMPTS, generate_orders(2)[1:], **options | {"student": choose_tool})
    assert (result.score, tool_outputs) == (1, ["in the van"])


def test_slice_identifies_failing_tool():
    rows = [
        {**row, "text": row["text"].split(" ", 1)[1].replace("order", "an order")}
        for row in generate_orders(60)
    ]
    [worst_slice, *_] = strop.diagnose(PROMPTS, rows, **OPTIONS).slices
    assert (worst_slice.rule, worst_slice.error_rate) == ("refund gives an error", 1)


def test_tool_runs_once_across_program_restarts(monkeypatch):
    orders = []
    monkeypatch.setitem(tool_calling.FUNCTIONS, "refund", lambda order: orders.append(order))
    with ThreadPoolExecutor(2) as pool:
        strop.evaluate(PROMPTS, generate_orders(6), executor=pool, **OPTIONS)
    assert sorted(orders) == [f"o{index}x" for index in range(6)]


def test_call_selects_tools_and_preserves_candidate_descriptions():
    sent_descriptions, stale_tool = [], copy.deepcopy(TOOLS[1])
    stale_tool["function"]["description"] = "An old copy."

    def call_model_with_each_tool_selection(row, run):
        return [run.call("agent", tools=tools) for tools in (["refund"], [stale_tool], False)]

    def record_tools(messages, tools=()):
        sent_descriptions.append([tool["function"]["description"] for tool in tools])
        return "Hello."

    options = {
        "program": call_model_with_each_tool_selection,
        "student": record_tools,
        "tools": TOOLS,
    }
    strop.evaluate(PROMPTS, generate_orders(1), **options)
    assert sent_descriptions == [["Money."], ["Looks."], []]
