"""The rows of a JSON or YAML document are found, or the document is refused."""

import json
from pathlib import Path

import pytest
import yaml

from tests.fakes.data_files import (
    assert_input_rejected,
    build_rows,
    evaluate_scripted_outputs,
    record_evaluation,
)

ROW_COUNT = 12


TEXTS = [f"The parcel with item {n} has not arrived" for n in range(ROW_COUNT)]


LABELS = ["billing", "shipping", "billing"] * 4


@pytest.mark.parametrize("prompt", ["Route it.", "{{name}}"])
def test_pydantic_evals_cases_become_examples(prompt):
    cases = [
        {"name": f"case {n}", "inputs": {"name": text}, "expected_output": label, "evaluators": []}
        for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    ]
    dataset = {"name": "routing", "cases": cases, "evaluators": ["EqualsExpected"]}
    Path("cases.yaml").write_text(yaml.safe_dump(dataset))
    assert evaluate_scripted_outputs("cases.yaml", LABELS, prompt) == (1, TEXTS)


def test_single_record_array_is_read_and_several_are_rejected():
    rows = build_rows({"text": TEXTS, "label": LABELS})
    Path("one.json").write_text(json.dumps({"version": 2, "tags": ["a"], "samples": rows}))
    assert evaluate_scripted_outputs("one.json", LABELS) == (1, TEXTS)
    Path("two.json").write_text(json.dumps({"train": rows, "test": rows}))
    assert_input_rejected("two.json", "several keys: train, test")


def test_yaml_scalars_preserve_leading_zeros_and_boolean_words():
    Path("a.prompt.yml").write_text(
        "messages: [{role: user, content: 'Is {{zip}} ours?'}]\n"
        "testData:\n- &first {zip: 02134, expected: no}\n- {<<: *first, zip: 1:30}\n"
    )
    result = record_evaluation("a.prompt.yml", Path("a.prompt.yml"), lambda m: "no")
    assert (result.score, [m[0]["content"] for m in result.requests]) == (
        1,
        ["Is 02134 ours?", "Is 1:30 ours?"],
    )
