"""`strop generate`."""

import json
from pathlib import Path

import pytest

import strop
from strop.storage.run_directory import RunDirectory
from tests.fakes.labeling import LABELS, LabelingTeacher, find_exemplars
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    find_requested_fields,
    generate_tickets,
    route_ticket,
)


def test_verdict_on_generated_file_includes_provenance(cli, server, optimize):
    server.model = LabelingTeacher().generate_response
    Path("prompt.txt").write_text(PROMPT)
    flags = ["--teacher", "openai/m", "--base-url", server.url, "--out", "cases.csv"]
    output = cli("generate", "--prompt-file", "prompt.txt", "--count", 90, *flags).output
    assert "90 generated inputs, 90 model-labelled" in output
    assert len(server.requests) <= 8
    result = optimize(data="cases.csv", budget=200)
    assert (result.verdict, RULE in result.prompt.text) == ("improved", True)
    assert result.test.model_labels == result.test.generated_inputs == result.test.n
    assert "agreement with a model" in result.next
    assert "generated inputs" in result.next


def test_rows_cover_dimensions_and_boundaries():
    result = strop.generate(PROMPT, count=8, teacher=LabelingTeacher())
    assert {row["text"].split()[0] for row in result.rows} == {"invoice", "parcel", "voucher"}
    assert [list(row.values())[1:] for row in result.rows] == [
        [LABELS[row["text"].split()[0]], "model", "generated", ""] for row in result.rows
    ]
    assert (result.n, result.complete, result.student_errors) == (8, True, None)


@pytest.mark.parametrize(
    ("prompt", "inputs"),
    [
        ("Compare {{first}} with {{second}}.", ["first", "second"]),
        ('Route {ticket}. Reply as {"team": "x"}.', ["ticket"]),
        ("{% if plan %}{{ plan }}{% endif %} {{ ticket }}", ["plan", "ticket"]),
        ([{"role": "system", "content": "You work for {{shop}}."}], ["shop", "text"]),
    ],
)
def test_columns_are_the_prompts_inputs(prompt, inputs):
    result = strop.generate(prompt, count=2, teacher=LabelingTeacher())
    assert sorted(result.inputs) == inputs
    assert list(result.rows[0])[: len(inputs)] == result.inputs


def test_second_half_is_generated_from_student_errors():
    teacher = LabelingTeacher()
    result = strop.generate(PROMPT, count=40, teacher=teacher, student=route_ticket, budget=12)
    assert (result.n, result.usage.student.calls, result.student_errors) == (40, 12, 6)
    first, second = teacher.list_requests("cases")
    assert "<hard>" not in first
    assert second.count("<hard>") == second.count("<hard>voucher") == 6


def test_near_duplicates_of_each_other_and_of_examples_are_dropped():
    real = "the courier left my parcel outside in the rain for three whole days"
    texts = ["My invoice 1001 is wrong again today", "my invoice 2002 is wrong again today!"]
    texts += [f"{real} again", "Hi", "hi!"]
    teacher = LabelingTeacher()

    def repeat_cases(messages):
        if "cases" in find_requested_fields(messages):
            return json.dumps({"cases": [{"text": text} for text in texts]})
        return teacher.generate_response(messages)

    with pytest.warns(UserWarning, match="Generated 2 of 5 inputs"):
        result = strop.generate(PROMPT, count=5, teacher=repeat_cases, examples=[{"text": real}])
    assert [row["text"] for row in result.rows] == [texts[0], "Hi"]


def test_teacher_that_cannot_write_lists_writes_one_input_per_request():
    teacher, numbers = LabelingTeacher(), iter(range(100))

    async def generate_single_case(messages):
        if (fields := find_requested_fields(messages)) == ["text"]:
            return f"text: parcel t{next(numbers)}x"
        return teacher.generate_response(messages) if "conventions" in fields else "Sorry."

    assert strop.generate(PROMPT, count=5, teacher=generate_single_case).complete


def test_examples_that_the_teacher_read_are_never_tested(optimize):
    teacher, examples = LabelingTeacher(), generate_tickets(30)
    result = strop.generate(PROMPT, count=4, teacher=teacher, examples=examples, note="Be rude.")
    seeds = {text for request in teacher.requests for text in find_exemplars(request)}
    assert len(seeds) == result.examples == 16
    assert all("Be rude." in request for request in teacher.requests)
    splits = RunDirectory(optimize(data=examples, budget=100).run).read_splits()
    assert seeds.isdisjoint(example.text for example in splits.test)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "count must be"),
        ({"examples": "real.csv", "out": "real.csv"}, "is the examples file"),
        ({"metric": "exakt"}, "Unknown metric"),
        ({"teacher": None}, "--teacher"),
    ],
)
def test_invalid_input_fails_before_any_call(options, message):
    Path("real.csv").write_text("text\nparcel\n")
    teacher = LabelingTeacher()
    with pytest.raises(strop.StropError, match=message):
        strop.generate(PROMPT, **{"teacher": teacher, **options})
    assert not teacher.requests
