"""Binds the prompts' template variables to the data's columns, and selects the target."""

import re
from collections.abc import Collection, Sequence

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.templates.plain import find_placeholders, find_single_braced_names
from strop.datasets.columns import (
    Columns,
    infer_incomplete_target_column,
    infer_input_columns,
    infer_target_column,
    infer_user_input,
    is_identifier,
    lacks_target_column,
)
from strop.datasets.examples import UnlabeledPolicy
from strop.datasets.exports.promptfoo import ASSERTIONS
from strop.datasets.nested_fields import find_field_path
from strop.datasets.provenance import PROVENANCE_COLUMNS
from strop.datasets.table import TARGET_NAMES, DataTable, Warn, normalize_column_name
from strop.evaluation.judges.judge import Judge
from strop.evaluation.systems.registry import select_system
from strop.metrics.custom import is_builtin
from strop.prompt_files.load import find_template_variables
from strop.prompt_files.source import PromptSource
from strop.tasks.extensions import list_extensions
from strop.tasks.extensions.base import TaskExtension
from strop.tasks.options_loader import is_function


def find_template_variable_names(
    sources: Sequence[PromptSource], table: DataTable
) -> dict[str, bool]:
    """Returns the names that `sources` fill from `table`, and whether each is required."""
    variables: dict[str, bool] = {}
    for source in sources:
        is_plain = source.syntax == "plain"
        variables |= (_find_plain_names if is_plain else _find_variable_names)(source, table)
    return variables


def bind_columns(
    options: Options,
    tables: list[DataTable],
    sources: Sequence[PromptSource],
    judge: Judge | None,
    warn: Warn,
    unlabeled: UnlabeledPolicy = "skip",
) -> Columns:
    """Assigns the columns their uses. Inputs keep the user's spelling, as the exported prompt must.

    Args:
        options: The options, for the columns that they name.
        tables: The data files. The first decides.
        sources: The prompts.
        judge: The judge that scores outputs, if any.
        warn: Receives warnings.
        unlabeled: Unless it is "skip", tables without a target get an empty column for one.

    Returns:
        The inputs, the target and the other bound columns.

    Raises:
        StropError: A required column is missing, or an input reveals the target.
    """
    table, extensions = tables[0], list_extensions(options, judge)
    fills_templates = select_system(options).fills_templates
    variables = find_template_variable_names(sources, table)
    if fills_templates:
        names = _exclude_target_names(variables, options)
    else:
        _check_variables(variables, table, warn)
        names = list(variables)
    inputs = list(dict.fromkeys([*filter(table.find_column, names), *options.input]))
    group = options.group and table.require_column(options.group)
    feedback = options.feedback and table.require_column(options.feedback)
    references = _list_reference_columns(options, table, inputs, extensions)
    reserved = [*map(table.require_column, inputs), *references, *filter(None, [group])]
    target = _select_target(options, tables, reserved, extensions, unlabeled, warn)
    unavailable = [*reserved, *filter(None, [target])]
    if not inputs and (options.command or options.serve):  # an application is sent the whole row
        sent = [c for c in table.columns if c not in (*unavailable, *PROVENANCE_COLUMNS)]
        inputs = [column for column in sent if not is_identifier(column)] or sent
    if not inputs:
        inferred = (extension.infer_inputs(table, target, reserved) for extension in extensions)
        inputs = next(filter(None, inferred), []) or infer_input_columns(table, unavailable)
    elif not fills_templates:
        if sources and sources[0].needs_user_message and not options.input:
            inputs += infer_user_input(table, unavailable, list(map(table.require_column, inputs)))
        _warn_about_unsent_question(table, {*map(table.require_column, inputs), target}, warn)
    _check_inputs_exclude_references(table, inputs, [target, *references])
    for extension in extensions:
        extension.check_columns(table)
    return Columns(tuple(inputs), target, group, tuple(references), feedback)


def resolve_unlabeled_policy(
    policy: UnlabeledPolicy, options: Options, table: DataTable
) -> UnlabeledPolicy:
    """Returns `policy`, or "skip" where a run with `options` on `table` needs no teacher's label.

    A judge must be aligned with people, a migration has its own baseline, and criteria or a row's
    assertions need no target.
    """
    metric = options.metric
    uses_targets = metric is None or is_builtin(metric) or is_function(metric)
    has_other_reference = options.current or options.rubric or table.find_column(ASSERTIONS)
    return policy if policy == "keep_all" or (uses_targets and not has_other_reference) else "skip"


