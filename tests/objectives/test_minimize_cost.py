"""A lower cost, or a shorter prompt, at a non-inferior score."""

import json
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response
from tests.fakes.search import (
    return_empty_response,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    build_patch_teacher,
    find_requested_fields,
    generate_tickets,
    join_messages,
)

SECTIONS = [
    f"# Part {n}\nParagraph {n} asks for care. It says so at some length." for n in range(10)
]


SECTIONS[2:2] = [f"# Task\n{PROMPT}"]


SECTIONS[8:8] = [f"# Vouchers\n{RULE} We have always done it in this way."]


LONG_PROMPT, ROWS = "\n\n".join(SECTIONS), generate_tickets(600)


def route_ticket_if_task_is_stated(messages):
    return ticket_routing.route_ticket(messages) if PROMPT in join_messages(messages) else "Pardon?"


@pytest.fixture
def minimize_cost(optimize):
    options = {
        "student": route_ticket_if_task_is_stated,
        "teacher": return_empty_response,
        "goal": "cheaper",
    }
    return lambda prompt=LONG_PROMPT, **more: optimize(prompt, ROWS, **options | more)


def test_unnecessary_sections_are_deleted_without_teacher_and_listed(minimize_cost):
    result = minimize_cost()
    assert (result.verdict, result.shipped, result.test.after) == ("cheaper", "candidate", 1)
    retained_text = result.messages[0]["content"]
    assert (PROMPT in retained_text, RULE in retained_text, "Paragraph" in retained_text) == (
        True,
        True,
        False,
    )
    rule = {"section": "Part 3", "text": "Paragraph 3 asks for care.", "reworded": False}
    assert rule in result.dropped
    for text in (result.summary, (result.run / "report.html").read_text("utf-8")):
        assert "Part 3: Paragraph 3 asks for care." in text
        assert "tokens per call" in text
    first, *_, last = sorted(result.finalists, key=lambda finalist: -finalist.tokens)
    assert (first.score, last.score, 3 * last.tokens < first.tokens) == (1, 1, True)


def test_sentences_are_deleted_after_sections(minimize_cost):
    result = minimize_cost(f"{PROMPT} Take\ncare. {RULE}\n- Be kind\n- Be 3.5 times as fast.")
    dropped = [rule.text for rule in result.dropped]
    assert dropped == ["Take care.", "- Be kind", "- Be 3.5 times as fast."]
    assert result.messages[0]["content"] == f"{PROMPT} {RULE}"


def test_deletion_produces_no_empty_message(minimize_cost):
    prompt = [
        {"role": "system", "content": "Take the greatest care. Be kind to all who write in."},
        {"role": "user", "content": "{{text}}"},
    ]
    result = minimize_cost(
        prompt,
        student=lambda m: ticket_routing.route_ticket([{"role": "system", "content": RULE}, m[-1]]),
    )
    assert len(result.dropped) == 1
    assert result.messages[0]["content"].strip()


def test_deletions_respect_frozen_sections_and_constraints(minimize_cost):
    def generate_student_response(messages):
        special = "t0x" in messages[-1]["content"] and "Paragraph 7" not in messages[0]["content"]
        return "Pardon?" if special else route_ticket_if_task_is_stated(messages)

    rows = [{**row, "vip": "t0x" in row["text"]} for row in ROWS]
    options = {
        "freeze": "Part 1",
        "constraint": "must-pass:vip=true",
        "student": generate_student_response,
    }
    text = strop.optimize(
        LONG_PROMPT, rows, teacher=return_empty_response, goal="cheaper", **options
    ).prompt.text
    assert ("Paragraph 1" in text, "Paragraph 7" in text) == (True, True)


def test_example_turns_are_deleted_from_prompt_file(minimize_cost):
    pairs = [("user", "parcel one t1x"), ("assistant", "shipping")] * 4
    turns = [
        ("system", f"{PROMPT} {RULE}"),
        *pairs,
        ("user", "{{text}}"),
    ]
    Path("p.json").write_text(json.dumps([{"role": r, "content": c} for r, c in turns], indent=1))
    strop.apply(minimize_cost(Path("p.json")).run)
    assert [m["role"] for m in json.loads(Path("p.json").read_text())] == ["system", "user"]


def test_last_section_is_deleted_from_text_file(minimize_cost):
    Path("p.md").write_text(LONG_PROMPT + "\n")
    strop.apply(minimize_cost(Path("p.md")).run)
    assert "Paragraph" not in Path("p.md").read_text()
    assert Path("p.md").read_text().endswith(".\n")


