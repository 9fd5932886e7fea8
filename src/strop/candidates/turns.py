"""Assembles a prompt's sections and demonstrations into message templates."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

from strop.candidates.templates import SYNTAXES
from strop.candidates.templates.plain import find_placeholders
from strop.chat.messages import TextMessage, get_message_text

if TYPE_CHECKING:
    from strop.candidates.prompt import Prompt


class Turn(NamedTuple):
    """The template of one message."""

    role: str
    text: str
    syntax: str  # a key of `SYNTAXES`


def build_turns(prompt: Prompt) -> list[Turn]:
    """Returns the turns of each stage of `prompt`, with its demonstrations before the last."""
    if prompt.stages:
        return [turn for stage in prompt.by_stage.values() for turn in stage.turns]
    turns = []
    for (_, role), group in itertools.groupby(prompt.sections, lambda s: (s.turn, s.role)):
        sections = list(group)
        syntax = "plain" if sections[0].is_appended else prompt.syntax
        turns.append(Turn(role, "".join(section.text for section in sections), syntax))
    *context, last_turn = turns
    for demo in prompt.demos:
        values = dict((*prompt.defaults, *demo.values))
        request = SYNTAXES[last_turn.syntax].render_text(last_turn.text, values)
        for role, text in (("user", request), ("assistant", demo.answer)):
            context.append(Turn(role, prompt.engine.escape_text(text), prompt.syntax))
    return [*context, last_turn]


def convert_to_plain_template(prompt: Prompt) -> list[TextMessage] | None:
    """Returns the plain template that renders like `prompt`, or None if there is none."""
    if prompt.syntax == "plain":
        return prompt.source_messages
    if not prompt.is_substitution_only:
        return None
    empty_messages = prompt.messages(dict.fromkeys(prompt.inputs, ""))
    if any(find_placeholders(get_message_text(m), prompt.inputs) for m in empty_messages):
        return None
    placeholders = {name: SYNTAXES["plain"].format_placeholder(name) for name in prompt.inputs}
    return [
        {"role": message["role"], "content": get_message_text(message)}
        for message in prompt.messages(placeholders)
    ]


def format_turns(prompt: Prompt) -> str:
    """Returns the turns of `prompt` as one text, labelled by stage and role if it has several."""
    if prompt.stages:
        stages = prompt.by_stage.items()
        return "\n\n".join(f"[[{name}]]\n{format_turns(stage)}" for name, stage in stages)
    if len(prompt.turns) == 1 and not prompt.component_sections:
        return prompt.turns[0].text
    return "\n".join(f"[{turn.role}] {turn.text}" for turn in prompt.turns)
