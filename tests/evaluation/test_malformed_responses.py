"""A malformed response fails one example, and an example with no grade is missing data."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import strop
from tests.fakes import ticket_routing, tool_calling
from tests.fakes.http_server import build_completion

PROMPTS = {"answer": "Answer.\n{{text}}"}
DEPTHS = (900, 20_000, 90_000)
MALFORMED_RESPONSES = [
    "9" * 5000,
    "1e300",
    f"{'9' * 400}/{'9' * 400}",
    '{"a": 1e999, "b": NaN}',
    f'{{"a": {"9" * 5000}}}',
    '{"a": "\\ud800"}',
    '["\\ud800"]',
    '{"calls": 7}',
    '{"name": "refund", "arguments": [1]}',
    '{"name": "refund", "arguments": {"\\ud800": 1}}',
    *(f'{{"a": {"[" * depth}{"]" * depth}}}' for depth in DEPTHS),
    *("[" * depth + "]" * depth for depth in DEPTHS),
    *(f'{{"name": "refund", "arguments": {{"order": {"[" * d}{"]" * d}}}}}' for d in DEPTHS),
]


def build_rows(count, target="yes"):
    return [{"text": f"row {n}", "label": target} for n in range(count)]


def parse_row_index(messages):
    return int(re.findall(r"row (\d+)", messages[-1]["content"])[-1])


def generate_json_response(messages):
    """Row 0, the first, gets a response that is not JSON."""
    return '{"answer": "yes"}' if parse_row_index(messages) else "Sorry."


def parse_answer(row, run):
    return json.loads(run.call("answer"))["answer"]


async def parse_answer_async(row, run):
    return json.loads(await run.call("answer"))["answer"]


def parse_answer_from_external_client(row, run):
    return json.loads(generate_json_response(run.prompt("answer").messages(row)))["answer"]


def list_warnings(events):
    return [event["text"] for event in events if event["kind"] == "warning"]


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ('{"a": 7}', {"metric": "json"}),
        ('["x"]', {"metric": "set"}),
        ("3", {"metric": "number"}),
        ("3", {"metric": "mae"}),
        ("3", {"metric": "kappa"}),
        ("3", {"extract": "$.a"}),
        (
            json.dumps({"name": "refund", "arguments": {"order": "a"}}),
            {"tools": tool_calling.TOOLS},
        ),
    ],
)
def test_malformed_response_fails_one_example(target, options):
    responses = [target, *MALFORMED_RESPONSES]
    result = strop.evaluate(
        "Answer.",
        build_rows(len(responses), target),
        student=lambda messages: responses[parse_row_index(messages)],
        rows="rows.jsonl",
        **options,
    )
    assert result.n == len(responses)
    assert all(abs(row.score) <= 3 for row in result.rows)
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize("is_agent", [False, True])
def test_malformed_responses_do_not_abort_search(optimize, is_agent):
    def return_malformed_output(messages, tools=()):
        if messages[-1]["role"] == "tool":
            return "Done."
        return MALFORMED_RESPONSES[parse_row_index(messages) % len(MALFORMED_RESPONSES)]

    options = {"program": tool_calling.run_agent, "tools": tool_calling.TOOLS} if is_agent else {}
    prompt, target = ({"agent": PROMPTS["answer"]}, "refund") if is_agent else ("?", '{"a": 7}')
    result = optimize(
        prompt, build_rows(45, target), student=return_malformed_output, rounds=1, **options
    )
    assert (result.shipped, result.test.fixed) == ("original", 0)


@pytest.mark.parametrize("program", [None, parse_answer])
def test_response_truncated_by_automatic_limit_is_missing(server, program):
    def build_response(body):
        if parse_row_index(body["messages"]):
            return build_completion('{"answer": "yes"}' if program else "yes")
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        return build_completion("well " * limit, "length", (40, limit))

    server.generate_response = build_response
    prompt, options = PROMPTS if program else "Answer.", {"program": program, **server.options}
    result = strop.evaluate(prompt, build_rows(4), budget="$5", **options)
    assert (result.score, result.n, result.missing) == (1, 3, 1)
    limited_result = strop.evaluate(prompt, build_rows(4), max_tokens=50, **options)
    assert (limited_result.score, limited_result.missing) == (0.75, 0)


@pytest.mark.parametrize("use_executor", [False, True])
@pytest.mark.parametrize(
    "program", [parse_answer, parse_answer_async, parse_answer_from_external_client]
)
def test_program_parser_error_fails_one_example(program, use_executor):
    events, student = (
        [],
        None if program is parse_answer_from_external_client else generate_json_response,
    )
    with ThreadPoolExecutor(2) as pool:
        options = {"student": student, "executor": pool if use_executor else None}
        result = strop.evaluate(
            PROMPTS, build_rows(4), program=program, on_event=events.append, **options
        )
    assert [row.score for row in result.rows] == [0, 1, 1, 1]
    assert "JSONDecodeError" in result.rows[0].feedback
    assert "On 1 of 4 rows the response caused an exception" in list_warnings(events)[0]


def test_program_that_always_raises_stops_early(server):
    server.model = lambda messages: "Sorry."
    with pytest.raises(strop.StropError, match="on row 1, raised JSONDecodeError") as caught:
        strop.evaluate(
            PROMPTS, build_rows(200), program=parse_answer, concurrency=4, **server.options
        )
    assert isinstance(caught.value.__cause__, json.JSONDecodeError)
    assert len(server.requests) < 40


@pytest.mark.parametrize("student", [None, generate_json_response])
def test_connection_error_in_program_is_not_scored(student):
    def raise_connection_error(row, run):
        run.call("answer") if student else run.prompt("answer")
        if row["text"] == "row 2":
            raise ValueError("No data.") from ConnectionError()
        return "yes"

    with pytest.raises(strop.StropError, match="on row 3, raised ValueError"):
        strop.evaluate(PROMPTS, build_rows(4), program=raise_connection_error, student=student)


def test_step_limit_fails_one_example():
    def retry_call_indefinitely(row, run):
        while run.call("answer") == "Sorry.":
            pass
        return "yes"

    result = strop.evaluate(
        PROMPTS, build_rows(2), program=retry_call_indefinitely, student=generate_json_response
    )
    assert [row.score for row in result.rows] == [0, 1]


def test_unknown_stage_name_fails_one_example():
    def call_chosen_stage(row, run):
        return run.call(run.call("answer"))

    def choose_stage(messages):
        return "answer" if parse_row_index(messages) else "other"

    result = strop.evaluate(
        PROMPTS, build_rows(2, "answer"), program=call_chosen_stage, student=choose_stage
    )
    assert [row.score for row in result.rows] == [0, 1]


def test_metric_function_parser_error_fails_one_example():
    def score_output(output, row):
        return json.loads(output)["answer"] == row["label"]

    result = strop.evaluate(
        "Answer.", build_rows(4), student=generate_json_response, metric=score_output
    )
    assert [row.score for row in result.rows] == [0, 1, 1, 1]


def test_metric_error_independent_of_output_stops_run():
    def score_output(output, row):
        return {"row 0": 1, "row 1": 1}[row["text"]]

    with pytest.raises(strop.StropError, match="on row 3, raised KeyError"):
        strop.evaluate("Answer.", build_rows(3), student=str, metric=score_output, concurrency=1)


@pytest.mark.parametrize("failure", ["content_filter", "stop"])
def test_ungraded_examples_are_excluded_and_counted(server, failure):
    def build_response(body):
        is_ungraded = "voucher" in ticket_routing.join_messages(body["messages"])
        return build_completion("", failure) if is_ungraded else build_completion('{"grade": 4}')

    server.generate_response, events = build_response, []
    options = {
        "student": ticket_routing.route_ticket,
        "teacher": "openai/gpt-4.1-mini",
        "base_url": server.url,
        "metric": "rubric:Is it right?",
    }
    rows = [{"text": row["text"]} for row in ticket_routing.generate_tickets(9)]
    result = strop.evaluate("Route.", rows, on_event=events.append, **options)
    assert (result.score, result.n, result.missing) == (1, 6, 3)
    assert [row.score for row in result.rows] == [1, 1, None] * 3
    assert list_warnings(events) == [
        "3 of 9 rows are excluded from the score, because the judge gave no grade."
    ]
    diagnosis = strop.diagnose("Route.", rows, **options)
    assert (diagnosis.score, diagnosis.n, diagnosis.missing, diagnosis.slices) == (1, 6, 3, [])


def test_ungraded_examples_are_not_sent_to_teacher_as_errors(optimize):
    def grade_output(messages):
        request = ticket_routing.join_messages(messages)
        if "parcel" in request:
            return "I cannot grade this."
        return json.dumps({"grade": 4 if "<response>billing" in request else 0})

    teacher, rows = (
        ticket_routing.build_patch_teacher([ticket_routing.RULE]),
        [{"text": r["text"]} for r in ticket_routing.generate_tickets(60)],
    )
    optimize(
        data=rows, teacher=teacher, judge=grade_output, metric="rubric:Is the team right?", rounds=1
    )
    # The list of training inputs has every kind of row. The cases with outputs must not.
    case_topics = re.findall(
        r"(?<!^- )(parcel|voucher) [\w ]+ t\d+x", teacher.asked[0], re.MULTILINE
    )
    assert set(case_topics) == {"voucher"}


@pytest.mark.parametrize("command", [strop.evaluate, strop.diagnose, strop.optimize, strop.plan])
def test_criteria_metric_requires_judge_or_teacher(server, command):
    with pytest.raises(strop.StropError, match="--judge MODEL"):
        command(
            "Route.",
            ticket_routing.generate_tickets(3),
            metric="rubric:Is it right?",
            **server.options,
        )
    assert not server.requests


def test_self_scored_program_requires_no_output():
    def compute_score_without_output(row, run):
        run.prompt("answer")
        run.score(row["text"] != "row 0")

    events = []
    result = strop.evaluate(
        PROMPTS,
        build_rows(4),
        program=compute_score_without_output,
        metric="program",
        on_event=events.append,
    )
    assert (result.score, list_warnings(events)) == (0.75, [])
