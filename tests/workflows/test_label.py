"""`strop label`."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import strop
from strop.datasets.formats.formula_escape import escape_formula, unescape_formula
from strop.datasets.reader import read_table
from strop.storage.run_directory import RunDirectory
from strop.tasks.labeling.votes import Label, count_missing_votes, select_label
from tests.fakes.http_server import build_completion
from tests.fakes.labeling import LABELS, QUESTION, LabelingTeacher, find_exemplars, hide_labels
from tests.fakes.ticket_routing import PROMPT, generate_tickets, route_ticket, write_csv

TICKETS = generate_tickets(300)


def label_vouchers_inconsistently(text, vote_index, request):
    is_unsure = "voucher" in text and "Vouchers are billing." not in request
    return "shipping" if is_unsure and vote_index == 1 else LABELS[text.split()[0]]


def test_rows_are_labelled_twice_in_large_batches_and_cells_are_preserved():
    teacher = LabelingTeacher()
    result = strop.label(PROMPT, hide_labels(TICKETS, 16), teacher=teacher)
    sources = ["human"] * 16 + ["model"] * 284
    assert result.rows == [
        row | {"label_source": source, "input_source": "real", "label_disagreement": ""}
        for row, source in zip(TICKETS, sources, strict=True)
    ]
    assert (result.labeled, result.complete, result.usage.teacher.calls) == (284, True, 8)
    assert set(find_exemplars(teacher.requests[0])) == {row["text"] for row in TICKETS[:16]}


def test_disagreement_marks_row_and_note_resolves_it():
    data = hide_labels(TICKETS[:12], 2)
    result = strop.label(
        PROMPT, data, teacher=LabelingTeacher(label_vouchers_inconsistently), out="first.jsonl"
    )
    assert [(row["label"], row["label_disagreement"]) for row in result.rows] == [
        (row["label"], "shipping" * ("voucher" in row["text"])) for row in TICKETS[:12]
    ]
    assert result.questions == [{"question": QUESTION, "rows": [3]}]
    teacher = LabelingTeacher(label_vouchers_inconsistently)
    result = strop.label(PROMPT, "first.jsonl", teacher=teacher, note="Vouchers are billing.")
    assert (result.labeled, result.disagreements, result.questions) == (10, 0, [])
    assert not any(row["label_disagreement"] for row in result.rows)


@pytest.mark.parametrize(
    ("votes", "missing_count", "label"),
    [
        ("a", 1, Label("a")),
        ("aa", 0, Label("a")),
        ("ab", 1, Label("a", "b", has_majority=False)),
        ("abb", 0, Label("b", "a")),
        ("abc", 0, Label("a", "b", has_majority=False)),
    ],
)
def test_third_vote_breaks_tie(votes, missing_count, label):
    assert (count_missing_votes(votes, 2), select_label(votes)) == (missing_count, label)


@pytest.mark.parametrize(
    ("answers", "call_count"),
    [
        (['{"a": 1, "b": "X"}', '{"b":"x","a":1}'], 2),
        (["Billing", "billing."], 2),
        (["one way to say it " * 4, "another way to say it " * 4], 2),
    ],
)
def test_equivalent_label_variants_are_not_disagreement(answers, call_count):
    teacher = LabelingTeacher(lambda _, index, __: answers[index])
    result = strop.label("Answer.", [{"text": "a"}, {"text": "b"}], teacher=teacher)
    assert (result.disagreements, len(teacher.requests)) == (0, call_count)


@pytest.mark.parametrize("label", [1, True, {"time": "7pm"}])
def test_model_label_has_the_type_of_human_labels(label):
    data = [{"text": "a", "label": label}, {"text": "b", "label": None}]
    result = strop.label("Answer.", data, teacher=LabelingTeacher(lambda *_: label))
    assert [row["label"] for row in result.rows] == [label, label]


def test_label_outside_closed_set_is_not_written():
    teacher = LabelingTeacher(lambda text, *_: "other" if "t20x" in text else "billing")
    with pytest.warns(UserWarning, match="Labelled 13 of 14 rows"):
        result = strop.label(PROMPT, hide_labels(TICKETS[:30], 16), teacher=teacher)
    assert [result.rows[20][name] for name in ("label", "label_source")] == ["", ""]


@pytest.mark.parametrize(
    ("row", "target"),
    [
        ({}, "label"),
        ({"region": "north"}, "label"),
        ({"region": "north", "team": ""}, "team"),
        ({"label_source": "", "input_source": "generated"}, "label"),
    ],
)
def test_target_is_the_incomplete_column_or_a_new_one(row, target):
    data = [{"text": ticket["text"], **row} for ticket in TICKETS[:6]]
    result = strop.label(PROMPT, data, teacher=LabelingTeacher())
    assert (result.inputs, result.target) == (["text"], target)
    assert result.rows[0]["input_source"] == row.get("input_source", "real")


def test_logged_output_is_never_the_target_or_shown_to_the_teacher():
    data = [{"input": row["text"], "logged_output": "wrong", "user": ""} for row in TICKETS[:6]]
    with pytest.raises(strop.StropError, match="has logged outputs"):
        strop.evaluate(PROMPT, data, student=route_ticket)
    teacher = LabelingTeacher()
    assert strop.label(PROMPT, data, teacher=teacher).target == "label"
    assert not any("wrong\n" in request or "wrong<" in request for request in teacher.requests)


def test_teacher_that_cannot_label_batches_runs_the_prompt():
    with pytest.warns(UserWarning, match="runs the prompt on each row"):
        result = strop.label(PROMPT, hide_labels(TICKETS[:30], 3), teacher=route_ticket)
    assert [row["label"] for row in result.rows[3:6]] == ["billing", "shipping", "shipping"]
    assert result.labeled == 27


@pytest.mark.filterwarnings("ignore:The teacher labelled no batch")
def test_constant_response_is_rejected_as_label():
    with pytest.raises(strop.StropError, match="No row got a label"):
        strop.label(PROMPT, hide_labels(TICKETS, 0), teacher=lambda _: "{}", out="out.csv")
    assert not Path("out.csv").exists()


@given(st.text("'=+-@ \t1a"))
def test_formula_escape_is_reversible(text):
    assert unescape_formula(escape_formula(text)) == text


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
def test_output_round_trips(out):
    texts = ["=1+1", "'=1+1", "@a", "-3", "007", 'a;b,"c"\nd', "é"]
    result = strop.label(PROMPT, [{"text": t} for t in texts], teacher=LabelingTeacher(), out=out)
    table = read_table(out, "utf-8", (), pytest.fail)
    assert [row["text"] for _, row in table.rows] == texts
    assert [{n: cell or "" for n, cell in row.items()} for _, row in table.rows] == result.rows
    if out == "out.csv":
        cells = [row[0] for row in csv.reader(Path(out).read_text("utf-8-sig").splitlines())]
        assert cells[1:5] == ["'=1+1", "''=1+1", "'@a", "-3"]


@pytest.mark.parametrize(
    ("labeled_count", "out", "message"),
    [
        (5, "data.csv", "is the data file"),
        (5, "out.txt", "ends in .csv"),
        (5, "corrected.csv", "a person's label in row 2"),
        (20, "out.csv", "Every row has a label"),
    ],
)
def test_invalid_input_fails_before_any_call(labeled_count, out, message):
    write_csv("data.csv", hide_labels(TICKETS[:20], labeled_count))
    write_csv("corrected.csv", [TICKETS[9] | {"label_source": "human"}])
    teacher = LabelingTeacher()
    with pytest.raises(strop.StropError, match=message):
        strop.label(PROMPT, "data.csv", teacher=teacher, out=out)
    assert not teacher.requests


def test_rerun_after_cost_limit_requests_only_the_remaining_rows(cli, server):
    server.model = LabelingTeacher().generate_response
    server.generate_response = lambda body: build_completion(
        server.model(body["messages"]), usage=(1500, 900)
    )
    write_csv("data.csv", hide_labels(TICKETS, 16))
    arguments = ["label", "data.csv", "--prompt", PROMPT, "--out", "out.csv", "--json"]
    arguments += ["--teacher", "openai/m", "--base-url", server.url, "--teacher-price", "1,10"]
    first = cli(*arguments, "--budget", "$0.06").json
    assert 0 < first["labeled"] < 284
    assert (first["complete"], first["usage"]["teacher"]["cost"] <= 0.06) == (False, True)
    assert Path("out.csv").read_text().count('"model"') == first["labeled"]
    assert cli(*arguments).json["labeled"] == 284
    messages = [json.dumps(body["messages"]) for body in server.requests]
    assert len(messages) == len(set(messages)) == 8


@pytest.mark.parametrize("has_ledger", [True, False])
def test_later_run_excludes_labeling_exemplars_from_test_split(optimize, monkeypatch, has_ledger):
    teacher = LabelingTeacher()
    strop.label(PROMPT, hide_labels(TICKETS, 40), teacher=teacher, out="out.csv")
    if not has_ledger:
        monkeypatch.setenv("STROP_PROJECT_DIR", "clone")
    result = optimize(data="out.csv", budget=100)
    test = RunDirectory(result.run).read_splits().test
    assert len(test) == sum(example.has_human_label for example in test) == 20
    assert not any(example.text in request for example in test for request in teacher.requests)