def _find_plain_names(source: PromptSource, table: DataTable) -> dict[str, bool]:
    names = [name for text in source.texts for name in find_placeholders(text, table.columns)]
    single_braced = [name for text in source.texts for name in find_single_braced_names(text)]
    names += [name for name in single_braced if name in table.columns]
    names = names or [
        name for name in single_braced if re.fullmatch(r"\w+", name) and table.find_column(name)
    ]
    return dict.fromkeys(names, True)


def _find_variable_names(source: PromptSource, table: DataTable) -> dict[str, bool]:
    variables: dict[str, bool] = {}
    for variable, is_required in find_template_variables(source).items():
        keys, name = variable.split("."), variable
        if not is_required:  # only Jinja can index into a cell, so the longest prefix is bound
            prefixes = (".".join(keys[:depth]) for depth in range(len(keys), 0, -1))
            name = next((prefix for prefix in prefixes if find_field_path(table, prefix)), variable)
        if find_field_path(table, name) or keys[0] not in source.defaults:
            variables[name] = variables.get(name, False) or is_required
    return variables


def _exclude_target_names(variables: Collection[str], options: Options) -> list[str]:
    """A system that fills its own templates may use a target's name for one of its own values."""
    if options.input:
        return []
    target_names = {normalize_column_name(name) for name in (*TARGET_NAMES, options.target or "")}
    return [name for name in variables if normalize_column_name(name) not in target_names]


def _check_variables(variables: dict[str, bool], table: DataTable, warn: Warn) -> None:
    for name, is_required in variables.items():
        if table.find_column(name):
            continue
        if is_required:
            raise StropError(
                f"The prompt's placeholder {{{{{name}}}}} is no column of {table.inline_name}. "
                f"{table.describe_columns()} If it is only text, choose another --template."
            )
        warn(
            f"The prompt's {name} is no column of {table.inline_name}, "
            "so it is undefined on every row."
        )


def _warn_about_unsent_question(
    table: DataTable, used_columns: set[str | None], warn: Warn
) -> None:
    for column in map(table.find_column, ("input", "question", "query")):
        if column and column not in used_columns:
            warn(f"The column {column} is not sent. To send it, add --input {column}.")


def _check_inputs_exclude_references(
    table: DataTable, inputs: Sequence[str], references: Sequence[str | None]
) -> None:
    for name in inputs:
        column = table.require_column(name)
        if any(f"{reference}.".startswith(f"{column}.") for reference in references):
            raise StropError(
                f"The column {name!r} contains right answers, so the student cannot see it."
            )


def _list_reference_columns(
    options: Options, table: DataTable, inputs: list[str], extensions: Sequence[TaskExtension]
) -> list[str]:
    """Returns the columns, besides the target, that reveal the target."""
    names = [options.feedback] if options.feedback else []
    for extension in extensions:
        names += extension.list_reference_columns(table, inputs)
    return list(dict.fromkeys(filter(None, map(table.find_column, names))))


def _select_target(
    options: Options,
    tables: list[DataTable],
    reserved: list[str],
    extensions: Sequence[TaskExtension],
    unlabeled: UnlabeledPolicy,
    warn: Warn,
) -> str | None:
    if options.target and unlabeled == "keep_all" and not tables[0].find_column(options.target):
        warn(f"{tables[0].name} has no column {options.target!r}, so it is added.")
        return _add_target_column(tables, [options.target])
    if options.target:
        return tables[0].require_column(options.target)
    for extension in extensions:
        if target := extension.select_target(tables):
            return target
    is_required = (options.metric is None or is_builtin(options.metric)) and not options.current
    if unlabeled == "keep_all":
        target = infer_incomplete_target_column(tables[0], reserved)
        return target or _add_target_column(tables, TARGET_NAMES)
    if is_required and unlabeled == "keep_many" and lacks_target_column(tables[0], reserved):
        labeled_tables = [table for table in tables if not lacks_target_column(table, reserved)]
        names = [infer_target_column(table, reserved, required=True) for table in labeled_tables]
        return _add_target_column(tables, [*filter(None, names), *TARGET_NAMES])
    return infer_target_column(tables[0], reserved, required=is_required)


def _add_target_column(tables: Sequence[DataTable], names: Sequence[str]) -> str:
    """Adds an empty column to `tables` in place, and returns it: the first unused of `names`."""
    name = next(name for name in names if not tables[0].find_column(name))
    for table in (table for table in tables if not table.find_column(name)):
        table.columns.append(name)
        for _, row in table.rows:
            row[name] = None
    return name
