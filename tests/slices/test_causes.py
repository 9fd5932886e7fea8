"""Slices from the features that a teacher names, and errors that no prompt can fix."""

import json
import re
import sys
from pathlib import Path

import pytest

import strop
from benchmarks.simulations.causes import (
    OverfittingTeacher,
    ScriptedTeacher,
    generate_random_errors,
)
from benchmarks.studies import causes as study
from tests.fakes import ticket_routing
from tests.fakes.hashing import hash_to_unit_interval
from tests.fakes.search import build_repair_teacher

CAUSES = study.TEXTS["causes"]
ROWS, PLANTED_CAUSES, STUDENT = study.generate_task(0)
PREDICATES = {
    cause: lambda text, remarks=remarks: any(remark in text for remark in remarks)
    for cause, remarks in CAUSES.items()
}
SEARCH_OPTIONS = {"strategy": "contrastive", "rounds": 1, "budget": 2000}


def run_diagnosis(teacher, **options):
    options = {"student": STUDENT, "on_event": lambda _: None, **options}
    return strop.diagnose(study.PROMPT, ROWS, teacher=teacher, **options)


def search_causes(optimize, teacher, **options):
    """Searches with all of `ROWS` as training rows."""
    held_out = [{"text": f"Invoice {n} is late.", "label": "billing"} for n in range(40)]
    teacher.handle_other_request = build_repair_teacher(*(f"Rule {n}." for n in range(6)))
    return optimize(
        study.PROMPT,
        ROWS,
        val=held_out[:20],
        test=held_out[20:],
        student=lambda m: "billing" if "is late." in m[-1]["content"] else STUDENT(m),
        teacher=teacher,
        **SEARCH_OPTIONS | options,
    )


def test_study_finds_three_causes_only_with_teacher(server, monkeypatch, capsys):
    server.model = ScriptedTeacher(PREDICATES)
    monkeypatch.setattr(sys, "argv", ["causes", "--teacher-url", server.url, "--out", "results"])
    study.main()
    result = json.loads(Path("results/teacher.0.json").read_text())
    assert sorted(slice_["rule"] for slice_ in result["slices"]) == sorted(CAUSES)
    assert all(slice_["overlaps"][slice_["rule"]] == 1 for slice_ in result["slices"])
    assert "Seed 0, no-teacher: 0 of 3 causes found." in capsys.readouterr().out


def test_annotation_is_blinded_and_batched():
    teacher = ScriptedTeacher(PREDICATES, {"the reply is short": lambda text: False})
    run_diagnosis(teacher)
    assert {kind: len(texts) for kind, texts in teacher.requests.items()} == {
        "attributes": 1,
        "annotations": 6,
        "unfixable": 1,
    }
    for text in teacher.requests["annotations"]:
        assert not re.search("Reference:|Feedback:|result=", text)
        assert ("Response:" in text) == ("the reply is short" in text)


def test_failure_mode_becomes_slice():
    rows, student = generate_random_errors(0, 120)
    outputs = {}
    for index, row in enumerate(rows):
        is_error = student([{"content": row["text"]}]) != row["label"]
        outputs[row["text"]] = f"{'hedge' if is_error else 'state'}{index}"
    teacher = ScriptedTeacher(failure_modes={"the reply hedges": lambda text: "hedge" in text})
    diagnosis = strop.diagnose(
        "Decide.",
        rows,
        input="text",
        student=lambda messages: outputs[messages[-1]["content"]],
        metric=lambda output, row: output.startswith("state"),
        teacher=teacher,
    )
    assert [(s.rule, s.description) for s in diagnosis.slices] == [
        ("the reply hedges", "Whether the reply hedges.")
    ]


def test_memorized_errors_form_no_slice(optimize):
    rows, student = generate_random_errors(0, 300)
    teacher = OverfittingTeacher(handle_other_request=build_repair_teacher("Be exact."))
    options = {"student": student, "teacher": teacher, "input": "text"}
    assert strop.diagnose("Decide.", rows, on_event=lambda _: None, **options).slices == []
    slices = optimize("Decide.", rows, **options, **SEARCH_OPTIONS).events("slice")
    assert len(teacher.requests["attributes"]) == 2
    assert {(s["rule"], len(s["wrong"]), len(s["right"])) for s in slices} == {
        ("all examples", 3, 3)
    }


def test_search_annotates_training_examples_once(optimize):
    teacher = ScriptedTeacher(PREDICATES)
    rules = [event["rule"] for event in search_causes(optimize, teacher).events("slice")]
    assert (sorted(rules[:3]), rules[3], rules[4]) == (sorted(CAUSES), "all examples", rules[0])
    annotation_text = "".join(teacher.requests["annotations"])
    assert annotation_text.count("<row ") == len(ROWS)
    assert "is late." not in str(teacher.requests)


