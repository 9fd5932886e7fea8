import json
import re

import pytest

import strop
from benchmarks.simulations.causes import ScriptedTeacher
from tests.fakes import support_logs, ticket_routing

RUBRIC = {
    "grade": {"name": "overall", "scale": [1, 5]},
    "dimensions": [
        {"name": "tone", "scale": [1, 3], "description": "Is it kind?"},
        {"name": "facts", "scale": [1, 3], "weight": 3},
    ],
}
ROWS = support_logs.generate_graded_outputs(72)


def grade_output(messages, regresses_tone=False):
    """Overrates `facts` until that section has the rule."""
    has_rule = re.search(r"## facts\n[^#]*Be strict", messages[0]["content"]) is not None
    facts = 1 if has_rule and int(messages[-1]["content"].split()[-1]) % 3 == 0 else 3
    scores = {"tone": 2 + (has_rule and regresses_tone), "facts": facts, "overall": facts + 1}
    return json.dumps({name: {"rationale": "so", "score": score} for name, score in scores.items()})


def optimize_judge(optimize, data=ROWS, **options):
    options = {
        "student": grade_output,
        "teacher": ticket_routing.build_rule_teacher("Be strict."),
        "rubric": RUBRIC,
        "rounds": 1,
        **options,
    }
    return optimize("Judge the reply.", data, strategy="contrastive", **options)


def test_edit_targets_dimension_of_slice(optimize):
    result = optimize_judge(optimize)
    assert result.events("slice")[0]["rule"] == "the facts score differs from its reference"
    assert "## facts\nScore from 1 to 3.\nBe strict.\n\n## overall" in result.messages[0]["content"]
    assert (result.verdict, result.test.after) == ("improved", 1)
    exported = strop.evaluate(result.run / "prompt.json", ROWS, student=grade_output, rubric=RUBRIC)
    assert (exported.score, exported.dimensions) == (1, {"tone": 1, "facts": 1})


def test_slice_on_two_dimensions_targets_both_sections(optimize):
    rows = [
        {"text": f"reply number {n}", "tone": 2 + n % 2, "facts": 2 + n // 2 % 2}
        | {"overall": 4 if n % 4 == 3 else 2}
        for n in range(160)
    ]
    requests, teacher = [], ticket_routing.build_rule_teacher("Be strict.")

    def record_request(messages):
        requests.append(messages[-1]["content"])
        return teacher(messages)

    optimize_judge(
        optimize,
        rows,
        student=lambda messages: json.dumps({"tone": 2, "facts": 2, "overall": 2}),
        teacher=ScriptedTeacher(handle_other_request=record_request),
    )
    [section_names] = re.findall(r"where it belongs: ([\w ]+)", requests[0])
    assert set(section_names.split(" or ")) == {"tone", "facts"}


def test_lower_mean_absolute_error_is_improvement(optimize):
    result = optimize_judge(optimize, metric="mae")
    assert result.verdict == "improved"
    assert result.test.before > result.test.after == 0
    assert result.test.ci[1] < 0


def test_request_has_response_schema_and_no_label(server):
    server.model = grade_output
    strop.evaluate("Judge the reply.", ROWS[:5], rubric=RUBRIC, **server.options)
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["facts"]["properties"]["score"]["enum"] == [1, 2, 3]
    assert {body["messages"][-1]["content"] for body in server.requests} == {
        row["text"] for row in ROWS[:5]
    }
    with pytest.raises(strop.StropError, match="contains right answers"):
        strop.evaluate("{{text}} {{facts}}", ROWS, rubric=RUBRIC, **server.options)


@pytest.mark.parametrize("output", ["4", '{"overall": 4}', '{"tone": 9, "facts": 3, "overall": 4}'])
def test_invalid_output_fails_and_forms_slice(output):
    def return_invalid_output(messages):
        return (
            output if int(messages[-1]["content"].split()[-1]) % 5 < 2 else grade_output(messages)
        )

    rows = [row for row in ROWS[:60] if row["overall"] == 4]
    diagnosis = strop.diagnose("Judge.", rows, student=return_invalid_output, rubric=RUBRIC)
    assert (diagnosis.score, diagnosis.slices[0].rule) == (0.6, "the reply has no valid answer")


def test_grade_is_derived_from_weights():
    rows = [{name: row[name] for name in ("text", "tone", "facts")} for row in ROWS]
    result = strop.evaluate(
        "Judge.", rows, student=grade_output, rubric={**RUBRIC, "derive_grade": True}, metric="mae"
    )
    assert result.score == pytest.approx((2.5 + 0.5 + 0.5) / 3)  # 4 against 1.5, 4.5 and 4.5


def test_diagnostic_references_are_labelled_and_not_scored(optimize):
    def score_dimensions(messages):
        if "tone" not in ticket_routing.find_requested_fields(messages):
            return ticket_routing.build_rule_teacher("Be strict.")(messages)
        number = int(re.search(r"number (\d+)", messages[0]["content"])[1])
        return json.dumps({"tone": 1, "facts": ROWS[number]["facts"]})

    unlabelled_rows = [{"text": row["text"], "overall": row["overall"]} for row in ROWS]
    result = optimize_judge(optimize, unlabelled_rows, teacher=score_dimensions)
    assert re.match(
        r"the facts score .* the teacher's diagnostic reference", result.events("slice")[0]["rule"]
    )
    assert not [
        t
        for event in result.events("traces")
        for t in event["traces"]
        if t["dimensions"] or t["feedback"]
    ]
    assert result.test.after == 1


def test_dimension_constraint_rejects_regression(optimize):
    def regress_tone(messages):
        return grade_output(messages, regresses_tone=True)

    assert optimize_judge(optimize, student=regress_tone).verdict == "improved"
    decision, *_ = optimize_judge(
        optimize, student=regress_tone, constraint="dimension:tone:0.1"
    ).events("decision")
    assert decision["after"] > decision["before"]
    assert (decision["accepted"], decision["why"]) == (
        False,
        "it breaks the constraint dimension:tone:0.1: that score falls by 1.000",
    )


def test_demonstrations_use_reference_outputs(optimize):
    rubric = {**RUBRIC, "rationales": False}
    options = {
        "rubric": rubric,
        "teacher": lambda messages: "",
        "allow_row_demos": True,
        "rounds": 1,
    }
    result = optimize("Judge.", ROWS, student=grade_output, **options)
    demo_outputs = {d["answer"] for e in result.events("candidate") for d in e["prompt"]["demos"]}
    assert demo_outputs == {
        '{"tone": 2, "facts": 1, "overall": 2}',
        '{"tone": 2, "facts": 3, "overall": 4}',
    }


def test_label_outside_scale_is_rejected():
    with pytest.raises(strop.StropError, match="Row 1 has tone 7"):
        strop.evaluate("Judge.", [{**ROWS[0], "tone": 7}], student=grade_output, rubric=RUBRIC)