def test_teacher_can_delete_but_not_edit_example_turn(minimize_cost):
    pairs = [("user", "parcel one t1x"), ("assistant", "shipping")] * 2
    turns = [
        ("system", f"{PROMPT} {RULE}"),
        *pairs,
        ("user", "{{text}}"),
    ]
    edits = [
        {"section": "instructions (3)", "old": "(all)", "new": ""},
        {"section": "instructions (5)", "old": "(all)", "new": "s"},
    ]
    prompt = [{"role": role, "content": text} for role, text in turns]
    result = minimize_cost(prompt, teacher=build_patch_teacher(edits), rounds=1)
    assert result.messages == [prompt[0], *prompt[3:]]


def test_deletion_preserves_balanced_tags(minimize_cost):
    text = f"<all>\n<a>Take care.</a>\n<b>\n{PROMPT}\n</b>\n<c>Be kind.</c>\n</all>"
    retained_text = minimize_cost(text).messages[0]["content"]
    assert ("Take care" in retained_text, "Be kind" in retained_text) == (False, False)
    assert all(
        retained_text.count(f"<{tag}>") == retained_text.count(f"</{tag}>")
        for tag in ("all", "a", "b", "c")
    )


def test_teacher_rewrite_with_excessive_loss_is_rejected(minimize_cost):
    def build_rewrite(**retained_text):
        names = [part.partition("\n")[0][2:] for part in SECTIONS]
        return [
            {"section": name, "old": "(all)", "new": retained_text.get(name, "")} for name in names
        ]

    short = "A voucher belong to billing."
    teacher = build_patch_teacher(
        build_rewrite(Task=PROMPT),
        build_rewrite(Task=PROMPT, Vouchers=short),
        [],
    )
    result = minimize_cost(teacher=teacher)
    assert (result.verdict, short in result.prompt.text) == ("cheaper", True)
    assert "Rejected: too large a loss" in teacher.asked[1]
    assert {"section": "Vouchers", "text": RULE, "reworded": True} in result.dropped


def test_output_tokens_count_at_their_price(minimize_cost):
    def route_ticket_verbosely(messages):
        return ticket_routing.route_ticket(messages) + " Thank you." * 5 * (
            "No thanks" not in messages[0]["content"]
        )

    teacher = build_patch_teacher(
        ["No thanks, and nothing else besides the name of the team, please."], []
    )
    options = {
        "student": route_ticket_verbosely,
        "teacher": teacher,
        "metric": "label",
        "teacher_price": (0, 0),
    }
    assert minimize_cost(PROMPT, student_price=(1, 10), **options).verdict == "cheaper"
    teacher.asked.clear()
    assert minimize_cost(PROMPT, student_price=(10, 1), **options).shipped == "original"


def test_small_test_split_is_unproven_and_plan_warns(minimize_cost, cli, server, tickets):
    plan = cli(
        "optimize",
        tickets,
        "--prompt",
        LONG_PROMPT,
        *server.flags,
        "--goal",
        "cheaper",
        "--dry-run",
    )
    assert "cannot rule out a loss of 2 points" in plan.stdout
    assert "183 or more" in plan.stdout
    result = minimize_cost(budget=500)
    assert (result.verdict, result.shipped) == ("unproven", "original")
    assert result.candidate.tokens < result.original.tokens


def test_length_limit_is_met_by_ablation(optimize):
    options = {
        "student": route_ticket_if_task_is_stated,
        "teacher": return_empty_response,
        "constraint": "length:90",
    }
    with pytest.warns(UserWarning, match="length:90"):
        result = strop.optimize(LONG_PROMPT, ROWS, **options)
    assert (result.shipped, result.test.violations, result.test.after) == ("candidate", [], 1)
    assert 30 < result.prompt.tokens <= 90


def test_resumed_run_has_identical_result(server):
    options = {**server.options, "goal": "cheaper", "budget": "$0.3", "no_cache": True}
    server.model = lambda m: "" if find_requested_fields(m) else route_ticket_if_task_is_stated(m)
    server.generate_response = lambda b: build_completion(
        server.model(b["messages"]), usage=(len(str(b)) // 4, 2)
    )
    uninterrupted = strop.optimize(LONG_PROMPT, ROWS, **options, on_event=lambda e: None)
    server.requests.clear()
    server.intercept = lambda body: (
        build_error_response(401) if len(server.requests) > 250 else None
    )
    with pytest.raises(strop.StropError, match="API key"):
        strop.optimize(LONG_PROMPT, ROWS, **options, out="run", on_event=lambda e: None)
    server.intercept = lambda body: None
    second_result = strop.resume("run", on_event=lambda e: None)
    assert (second_result.verdict, second_result.messages, second_result.usage) == (
        "cheaper",
        uninterrupted.messages,
        uninterrupted.usage,
    )
