"""Contrastive Reflection, Algorithm 1."""

import re

import pytest

import strop
from benchmarks.simulations.causes import ScriptedTeacher
from strop.search.strategies.contrastive import run_contrastive_reflection
from tests.fakes import search as search_fakes
from tests.fakes import ticket_routing
from tests.fakes.ticket_routing import PROMPT, RULE, find_ticket, generate_tickets, join_messages


def build_repair_teacher(*edits):
    """Returns a teacher that names no cause, and records only requests for an edit in `asked`."""
    teacher = ScriptedTeacher(handle_other_request=search_fakes.build_repair_teacher(*edits))
    teacher.asked = teacher.handle_other_request.asked
    return teacher


def test_rejected_edit_is_recorded_and_next_is_tried(optimize):
    teacher = build_repair_teacher("Be polite.", RULE)
    result = optimize(strategy="contrastive", teacher=teacher)
    assert [decision["accepted"] for decision in result.events("decision")] == [False, True]
    assert result.messages[0]["content"] == f"{PROMPT}\n{RULE}"
    first, second = teacher.asked
    assert re.search(r'where the input mentions "voucher": (\d+) of \1 went wrong', first)
    assert PROMPT in first
    assert 'Add: "Be polite."\n  Rejected: no gain on validation.' in second


@pytest.mark.parametrize(
    ("evidence", "rule", "successes"),
    [
        ("contrastive", 'the input mentions "voucher"', 3),
        ("failures", 'the input mentions "voucher"', 0),
        ("random", "all examples", 3),
    ],
)
def test_evidence_option_selects_slice_and_successes(optimize, evidence, rule, successes):
    [slice_event] = optimize(strategy="contrastive", evidence=evidence).events("slice")
    assert (slice_event["rule"], len(slice_event["wrong"]), len(slice_event["right"])) == (
        rule,
        3,
        successes,
    )


def test_successes_are_sampled_from_same_slice(optimize):
    def generate_student_response(messages):
        return (
            "billing"
            if "voucher" in (t := find_ticket(messages)) and t[-2] in "12"
            else ticket_routing.route_ticket(messages)
        )

    slice_event = optimize(strategy="contrastive", student=generate_student_response).events(
        "slice"
    )[0]
    assert slice_event["right"]
    assert all("voucher" in case["input"] for case in slice_event["right"])


def test_prompt_with_zero_score_is_repaired(optimize):
    def generate_student_response(messages):
        return (
            ticket_routing.route_ticket(messages)
            if RULE in join_messages(messages)
            else "Happy to help!"
        )

    result = optimize(strategy="contrastive", student=generate_student_response)
    assert (result.test.before, result.test.after) == (0, 1)


def test_perfect_prompt_makes_no_teacher_call(optimize):
    result = optimize(f"{PROMPT} {RULE}")
    assert (result.verdict, result.usage.teacher.calls) == ("unproven", 0)
    assert result.usage.student.test_calls == result.test.n


def test_edit_replaces_sentence(optimize):
    teacher = build_repair_teacher({"instruction": RULE, "replaces": "Vouchers are shipping."})
    result = optimize("Vouchers are shipping. Be brief.", strategy="contrastive", teacher=teacher)
    assert result.messages[0]["content"] == f"{RULE} Be brief."


def test_small_teacher_edit_does_not_erase_section(optimize):
    async def run_search_with_small_teacher(search):
        search.teacher.mark_as_small_model()
        await run_contrastive_reflection(search)

    teacher = build_repair_teacher({"instruction": RULE, "replaces": "Route it."})
    result = optimize("Route it.", strategy=run_search_with_small_teacher, teacher=teacher)
    assert result.messages[0]["content"] == f"Route it.\n{RULE}"
    assert "under 40 words" in teacher.asked[0]


@pytest.mark.parametrize("replaces", ["*", "Route it. Vouchers are shipping."])
def test_capable_teacher_can_rewrite_section(optimize, replaces):
    text = " ".join([RULE, *(f"Mind point {n}." for n in range(60))])
    teacher = build_repair_teacher({"instruction": text, "replaces": replaces})
    result = optimize("Route it. Vouchers are shipping.", strategy="contrastive", teacher=teacher)
    assert result.messages[0]["content"] == text


def test_request_contains_only_selected_evidence(optimize):
    requests = {}
    for kind in ("contrastive", "failures", "random"):
        teacher = build_repair_teacher(RULE)
        optimize(strategy="contrastive", evidence=kind, teacher=teacher, description="Pans.")
        [requests[kind]] = teacher.asked

    def find_evidence_kinds(phrase):
        return [kind for kind, request in requests.items() if phrase in request]

    assert find_evidence_kinds('where the input mentions "voucher"') == ["contrastive", "failures"]
    assert (
        find_evidence_kinds("success")
        == find_evidence_kinds("that went right")
        == ["contrastive", "random"]
    )
    assert find_evidence_kinds("The task: Pans.") == list(requests)
    assert find_evidence_kinds("Similar") == ["contrastive"]
    assert find_evidence_kinds("length") == find_evidence_kinds("Scoring") == []


def test_repeated_slice_has_new_examples(optimize):
    teacher = build_repair_teacher("Be polite.", RULE)
    first, second = optimize(strategy="contrastive", evidence="random", teacher=teacher).events(
        "slice"
    )
    assert first["wrong"] != second["wrong"]


LONG_TICKETS = [
    {**row, "text": f"{row['text']} from my dear old aunt in the far north"}
    for row in generate_tickets()
]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ("Remember: From my dear old aunt in the far north!", "quotes an example"),
        ("Think hard. " * 400, "length cap"),
        ("Look at {{label}}.", "adds a placeholder, {{label}}"),
        ("Look at {region}.", "adds a placeholder, {{region}}"),
        (
            {"instruction": "Route it now.", "replaces": "Route {{text}} now."},
            "drops the placeholder {{text}}",
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_guards_reject_before_any_student_call(optimize, edit, reason):
    result = optimize(
        "Route {{text}} now.",
        LONG_TICKETS,
        strategy="contrastive",
        teacher=build_repair_teacher(edit, RULE),
    )
    rejection = result.events("decision")[0]
    assert reason in rejection["why"]
    assert rejection["id"] not in {event["prompt"] for event in result.events("traces")}
    assert result.verdict == "improved"


def test_frozen_heading_covers_subheadings(optimize):
    prompt = "# Format\nOne word.\n## Case\nLower.\n# Rules\nRoute it."
    teacher = build_repair_teacher({"instruction": RULE, "section": "Case", "replaces": "Lower."})
    result = optimize(prompt, strategy="contrastive", teacher=teacher, freeze="format")
    assert result.messages[0]["content"] == f"{prompt}\n{RULE}"


def test_run_fails_if_guards_reject_every_edit(optimize):
    with pytest.raises(strop.StropError, match="rejected because it adds a placeholder"):
        optimize(strategy="contrastive", teacher=build_repair_teacher("Use {{label}}."))
