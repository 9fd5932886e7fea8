"""The teacher generates demonstrations, so that no training example ships."""

import json
import re

import pytest

from benchmarks.simulations.causes import ScriptedTeacher
from strop.search.diagnosis import Diagnosis
from strop.search.proposers.demonstrations import propose_demonstrations
from strop.search.strategies.auto import Auto
from tests.fakes import programs, ticket_routing
from tests.fakes.search import (
    return_empty_response,
    route_ticket_from_demos,
)
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    find_requested_fields,
    generate_tickets,
    join_messages,
)

REAL_EXAMPLE = re.compile(r'<real number="(\d+)"[^>]*>\ntext: (.*)')


def create_teacher(rewrite):
    """Returns a teacher that answers only requests for demonstrations, with `rewrite(input)`."""

    def generate_teacher_response(messages):
        seeds = REAL_EXAMPLE.findall(messages[-1]["content"])
        generate_teacher_response.batch_sizes += [len(seeds)] if seeds else []
        return json.dumps({f"text_{number}": rewrite(text) for number, text in seeds})

    generate_teacher_response.batch_sizes = []
    return generate_teacher_response


def generate_synthetic_input(text):
    return f"Please help with my {text.split()[0]}, it is {text.split()[1]}."


def list_candidate_demos(result):
    return [demo for event in result.events("candidate") for demo in event["prompt"]["demos"]]


@pytest.mark.parametrize("is_small", [False, True])
def test_synthetic_demos_cover_labels(optimize, is_small):
    async def run_strategy(search):
        if is_small:
            search.teacher.mark_as_small_model()
        await Auto([propose_demonstrations])(search)

    teacher = create_teacher(generate_synthetic_input)
    result = optimize(student=route_ticket_from_demos, teacher=teacher, strategy=run_strategy)
    assert result.verdict == "improved"
    assert result.demo_rows == []
    assert {demo.answer for demo in result.prompt.demos} == {"billing", "shipping"}
    assert not re.search(r"t\d+x", result.prompt.text)
    assert teacher.batch_sizes[0] == (1 if is_small else 12)


def test_synthetic_demos_cover_program_stages(optimize):
    async def run_strategy(search):
        await search.evaluate([search.best], search.train[:12])
        await propose_demonstrations(search, Diagnosis(search.best, [], [], []))

    def generate_role_response(messages):
        is_format_stage = "Repeat the team." in join_messages(messages)
        return (
            messages[-1]["content"].split()[-1]
            if is_format_stage
            else ticket_routing.route_ticket(messages)
        )

    def generate_teacher_response(messages):
        fields = find_requested_fields(messages)
        return json.dumps(
            {name: "billing" if "reply" in name else f"New {name}" for name in fields}
        )

    prompts = {name: programs.PROMPTS[name] for name in ("classify", "format")}
    options = {
        "student": generate_role_response,
        "teacher": generate_teacher_response,
        "strategy": run_strategy,
    }
    demos = list_candidate_demos(optimize(prompts, program=programs.route_ticket, **options))
    assert {demo["stage"] for demo in demos} == {"classify", "format"}
    assert all(demo["values"][0][1].startswith("New ") for demo in demos)


def test_student_generates_demos_without_teacher(optimize):
    writer = create_teacher(generate_synthetic_input)

    def generate_student_response(messages):
        return (
            writer(messages)
            if find_requested_fields(messages)
            else route_ticket_from_demos(messages)
        )

    result = optimize(student=generate_student_response, teacher=None)
    assert (result.verdict, result.demo_rows) == ("improved", [])
    assert result.prompt.demos


@pytest.mark.parametrize(
    "teacher",
    [
        return_empty_response,
        create_teacher(str),
        create_teacher(lambda text: f"Hello, {text}".upper()),
    ],
    ids=["silent", "copy", "near copy"],
)
def test_failed_demo_generation_ships_no_example(optimize, teacher):
    result = optimize(
        student=route_ticket_from_demos, teacher=teacher, strategy=Auto([propose_demonstrations])
    )
    assert list_candidate_demos(result) == []
    assert result.prompt.id == result.original.id


def test_only_line_with_identifier_is_removed_from_rewrite(optimize):
    rows = [{**row, "text": f"From Okonkwo{chr(97 + n % 26)}{chr(97 + n // 26)}: {row['text']}"}
            for n, row in enumerate(generate_tickets())]  # fmt: skip

    def generate_teacher_response(messages):
        name = re.search(r"Okonkwo\w+", join_messages(messages))[0]
        return json.dumps({"edits": [{"new": f"{RULE}\nTrust {name}."}]})

    result = optimize(data=rows, teacher=generate_teacher_response)
    assert result.messages[0]["content"] == f"{PROMPT}\n{RULE}"


@pytest.mark.parametrize("strategy", ["auto", "contrastive", "spell"])
@pytest.mark.parametrize("is_default", [True, False])
def test_request_states_applicable_rules(optimize, strategy, is_default):
    requests = []

    def generate_teacher_response(messages):
        requests.append(join_messages(messages))
        return ticket_routing.teacher(messages)

    options = {} if is_default else {"metric": "label", "allow_row_demos": True}
    teacher = ScriptedTeacher(handle_other_request=generate_teacher_response)
    optimize(teacher=teacher, strategy=strategy, rounds=1, description="Routing.", **options)
    assert ("An application parses" in requests[0]) == is_default
    assert ("The data is private" in requests[0]) == is_default
    assert ("deciding fact" in requests[0]) == (strategy == "auto" and not is_default)
