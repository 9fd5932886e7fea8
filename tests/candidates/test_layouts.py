"""The position of the instructions relative to the input."""

import pytest

from strop.candidates.parse import parse_prompt


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("system", [("system", "<rules>Go.</rules>"), ("user", "hi")]),
        ("before", [("user", "<rules>Go.</rules>\n\nhi")]),
        ("after", [("user", "hi\n\n<rules>Go.</rules>")]),
    ],
)
def test_layout_reorders_instructions_and_input(layout, expected):
    prompt = parse_prompt("<rules>Go.</rules>\n", ["text"]).apply_layout(layout)
    assert [(m["role"], m["content"]) for m in prompt.messages(text="hi")] == expected


@pytest.mark.parametrize(
    ("text", "syntax"),
    [("<task>\nGo.\n{{text}}\n</task>", "plain"), ("Go.\n{{ text | upper }}", "jinja")],
)
def test_layout_is_unchanged_with_shared_tag_or_template_logic(text, syntax):
    prompt = parse_prompt(text, ["text"], syntax=syntax)
    assert prompt.apply_layout("after") is prompt
