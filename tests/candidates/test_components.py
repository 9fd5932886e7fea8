"""A registered component needs no other code to be edited, hashed, sent and stored."""

import json

import pytest

from strop.candidates.changes import describe_change
from strop.candidates.components import COMPONENTS
from strop.candidates.components.base import Component
from strop.candidates.components.tool_descriptions import ToolDescriptions
from strop.candidates.deletions import apply_deletions, list_sentence_deletions
from strop.candidates.edits import Edit
from strop.candidates.export import export_prompt
from strop.candidates.guards.checks import Guards
from strop.candidates.guards.privacy import PRIVATE_VALUE_REASON
from strop.candidates.parse import freeze_sections, parse_prompt
from strop.candidates.parts import Section
from strop.candidates.prompt import Prompt


class ResponseHint(Component):
    role = "hint"
    definition_key = "hint_json"
    sections_key = "hint_sections"

    @property
    def params(self):
        return {"metadata": json.loads(self.definition) | {"hint": self.sections[0].body}}


HINT = ResponseHint('{"version": 1}', (Section("hint", "Be brief. Be kind.", "hint", turn=-1),))
TOOL = {"type": "function", "function": {"name": "refund", "description": "Refunds an order."}}
BASE_PROMPT = parse_prompt("Route it. {text}", ["text"], syntax="format")


@pytest.fixture
def prompt(monkeypatch):
    monkeypatch.setitem(COMPONENTS, ResponseHint.role, ResponseHint)
    return BASE_PROMPT.attach_component(ToolDescriptions.from_tools([TOOL])).attach_component(HINT)


def test_component_sections_are_editable_unless_frozen(prompt):
    assert [section.name for section in prompt.editable] == ["input", "tool refund", "hint"]
    assert [s.name for s in freeze_sections(prompt, ["hint"]).editable] == ["input", "tool refund"]


def test_edit_changes_params_id_tokens_and_text_but_not_messages(prompt):
    edited = Edit("hint", "Answer as a {json} object.", "Be kind.").apply_edit(prompt)
    hint = "Be brief. Answer as a {json} object."  # not escaped, since it is not a template
    assert edited.params == {"tools": [TOOL], "metadata": {"version": 1, "hint": hint}}
    assert edited.id != prompt.id
    assert (
        edited.tokens
        > prompt.tokens
        > BASE_PROMPT.attach_component(ToolDescriptions.from_tools([TOOL])).tokens
    )
    assert f"[hint] {hint}" in edited.text.splitlines()
    assert edited.messages(text="a") == BASE_PROMPT.messages(text="a")
    assert describe_change(prompt, edited).startswith("Replace in hint:")


def test_sentence_deletion_applies_to_component(prompt):
    deletions = [d for d in list_sentence_deletions(prompt) if d.text == "Be kind."]
    assert apply_deletions(prompt, deletions).params["metadata"]["hint"] == "Be brief."


def test_id_is_independent_of_attachment_order(prompt):
    assert (
        BASE_PROMPT.attach_component(HINT).attach_component(ToolDescriptions.from_tools([TOOL])).id
        == prompt.id
    )


def test_component_is_stored_and_exported(prompt):
    edited = prompt.rewrite("hint", "Be exact.")
    loaded = Prompt.from_json(json.loads(json.dumps(edited.to_json())))
    assert (loaded.id, loaded.components) == (edited.id, edited.components)
    assert export_prompt(loaded, "openai/x", {})["params"] == edited.params


def test_unused_kind_adds_no_stored_key(prompt):
    assert prompt.to_json().keys() - BASE_PROMPT.to_json().keys() == {"hint_json", "hint_sections"}
    assert Prompt.from_json(BASE_PROMPT.to_json()).id == BASE_PROMPT.id


def test_privacy_guard_checks_component_text(prompt):
    guards = Guards(prompt, [{"text": "I am ann@example.com"}], [], 2)
    edited = prompt.rewrite("hint", "Ask ann@example.com.")
    assert guards.find_rejection_reason(edited, prompt) == PRIVATE_VALUE_REASON


def test_header_has_role_or_tool_schema_without_descriptions(prompt):
    headers = [component.format_header(component.sections[0]) for component in prompt.components]
    assert headers == ['[a tool] {"name": "refund"}', "[hint]"]


def test_unregistered_component_is_rejected():
    with pytest.raises(ValueError, match="COMPONENTS, got 'hint'"):
        BASE_PROMPT.attach_component(HINT)
