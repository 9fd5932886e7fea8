"""The teacher's investigations, and its correction of a rejected edit."""

import json
import re

from strop.search.teacher.excerpts import extract_excerpt
from tests.fakes.ticket_routing import RULE, build_patch_teacher, generate_tickets


def build_investigating_teacher(build_first_response):
    def generate_teacher_response(messages):
        generate_teacher_response.asked.append(request := messages[0]["content"])
        if "# Your reply" in request:
            return json.dumps({"edits": [{"new": RULE}]})
        row_ids = [int(number) for number in re.findall(r"^Row (\d+)\nInput", request, re.M)]
        return json.dumps(build_first_response(row_ids))

    generate_teacher_response.asked = []
    return generate_teacher_response


def test_teacher_evaluates_draft_in_follow_up_request(optimize):
    teacher = build_investigating_teacher(lambda ids: {"edits": [{"new": RULE}], "try": ids[:2]})
    result = optimize(teacher=teacher, budget=1000)
    first, second = teacher.asked[:2]
    assert second.startswith(first)
    assert second.removeprefix(first).count("went right: billing") == 2
    assert RULE in result.prompt.text


def test_teacher_reads_truncated_example_and_searches_unlisted_examples(optimize):
    padding = " padding" * 1500
    rows = [{**row, "text": row["text"] + padding} for row in generate_tickets(240)]
    teacher = build_investigating_teacher(lambda ids: {"open": ids[:1], "search": ["VOUCHER"]})
    result = optimize(data=rows, test=generate_tickets(20, 1), teacher=teacher, budget=140)
    first, second = teacher.asked[:2]
    assert padding not in first
    assert padding in second
    match_count = int(re.search(r'## (\d+) rows contain "VOUCHER"', second)[1])
    assert 0 < match_count < 70  # of 80, since the held-out rows are out of reach
    assert RULE in result.candidate.text


def test_malformed_investigation_is_ignored(optimize):
    teacher = build_patch_teacher({"edits": [{"new": RULE}], "search": "x", "open": [None, {}]})
    assert RULE in optimize(teacher=teacher).prompt.text
    assert len(teacher.asked) == 1


def test_rule_with_private_term_is_rephrased(optimize):
    rows = generate_tickets()
    rows[5]["text"] += " from Zorblatt"
    private_rule = f"{RULE} So do those from Zorblatt."
    teacher = build_patch_teacher([private_rule], [RULE])
    result = optimize(data=rows[:180], test=rows[180:], teacher=teacher)
    assert f'The line "{private_rule}" must change, since it copies terms' in teacher.asked[1]
    assert RULE in result.prompt.text
    assert "Zorblatt" not in result.candidate.text


def test_excerpt_preserves_evidence_from_middle():
    filler = "The weather was mild that year. " * 100
    text = f"{filler}The bridge was built by Orla Venn. {filler}Question: Who built the bridge?"
    excerpt = extract_excerpt(text, 400, "Orla Venn")
    assert "The bridge was built by Orla Venn." in excerpt
    assert excerpt.endswith("Who built the bridge?")
    assert len(excerpt) < 430
