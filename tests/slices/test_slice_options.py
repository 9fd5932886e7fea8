"""The options that select features and selectors, through the public interface."""

import json

import numpy as np
import pytest

import strop
from strop.slices.slice import Slice
from tests.fakes import ticket_routing
from tests.fakes.planted_slices import generate_outputs, generate_rows


def build_student(rows, outputs):
    outputs_by_text = {row["text"]: output for row, output in zip(rows, outputs, strict=True)}
    return lambda messages: outputs_by_text[messages[-1]["content"]]


def diagnose_planted_slice(is_planted, rows=None, **options):
    rows = rows or generate_rows(0)
    student = build_student(rows, generate_outputs(0, rows, is_planted))
    return strop.diagnose("Decide.", rows, student=student, **options).slices


@pytest.mark.parametrize("selector", ["tree", "rules", "clusters", "neighbours"])
def test_builtin_selector_finds_planted_topic(selector):
    rows = [
        row | {"text": row["text"].replace("refund", "refund money back please")}
        for row in generate_rows(0)
    ]
    top = diagnose_planted_slice(lambda row: "refund" in row["text"], rows, selector=selector)[0]
    assert top.real
    assert any(word in top.rule for word in ("refund", "money", "back"))


def test_custom_selector_receives_errors_of_training_half_only():
    tables = []

    def select_region_slices(table):
        tables.append(table)
        members = np.array([trace.example.row["region"] == "north" for trace in table.traces])
        yield Slice(("northern",), members)

    [top] = diagnose_planted_slice(
        lambda row: row["region"] == "north", selector=select_region_slices
    )
    assert (top.rule, top.real) == ("northern", True)
    [table] = tables
    assert table.train_mask.sum() == 150
    assert not table.errors[~table.train_mask].any()


def test_clusters_use_custom_embeddings():
    def embed_texts(texts):
        return [[1, 0] if text.endswith("7") else [0, 1] for text in texts]

    options = {"selector": "clusters", "embed": embed_texts}
    assert diagnose_planted_slice(lambda row: row["text"].endswith("7"), **options)[0].n == 30


@pytest.mark.parametrize(
    ("embed", "message"),
    [
        (lambda texts: [[1.0]], r"got shape \(1, 1\) for 40 texts"),
        (lambda texts: [[float("nan")] for _ in texts], "finite numbers, got nan"),
    ],
)
def test_invalid_embeddings_raise(embed, message):
    with pytest.raises(strop.StropError, match=message):
        diagnose_planted_slice(lambda row: False, generate_rows(0, 40), embed=embed)


def test_user_defined_slices_replace_default_selector():
    def is_large(row, trace):
        return row["amount"] > 400

    slices = diagnose_planted_slice(
        lambda row: row["amount"] > 400, slice=[is_large, "Region=north and amount>400"]
    )
    assert [slice_.rule for slice_ in slices] == ["is large", "Region=north and amount>400"]
    assert slices[0].n == sum(row["amount"] > 400 for row in generate_rows(0))
    assert slices[0].ci[0] < slices[0].error_rate < slices[0].ci[1]


def test_custom_feature_becomes_clause():
    def extract_features(row, trace):
        return {"the amount is odd": row["amount"] % 2 == 1}

    top = diagnose_planted_slice(lambda row: row["amount"] % 2, features=extract_features)[0]
    assert top.clauses[0] == "the amount is odd"


@pytest.mark.parametrize(("group", "is_feature"), [(None, True), ("Desk", False)])
def test_group_column_is_excluded_from_features(optimize, group, is_feature):
    rows = [row | {"desk": index % 40} for index, row in enumerate(generate_rows(0))]
    result = optimize(
        "Decide.",
        rows,
        student=build_student(rows, [row["label"] if row["desk"] > 14 else "?" for row in rows]),
        teacher=ticket_routing.build_rule_teacher("Think."),
        strategy="contrastive",
        rounds=1,
        input="text",
        group=group,
    )
    rules = [event["rule"] for event in result.events("slice")]
    assert rules
    assert any("desk" in rule for rule in rules) == is_feature


def test_target_proxy_column_is_excluded_from_features():
    rows = [row | {"label_code": int(row["label"] == "yes")} for row in generate_rows(0)]
    slices = strop.diagnose("Decide.", rows, student=lambda _: "no", target="label").slices
    assert not [slice_ for slice_ in slices if "label" in slice_.rule or slice_.real]


def test_graded_scores_below_median_are_errors():
    def score_output(output, row):
        return 0.2 + row["amount"] / 1000

    options = {"student": lambda _: "no", "metric": score_output}
    top = strop.diagnose("Decide.", generate_rows(0), **options).slices[0]
    assert top.rule.startswith("amount is at most 2")
    assert top.error_rate > 0.95


def test_rubric_enables_dimension_features():
    dimensions = [{"name": "facts", "scale": [1, 3]}]
    rubric = {"grade": {"name": "overall", "scale": [1, 5]}, "dimensions": dimensions}
    rows = [row | {"facts": 2, "overall": 3} for row in generate_rows(0, 60)]
    outputs = [json.dumps({"facts": 2 + n % 2, "overall": 3 + n % 2}) for n in range(60)]
    top = strop.diagnose("Judge.", rows, rubric=rubric, student=build_student(rows, outputs))
    assert "the facts score" in top.slices[0].clauses[0]


def test_program_enables_step_features():
    rows = [row | {"label": "yes"} for row in generate_rows(0, 60)]

    def generate_response(messages):
        stage, text = messages[0]["content"].split(": ")
        has_plan = text.endswith(tuple("02468"))
        return ("nothing", "a fine plan", "no", "yes")[2 * (stage == "Act") + has_plan]

    def run_program(row, run):
        run.call("plan")
        return run.call("act")

    prompts = {"plan": "Plan: {{text}}", "act": "Act: {{text}}"}
    top = strop.diagnose(prompts, rows, program=run_program, student=generate_response).slices[0]
    assert "step plan" in top.clauses[0]
