"""A logged conversation is split into the prompt's values and the target."""

import json

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.data_files import build_messages, record_evaluation, write_json_lines

ROWS, LOGGED_PROMPT = ticket_routing.generate_tickets(12), "You are the old prompt."


EXPECTED_REQUESTS = [
    build_messages(("system", ticket_routing.PROMPT), ("user", row["text"])) for row in ROWS
]


PROMPT = build_messages(("system", ticket_routing.PROMPT), ("user", "{{ticket}}"))


def build_log(row, text="{}", system=LOGGED_PROMPT):
    return build_messages(
        ("system", system), ("user", text.format(row["text"])), ("assistant", row["label"])
    )


LOGS = {
    "OpenAI's fine-tuning": lambda r: {"messages": build_log(r)},
    "with the answer in a column too": lambda r: {"messages": build_log(r), "label": r["label"]},
    "OpenAI's evals": lambda r: {"input": build_log(r)[:2], "ideal": r["label"]},
    "with several ideals": lambda r: {"input": build_log(r)[:2], "ideal": [r["label"], "other"]},
    "with a system message alone": lambda r: {
        "input": build_messages(("system", r["text"])),
        "ideal": r["label"],
    },
    "Anthropic's": lambda r: {
        "system": LOGGED_PROMPT,
        "messages": [
            {**m, "content": [{"type": "text", "text": m["content"]}]} for m in build_log(r)[1:]
        ],
    },
    "Gemini's": lambda r: {
        "systemInstruction": {"parts": [{"text": LOGGED_PROMPT}]},
        "contents": [
            {"role": role, "parts": [{"text": r[key]}]}
            for role, key in (("user", "text"), ("model", "label"))
        ],
    },
    "ShareGPT": lambda r: {
        "id": r["text"][-4:],
        "conversations": [
            {"from": "human", "value": r["text"]},
            {"from": "gpt", "value": r["label"]},
        ],
    },
    "a trace": lambda r: {"input": {"messages": build_log(r)[:2]}, "output": build_log(r)[2]},
}


@pytest.mark.parametrize("prompt", [ticket_routing.PROMPT, PROMPT], ids=["bare", "placeholder"])
@pytest.mark.parametrize("kind", LOGS)
def test_last_turn_is_target_and_logged_prompt_is_replaced(kind, prompt):
    result = record_evaluation(write_json_lines(map(LOGS[kind], ROWS)), prompt)
    assert (result.score, result.requests) == (pytest.approx(2 / 3), EXPECTED_REQUESTS)


def test_log_in_csv_cell_is_parsed():
    rows = [{"Messages": json.dumps(build_log(row))} for row in ROWS]
    assert (
        record_evaluation(ticket_routing.write_csv("log.csv", rows)).requests == EXPECTED_REQUESTS
    )


def test_earlier_turns_are_sent_as_messages():
    earlier = build_messages(("user", "Hello."), ("assistant", "Hi."))
    log = write_json_lines(
        {"messages": [*build_log(row)[:1], *earlier, *build_log(row)[1:]]} for row in ROWS
    )
    assert record_evaluation(log, PROMPT).requests == [
        [request[0], *earlier, request[1]] for request in EXPECTED_REQUESTS
    ]


def test_placeholder_values_are_recovered_from_rendered_prompt():
    prompt = build_messages(
        ("system", "Route for {{region}}. Be brief."), ("user", "Ticket: {{ticket}}\nTeam:")
    )
    logs = [build_log(r, "Ticket: {}\nTeam:", f"Route for {r['region']}. Be brief.") for r in ROWS]
    assert record_evaluation(
        write_json_lines({"messages": log} for log in logs), prompt
    ).requests == [log[:2] for log in logs]
    with pytest.raises(strop.StropError, match=r"row 1 has no value for \{\{region\}\}"):
        record_evaluation(
            write_json_lines({"messages": build_log(row, "Ticket: {}\nTeam:")} for row in ROWS),
            prompt,
        )


def test_logged_tool_call_becomes_target():
    def build_record(row):
        call = {"name": "route", "arguments": json.dumps({"team": row["label"]})}
        return {
            "messages": [
                build_log(row)[1],
                {"role": "assistant", "tool_calls": [{"function": call}]},
            ]
        }

    def call_tool(messages):
        return json.dumps({"name": "route", "arguments": {"team": "billing"}})

    result = record_evaluation(write_json_lines(map(build_record, ROWS)), student=call_tool)
    assert (result.metric, result.dimensions["arguments"]) == ("json", pytest.approx(2 / 3))


def test_judged_conversation_retains_last_turn():
    rows = [{"messages": build_log(row), "grade": "good"} for row in ROWS]
    [message] = record_evaluation(rows, "Grade this:\n{{messages}}").requests[0]
    assert message["content"].endswith("assistant: billing")
    assert record_evaluation(rows, "Grade it.").requests[0][-1] == {
        "role": "assistant",
        "content": "billing",
    }


def test_chat_log_is_optimized(optimize):
    log = write_json_lines(
        {"messages": build_log(row)} for row in ticket_routing.generate_tickets(90)
    )
    assert optimize(PROMPT, log, budget=200).verdict == "improved"


def test_varying_system_messages_warn():
    rows = [{"messages": build_log(row, system=f"Route for {row['region']}.")} for row in ROWS]
    with pytest.warns(UserWarning, match="system messages differ"):
        record_evaluation(rows)
    with pytest.raises(strop.StropError, match="has the prompt as its system message"):
        record_evaluation(rows, "Route for {{region}}.")


def test_log_without_user_turn_is_skipped():
    rows = [{"messages": build_log(row)} for row in ROWS] + [{"messages": build_log(ROWS[0])[::2]}]
    with pytest.warns(UserWarning, match="skipped row 13"):
        assert record_evaluation(rows).requests == EXPECTED_REQUESTS


@pytest.mark.parametrize("role", ["", None, "usr"])
def test_unknown_role_is_rejected(role):
    with pytest.raises(strop.StropError, match="Unknown role in the data, row 1"):
        record_evaluation([{"messages": build_messages((role, "hi"), ("assistant", "billing"))}])
