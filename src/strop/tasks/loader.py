"""Loads a task: reads its prompts and its data, and binds them. It calls no model."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.candidates.components.tool_descriptions import ToolDescriptions
from strop.candidates.prompt import Prompt
from strop.candidates.templates.plain import find_placeholders
from strop.datasets.columns import Columns
from strop.datasets.deduplication import group_near_duplicates
from strop.datasets.examples import UnlabeledPolicy, build_examples
from strop.datasets.image_cells import load_image_cells
from strop.datasets.nested_fields import find_field_path
from strop.datasets.reader import read_table
from strop.datasets.splits import Splits
from strop.datasets.table import DataTable, Row, normalize_column_name
from strop.metrics.inference import infer_metric
from strop.models.roles import check_base_url_is_used
from strop.models.roles.judge import check_rubric_judge
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.source import PromptSource
from strop.prompt_files.source_files import SourceFiles
from strop.prompt_files.writability import get_scored_settings
from strop.tasks.column_binding import bind_columns, resolve_unlabeled_policy
from strop.tasks.judges.file import get_judge_path, read_judge
from strop.tasks.prompts.builder import (
    build_prompt,
    merge_student_params,
    normalize_params,
    read_tools,
    resolve_syntax,
)
from strop.tasks.prompts.reader import read_prompts
from strop.tasks.prompts.schema import read_schema
from strop.tasks.review_labels import apply_review_labels
from strop.tasks.task import Task
from strop.tasks.transforms.judge_alignment import (
    JUDGE_PROMPT,
    convert_to_judge_task,
    is_alignment_request,
)
from strop.tasks.transforms.reshaping import reshape_table, translate_bound_columns


def load_task(
    options: Options,
    events: EventEmitter,
    prompts: Sequence[Any] = (),
    *,
    unlabeled: UnlabeledPolicy = "skip",
) -> Task:
    """Reads and validates the prompts and the data that `options` name.

    `prompts` override the options, and a `Path` among them is a file. Steps and warnings go to
    `events`. `unlabeled` applies to rows with no target. Returns the task, with its metric resolved
    unless no row has a target. Raises `StropError` for invalid input.
    """
    check_rubric_judge(options)
    check_base_url_is_used(options)
    has_prompt = bool(prompts) or (options.prompt, options.prompt_file) != (None, None)
    prompts = [JUDGE_PROMPT] if is_alignment_request(options) and not has_prompt else prompts
    sources, prompt_files = read_prompts(options, prompts)
    judge = read_judge(path) if (path := get_judge_path(options.metric)) else None
    tools, tools_file = read_tools(options)
    schema, schema_file = read_schema(options, events.warn)
    components = [c for c in (ToolDescriptions.from_tools(tools) if tools else None, schema) if c]

    events.emit_step("Reading the data")
    expected_columns = _list_expected_columns(options, sources)
    tables = [
        read_table(data, options.encoding, expected_columns, events.warn)
        for data in _list_data_sources(options)
    ]
    if is_alignment_request(options):
        options, tables = convert_to_judge_task(options, tables, sources[0])
    is_column = functools.partial(_has_field, tables[0])
    sources = [resolve_syntax(source, options, is_column, events.warn) for source in sources]
    tables = [reshape_table(table, options, sources, judge, events.warn) for table in tables]
    unlabeled = resolve_unlabeled_policy(unlabeled, options, tables[0])
    columns = bind_columns(options, tables, sources, judge, events.warn, unlabeled)
    tables = [translate_bound_columns(table, columns, options, sources) for table in tables]
    splits = _build_splits(tables, columns, options, events, unlabeled)

    options = _resolve_model_params(options, sources)
    candidates = [build_prompt(source, options, columns, components) for source in sources]
    for file in prompt_files:
        options = _restrict_to_file_format(file, candidates[0], options)
    prompt_files = [
        replace(f, scored_settings=get_scored_settings(f, options)) for f in prompt_files
    ]
    files = SourceFiles((*prompt_files, *filter(None, (tools_file, schema_file))))
    task = Task(options, candidates, columns, splits, files, judge)
    task.check_rendering()
    metric = options.metric or infer_default_metric(task)
    return replace(task, options=replace(options, metric=metric))


def infer_default_metric(task: Task) -> str | None:
    """Returns the name of the metric that fits the training split of `task`.

    Returns None if there are no targets. Raises `StropError` if they have mixed formats.
    """
    examples, columns, tools = task.splits.train, task.columns, task.tools
    if columns.target and not (examples := [example for example in examples if example.target]):
        return None
    for extension in task.extensions:
        if name := extension.infer_metric(examples, columns, tools):
            return name
    return columns.target and infer_metric(examples, columns.target)


def _list_data_sources(options: Options) -> list[Any]:
    return [data for data in (options.data, options.val, options.test) if data is not None]


def _has_field(table: DataTable, name: str) -> bool:
    return bool(find_field_path(table, name) or find_field_path(table, name.partition(".")[0]))


def _build_splits(
    tables: list[DataTable],
    columns: Columns,
    options: Options,
    events: EventEmitter,
    unlabeled: UnlabeledPolicy,
) -> Splits:
    """Returns the examples of `--data`, `--val` and `--test`, with near-duplicates grouped."""
    tables = [
        load_image_cells(
            _unify_column_names(table, tables[0], columns),
            columns.inputs,
            _get_data_directory(data),
        )
        for table, data in zip(tables, _list_data_sources(options), strict=True)
    ]
    tables = apply_review_labels(tables, _list_data_sources(options), columns, events.warn)
    examples = build_examples(tables, columns, events.warn, unlabeled)
    events.emit_step("Detecting near duplicates")
    examples_by_table = iter(group_near_duplicates(examples))
    data_options = (options.data, options.val, options.test)
    return Splits(*([] if data is None else next(examples_by_table) for data in data_options))


def _resolve_model_params(options: Options, sources: Sequence[PromptSource]) -> Options:
    baseline_params = options.current_params
    return replace(
        options,
        student_params=merge_student_params(sources, options),
        current_params=baseline_params and normalize_params("current_params", baseline_params),
    )


def _restrict_to_file_format(file: PromptFile, prompt: Prompt, options: Options) -> Options:
    """Returns `options`, narrowed so that the search tries only what `file` can represent."""
    lacks_turns = not file.source.supports_turns
    keep_layout = options.keep_layout or lacks_turns or prompt.sections[-1].is_appended
    return replace(options, no_demos=options.no_demos or lacks_turns, keep_layout=keep_layout)


def _list_expected_columns(options: Options, sources: Sequence[PromptSource]) -> list[str]:
    """Returns the names that may be in the data's header."""
    texts = (text for source in sources for text in source.texts)
    placeholders = [name for text in texts for name in find_placeholders(text)]
    return [
        *placeholders,
        *options.input,
        *filter(None, (options.target, options.group, options.feedback)),
    ]


def _get_data_directory(data: Any) -> Path:
    return Path(data).parent if isinstance(data, str | os.PathLike) else Path()


def _unify_column_names(table: DataTable, first_table: DataTable, columns: Columns) -> DataTable:
    """Returns `table` with its columns spelled as in `first_table` and `columns.inputs`."""
    spelling = {
        normalize_column_name(name): name for name in (*first_table.columns, *columns.inputs)
    }
    names = {name: spelling.get(normalize_column_name(name), name) for name in table.columns}
    if all(old == new for old, new in names.items()):
        return table
    rows = [(n, Row({names[name]: cell for name, cell in row.items()})) for n, row in table.rows]
    return DataTable(table.name, list(names.values()), rows)
