"""Reading and writing the model and its parameters."""

import json
from pathlib import Path

import pytest

import strop
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.setting_updates import format_model, update_settings
from tests.fakes.prompt_files import ROWS, write_prompt_file

SCORED = {"model": "openai/new", "temperature": 0.5, "max_tokens": 9}


def test_file_params_are_student_defaults(server):
    schema = {"name": "team", "schema": {"type": "object"}}
    Path("a.prompt.yml").write_text(
        f"modelParameters: {{temperature: 0.5, maxCompletionTokens: 9, topP: 0.1}}\n"
        f"responseFormat: json_schema\njsonSchema: '{json.dumps(schema)}'\n"
        "messages: [{role: user, content: 'Route {{text}}'}]"
    )
    strop.evaluate(Path("a.prompt.yml"), ROWS[:1], **server.options, student_params={"top_p": 1})
    [body] = server.requests
    assert (body["temperature"], body["max_tokens"], body["top_p"]) == (0.5, 9, 1)
    assert body["response_format"] == {"type": "json_schema", "json_schema": schema}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "p.yaml",
            "model: old  # live\ntemperature: 0\nprompt: |\n  Hi\n",
            "model: new  # live\ntemperature: 0.5\nmax_tokens: 9\nprompt: |\n  Hi\n",
        ),
        (
            "p.yaml:a.prompt",
            "b: &b {model: old, temperature: 0}\na:\n  <<: *b\n  prompt: Hi\n",
            "b: &b {model: old, temperature: 0}\na:\n  <<: *b\n  prompt: Hi\n"
            "  model: new\n  temperature: 0.5\n  max_tokens: 9\n",
        ),
        (
            "p.json",
            '{\n "model": "old",\n "temperature": 0,\n "prompt": "Hi"\n}',
            '{\n "max_tokens": 9,\n "model": "new",\n "temperature": 0.5,\n "prompt": "Hi"\n}',
        ),
        (
            "p.toml:prompt",
            'model = "old"  # live\ntemperature = 0\nprompt = "Hi"\n',
            'model = "new"  # live\ntemperature = 0.5\nprompt = "Hi"\nmax_tokens = 9\n',
        ),
        (
            "p.prompt.yml",
            "model: openai/old\nmodelParameters:\n  temperature: 0\nprompt: Hi\n",
            "model: openai/new\nmodelParameters:\n  temperature: 0.5\n  maxTokens: 9\nprompt: Hi\n",
        ),
        (
            "p.prompty",
            "---\nmodel:\n  id: old\n---\nHi",
            "---\nmodel:\n  id: new\n"
            '  options: {"maxOutputTokens": 9, "temperature": 0.5}\n---\nHi',
        ),
        (
            "promptfooconfig.yaml",
            "providers:\n- id: openai:chat:old\n  config:\n    temperature: 0\nprompts: [Hi]\n",
            "providers:\n- id: openai:chat:new\n  config:\n    temperature: 0.5\n"
            "    max_tokens: 9\nprompts: [Hi]\n",
        ),
        (
            "app.py:P",
            'M = "old"\nP = "Hi"\nchat(model=M, messages=[P], temperature=0)\n',
            'M = "new"\nP = "Hi"\nchat(model=M, messages=[P], max_tokens=9, temperature=0.5)\n',
        ),
        (
            "app.py:a.instructions",
            "a = Agent('openai:old', instructions='Hi', model_settings={'temperature': 0})",
            "a = Agent('openai:new', instructions='Hi', "
            "model_settings={\"max_tokens\": 9, 'temperature': 0.5})",
        ),
    ],
)
def test_scored_settings_are_written_in_file_notation(name, text, expected):
    write_prompt_file(name, text)
    updated, unwritten = update_settings(PromptFile.read_file(name), SCORED)
    assert (updated.content, unwritten) == (expected, {})


@pytest.mark.parametrize(
    ("student", "file_value", "expected"),
    [
        ("ollama/qwen3:4b", "llama3:8b", "qwen3:4b"),
        ("anthropic/new", "openai:old", "anthropic:new"),
        ("openrouter/meta/new", "meta/old", "meta/new"),
        ("openai/same", "azure/same", "azure/same"),
    ],
)
def test_model_notation_is_preserved(student, file_value, expected):
    assert format_model(student, file_value) == expected


def test_missing_key_is_reported_and_shared_key_raises():
    Path("p.txt").write_text("Hi")
    assert update_settings(PromptFile.read_file("p.txt"), SCORED)[1] == SCORED
    Path("p.yaml").write_text("a: &t 0\ntemperature: *t\nprompt: Hi")
    with pytest.raises(strop.StropError, match="sets temperature to 0"):
        update_settings(PromptFile.read_file("p.yaml"), SCORED)
