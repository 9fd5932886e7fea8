"""Edits to a string literal in a Python file."""

import pytest

from strop.candidates.edits import Edit
from tests.fakes.prompt_files import load_file_prompt, write_prompt_file


def edit_file(name, text, new, old=""):
    """The file's content after one edit, or None if the edit is rejected."""
    write_prompt_file(name, text)
    file, original = load_file_prompt(name)
    prompt = Edit(original.sections[0].name, new, old).apply_edit(original)
    return None if file.find_rejection_reason(prompt) else file.render_content(prompt)


@pytest.mark.parametrize(
    ("usage", "literal", "new", "expected"),
    [
        ("P % text", "Go. %s", "10% off.", "10%% off. %s"),
        ("P % ticket", "Go. %s", "10% off.", "10%% off. %s"),
        ("P.replace('{text}', text)", "Go. {text}", '{"a": 1}', '{"a": 1} {text}'),
        ("P.format(text=text)", "Go. {text}", '{"a": 1}', '{{"a": 1}} {text}'),
        ("P.replace('<TEXT>', t)", "Go. <TEXT>", "Read <TEXT>", None),
        ("", "Go. {text}", '{"a": 1}', None),
        ("", "Go. {{}} {text}", '{"a": 1}', '{{"a": 1}} {{}} {text}'),
    ],
)
def test_edit_is_escaped_for_substitution_method(usage, literal, new, expected):
    content = edit_file("app.py:P", f"P = '{literal}'\n{usage}", new, "Go.")
    assert content == (expected and f"P = '{expected}'\n{usage}")


def test_positional_fields_cannot_be_reordered():
    text = "P = '%s, %s'\nP % (text, region)"
    assert edit_file("app.py:P", text, "%(region)s, %(text)s", "%(text)s, %(region)s") is None


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ("Be kind. ", '    "Go. "  # one\n    # two\n    "Stop."\n'),
        ("Go. ", '    # one\n    # two\n    "Be kind. "\n    "Stop."\n'),
    ],
)
def test_deleting_adjacent_literal_preserves_comments(old, expected):
    text = 'P = (\n    "Go. "  # one\n    # two\n    "Be kind. "\n    "Stop."\n)\n'
    assert edit_file("app.py:P", text, "", old) == f"P = (\n{expected})\n"


def test_keyword_argument_is_addressed_by_dotted_name():
    text = 'agent = Agent("openai:x", instructions=("Go. "\n    "Be kind."))\n'
    assert edit_file("app.py:agent.instructions", text, "exact", "kind") == text.replace(
        "kind", "exact"
    )
