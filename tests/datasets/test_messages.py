"""Logged messages in each dialect are translated, and any other message shape is refused."""

import json

import pandas as pd
import pytest

from tests.fakes import ticket_routing
from tests.fakes.data_files import (
    assert_input_rejected,
    evaluate_constant_output,
)

PROMPT = ticket_routing.PROMPT
QUESTION, RESULT = "When is high tide?", '{"time": "9:30"}'


FIRST, LAST = {"port": "Leith"}, {"port": "Oban"}


TOOLS = [{"name": "get_tide", "description": "Tides.", "parameters": {"type": "object"}}]


def build_call(call_id, arguments):
    function = {"name": "get_tide", "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def build_langchain_message(class_name, **fields):
    path = ["langchain", "schema", "messages", class_name]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


def build_openinference_turn(call_id, arguments):
    call = {"tool_call.id": call_id, "tool_call.function.name": "get_tide"}
    call["tool_call.function.arguments"] = json.dumps(arguments)
    return {"message.role": "assistant", "message.tool_calls": [call]}


# A question, a call, its result, and the call that is the target.
TOOL_LOGS = {
    "Chat Completions": [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": None, "tool_calls": [build_call("c1", FIRST)]},
        {"role": "tool", "tool_call_id": "c1", "content": RESULT},
        {"role": "assistant", "tool_calls": [build_call("c2", LAST)]},
    ],
    "function_call": [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "function_call": build_call("", FIRST)["function"]},
        {"role": "function", "name": "get_tide", "content": RESULT},
        {"role": "assistant", "function_call": build_call("", LAST)["function"]},
    ],
    "Responses": [
        {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c1", **build_call("", FIRST)["function"]},
        {"type": "function_call_output", "call_id": "c1", "output": RESULT},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "."}]},
        {"type": "function_call", "call_id": "c2", **build_call("", LAST)["function"]},
    ],
    "Anthropic": [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "s"},
            {"type": "tool_use", "id": "c1", "name": "get_tide", "input": FIRST},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": [
                {"type": "text", "text": RESULT},
            ]},
        ]},
        {"role": "assistant", "content": [
            {"type": "text", "text": "Let me check."},
            {"type": "tool_use", "id": "c2", "name": "get_tide", "input": LAST},
        ]},
    ],
    "Bedrock": [
        {"role": "user", "content": [{"text": QUESTION}]},
        {"role": "assistant", "content": [
            {"toolUse": {"toolUseId": "c1", "name": "get_tide", "input": FIRST}},
        ]},
        {"role": "user", "content": [
            {"toolResult": {"toolUseId": "c1", "content": [{"json": json.loads(RESULT)}]}},
        ]},
        {"role": "assistant", "content": [
            {"toolUse": {"toolUseId": "c2", "name": "get_tide", "input": LAST}},
        ]},
    ],
    "Gemini": [
        {"parts": [{"text": QUESTION}]},
        {"role": "model", "parts": [
            {"text": "Hm.", "thought": True},
            {"functionCall": {"name": "get_tide", "args": FIRST}, "thoughtSignature": "s"},
        ]},
        {"role": "user", "parts": [
            {"functionResponse": {"name": "get_tide", "response": json.loads(RESULT)}},
        ]},
        {"role": "model", "parts": [
            {"text": None, "function_call": {"name": "get_tide", "args": LAST}},
        ]},
    ],
    "OpenTelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
        {"role": "assistant", "parts": [
            {"type": "reasoning", "content": "Hm."},
            {"type": "tool_call", "id": "c1", "name": "get_tide", "arguments": FIRST},
        ]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}]},
        {"role": "assistant", "parts": [
            {"type": "tool_call", "id": "c2", "name": "get_tide", "arguments": LAST},
        ]},
    ],
    "OpenInference": [
        {"message": {"role": "user", "contents": [
            {"message_content": {"type": "text", "text": QUESTION}},
        ]}},
        build_openinference_turn("c1", FIRST),
        {"message.role": "tool", "message.tool_call_id": "c1", "message.content": RESULT},
        build_openinference_turn("c2", LAST),
    ],
    "LangChain": [[
        build_langchain_message("HumanMessage", content=QUESTION),
        build_langchain_message(
            "AIMessage",
            content=[{"type": "tool_use", "id": "c1", "name": "get_tide", "input": FIRST}],
            tool_calls=[{"id": "c1", "name": "get_tide", "args": FIRST}],
        ),
        {"type": "tool", "data": {"content": RESULT, "tool_call_id": "c1"}},
        {"type": "ai", "content": "", "additional_kwargs": {
            "tool_calls": [build_call("c2", LAST)],
        }},
    ]],
    "ShareGPT": [
        {"from": "human", "value": QUESTION},
        {"from": "function_call", "value": json.dumps({"name": "get_tide", "arguments": FIRST})},
        {"from": "observation", "value": RESULT},
        {"from": "function_call", "value": json.dumps({"name": "get_tide", "arguments": LAST})},
    ],
}  # fmt: skip


