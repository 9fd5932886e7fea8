"""promptfoo's tests are run as promptfoo runs them, or refused."""

from pathlib import Path

import pytest
import yaml

import strop
from tests.fakes import ticket_routing
from tests.fakes.data_files import (
    assert_input_rejected,
    evaluate_constant_output,
    record_evaluation,
)


@pytest.mark.parametrize(
    ("kind", "value", "passing", "failing"),
    [
        ("equals", "billing", "billing", "Billing"),
        ("contains", "bill", "It is billing", "BILL"),
        ("icontains", "billing", "BILLING!", "shipping"),
        ("not-icontains", "sorry", "billing", "Sorry"),
        ("starts-with", "bill", "billing", "a bill"),
        ("regex", r"^\d+$", "12", "12a"),
        ("contains-any", ["a, b", "c"], "c", "a"),
        ("icontains-all", ["a", "b"], "B A", "a"),
        ("is-json", None, "[1]", "so [1]"),
        ("contains-json", None, 'so {"a": 1}', "so"),
        ("contains", "{{region}}", "north", "{{region}}"),
    ],
)
@pytest.mark.parametrize("form", ["yaml", "csv", "target"])
def test_deterministic_assertions_score_outputs(form, kind, value, passing, failing):
    values = {"text": "hi", "region": "north"}
    cell_value = ",".join(f'"{item}"' for item in value) if isinstance(value, list) else value
    cell = f"{kind}:{cell_value or ''}"
    if form == "yaml":
        test = {"vars": values, "assert": [{"type": kind, "value": value}]}
        Path(data := "tests.YML").write_text("\ufeff" + yaml.safe_dump([test]), newline="\r\n")
    else:
        data = ticket_routing.write_csv(
            "tests.csv", [values | {"__expected" if form == "csv" else "label": cell}]
        )
    scores = [
        record_evaluation(data, "Do {{text}}", lambda m, output=output: output).score
        for output in (passing, failing)
    ]
    assert scores == [1, 0]


def test_config_supplies_prompt_and_tests_and_demonstrations_omit_prefix(optimize):
    tests = [
        {"vars": {"text": r["text"]}, "assert": [{"type": "icontains", "value": r["label"]}]}
        for r in ticket_routing.generate_tickets(90)
    ]
    config = {"prompts": [ticket_routing.PROMPT + " {{text}}"], "providers": ["a"], "tests": tests}
    config["defaultTest"] = {"assert": [{"type": "not-contains", "value": "no"}]}
    Path("promptfooconfig.yaml").write_text(yaml.safe_dump(config))
    assert (
        optimize(Path("promptfooconfig.yaml"), "promptfooconfig.yaml", budget=200).verdict
        == "improved"
    )

    def copy_demonstration(messages):
        return next(
            (
                b["content"]
                for a, b in zip(messages[1:-1:2], messages[2::2], strict=True)
                if a["content"][:5] == messages[-1]["content"][:5]
            ),
            "",
        )

    rows = [
        {"text": r["text"], "expected": f"icontains:{r['label']}"}
        for r in ticket_routing.generate_tickets(90)
    ]
    result = optimize(
        data=rows, student=copy_demonstration, teacher=lambda m: "", allow_row_demos=True
    )
    assert (result.verdict, "icontains" in result.prompt.text) == ("improved", False)


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (
            {"assert": [{"type": "llm-rubric", "value": "kind"}]},
            "test 1 has the assertion llm-rubric",
        ),
        ({"assert": [{"type": "javascript", "value": "1"}]}, "assertion javascript"),
        ({"assert": [{"type": "is-json", "value": {"type": "object"}}]}, "is-json with a schema"),
        ({"assert": [{"type": "equals", "value": "a", "transform": "x"}]}, "transform"),
        ({"vars": {"text": "file://a.txt"}}, "from file://a.txt"),
        ({"vars": {"text": ["a", "b"]}}, "a list for text"),
    ],
)
def test_unsupported_test_feature_is_rejected(test, cause):
    Path("tests.yaml").write_text(yaml.safe_dump([{"vars": {"text": "hi"}} | test]))
    with pytest.raises(strop.StropError, match=cause):
        record_evaluation("tests.yaml", "Do {{text}}")


