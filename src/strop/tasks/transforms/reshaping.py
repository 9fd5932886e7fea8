"""Converts other tools' exports to plain columns: nested fields, chat logs and assertions."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.templates import SYNTAXES
from strop.chat.messages import TextMessage
from strop.datasets.columns import Columns, find_named_targets
from strop.datasets.exports.chat_log import ChatLog
from strop.datasets.exports.langfuse import drop_archived_items
from strop.datasets.exports.langsmith import unwrap_example_fields
from strop.datasets.exports.promptfoo import parse_assertion_columns
from strop.datasets.exports.rated_logs import RESPONSE_COLUMN
from strop.datasets.exports.turns import (
    ends_with_target,
    find_chat_columns,
    format_assistant_turn,
    has_final_assistant_turns,
    is_response_column,
    parse_turns,
    translate_message_cells,
)
from strop.datasets.nested_fields import promote_fields
from strop.datasets.table import LOGGED_OUTPUT, DataTable, Warn
from strop.evaluation.judges.judge import Judge
from strop.evaluation.systems.registry import select_system
from strop.prompt_files.load import convert_source_to_prompt
from strop.prompt_files.source import PromptSource
from strop.tasks.column_binding import find_template_variable_names


def reshape_table(
    table: DataTable,
    options: Options,
    sources: Sequence[PromptSource],
    judge: Judge | None,
    warn: Warn,
) -> DataTable:
    """Converts nested fields, chat logs and assertions into plain columns.

    Args:
        table: The data as it was read.
        options: The options, for the columns that they name.
        sources: The prompts. With none, as for `strop init`, a conversation is not split.
        judge: The judge that scores outputs, if any.
        warn: Receives warnings.

    Returns:
        The table, ready for its columns to be bound.

    Raises:
        StropError: A conversation or an assertion is not supported.
    """
    variables = find_template_variable_names(sources, table)
    names = [*variables, *options.input]
    option_columns = filter(None, (options.target, options.group, options.feedback))
    table = promote_fields(drop_archived_items(table, warn), [*names, *option_columns])
    inputs = set(filter(None, map(table.find_column, names)))
    preserves_inputs = select_system(options).fills_templates
    if not preserves_inputs:
        table = unwrap_example_fields(table)
    named_targets = find_named_targets([c for c in table.columns if c not in inputs])
    target = (
        table.find_column(options.target) if options.target else next(iter(named_targets), None)
    )
    table, chat_columns = _extract_logged_outputs(table, inputs, target, bool(options.target))
    if len(chat_columns) == 1 and not preserves_inputs:
        log = _build_chat_log(table, chat_columns[0], target, options, sources, variables, warn)
        if log:
            table = (_adapt_log_to_judge(log, judge) if judge else log).split_columns(table, warn)
    return parse_assertion_columns(table, target)


def _extract_logged_outputs(
    table: DataTable, inputs: Collection[str], target: str | None, is_target_explicit: bool
) -> tuple[DataTable, list[str]]:
    """Reduces each conversation that logs an output to its last turn.

    Returns the table, and the remaining conversation columns that may be the input.
    """
    chat_columns = find_chat_columns(table)
    for column in [c for c in chat_columns if c == target or c not in inputs]:
        is_target_log = column == target and (len(chat_columns) > 1 or not is_target_explicit)
        if is_target_log or is_response_column(table, column):
            table = _extract_last_turns(table, column)
            chat_columns.remove(column)
    bound_columns = [column for column in chat_columns if column in inputs]
    span_columns = [column for column in chat_columns if re.search(r"input[._]messages$", column)]
    return table, bound_columns or span_columns or chat_columns


def _adapt_log_to_judge(log: ChatLog, judge: Judge) -> ChatLog:
    """Under a judge, the last turn is a logged output, and not a target."""
    column = (
        RESPONSE_COLUMN if judge.output_column in judge.context_columns else judge.output_column
    )
    return replace(log, target_column=log.target_column and column, keeps_column=True)


def translate_bound_columns(
    table: DataTable, columns: Columns, options: Options, sources: Sequence[PromptSource]
) -> DataTable:
    """Returns `table` with the messages translated in the target and the inputs of `columns`.

    A system that fills its own templates, or template logic in `sources`, receives its inputs
    unchanged. If the metric in `options` is `json`, a target that resembles messages is data.

    Raises:
        StropError: A cell resembles messages, and cannot be translated.
    """
    inputs = () if select_system(options).fills_templates else columns.inputs
    inputs = tuple(name for name in inputs if not _is_formatted_by_template(name, sources))
    target = None if options.metric == "json" else columns.target
    return translate_message_cells(table, inputs, target)


def _is_formatted_by_template(column: str, sources: Sequence[PromptSource]) -> bool:
    """Returns whether a prompt loops over, indexes or filters `column`, and never prints it."""
    uses = [
        code.strip("{}$-+ \n")
        for source in sources
        for text in source.texts
        for code in SYNTAXES[source.syntax or "plain"].find_template_code(text)
        if re.search(rf"(?<![\w.]){re.escape(column)}\b", code, re.IGNORECASE)
    ]
    return bool(uses) and all(use.casefold() != column.casefold() for use in uses)


def _extract_last_turns(table: DataTable, column: str) -> DataTable:
    """Replaces each conversation in `column` with the text or the tool calls of its last turn."""

    def extract_answer(cell: object) -> object:
        return format_assistant_turn(turns[-1]) if (turns := parse_turns(cell)) else cell

    return table.map_rows(lambda _, row: row | {column: extract_answer(row[column])})


def _build_chat_log(
    table: DataTable,
    column: str,
    target: str | None,
    options: Options,
    sources: Sequence[PromptSource],
    variables: dict[str, bool],
    warn: Warn,
) -> ChatLog | None:
    """Returns the plan for splitting the conversations in `column`, or None to leave them."""
    required_names = [
        name
        for name, is_required in variables.items()
        if is_required and not table.find_column(name)
    ]
    inputs = [name for name in (*variables, *options.input) if table.find_column(name)]
    is_input = any(table.find_column(name) == column for name in inputs)
    if inputs and not (is_input or required_names):
        return None
    params = {name for source in sources for name in source.params} | {
        *(options.student_params or {})
    }
    if sources and table.find_column("tools") and not (options.tools or "tools" in params):
        _check_logged_tools(table, column, warn)
    template = _render_plain_template(sources[0], list(variables)) if sources else []
    output_column = None
    may_hold_target = target in (None, column) and LOGGED_OUTPUT not in table.columns
    if may_hold_target and not options.rubric and has_final_assistant_turns(table, column):
        if target:
            raise StropError(f"Omit --target: the last turn of {column} is the target.")
        output_column = "answer"
    elif target and ends_with_target(table, column, target):
        output_column = ""
    is_quoted = is_input and any(
        f"{{{{{name}}}}}" in message["content"] and message["content"].strip() != f"{{{{{name}}}}}"
        for message in template
        for name in variables
        if table.find_column(name) == column
    )
    is_formatted = _is_formatted_by_template(column, sources)
    if output_column is None and (is_quoted or is_formatted or options.rubric):
        return None
    return ChatLog(column, output_column, template, required_names, keeps_turns=is_formatted)


def _check_logged_tools(table: DataTable, column: str, warn: Warn) -> None:
    """Rejects a log that ends in a tool call, which a student without tools cannot reproduce."""
    for row_number, row in table.rows:
        if (turns := parse_turns(row[column])) and turns[-1].get("tool_calls"):
            raise StropError(
                f"{table.name}, row {row_number} ends with a tool call, and the student has no "
                "tools. Save the logged tools in a file, and pass it with --tools."
            )
    warn(f"{table.name}: the logged tools are not sent. Give them with --tools.")


def _render_plain_template(source: PromptSource, names: list[str]) -> list[TextMessage]:
    """Returns the messages of `source` with no template logic, with `{{name}}` for each value."""
    prompt = convert_source_to_prompt(source, names)
    values = {**dict(prompt.defaults), **{name: f"{{{{{name}}}}}" for name in names}}
    return [
        {"role": message["role"], "content": prompt.engine.render_text(message["content"], values)}
        for message in prompt.source_messages
        if prompt.engine.is_substitution_only(message["content"])
    ]