@pytest.mark.parametrize("dialect", TOOL_LOGS)
def test_tool_history_is_translated_and_last_call_is_target(dialect):
    output = json.dumps({"name": "get_tide", "arguments": LAST})
    score, [request] = evaluate_constant_output([{"log": TOOL_LOGS[dialect]}], output)
    call_id = request[-1]["tool_call_id"]
    assert call_id == "c1" or (call_id and "c1" not in json.dumps(TOOL_LOGS[dialect]))
    assert score == 1
    assert request == [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": None, "tool_calls": [build_call(call_id, FIRST)]},
        {"role": "tool", "content": RESULT, "tool_call_id": call_id},
    ]


def test_parallel_results_without_ids_are_paired_by_tool_name():
    calls = [{"functionCall": {"name": name}} for name in ("a", "b")]
    results = [{"functionResponse": {"name": name, "response": name}} for name in ("b", "a")]
    log = [{"role": "model", "parts": calls}, {"role": "user", "parts": [*results, {"text": "?"}]}]
    _, [[_, turn, *tool_messages, last]] = evaluate_constant_output(
        [{"log": log, "label": "x"}], "x"
    )
    ids = {call["function"]["name"]: call["id"] for call in turn["tool_calls"]}
    assert {message["content"]: message["tool_call_id"] for message in tool_messages} == ids
    assert (len(set(ids.values())), last) == (2, {"role": "user", "content": "?"})


REQUEST_MESSAGES = [
    {"role": "system", "content": "The old prompt."},
    {"role": "user", "content": QUESTION},
]


ANSWER = {"role": "assistant", "content": "noon"}


GEMINI_ANSWER = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "noon"}]}


def convert_to_openinference(messages):
    return [{f"message.{key}": value for key, value in message.items()} for message in messages]


def convert_to_opentelemetry(messages):
    return [
        {"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in messages
    ]


TRACES = {
    "outer list": {"messages": [[*REQUEST_MESSAGES, ANSWER]]},
    "outer list and target": {"input": [REQUEST_MESSAGES], "ideal": "noon"},
    "Gemini thought": {"contents": [{"role": "user", "parts": [QUESTION]}, GEMINI_ANSWER]},
    "Gemini response": {
        "request": REQUEST_MESSAGES,
        "response": {"candidates": [{"content": GEMINI_ANSWER}]},
    },
    "completion": {
        "input": {"messages": REQUEST_MESSAGES},
        "output": {"choices": [{"message": ANSWER}]},
    },
    "content blocks": {
        "input": [{"type": "text", "text": QUESTION}],
        "output": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "noon"}],
    },
    "logged output and target": {
        "input": REQUEST_MESSAGES,
        "output": [{"role": "assistant", "content": "dawn"}],
        "expected_answer": "noon",
    },
    "OpenTelemetry": {
        "gen_ai.system": "openai",
        "gen_ai.system_instructions": [{"type": "text", "content": "The old prompt."}],
        "gen_ai.input.messages": convert_to_opentelemetry(REQUEST_MESSAGES[1:]),
        "gen_ai.output.messages": convert_to_opentelemetry([ANSWER]),
    },
    "Phoenix": {
        "name": "ChatCompletion",
        "attributes.input.value": json.dumps({"messages": REQUEST_MESSAGES}),
        "attributes.output.value": json.dumps({"choices": [{"message": ANSWER}]}),
        "attributes.llm.input_messages": convert_to_openinference(REQUEST_MESSAGES),
        "attributes.llm.output_messages": convert_to_openinference([ANSWER]),
    },
    "LangSmith run": {
        "inputs": {"messages": [[build_langchain_message("HumanMessage", content=QUESTION)]]},
        "outputs": {
            "generations": [[{"message": build_langchain_message("AIMessage", content="noon")}]]
        },
    },
    "LangSmith chat example": {
        "inputs": {"input": [{"type": "human", "data": {"content": QUESTION}}]},
        "outputs": {"output": {"type": "ai", "data": {"content": "noon"}}},
    },
    "LangSmith example": {"inputs": {"question": QUESTION}, "outputs": {"answer": "noon"}},
}


@pytest.mark.parametrize("file_format", ["records", "pandas CSV"])
@pytest.mark.parametrize("trace", TRACES)
def test_trace_input_is_sent_and_output_is_target(trace, file_format):
    data = [TRACES[trace]]
    target = "logged_output" if trace in ("OpenTelemetry", "Phoenix", "LangSmith run") else None
    if file_format == "pandas CSV":
        pd.DataFrame(data).to_csv(data := "traces.csv", index=False)
    expected = [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTION}]
    assert evaluate_constant_output(data, "noon", target=target) == (1, [expected])


