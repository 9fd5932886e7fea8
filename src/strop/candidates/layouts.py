"""Positions a prompt's instructions relative to its input."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from strop.candidates.parts import Section

if TYPE_CHECKING:
    from strop.candidates.prompt import Prompt

Layout = Literal["system", "before", "after"]
LAYOUTS: dict[Layout, str] = {
    "system": "in the system message",
    "before": "before the input",
    "after": "after the input",
}


def arrange_sections(prompt: Prompt, layout: Layout) -> tuple[Section, ...]:
    """Returns the sections of `prompt` in `layout`, or unchanged if they cannot be reordered."""
    if prompt.stages:
        return tuple(
            replace(section, stage=name)
            for name, stage in prompt.by_stage.items()
            for section in arrange_sections(stage, layout)
        )
    inputs = [section for section in prompt.sections if prompt.contains_input(section)]
    instructions = [s for s in prompt.sections if s not in inputs and s.text.strip()]
    if not _can_reorder_sections(prompt, inputs, instructions):
        return prompt.sections
    turns_by_layout: dict[Layout, list[tuple[str, list[Section]]]] = {
        "system": [("system", instructions), ("user", inputs)],
        "before": [("user", instructions + inputs)],
        "after": [("user", inputs + instructions)],
    }
    return tuple(
        replace(section, role=role, turn=turn).replace_trailing_whitespace(
            "" if section is sections[-1] else "\n\n"
        )
        for turn, (role, sections) in enumerate(turns_by_layout[layout])
        for section in sections
    )


def _can_reorder_sections(
    prompt: Prompt, inputs: list[Section], instructions: list[Section]
) -> bool:
    """Returns whether `instructions` can be separated from `inputs` without breaking `prompt`.

    Template logic and XML tags may span sections. An appended input turn is a plain template,
    which cannot share a message with another syntax.
    """
    has_dialogue = any(section.role == "assistant" for section in prompt.sections)
    input_tags = {tag for section in inputs for tag in section.tags}
    has_shared_tag = any(input_tags.intersection(section.tags) for section in instructions)
    has_mixed_syntax = prompt.syntax != "plain" and prompt.sections[-1].is_appended
    is_separable = bool(inputs and instructions) and prompt.is_substitution_only
    return is_separable and not (has_dialogue or has_shared_tag or has_mixed_syntax)
