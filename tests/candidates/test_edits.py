"""Applying an edit to one section."""

import pytest

from strop.candidates.edits import Edit
from strop.candidates.parse import parse_prompt

PROMPT = parse_prompt("Route the\nticket. Be kind. Be brief.", ["text"])


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ("Be exact.", "", "Route the\nticket. Be kind. Be brief.\nBe exact."),
        ("Be kind.", "", "Route the\nticket. Be kind. Be brief."),
        (" it", "the ticket", "Route it. Be kind. Be brief."),
        ("", "Be kind.", "Route the\nticket. Be brief."),
    ],
)
def test_edit_appends_replaces_or_deletes_text(new, old, expected):
    assert Edit("instructions", new, old).apply_edit(PROMPT).sections[0].body == expected


def test_edit_with_absent_old_text_returns_none():
    assert Edit("instructions", "a", "absent").apply_edit(PROMPT) is None
