"""Builds a `Prompt` from a `PromptSource`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from strop.base.errors import StropError
from strop.candidates.components.tool_descriptions import ToolDescriptions
from strop.candidates.parse import parse_prompt, parse_stages
from strop.candidates.prompt import Prompt
from strop.candidates.templates import SYNTAXES
from strop.candidates.tools import convert_to_chat_tools
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.source import PromptSource
from strop.prompt_files.syntax_inference import infer_template_syntax


def find_template_variables(source: PromptSource) -> dict[str, bool]:
    """Returns each variable of `source`, and whether it requires a value from the data.

    Raises `StropError` for an invalid template.
    """
    engine, variables = SYNTAXES[source.syntax or "plain"], dict[str, bool]()
    for text in source.texts:
        if syntax_error := engine.find_syntax_error(text):
            raise StropError(f"The prompt is not a valid {source.syntax} template: {syntax_error}.")
        for name, is_required in engine.find_variables(text).items():
            has_default = name.partition(".")[0] in source.defaults
            variables[name] = (variables.get(name) or is_required) and not has_default
    return variables


def convert_source_to_prompt(source: PromptSource, inputs: Sequence[str]) -> Prompt:
    """Returns `source` as a prompt with `inputs`. Raises `StropError` if it is invalid."""
    syntax = source.syntax or "plain"
    if isinstance(source.messages, Mapping):
        prompt = parse_stages(source.messages, [*dict.fromkeys([*inputs, *source.inputs])], syntax)
    else:
        prompt = parse_prompt(source.messages, inputs, syntax=syntax, is_system=source.is_system)
    if source.user_template:  # it is not written back, so no edit may change it
        sections = (replace(s, frozen=True) if s.turn else s for s in prompt.sections)
        prompt = replace(prompt, sections=tuple(sections))
    if tools := source.params.get("tools"):  # only --tools lets a search edit them
        chat_tools = convert_to_chat_tools(tools, "the prompt's tools")
        prompt = prompt.attach_component(ToolDescriptions.from_tools(chat_tools, frozen=True))
    used_names = {name.partition(".")[0] for name in find_template_variables(source)} - {*inputs}
    return replace(prompt, defaults=tuple(d for d in source.defaults.items() if d[0] in used_names))


def load_prompt(path: str | Path) -> Prompt:
    """Returns the prompt at `path`, a run's prompt.json or another prompt file.

    Raises `StropError` if the file is unreadable or invalid.
    """
    source = PromptFile.read_file(path).source
    source = replace(
        source,
        syntax=source.syntax or infer_template_syntax(source, lambda _: False, warnings.warn),
    )
    names = (
        name if source.syntax != "jinja" else name.partition(".")[0]
        for name in find_template_variables(source)
    )
    return convert_source_to_prompt(
        source, source.inputs or [n for n in dict.fromkeys(names) if n not in source.defaults]
    )
