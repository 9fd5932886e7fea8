"""A prompt's stored form and id, which are file formats, and its export."""

import json
from pathlib import Path

import strop
from strop.candidates.components.tool_descriptions import ToolDescriptions
from strop.candidates.export import export_prompt, is_plain_template
from strop.candidates.parse import parse_prompt
from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt
from tests.fakes.prompt_files import (
    build_messages,
)


def test_exported_template_with_appended_input_renders_identically():
    prompt = parse_prompt("Pay {price:.2f}.", ["price", "text"], syntax="format", is_system=True)
    Path("prompt.json").write_text(json.dumps(export_prompt(prompt, "openai/x", {})))
    expected = build_messages(("system", "Pay 3.00."), ("user", "hi"))
    assert strop.load_prompt("prompt.json").messages(price=3, text="hi") == expected


TOOL = {"type": "function", "function": {"name": "refund", "description": "Refunds."}}
PROMPT = (
    parse_prompt("<rules>Route it.</rules>", ["text"])
    .replace_demos([Demo((("text", "a"),), "b", "", 3, 2)])
    .attach_component(ToolDescriptions.from_tools([TOOL]))
)


def build_stored_section(name, body, role, turn, **overrides):
    defaults = {"heading": "", "stage": "", "frozen": False, "closing": "", "tags": []}
    defaults |= {"example": False, "added": False}
    return {"name": name, "body": body, "role": role, "turn": turn} | defaults | overrides


def test_stored_form_and_id_match_released_format():
    tag = {"heading": "<rules>", "closing": "</rules>", "tags": ["rules"]}
    expected = {
        "sections": [
            build_stored_section("rules", "Route it.", "system", 0, **tag),
            build_stored_section("input", "{{text}}", "user", 1, frozen=True, added=True),
        ],
        "inputs": ["text"],
        "demos": [{"values": [["text", "a"]], "answer": "b", "stage": "", "row": 3, "group": 2}],
        "syntax": "plain",
        "defaults": [],
        "tool_json": json.dumps([TOOL]),
        "descriptions": [
            build_stored_section("tool refund", "Refunds.", "tool", -1, tags=["tools", "refund"])
        ],
        "stays_a_draft": False,
    }
    assert json.dumps(PROMPT.to_json()) == json.dumps(expected)
    assert Prompt.from_json(expected).id == PROMPT.id == "d88f26001a"


def test_template_with_literal_placeholder_text_is_not_plain():
    prompt = parse_prompt("Print {{{{text}}}} for {text}", ["text"], syntax="format")
    assert not is_plain_template(prompt)
    assert prompt.template == prompt.source_messages
