"""The rounds and the finalists of the default search."""

import pytest

from strop.search.proposers.demonstrations import propose_demonstrations
from strop.search.strategies.auto import Auto, AutoState
from tests.fakes import ticket_routing
from tests.fakes.search import (
    return_empty_response,
    route_ticket_from_demos,
    route_ticket_with_rule,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    build_patch_teacher,
    build_rule_teacher,
    find_ticket,
    generate_tickets,
    join_messages,
)

INEFFECTIVE_TEACHER = build_rule_teacher("Hm.")


def test_harmful_patch_is_reverted_and_regressions_are_reported(optimize):
    def generate_student_response(messages):
        return (
            "billing"
            if "Guess." in join_messages(messages)
            else ticket_routing.route_ticket(messages)
        )

    rows = [row for n, row in enumerate(generate_tickets(900)) if n % 3 == 1 or n % 12 == 2]
    teacher = build_patch_teacher(["Guess."], [RULE])
    result = optimize(
        data=rows,
        student=generate_student_response,
        teacher=teacher,
        no_demos=True,
        keep_layout=True,
    )
    assert result.messages[0]["content"] == f"{PROMPT}\n{RULE}"
    outcome_line = teacher.asked[1].partition('Add: "Guess."')[2].splitlines()[1]
    assert "Rejected: no gain. It fixed" in outcome_line
    assert '(it gave "billing" for "shipping")' in outcome_line


def test_patch_violating_constraint_does_not_become_incumbent(optimize):
    def generate_student_response(messages):
        has_harmful_rule = "Hurry." in join_messages(messages)
        is_invalid = has_harmful_rule and find_ticket(messages).split()[1] in (
            "red",
            "blue",
            "green",
        )
        return "neither" if is_invalid else route_ticket_with_rule(messages, has_harmful_rule)

    teacher = build_patch_teacher(["Hurry."], [RULE])
    result = optimize(
        student=generate_student_response, teacher=teacher, constraint="broken:0", no_demos=True
    )
    assert result.messages[0]["content"] == f"{PROMPT}\n{RULE}"
    assert "Rejected: it breaks the constraint broken:0" in teacher.asked[1]


@pytest.mark.parametrize("budget", [80, 300])
def test_teacher_is_called_under_small_budget(optimize, budget):
    assert all(RULE in optimize(budget=budget, seed=seed).prompt.text for seed in range(2))


def test_empty_teacher_responses_warn_and_search_continues(optimize):
    result = optimize(
        student=route_ticket_from_demos, teacher=return_empty_response, allow_row_demos=True
    )
    assert "without it" in result.events("warning")[0]["text"]


def test_single_accepted_patch_emits_one_incumbent_event_and_one_decision(optimize):
    result = optimize()
    steps = [(e["kind"], e["id"]) for kind in ("lead", "decision") for e in result.events(kind)]
    assert steps == [("lead", result.prompt.id), ("decision", result.prompt.id)]


def test_search_converges_before_budget_is_exhausted(optimize):
    result = optimize(data=generate_tickets(1200), teacher=INEFFECTIVE_TEACHER, budget=10_000)
    assert result.usage.student.calls - result.usage.student.test_calls < 4000


def test_custom_proposer_list_replaces_defaults(optimize):
    result = optimize(
        student=route_ticket_from_demos,
        strategy=Auto([propose_demonstrations]),
        allow_row_demos=True,
    )
    assert (result.test.after, result.usage.teacher.calls) == (1, 0)


def test_last_significant_improvement_is_validated(optimize):
    """Each later patch fixes one training row and breaks others, so its win is provisional."""
    train, val = generate_tickets(60), generate_tickets(300)[240:]
    outlier = {"text": "parcel strange t999x", "label": "billing"}

    def generate_student_response(messages):
        text, ticket = join_messages(messages), find_ticket(messages)
        edit_count = text.count("Doubt")
        if "strange" in ticket:
            return "billing" if edit_count % 2 else "shipping"
        flipped_texts = [row["text"] for row in [*train[:9:3], *val[::3]]]
        swapped = (
            [flipped_texts[:1], flipped_texts[1:3]][(edit_count + 1) % 2] + flipped_texts[3:]
            if edit_count
            else []
        )
        return "shipping" if ticket in swapped else ticket_routing.route_ticket(messages)

    teacher = build_patch_teacher([RULE], ["Doubt one."], ["Doubt two."], [])
    options = {
        "student": generate_student_response,
        "teacher": teacher,
        "no_demos": True,
        "keep_layout": True,
    }
    result = optimize(data=[outlier, *train], val=val, test=generate_tickets(400)[300:], **options)
    assert len(result.events("lead")) == 3
    page = (result.run / "report.html").read_text("utf-8")
    assert "New best. " in page
    assert "New best, since it is not clearly worse. " in page
    assert result.candidate.template[0]["content"] == f"{PROMPT}\n{RULE}"


def test_provisional_incumbent_is_replaced_by_next_accepted_candidate():
    state = AutoState("original", ["original"])
    state.record_round(["clear"], is_improvement=True)
    state.record_round(["provisional"], is_improvement=False)
    state.record_round(["winner", "runner-up"], is_improvement=True)
    assert state.finalists == ["winner", "runner-up", "clear", "original"]
    assert state.rounds_without_improvement == 0


@pytest.mark.parametrize(("winners", "stalled_round"), [([], 1), (["winner"], 2)])
def test_state_stalls_and_converges_without_improvement(winners, stalled_round):
    state = AutoState("original", [*winners, "original"])
    for round_number in range(1, 5):
        state.record_round([], is_improvement=False)
        assert state.is_stalled == (round_number >= stalled_round)
        assert state.has_converged == (round_number == 4)


def test_patch_with_small_loss_in_single_trial_is_revised_from_all_examples(optimize):
    broken_tickets = []

    def generate_student_response(messages):
        ticket = find_ticket(messages)
        if "Guess." in join_messages(messages) and "parcel" in ticket and not broken_tickets:
            broken_tickets.append(ticket)
            return "billing"
        return ticket_routing.route_ticket(messages)

    rows = generate_tickets(168)
    teacher = build_patch_teacher(["Guess."], [RULE])
    options = {"student": generate_student_response, "teacher": teacher, "concurrency": 1}
    result = optimize(data=rows[8:], test=rows[:8], budget=116, **options)
    assert result.candidate.template[0]["content"] == f"{PROMPT}\n{RULE}"
    assert sum(row["text"] in teacher.asked[-1] for row in rows) == 160
