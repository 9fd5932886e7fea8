"""Demonstrations as candidates."""

import pytest

import strop
from strop.search.demos import iter_reference_demos
from tests.fakes import programs
from tests.fakes.hashing import hash_to_unit_interval
from tests.fakes.search import (
    return_empty_response,
    route_ticket_from_demos,
    route_ticket_with_rule,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    build_rule_teacher,
    find_ticket,
    generate_tickets,
    join_messages,
)

INEFFECTIVE_TEACHER = build_rule_teacher("Hm.")


@pytest.mark.parametrize("teacher", [INEFFECTIVE_TEACHER, return_empty_response])
def test_demos_compensate_for_failing_teacher_unless_disabled(optimize, teacher):
    options = {"student": route_ticket_from_demos, "teacher": teacher, "allow_row_demos": True}
    assert optimize(**options).verdict == "improved"
    candidates = optimize(**options, no_demos=True).events("candidate")
    assert len(candidates) > 1
    assert not [event for event in candidates if event["prompt"]["demos"]]


LONG_PROMPT = f"{PROMPT}{' Take care.' * 150}"


@pytest.mark.parametrize("keep_layout", [False, True])
def test_demos_do_not_repeat_long_instructions(optimize, keep_layout):
    result = optimize(
        f"{LONG_PROMPT}\n\n{{{{text}}}}",
        teacher=return_empty_response,
        keep_layout=keep_layout,
        allow_row_demos=True,
    )
    first, *others = (strop.Prompt.from_json(c["prompt"]) for c in result.events("candidate"))
    assert any(other.demos for other in others)
    assert max(other.tokens for other in others) < first.tokens + 1300


def test_program_stages_receive_bootstrapped_demos(optimize):
    def generate_role_response(messages):
        if "Repeat the team." in join_messages(messages):
            return messages[-1]["content"].split()[-1]
        return route_ticket_with_rule(
            messages,
            len(messages) > 4 or hash_to_unit_interval(find_ticket(messages)) < 0.3,
        )

    prompts = {name: programs.PROMPTS[name] for name in ("classify", "format")}
    result = optimize(
        prompts,
        program=programs.route_ticket,
        student=generate_role_response,
        teacher=return_empty_response,
        budget=2000,
        allow_row_demos=True,
    )
    assert result.test.after == 1
    system, requests, answered, *_ = result.messages["format"]
    assert system == {"role": "system", "content": "Repeat the team."}
    assert requests["content"] == f"Team: {answered['content']}"
    assert result.messages["classify"][2]["role"] == "assistant"


def test_demo_is_omitted_for_its_source_example(optimize):
    sent = []

    async def evaluate_prompt_with_demos(search):
        demos = list(iter_reference_demos(search, search.best, search.train[:3]))
        await search.evaluate([search.best.replace_demos(demos)], search.train[:4])

    optimize(
        strategy=evaluate_prompt_with_demos,
        student=lambda m: sent.append(m) or "billing",
        concurrency=1,
    )
    demo_requests = [messages for messages in sent if len(messages) > 2]
    assert [len(messages) for messages in demo_requests] == [6, 6, 6, 8]
    assert all(messages[-1] not in messages[:-1] for messages in demo_requests)


def test_example_with_placeholder_is_never_used_as_demo(optimize):
    rows = [{**row, "text": row["text"] + " {{text}}"} for row in generate_tickets()]
    assert not [e for e in optimize(data=rows).events("candidate") if e["prompt"]["demos"]]


def list_candidate_demos(result):
    return [demo for event in result.events("candidate") for demo in event["prompt"]["demos"]]


def test_input_with_conflicting_labels_is_never_used_as_demo(optimize):
    rows = generate_tickets()
    opposite = {"billing": "shipping", "shipping": "billing"}
    duplicates = [{**row, "label": opposite[row["label"]]} for row in rows[:30]]
    options = {
        "student": route_ticket_from_demos,
        "teacher": return_empty_response,
        "allow_row_demos": True,
    }
    demos = list_candidate_demos(optimize(data=rows + duplicates, **options))
    assert demos
    assert {demo["values"][0][1] for demo in demos}.isdisjoint(row["text"] for row in duplicates)
