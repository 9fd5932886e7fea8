"""Each example tests a patch before the teacher reads it."""

import json
import re

import pytest

from tests.fakes import ticket_routing
from tests.fakes.search import route_ticket_from_demos, route_ticket_with_rule
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    build_patch_teacher,
    find_ticket,
    generate_tickets,
    join_messages,
)

ROWS = generate_tickets(220)
SMALL_RUN = {"data": ROWS[:160], "test": ROWS[200:], "budget": 140, "no_demos": True}


def route_ticket_with_color_rule(messages):
    """Red tickets need a second rule."""
    needs_rule = " red " in find_ticket(messages) and "Mind red." not in join_messages(messages)
    return "neither" if needs_rule else ticket_routing.route_ticket(messages)


def test_patch_is_scored_on_held_out_examples_and_revised_from_all(optimize):
    teacher, trial_tickets = build_patch_teacher([RULE], ["Mind red."]), []

    def generate_student_response(messages):
        if len(teacher.asked) == 1 and RULE in join_messages(messages):
            trial_tickets.append(find_ticket(messages))
        return route_ticket_with_color_rule(messages)

    result = optimize(student=generate_student_response, teacher=teacher, **SMALL_RUN)
    first, last = teacher.asked
    assert len(trial_tickets) > 40
    assert [ticket for ticket in trial_tickets if ticket in first] == []
    assert [row for row in ROWS[:160] if row["text"] not in last] == []
    assert result.candidate.template[0]["content"] == f"{PROMPT}\n{RULE}\nMind red."


def test_memorized_errors_do_not_increase_estimate(optimize):
    requests = []

    def generate_teacher_response(messages):
        requests.append(messages[0]["content"])
        return json.dumps({"edits": [{"new": f"Memo {len(requests)}."}]})

    def generate_student_response(messages):
        """Knows the rule only for the tickets that the teacher had read."""
        count = max(map(int, re.findall(r"Memo (\d+)", join_messages(messages))), default=0)
        return route_ticket_with_rule(messages, find_ticket(messages) in "".join(requests[:count]))

    result = optimize(
        student=generate_student_response, teacher=generate_teacher_response, **SMALL_RUN
    )
    assert "Memo" in result.candidate.text
    assert result.estimate == pytest.approx(2 / 3, abs=0.15)


def test_estimate_is_null_without_held_out_scores(optimize):
    assert optimize(strategy="plum", budget=100).to_json()["estimate"] is None


def test_rare_rule_is_retained_despite_unrelated_loss_on_validation(optimize):
    common = [row for row in generate_tickets(330) if "voucher" not in row["text"]]
    val, vouchers = common[:20], ROWS[2:30:3]

    def generate_student_response(messages):
        is_broken = RULE in join_messages(messages) and find_ticket(messages) == val[0]["text"]
        return "neither" if is_broken else ticket_routing.route_ticket(messages)

    splits = {"data": common[40:] + vouchers, "val": val, "test": common[20:40]}
    result = optimize(
        student=generate_student_response, teacher=build_patch_teacher([RULE]), **splits
    )
    assert RULE in result.candidate.text


@pytest.mark.parametrize("revision", ["Guess.", "Take care."])
def test_harmful_or_ineffective_revision_is_rejected(optimize, revision):
    def generate_student_response(messages):
        return (
            "neither"
            if "Guess." in join_messages(messages)
            else route_ticket_with_color_rule(messages)
        )

    teacher = build_patch_teacher([RULE], [revision])
    result = optimize(student=generate_student_response, teacher=teacher, **SMALL_RUN)
    assert len(teacher.asked) == 2
    assert result.candidate.template[0]["content"] == f"{PROMPT}\n{RULE}"


def test_many_demonstrations_ship_only_for_gain(optimize):
    options = {"allow_row_demos": True, "data": ROWS[:160], "test": ROWS[160:], "budget": 400}
    assert optimize(**options).demo_rows == []
    result = optimize(student=route_ticket_from_demos, teacher=build_patch_teacher([]), **options)
    assert result.test.after == 1

    def route_ticket_from_many_demos(messages):
        return route_ticket_with_rule(messages, len(messages) > 100)

    result = optimize(
        student=route_ticket_from_many_demos, teacher=build_patch_teacher([]), **options
    )
    assert len(result.demo_rows) > 50
