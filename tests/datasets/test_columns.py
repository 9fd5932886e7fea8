"""A column is inferred only where one reading is plausible."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.fakes import ticket_routing
from tests.fakes.data_files import (
    assert_input_rejected,
    build_rows,
    evaluate_scripted_outputs,
)

ROW_COUNT = 12


TEXTS = [f"The parcel with item {n} has not arrived" for n in range(ROW_COUNT)]


JAPANESE = [f"注文した商品{n}がまだ届いていません" for n in range(ROW_COUNT)]


EXPLANATIONS = [f"The customer asks about order {n}, so it is this" for n in range(ROW_COUNT)]


MERCHANTS = ["Tesco", "Shell", "Uber"] * 4


LABELS = ["billing", "shipping", "billing"] * 4


LOGGED = ["billing", "shipping", "shipping"] * 4


DATES = [f"2026-05-{n + 1:02}" for n in range(ROW_COUNT)]


NUMBERS = list(range(100, 100 + ROW_COUNT))


@pytest.mark.parametrize(
    "columns",
    [
        {"content": JAPANESE, "label": LABELS, "reason": EXPLANATIONS},
        {"本文": JAPANESE, "label": LABELS, "理由": EXPLANATIONS},
        {"merchant": MERCHANTS, "category": LABELS, "notes": EXPLANATIONS},
        {"merchant": MERCHANTS, "category": LABELS, "Begründung": EXPLANATIONS},
        {"amount": NUMBERS, "category": LABELS, "detail": EXPLANATIONS},
        {"sku": NUMBERS, "category": LABELS, "notes": EXPLANATIONS},
        {"question": TEXTS, "label": LABELS, "passage": JAPANESE},
        {"question": TEXTS, "answer": list("AB") * 6, "A": NUMBERS, "B": NUMBERS[::-1]},
        {"question": TEXTS, "label": LABELS, "candidates": [["a", str(n)] for n in NUMBERS]},
        {"question": TEXTS, "label": LABELS, "photo": [f"{n}.png" for n in NUMBERS]},
        {"review": TEXTS, "sentiment": LABELS, "aspect": MERCHANTS},
        {"ticket": NUMBERS, "label": LABELS, "merchant": MERCHANTS},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_ambiguous_input_is_rejected(columns):
    assert_input_rejected(build_rows(columns), "Name each with --input")


@pytest.mark.parametrize(
    "columns",
    [
        {"content": JAPANESE, "label": LABELS, "shop": MERCHANTS, "likes": NUMBERS},
        {"本文": JAPANESE, "label": LABELS, "created_at": DATES, "ticketId": NUMBERS},
        {"text": TEXTS, "label": LABELS, "prediction": LOGGED, "opened": DATES},
        {"text": TEXTS, "label": LABELS, "amount": ["N/A", *(f"1 {n},50" for n in NUMBERS[1:])]},
        {"text": TEXTS, "label": LABELS, "opened": [f"May {n + 1}, 2026" for n in range(12)]},
        {"notes": TEXTS, "label": LABELS},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_metadata_columns_are_not_inferred_as_input(columns):
    assert evaluate_scripted_outputs(build_rows(columns), LABELS) == (
        1,
        next(iter(columns.values())),
    )


@pytest.mark.parametrize("logged_column", ["output", "answer", "completion"])
@pytest.mark.parametrize(
    "target_column", ["expected_answer", "correct_answer", "goldLabel", "Ground truth", "expected"]
)
def test_expected_column_is_preferred_to_logged_output(logged_column, target_column):
    rows = build_rows({"input": TEXTS, logged_column: LOGGED, target_column: LABELS})
    assert evaluate_scripted_outputs(rows, LOGGED) == (pytest.approx(2 / 3), TEXTS)


@pytest.mark.parametrize(
    "columns",
    [
        {"output": LOGGED, "human_label": LABELS},
        {"output": LOGGED, "corrected_output": LABELS},
        {"output": LOGGED, "正解": LABELS},
        {"output": LOGGED, "rating": [1, 1, 0] * 4},
        {"answer": LOGGED, "is_correct": [True, True, False] * 4},
        {"label": LOGGED, "after_review": LABELS},
        {"label": [0, 1, 0] * 4, "label_text": LABELS},
        {"expected_answer": LOGGED, "correct_answer": LABELS},
        {"notes": EXPLANATIONS},
        {"created_at": DATES},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_ambiguous_target_is_rejected(columns):
    assert_input_rejected(
        build_rows({"input": TEXTS} | columns), "Name it with --target", "{{input}}"
    )


def test_explicit_columns_resolve_ambiguity():
    rows = build_rows({"本文": JAPANESE, "理由": EXPLANATIONS, "output": LOGGED, "正解": LABELS})
    assert evaluate_scripted_outputs(rows, LABELS, input="本文", target="正解") == (1, JAPANESE)


def test_init_rejects_ambiguous_columns_until_they_are_named(cli):
    columns = {"merchant": MERCHANTS, "category": LABELS, "notes": EXPLANATIONS}
    data = ticket_routing.write_csv("rows.csv", build_rows(columns))
    assert "--input" in cli("init", data).stderr
    assert not Path("task.toml").exists()
    assert cli("init", data, "--input", "merchant", "--target", "category").exit_code == 0
    task = tomllib.loads(Path("task.toml").read_text())
    assert (task["input"], task["target"]) == (["merchant"], "category")


@pytest.mark.parametrize(
    "build_record",
    [
        lambda text, label: {"messages": [["human", text], ["ai", label]]},
        lambda text, label: {"inputs": {"question": text}, "outputs": {"answer": label}},
        lambda text, label: {"vars": {"q": text}, "assert": [{"type": "equals", "value": label}]},
    ],
    ids=["chat log", "LangSmith", "promptfoo"],
)
def test_init_infers_columns_of_exports(cli, server, build_record):
    Path("rows.json").write_text(json.dumps(list(map(build_record, TEXTS, LABELS, strict=True))))
    server.model = lambda _: "billing"
    assert cli("init", "rows.json").exit_code == 0
    assert cli("eval", "task.toml", *server.flags, "--json").json["score"] == pytest.approx(2 / 3)
    assert {body["messages"][-1]["content"] for body in server.requests} >= set(TEXTS)
