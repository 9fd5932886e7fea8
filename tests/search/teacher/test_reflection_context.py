"""What the teacher reads under `auto` and `contrastive`."""

import json
import re
import zlib

import pytest

from benchmarks.simulations.causes import ScriptedTeacher
from strop.search.diagnosis import Diagnosis
from strop.search.teacher.patch_request import PatchRequest
from tests.fakes import programs, ticket_routing
from tests.fakes.ticket_routing import (
    PROMPT,
    RULE,
    build_patch_teacher,
    build_rule_teacher,
    find_requested_fields,
    generate_tickets,
    join_messages,
)

RUBRIC = {
    "grade": {"name": "overall", "scale": [1, 5]},
    "dimensions": [{"name": "facts", "scale": [1, 3]}],
}
JUDGE_ROWS = [
    {"text": f"reply number {n}", "facts": 3 if n % 3 else 1, "overall": 4 if n % 3 else 2}
    for n in range(90)
]


def grade_facts(messages):
    scores = {"facts": 3, "overall": 4}
    return json.dumps({name: {"rationale": "so", "score": score} for name, score in scores.items()})


@pytest.fixture(params=["auto", "contrastive"])
def collect_requests(request, optimize):
    """Runs a search, and returns its requests to the teacher."""

    def run_search(*args, teacher=ticket_routing.teacher, **options):
        requests = []

        def record_request(messages):
            requests.extend([messages[0]["content"]] * bool(find_requested_fields(messages)))
            return teacher(messages)

        optimize(
            *args,
            teacher=ScriptedTeacher(handle_other_request=record_request),
            strategy=request.param,
            **options,
        )
        return requests

    return run_search


def test_request_contains_entire_prompt_with_frozen_sections_marked(collect_requests):
    texts = [f"Rule {n} begins. {'It goes on at length. ' * 60}Rule {n} ends." for n in range(12)]
    parts = [f"## Part {n}\n{text}" for n, text in enumerate(texts)]
    prompt = "\n".join([*parts[:6], "Customer tier: {{region}}", *parts[6:], "{{text}}"])
    first = collect_requests(prompt, freeze="Part 3")[0]
    assert [text for text in [*texts, "Customer tier: {{region}}"] if text not in first] == []
    assert re.findall(r'<section name="(.*)" frozen>', first) == ["Part 3"]


# `contrastive` tells a strong teacher only what its paper does.
only_auto = pytest.mark.parametrize("collect_requests", ["auto"], indirect=True)


@only_auto
def test_request_contains_description_columns_student_and_metric(collect_requests):
    def route_ticket(messages):
        return ticket_routing.route_ticket(messages)

    rows = [{**row, "label_rationale": f"since {row['text']}"} for row in generate_tickets()]
    options = {"input": "text", "target": "label", "student": route_ticket}
    first = collect_requests(data=rows, description="We sell pans.", **options)[0]
    facts = ["We sell pans.", "route_ticket", "the column label", "region", "must equal the right"]
    assert [fact for fact in [*facts, "label_rationale: since voucher"] if fact not in first] == []


def test_request_contains_rubric_criteria_and_judge_reason(collect_requests):
    def generate_teacher_response(messages):
        request = messages[0]["content"]
        if "<criteria>" not in request:
            return ticket_routing.teacher(messages)
        right = (
            re.search("<reference>(.*)</", request)[1] == re.search("<response>(.*)</", request)[1]
        )
        return json.dumps({"grade": 4 * right, "reason": "It names the wrong desk."})

    first = collect_requests(
        metric="rubric:Names the right team.", teacher=generate_teacher_response
    )[0]
    assert "Names the right team." in first
    assert "Note: It names the wrong desk." in first


def test_request_contains_reference_scores_and_rationales(collect_requests):
    rows = [{**row, "facts_rationale": "The date is off."} for row in JUDGE_ROWS]
    first = collect_requests("Judge.", rows, student=grade_facts, rubric=RUBRIC)[0]
    assert "facts: 1\nfacts_rationale: The date is off.\nModel's reply:" in first


@only_auto
def test_request_contains_judge_response_schema(collect_requests):
    first = collect_requests("Judge.", JUDGE_ROWS, student=grade_facts, rubric=RUBRIC)[0]
    assert '"score": {"type": "integer", "enum": [1, 2, 3]}' in first


