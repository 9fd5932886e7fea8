"""Builds the original candidate: resolves its syntax, binds its inputs, attaches components."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.components.base import Component
from strop.candidates.parse import freeze_sections
from strop.candidates.prompt import Prompt
from strop.candidates.response_schema import convert_response_format
from strop.candidates.templates.percent import list_field_names, rename_fields
from strop.candidates.templates.plain import find_placeholders, find_single_braced_names
from strop.candidates.tools import Tool, convert_to_chat_tools
from strop.datasets.columns import Columns
from strop.evaluation.systems.registry import select_system
from strop.prompt_files.descriptions.tools_file import ToolsFile
from strop.prompt_files.load import convert_source_to_prompt, find_template_variables
from strop.prompt_files.settings import parse_number
from strop.prompt_files.source import PromptSource
from strop.prompt_files.syntax_inference import infer_template_syntax
from strop.prompt_files.user_template import join_user_template
from strop.tasks.extensions import list_extensions
from strop.tasks.prompts.reader import EMPTY_STAGE


def resolve_syntax(
    source: PromptSource,
    options: Options,
    is_column: Callable[[str], bool],
    warn: Callable[[str], None],
) -> PromptSource:
    """Returns `source` with its template syntax: from `options`, the file type, or the text.

    The inference uses `is_column`, and reports an ambiguity to `warn`.
    """
    if source.is_syntax_resolved:
        return source
    syntax: str | None = options.template
    if not syntax or (syntax == "jinja" and source.syntax in ("prompty", "nunjucks")):
        # The data cannot reveal the syntax where placeholders need not be columns.
        is_plain = select_system(options).fills_templates and source.is_free_text
        syntax = source.syntax or ("plain" if is_plain else None)
    source = replace(source, syntax=syntax or infer_template_syntax(source, is_column, warn))
    if source.positional_names and all(map(is_column, source.positional_names)):
        source = _name_positional_fields(source, source.positional_names)
    if not source.user_template:
        return source
    user_template = resolve_syntax(source.user_template, options, is_column, warn)
    return join_user_template(source, user_template, is_column)


def _count_positional_fields(source: PromptSource) -> int:
    return list_field_names("\n".join(source.texts)).count("") if source.syntax == "percent" else 0


def _name_positional_fields(source: PromptSource, names: Sequence[str]) -> PromptSource:
    """Returns `source` with one of `names` for each `%s`, or unchanged if the counts differ."""
    if isinstance(source.messages, Mapping) or not (
        _count_positional_fields(source) == len(names) == len({*names})
    ):
        return source
    messages = []
    for message in source.messages:
        messages.append(message | {"content": rename_fields(message["content"], names)})
        names = names[len(list_field_names(message["content"])) :]
    return replace(source, messages=messages)


def normalize_params(option: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `params` of `option` as JSON, with numbers parsed and classes as schemas.

    Raises `StropError` if a numeric parameter is not a number.
    """
    return {
        name: convert_response_format(value)
        if name == "response_format"
        else parse_number(option, name, value)
        for name, value in params.items()
    }


def merge_student_params(sources: Sequence[PromptSource], options: Options) -> dict[str, Any]:
    """Returns the parameters of `sources`, overridden by `options.student_params`.

    Those that a component sends are omitted. Raises `StropError` if two of `sources` differ in a
    parameter that is not overridden.
    """
    overrides = normalize_params("student_params", options.student_params or {})
    component_params = ("tools",) if options.schema is None else ("tools", "response_format")
    params: dict[str, Any] = {}
    for source in sources:
        file_params = {k: v for k, v in source.params.items() if k not in component_params}
        for name in file_params.keys() & params.keys() - overrides.keys():
            if file_params[name] != params[name]:
                raise StropError(
                    f"The prompt files differ in {name}: {params[name]!r} and "
                    f"{file_params[name]!r}. Set it with --student-params."
                )
        params |= file_params
    return params | overrides


def read_tools(options: Options) -> tuple[list[Tool], ToolsFile | None]:
    """Returns the tools of `options.tools`, and their file if they came from one.

    Raises `StropError` if they are invalid, or `options.student_params` has tools too.
    """
    if options.tools is None:
        return [], None
    if "tools" in (options.student_params or {}):
        raise StropError("Give the tools with --tools or in --student-params, and not both.")
    if not isinstance(options.tools, str):
        return convert_to_chat_tools(options.tools, "the option tools"), None
    file = ToolsFile.from_path(Path(options.tools))
    return file.tools, file


def build_prompt(
    source: PromptSource, options: Options, columns: Columns, components: Sequence[Component] = ()
) -> Prompt:
    """Returns the original candidate: `source` bound to `columns`, with `components`.

    Sections are added and frozen as `options` ask. Raises `StropError` if the positional fields do
    not match the inputs, or `options.freeze` names no section.
    """
    frozen_sections, inputs = list(options.freeze), columns.inputs
    if not isinstance(source.messages, Mapping):
        source = _bind_positional_fields(source, inputs)
        inputs = _select_prompt_inputs(source, options, columns)
        for extension in list_extensions(options):
            source = extension.extend_prompt(source)
            frozen_sections += extension.frozen_sections
    prompt = convert_source_to_prompt(source, inputs)
    if source.syntax == "verbatim" and prompt.stages == [EMPTY_STAGE] and not prompt.instructions:
        frozen_sections.append(prompt.sections[0].name)
    for component in components:
        prompt = prompt.attach_component(component)
    return freeze_sections(prompt, frozen_sections)


def _bind_positional_fields(source: PromptSource, inputs: Sequence[str]) -> PromptSource:
    if field_count := _count_positional_fields(source):
        source = _name_positional_fields(source, inputs)
        if _count_positional_fields(source):
            raise StropError(
                f"The prompt has {field_count} positional % fields, and the inputs are "
                f"{', '.join(inputs)}. Give --input once for each field, in their order."
            )
    return source


def _select_prompt_inputs(
    source: PromptSource, options: Options, columns: Columns
) -> tuple[str, ...]:
    """Returns the inputs that `source` names, since compared prompts may read different columns."""
    if source.needs_user_message:
        return columns.inputs
    names = set(find_template_variables(source))
    if source.syntax == "plain":
        names = {
            name
            for text in source.texts
            for name in (*find_placeholders(text, columns.inputs), *find_single_braced_names(text))
        }
    inputs = [c for c in columns.inputs if any(f"{name}.".startswith(f"{c}.") for name in names)]
    return tuple(dict.fromkeys([*inputs, *options.input])) if inputs else columns.inputs