def test_unsupported_prefix_is_rejected_and_label_with_colon_is_accepted():
    with pytest.raises(strop.StropError, match="row 1 has the assertion similar"):
        record_evaluation([{"text": "hi", "expected": "similar(0.8):Hello"}])
    rows = [
        {"text": f"hi {n}", "label": label} for n, label in enumerate(["cost: high", "a", "cost"])
    ]
    assert record_evaluation(rows, student=lambda m: "cost: high").score == pytest.approx(1 / 3)


def test_variables_are_sent_and_annotation_columns_are_not():
    row = {"topic": "a", "tongue": "b", "__description": "the answer is c", "__expected": "c"}
    [messages] = record_evaluation(
        ticket_routing.write_csv("tests.csv", [row]), student=lambda m: "c"
    ).requests
    assert messages[-1]["content"] == "Topic: a\nTongue: b"
    with pytest.raises(strop.StropError, match="has a __prefix"):
        record_evaluation(ticket_routing.write_csv("tests.csv", [row | {"__prefix": "Hi"}]))


def write_promptfoo_config(test, prompt="Do {{text}}", **config):
    test = {"vars": {"text": "hi"}, "assert": [{"type": "equals", "value": "a"}]} | test
    config |= {"prompts": [prompt], "providers": ["a"], "tests": [test]}
    Path("promptfooconfig.yaml").write_text(yaml.safe_dump(config))
    return Path("promptfooconfig.yaml")


def test_zero_weight_assertion_cannot_fail():
    ignored = [{"type": kind, "value": "z", "weight": 0} for kind in ("contains", "llm-rubric")]
    config = write_promptfoo_config({}, defaultTest={"assert": ignored})
    assert evaluate_constant_output(config, "a", config)[0] == 1


@pytest.mark.filterwarnings("ignore:The score is near zero")
@pytest.mark.parametrize(("is_disabled", "expected_score"), [(True, 1), (False, 0)])
def test_disable_default_asserts_skips_inherited_assertions(is_disabled, expected_score):
    config = write_promptfoo_config(
        {"options": {"disableDefaultAsserts": is_disabled}},
        defaultTest={"assert": [{"type": "contains", "value": "z"}]},
    )
    assert evaluate_constant_output(config, "a", config)[0] == expected_score


@pytest.mark.parametrize("option", ["prefix", "suffix", "transformVars", "storeOutputAs"])
def test_request_changing_option_is_rejected(option):
    test = {"options": {option: "x"}}
    assert_input_rejected(write_promptfoo_config(test), f"test 1 has a {option}")
    assert_input_rejected(write_promptfoo_config({}, defaultTest=test), f"test 1 has a {option}")


@pytest.mark.parametrize(
    ("test", "config", "message"),
    [
        ({"providerOutput": "a"}, {}, "providerOutput"),
        ({}, {"scenarios": [{"config": [], "tests": []}]}, "scenarios"),
        ({"assert": [{"type": "equals", "value": "{{ text | upper }}"}]}, {}, "expression"),
    ],
)
def test_other_unsupported_promptfoo_features_are_rejected(test, config, message):
    assert_input_rejected(write_promptfoo_config(test, **config), message)


@pytest.mark.parametrize(
    ("test", "prompt", "expected"),
    [
        ({"vars": {"text": {"a": "b"}}}, "Do {{text}}", 'Do {"a":"b"}'),
        ({"vars": {"text": "hi {{name}}", "name": "Ann"}}, "Do {{text}}", "Do hi Ann"),
        (
            {"vars": {"text": ["a", "b"]}, "options": {"disableVarExpansion": True}},
            "{% for item in text %}{{item}};{% endfor %}",
            "a;b;",
        ),
    ],
)
def test_promptfoo_variables_render_as_in_promptfoo(test, prompt, expected):
    config = write_promptfoo_config(test, prompt)
    assert evaluate_constant_output(config, "a", config) == (
        1,
        [[{"role": "user", "content": expected}]],
    )