def test_unfixable_errors_are_reported_and_produce_no_edit(optimize):
    teacher = ScriptedTeacher(PREDICATES, unfixable={"retrieval": PREDICATES["sarcasm"]})
    diagnosis = run_diagnosis(teacher)
    [unfixable_slice] = [slice_ for slice_ in diagnosis.slices if not slice_.fixable]
    assert unfixable_slice.rule == "sarcasm"
    assert [case.row for case in diagnosis.unfixable] == unfixable_slice.error_rows
    result = search_causes(optimize, teacher)
    [event] = result.events("unfixable")
    assert f"retrieval miss: {len(event['rows'])}" in result.summary
    assert "It is a matter of retrieval." in (result.run / "report.html").read_text()
    assert sorted(case["row"] for case in event["rows"]) == unfixable_slice.error_rows
    cases = re.findall(r"^Input: .*", "\n".join(teacher.handle_other_request.asked), re.MULTILINE)
    assert cases
    assert not any(map(PREDICATES["sarcasm"], cases))


def test_systematic_errors_are_not_label_issues():
    diagnosis = run_diagnosis(ScriptedTeacher(PREDICATES, unfixable={"label": lambda text: True}))
    assert diagnosis.unfixable
    assert {PLANTED_CAUSES[case.row - 1] for case in diagnosis.unfixable} == {None}


@pytest.mark.parametrize(
    "output",
    [
        "No.",
        '{"attributes": "none"}',
        '{"attributes": [1, {"name": []}], "unfixable": [{"row": [], "cause": {}}, 2]}',
        '{"attributes": [{"name": "a"}], "annotations": [{"row": {}, "statements": [[], 9]}]}',
    ],
)
def test_unusable_response_retains_builtin_features(output):
    options = {"student": ticket_routing.route_ticket, "on_event": lambda _: None}
    rows = ticket_routing.generate_tickets(90)
    diagnosis = strop.diagnose("Route.", rows, teacher=lambda _: output, **options)
    assert (diagnosis.slices[0].rule, diagnosis.unfixable) == ('the input mentions "voucher"', [])


def test_weak_features_displace_no_builtin_slice():
    rows = ticket_routing.generate_tickets()
    predicates = {
        f"kind {n}": lambda text, n=n: (
            hash_to_unit_interval(n, re.findall(r"t\d+x", text)[0])
            < (0.6 if "voucher" in text else 0.4)
        )
        for n in range(9)
    }
    names = list(predicates)
    teacher = ScriptedTeacher(
        {name: predicates[name] for name in names[:6]},
        {name: predicates[name] for name in names[6:]},
    )
    diagnosis = strop.diagnose("Route.", rows, student=ticket_routing.route_ticket, teacher=teacher)
    assert diagnosis.slices[0].rule == 'the input mentions "voucher"'


def test_small_teacher_receives_no_request(server):
    server.model = teacher = ScriptedTeacher(PREDICATES)
    run_diagnosis("openai/tiny-3b", teacher_base_url=server.url)
    assert server.requests
    assert not teacher.requests


def test_user_slice_is_shown_without_significance(optimize):
    slices = {"late": "text~expired", "empty": "text~zebra"}
    diagnosis = run_diagnosis(None, slice=slices)
    assert {s.rule: (s.real, s.n > 0) for s in diagnosis.slices} == {
        "late": (False, True),
        "empty": (False, False),
    }
    result = search_causes(optimize, ScriptedTeacher(), slice=slices)
    assert result.events("slice")[0]["rule"] == "late"


def test_teacher_text_is_escaped(cli, server):
    name = "<script>alert(1)</script> [bold]x \x1b[2J"
    teacher = ScriptedTeacher(
        {name: PREDICATES["sarcasm"]}, unfixable={"retrieval": PREDICATES["sarcasm"]}
    )
    server.model = lambda m: (teacher if "<row " in m[-1]["content"] else STUDENT)(m)
    ticket_routing.write_csv("rows.csv", ROWS)
    flags = ["--prompt", study.PROMPT, "--teacher", "openai/big", "--report", "report.html"]
    output = cli("diagnose", "rows.csv", *flags, *server.flags).stdout
    assert "<script>alert(1)</script> [bold]x \\x1b[2J" in output
    assert "retrieval miss: It is a matter of retrieval." in output
    page = Path("report.html").read_text()
    assert "<script>alert(1)" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "It is a matter of retrieval." in page