def test_quoted_conversation_is_translated():
    rows = [{"log": convert_to_openinference([REQUEST_MESSAGES[1], ANSWER]), "grade": "good"}]
    _, [[message]] = evaluate_constant_output(rows, "good", "Grade this:\n{{log}}")
    assert message["content"] == f"Grade this:\nuser: {QUESTION}\nassistant: noon"


UNSUPPORTED = {
    "audio": [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}],
    "document": [{"role": "user", "parts": [{"inlineData": {"mimeType": "a/pdf", "data": "x"}}]}],
    "audio response": [{"role": "assistant", "content": None, "audio": {"id": "a"}}],
    "media in tool result": [
        {"role": "user", "parts": [{"functionResponse": {"id": "c", "name": "a", "parts": [{}]}}]}
    ],
    "AI SDK call": [{"role": "assistant", "content": [{"type": "tool-call", "toolName": "a"}]}],
    "speaker and text": [{"speaker": "user", "text": "Hi"}],
    "role and message": [{"role": "USER", "message": "Hi"}],
    "pydantic-ai": [{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi"}]}],
    "two conversations": [REQUEST_MESSAGES, REQUEST_MESSAGES],
    "inside an object": {"question": "Hi", "history": REQUEST_MESSAGES},
    "stray item": [*REQUEST_MESSAGES, 3],
    "result with no call": [{"role": "function", "name": "a", "content": "1"}],
    "repr": "[HumanMessage(content='Hi')]",
    "truncated JSON": json.dumps(REQUEST_MESSAGES)[:-9],
}


@pytest.mark.parametrize(
    ("first_cell", "prompt"),
    [(QUESTION, PROMPT), (REQUEST_MESSAGES, PROMPT), (REQUEST_MESSAGES, "Grade this: {{input}}")],
    ids=["after text", "after messages", "quoted"],
)
@pytest.mark.parametrize("shape", UNSUPPORTED)
def test_unsupported_message_shape_is_rejected_in_any_row(shape, first_cell, prompt):
    rows = [{"input": cell, "label": "a"} for cell in (first_cell, UNSUPPORTED[shape])]
    assert_input_rejected(rows, "row 2, column input: unsupported .* --input", prompt)


def test_unsupported_target_is_rejected_and_unused_column_is_ignored():
    rows = [{"text": QUESTION, "output": UNSUPPORTED["AI SDK call"], "expected": "noon"}]
    assert_input_rejected(rows, "row 1, column output: unsupported", input="text", target="output")
    assert evaluate_constant_output(rows, "noon", input="text")[0] == 1


@pytest.mark.parametrize(
    "turn", [{"speaker": "user", "text": "Hi"}, {"role": "u", "content": "Hi"}]
)
def test_template_loop_receives_untranslated_messages(turn):
    prompt = "{% for turn in log %}{{ turn.text or turn.content }}{% endfor %}"
    _, [[message]] = evaluate_constant_output([{"log": [turn], "label": "a"}], "a", prompt)
    assert message["content"] == "Hi"


def test_object_with_role_field_is_not_translated():
    person = {"name": "Ann", "role": "user"}
    score, [request] = evaluate_constant_output(
        [{"input": person, "label": person}], json.dumps(person)
    )
    assert (score, request[-1]["content"]) == (1, json.dumps(person))


def test_message_like_data_is_accepted_with_json_template_and_metric():
    turns = UNSUPPORTED["speaker and text"]
    rows, prompt = [{"log": turns, "label": turns}], "{{ log | tojson }}"
    score, [[message]] = evaluate_constant_output(rows, json.dumps(turns), prompt, metric="json")
    assert (score, json.loads(message["content"])) == (1, turns)


def test_logged_call_without_tools_option_is_rejected():
    assert_input_rejected(
        [{"messages": TOOL_LOGS["Anthropic"], "tools": TOOLS}], "pass it with --tools"
    )


def test_tool_result_cannot_fill_text_placeholder():
    assert_input_rejected(
        [{"log": TOOL_LOGS["Anthropic"]}], "ends with a tool result", "Ask: {{text}}"
    )


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"role": "user", "content": [{"guardContent": {"text": {"text": "Hi"}}}]}, "Hi"),
        ({"role": "user", "content": [{"citationsContent": {"content": [{"text": "Hi"}]}}]}, "Hi"),
        (
            {
                "role": "user",
                "content": [{"image": {"format": "png", "source": {"bytes": "+/8="}}}],
            },
            [{"type": "image_url", "image_url": {"url": "data:image/png;base64,+/8="}}],
        ),
        (
            {"parts": [{"inline_data": {"mime_type": "image/png", "data": "-_8="}}]},
            [{"type": "image_url", "image_url": {"url": "data:image/png;base64,+/8="}}],
        ),
    ],
    ids=["Bedrock guard", "Bedrock citation", "Bedrock image", "Gemini URL-safe base64"],
)
def test_provider_specific_parts_are_translated(message, expected):
    _, [request] = evaluate_constant_output([{"input": [message], "label": "a"}], "a")
    assert request[-1] == {"role": "user", "content": expected}
