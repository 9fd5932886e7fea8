"""The constraints on template code."""

import re

import pytest

from strop.candidates.edits import Edit
from strop.candidates.guards.checks import Guards
from strop.candidates.parse import parse_prompt
from tests.fakes import ticket_routing
from tests.fakes.prompt_files import FILES, ROWS, write_case

ORIGINAL = parse_prompt(FILES["Jinja"][1], ["text", "region"], syntax="jinja")


@pytest.mark.parametrize(
    ("new", "old", "expected_reason"),
    [
        ("{% for x in range(9) %}a{% endfor %}", "", "adds a placeholder"),
        ("Say {{ label }}.", "", "adds a placeholder"),
        ("== 'east'", "!= 'east'", "drops the placeholder"),
        ("A brace {% is left open.", "", "breaks the template|placeholder"),
    ],
)
def test_edit_to_template_code_is_rejected(new, old, expected_reason):
    section = next(section for section in ORIGINAL.sections if old in section.body)
    candidate = Edit(section.name, new, old).apply_edit(ORIGINAL)
    reason = Guards(ORIGINAL, ROWS, [], 2).find_rejection_reason(candidate, ORIGINAL)
    assert re.search(expected_reason, reason)


def test_search_rejects_template_edit_and_reports_reason_to_teacher(optimize):
    _, path, _ = write_case("Jinja")
    teacher = ticket_routing.build_patch_teacher(["Say {{ label }}.", ticket_routing.RULE])
    result = optimize(path, teacher=teacher, budget=150)
    assert ticket_routing.RULE in result.prompt.text
    assert result.prompt.text.replace(f"\n{ticket_routing.RULE}", "") == result.original.text
    assert "Jinja template" in teacher.asked[0]
    assert "adds a placeholder" in teacher.asked[1]