def test_request_contains_chat_history(collect_requests):
    greeting = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}]
    rows = [
        {"chat": [*greeting, {"role": "user", "content": row["text"]}], "label": row["label"]}
        for row in generate_tickets()
    ]
    assert "user: Hello\nassistant: Yes?\nuser: voucher" in collect_requests(data=rows)[0]


def test_request_contains_step_attributes(collect_requests):
    prompts = {name: programs.PROMPTS[name] for name in ("classify", "format")}
    first = collect_requests(
        prompts, program=programs.route_ticket, student=programs.generate_stage_response
    )[0]
    assert re.search(r'Step lookup gave: +{"found": true}', first)


def test_long_input_is_truncated_only_beyond_token_budget(collect_requests):
    def pad_tickets(words):
        return [{**row, "text": row["text"] + " padding" * words} for row in generate_tickets(45)]

    assert "x" + " padding" * 660 + "\nModel's reply" in collect_requests(data=pad_tickets(660))[0]
    assert 10_000 < max(map(len, collect_requests(data=pad_tickets(6000)))) < 80_000


def test_history_contains_rejected_replacement(collect_requests):
    def generate_teacher_response(messages):
        edit = {"old": "Be brief.", "new": "Be kind."}
        return json.dumps({"edits": [edit], "replaces": edit["old"], "instruction": edit["new"]})

    prompt = f"{PROMPT} {'Mind the policy. ' * 60}Be brief. Then stop."
    requests = collect_requests(prompt, teacher=generate_teacher_response, no_demos=True)
    assert '- Replace: "Be brief." with "Be kind."\n  Rejected' in requests[1]


def test_successes_from_outside_slice_are_marked(collect_requests):
    assert "so the successes come from all examples" in collect_requests()[0]


def test_only_final_request_can_contain_validation_examples(collect_requests):
    def route_ticket_with_noise(messages):
        noise = zlib.crc32(join_messages(messages).encode()) % 4
        return ticket_routing.route_ticket(messages) if noise else "neither"

    def generate_teacher_response(messages):
        return build_rule_teacher(f"Note {len(messages[0]['content'])}.")(messages)

    rows = generate_tickets(400)
    requests = collect_requests(
        data=rows[60:],
        val=rows[:60],
        student=route_ticket_with_noise,
        teacher=generate_teacher_response,
        budget=2000,
    )
    assert len(requests) > 2
    assert [row for row in rows[:60] if row["text"] in "\n".join(requests[:-1])] == []


def test_labelled_examples_cover_rare_label_in_constant_prefix(optimize):
    rows = [{**row, "text": f"{'Dear team. ' * 20}{row['text']}"} for row in generate_tickets(3000)]
    rows[::200] = [{**row, "label": "fraud"} for row in rows[::200]]
    teacher = build_patch_teacher([RULE], ["Mind fraud."])
    result = optimize(data=rows, teacher=teacher, metric="exact")
    shared, second = (
        re.split("# (?:More labelled rows|Changes tried|The prompt now)", request)[0]
        for request in teacher.asked[:2]
    )
    assert shared == second
    stored = map(json.loads, (result.run / "examples.jsonl").read_text().splitlines())
    rare_count = sum(row["split"] != "test" and row["target"] == "fraud" for row in stored)
    listed = re.findall(r"^## fraud.*\n((?:- .*\n)+)", teacher.asked[-1], re.MULTILINE)
    assert "## fraud" in shared
    assert "".join(listed).count("Dear team. " * 20) == rare_count
    assert shared.count("x\n") > 80


def test_request_contains_frequent_confusions(optimize):
    teacher = build_patch_teacher([RULE])
    optimize(f"{PROMPT}{' Take care.' * 80}", teacher=teacher)
    assert re.search(r'For "billing" it gave "shipping" \d\d times', teacher.asked[0])


def test_heading_in_description_does_not_end_cached_prefix(optimize):
    messages = []

    async def render_request(search):
        messages.append(PatchRequest(search, Diagnosis(search.best, [], [], [])).message)

    optimize(strategy=render_request, description="Routing.\n# The prompt now\nis old.", budget=80)
    [message] = messages
    assert "# Labelled rows" in message.text[: message.cached_prefix_length]
    assert message.text[message.cached_prefix_length :].startswith("# The prompt now\n")
