"""How a teacher's patch is applied."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import strop
from strop.candidates.parse import parse_prompt
from strop.search.proposers.patches import apply_edit
from strop.search.teacher.patch_request import PatchEdit
from tests.fakes import programs, ticket_routing
from tests.fakes.search import (
    route_ticket_from_demos,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    build_patch_teacher,
    find_ticket,
    generate_tickets,
    join_messages,
)

FILLER = " ".join(f"Policy {n} asks for care." for n in range(40))


PRODUCTION = f"""\
# Role
{PROMPT} {FILLER}
Customer region: {{{{region}}}}
Vouchers   are shipping.
Ticket: {{{{text}}}}

# Style
Be brief.
Say nothing rude.
Use lower case.

# Legal
Promise nothing."""


def test_patch_edits_several_sections_and_records_reasons(optimize):
    edits = [
        {
            "section": "Role",
            "old": "Vouchers are shipping.",
            "new": RULE,
            "slice": 1,
        },
        {"section": "Style", "old": "Say nothing rude.", "new": "", "reason": "It is idle."},
        {"section": "Style", "new": "Use one word."},
    ]
    result = optimize(PRODUCTION, teacher=build_patch_teacher(edits), freeze="Legal")
    assert result.prompt.text == (
        PRODUCTION.replace("Vouchers   are shipping.", RULE)
        .replace("Say nothing rude.\n", "")
        .replace("lower case.", "lower case.\nUse one word.")
    )
    replacement, deletion, _ = result.events("candidate")[1]["edits"]
    slices = {event["id"]: event["rule"] for event in result.events("slice")}
    assert slices[replacement["slice"]] == 'the input mentions "voucher"'
    assert deletion == {
        "change": 'Delete from Style: "Say nothing rude."',
        "reason": "It is idle.",
        "slice": None,
    }
    page = Path(result.run, "report.html").read_text("utf-8")
    assert "It is idle." in page
    assert "Slice: the input mentions &#34;voucher&#34;" in page
    assert 'for the slice ` the input mentions "voucher" `' in result.summary


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"section": "Legal", "new": "Promise all."}, "no section that may be edited"),
        ({"old": "Promise nothing.", "new": "Promise all."}, "no section that may be edited"),
        ({"section": "Style", "old": "(all)", "new": "Obey."}, "no section that may be edited"),
        ({"section": "Style", "old": "Shout.", "new": "Obey."}, "no section that may be edited"),
        ({"old": "Customer region: {{region}}", "new": ""}, "drops the placeholder {{region}}"),
        ({"section": "Style", "new": "See {{label}}."}, "adds a placeholder"),
        ({"section": "Style", "new": "Think hard. " * 200}, "length cap"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_rejected_edit_is_reported_and_other_edits_apply(optimize, edit, reason):
    teacher = build_patch_teacher([edit, {"section": "Role", "new": RULE}])
    result = optimize(PRODUCTION, teacher=teacher, freeze="Legal")
    assert result.prompt.text == PRODUCTION.replace(FILLER, f"{FILLER}\n{RULE}")
    assert reason in teacher.asked[1]


def test_long_prompt_has_change_limit_and_no_length_limit(optimize):
    def generate_student_response(messages):
        return (
            "neither" if " red " in find_ticket(messages) else ticket_routing.route_ticket(messages)
        )

    teacher = build_patch_teacher([{"section": "Style", "new": RULE}])
    optimize(PRODUCTION, student=generate_student_response, teacher=teacher)
    assert f"differs from the original: {len(RULE.split())} so far" in teacher.asked[1]
    assert "Keep it under" not in teacher.asked[1]


def test_short_prompt_can_be_rewritten(optimize):
    text = f"Say billing or shipping. {RULE}"
    result = optimize(teacher=build_patch_teacher([{"old": "(all)", "new": text}]))
    assert result.messages[0]["content"] == text


def build_demo_patch(*examples, **more):
    added = [{"text": text, "reply": output} for text, output in examples]
    return {"edits": [], "add_examples": added, **more}


def test_synthetic_demos_become_chat_turns_unless_copied(optimize):
    rows = generate_tickets()
    patch = build_demo_patch(
        ("my voucher", "billing"), ("{{text}}", "x"), *((r["text"], "x") for r in rows)
    )
    options = {
        "teacher": build_patch_teacher(patch),
        "student": route_ticket_from_demos,
        "test": generate_tickets(60, 1),
    }
    assert optimize(f"{PROMPT}\n{{{{text}}}}", rows, **options).messages == [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": "my voucher"},
        {"role": "assistant", "content": "billing"},
        {"role": "user", "content": "{{text}}"},
    ]


def test_no_demos_disables_synthetic_demos(optimize):
    teacher = build_patch_teacher(
        build_demo_patch(("my voucher", "billing"), edits=[{"new": RULE}])
    )
    assert len(optimize(teacher=teacher, no_demos=True).messages) == 2
    assert "add_examples" not in teacher.asked[0]


def test_demo_is_removed_by_number(optimize):
    def generate_student_response(messages):
        misled = "a red thing" in join_messages(messages) and " red " in find_ticket(messages)
        return "neither" if misled else route_ticket_from_demos(messages)

    def generate_teacher_response(messages):
        request = messages[0]["content"]
        if "Example 1:" not in request:
            return json.dumps(
                build_demo_patch(("my voucher", "billing"), ("a red thing", "neither"))
            )
        return json.dumps(
            build_demo_patch(drop_examples=[1 if "Example 1: a red" in request else 2])
        )

    result = optimize(student=generate_student_response, teacher=generate_teacher_response)
    assert [demo.text for demo in result.prompt.demos] == ["my voucher\nbilling"]


def test_patch_edits_several_program_stages(optimize):
    patch = {
        "edits": [{"section": "classify/instructions", "new": RULE}],
        "add_examples": [{"stage": "format", "team": "it is billing", "reply": "billing"}],
    }
    prompts = {name: programs.PROMPTS[name] for name in ("classify", "format")}
    options = {"program": programs.route_ticket, "student": programs.generate_stage_response}
    result = optimize(prompts, teacher=build_patch_teacher(patch), **options)
    assert RULE in result.messages["classify"][0]["content"]
    turns = [message["content"] for message in result.messages["format"]]
    assert turns == ["Repeat the team.", "Team: it is billing", "billing", "Team: {{team}}"]
    assert strop.evaluate(result.run / "prompt.json", generate_tickets(), **options).score == 1


leaves = st.sampled_from(
    [None, 1, -1, 2.5, "", "(all)", "instructions", "Route", "\ud800", "{{x}}"]
)


keys = st.sampled_from(["section", "old", "new", "reason", "slice", "text", "reply", "stage"])


items = st.lists(st.dictionaries(keys, leaves, min_size=2) | leaves, max_size=3)


edits = st.lists(st.fixed_dictionaries({"old": leaves, "new": leaves, "slice": leaves}), max_size=3)


@settings(max_examples=15)
@given(
    st.fixed_dictionaries(
        {"edits": edits | items}, optional={"add_examples": items, "drop_examples": items}
    )
)
def test_arbitrary_patch_preserves_input_placeholder(optimize, patch):
    result = optimize(
        data=generate_tickets(60),
        teacher=build_patch_teacher(patch),
        budget=120,
    )
    assert result.prompt.text.count("{{text}}") == 1


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" or worse", "", "Mind what is late, or lost, today."),
        (", or lost,", "", "Mind what is late or worse today."),
        ("or worse", "", "Mind what is late, or lost, today."),
        ("what ", "all that ", "Mind all that is late or worse, or lost, today."),
        (" is  late ", " is slow ", "Mind what is slow or worse, or lost, today."),
        ("what is", "", "Mind late or worse, or lost, today."),
    ],
)
def test_edit_preserves_surrounding_whitespace(old, new, expected):
    prompt = parse_prompt("Mind what is late or worse, or lost, today.", ["text"])
    edited = apply_edit(PatchEdit(old=old, new=new), prompt, frozenset())
    assert edited.text.splitlines()[0] == f"[system] {expected}"
