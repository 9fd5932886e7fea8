"""Serializes a prompt for prompt.json."""

from collections.abc import Mapping
from typing import Any

from strop.candidates.prompt import Prompt
from strop.candidates.templates import convert_template
from strop.candidates.turns import convert_to_plain_template
from strop.chat.messages import TextMessage

# A template with logic needs format 2, so that an earlier release cannot send it as plain text.
PLAIN_FORMAT, FORMAT = 1, 2


def is_plain_template(prompt: Prompt) -> bool:
    """Returns whether substituting each `{{column}}` is enough to render `prompt.template`."""
    return all(map(convert_to_plain_template, prompt.by_stage.values()))


def export_messages(prompt: Prompt) -> list[TextMessage] | dict[str, list[TextMessage]]:
    """Returns the messages of `prompt`. For a program, returns a list for each stage."""
    is_plain = is_plain_template(prompt)
    by_stage = {
        name: stage.template if is_plain else _convert_to_prompt_syntax(stage)
        for name, stage in prompt.by_stage.items()
    }
    return by_stage if prompt.stages else by_stage[""]


def _convert_to_prompt_syntax(prompt: Prompt) -> list[TextMessage]:
    """Returns the messages in one syntax. An appended input turn is a plain template."""
    return [
        {
            "role": role,
            "content": text
            if syntax == prompt.syntax
            else convert_template(text, syntax, prompt.syntax),
        }
        for role, text, syntax in prompt.turns
    ]


def export_prompt(prompt: Prompt, student: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the content of prompt.json for `prompt`, scored with `student` and `params`."""
    template_fields = {
        "format": FORMAT,
        "template": prompt.syntax,
        "defaults": dict(prompt.defaults),
    }
    return {
        **({"format": PLAIN_FORMAT} if is_plain_template(prompt) else template_fields),
        "messages": export_messages(prompt),
        "inputs": prompt.inputs,
        "student": student,
        "params": {**params, **prompt.params},
    }
