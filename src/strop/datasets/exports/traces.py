"""Converts an export of traces to one row for each request. A logged output is never a target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.errors import StropError
from strop.datasets.columns import find_named_targets
from strop.datasets.exports import langfuse, langsmith, openinference, opentelemetry
from strop.datasets.exports.spans import (
    ATTRIBUTE_PREFIX,
    Fields,
    Span,
    TraceFormat,
    flatten_fields,
    get_first_field,
    normalize_key,
)
from strop.datasets.exports.turns import format_assistant_turn, parse_turns
from strop.datasets.nested_fields import decode_cell
from strop.datasets.provenance import PROVENANCE_COLUMNS
from strop.datasets.table import INPUT_NAMES, LOGGED_OUTPUT, DataTable, Row, Warn

FORMATS: tuple[TraceFormat, ...] = (openinference, opentelemetry, langsmith, langfuse)

MAX_CATEGORY_CHARS, MAX_CATEGORY_WORDS = 40, 4

_TRACE_ID_KEYS = ("trace_id", "traceid", "context.trace_id", "id")
_TIME_KEYS = ("start_time", "starttime", "timestamp")
_PARENT_KEYS = (
    *("parent_id", "parent_span_id", "parentspanid", "parent_run_id"),
    *("parent_observation_id", "parentobservationid"),
)


@dataclass(frozen=True, slots=True)
class _Entry:
    row_number: int
    fields: Fields
    span: Span
    format: TraceFormat


def convert_traces(table: DataTable, named_columns: Collection[str], warn: Warn) -> DataTable:
    """Returns the requests in `table` if it is an export of traces, and otherwise `table`.

    The fields in `named_columns` become columns. `warn` is called if model calls are skipped.
    Raises `StropError` if no span has recorded its input.
    """
    if LOGGED_OUTPUT in table.columns or not (entries := _read_entries(table)):
        return table
    if all(entry.span.input is None for entry in entries):
        if any(map(table.find_column, (*named_columns, *INPUT_NAMES))):
            return table  # the attributes are only metadata
        raise StropError(
            f"{table.name} has traces, and no span has its input. Turn on the capture of message "
            "content, such as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
        )
    entries = _select_requests(table.name, entries, named_columns, warn)
    formats = list(dict.fromkeys(entry.format for entry in entries))
    input_keys = [key for trace_format in formats for key in trace_format.INPUT_KEYS]
    output_keys = [key for trace_format in formats for key in trace_format.OUTPUT_KEYS]
    default_input = "inputs" if "inputs" in input_keys else "input"
    input_column = _find_named_key(named_columns, input_keys) or default_input
    output_column = _find_named_key(named_columns, output_keys) or LOGGED_OUTPUT
    field_names = {name.rpartition(".")[2].lower() for name in named_columns}
    cells_by_column = {
        input_column: [entry.span.input for entry in entries],
        output_column: [_extract_answer(entry.span.output, field_names) for entry in entries],
        "trace_id": [get_first_field(entry.fields, *_TRACE_ID_KEYS) for entry in entries],
        "timestamp": [get_first_field(entry.fields, *_TIME_KEYS) for entry in entries],
        "model": [entry.span.model for entry in entries],
    }
    consumed_keys = {*input_keys, *output_keys, *map(_get_key, cells_by_column)}
    for column, key, is_required in _list_retainable_fields(table, entries, named_columns):
        cells = [entry.fields.get(key) for entry in entries]
        is_metadata = key not in (*_TRACE_ID_KEYS, *_TIME_KEYS, *_PARENT_KEYS)
        if key not in consumed_keys and (is_required or (is_metadata and _is_attribute(cells))):
            cells_by_column[column] = cells
            consumed_keys.add(key)
    columns = [
        column
        for column, cells in cells_by_column.items()
        if column == output_column or any(cell is not None for cell in cells)
    ]
    rows = [
        (entry.row_number, Row({column: cells_by_column[column][index] for column in columns}))
        for index, entry in enumerate(entries)
    ]
    return DataTable(table.name, columns, rows)


def _read_entries(table: DataTable) -> list[_Entry]:
    columns = set(map(normalize_key, table.columns))
    formats = [trace_format for trace_format in FORMATS if trace_format.matches_columns(columns)]
    entries = []
    for row_number, row in table.rows if formats else ():
        fields = flatten_fields(row)
        spans = ((trace_format.read_span(fields), trace_format) for trace_format in formats)
        matches = [_Entry(row_number, fields, span, source) for span, source in spans if span]
        if matches:  # a span may follow two conventions, and have its content in either
            entries.append(next((m for m in matches if m.span.input is not None), matches[0]))
    return entries


def _select_requests(
    name: str, entries: list[_Entry], named_columns: Collection[str], warn: Warn
) -> list[_Entry]:
    """Returns the model calls, or the root spans if there are none or their inputs are named."""
    recorded = [entry for entry in entries if entry.span.input is not None]
    roots = [e for e in recorded if get_first_field(e.fields, *_PARENT_KEYS) is None]
    calls = [entry for entry in recorded if entry.span.is_model_call]
    field_names = {column.rpartition(".")[2] for column in named_columns}
    named_roots = [
        entry
        for entry in (roots if field_names else ())
        if isinstance(inputs := decode_cell(entry.span.input), dict)
        and not entry.span.is_model_call
        and not field_names.isdisjoint(inputs)
    ]
    if named_roots or not calls:
        return named_roots or roots or recorded
    if skipped_count := sum(entry.span.is_model_call for entry in entries) - len(calls):
        warn(f"{name}: {skipped_count:,} of the model calls have no input, and are skipped.")
    return _drop_tool_loop_steps(calls)


def _drop_tool_loop_steps(calls: list[_Entry]) -> list[_Entry]:
    """A call that returns a tool's result repeats its trace's first, which may be held out."""
    calls_by_trace: dict[str, list[_Entry]] = {}
    for call in calls:
        trace_id = get_first_field(call.fields, *_TRACE_ID_KEYS) or call.row_number
        calls_by_trace.setdefault(str(trace_id), []).append(call)
    dropped_rows = set[int]()
    for trace_calls in calls_by_trace.values():
        if len(trace_calls) > 1:
            steps = [call.row_number for call in trace_calls if _ends_with_tool_result(call.span)]
            dropped_rows.update(steps if len(steps) < len(trace_calls) else ())
    return [call for call in calls if call.row_number not in dropped_rows]


def _ends_with_tool_result(span: Span) -> bool:
    return bool((turns := parse_turns(span.input)) and turns[-1]["role"] == "tool")


def _get_key(column: str) -> str:
    return normalize_key(column).removeprefix(ATTRIBUTE_PREFIX)


def _find_named_key(named_columns: Collection[str], keys: Sequence[str]) -> str | None:
    """Returns the user's spelling of one of `keys`, if they named it or a field in it."""
    for name in named_columns:
        for key in keys:
            if f"{_get_key(name)}.".startswith(f"{key}."):
                return name[: len(name) - len(_get_key(name)) + len(key)]
    return None


def _extract_answer(output: Any, field_names: set[str]) -> Any:
    """Returns the last turn of `output`, or its only field unless that is in `field_names`."""
    if (turns := parse_turns(output)) and turns[-1]["role"] == "assistant":
        return format_assistant_turn(turns[-1])
    match output:
        case [{"role": "assistant"} as message] if not any(
            message.get(key) for key in ("content", "parts", "tool_calls")
        ):
            return None
        case {"output": answer} | {"answer": answer} | {"result": answer} | {"text": answer}:
            is_wrapper = len(output) == 1 and field_names.isdisjoint(output)
            return answer if is_wrapper else output
    return output


def _list_retainable_fields(
    table: DataTable, entries: list[_Entry], named_columns: Collection[str]
) -> list[tuple[str, str, bool]]:
    """Returns the column and key of each field that may stay, and whether it must."""
    keys = dict.fromkeys(key for entry in entries for key in entry.fields)
    required = [*named_columns, *PROVENANCE_COLUMNS, *find_named_targets(table.columns)]
    top_level_columns = [column for column in table.columns if "." not in column]
    return [
        *(
            (name, key, True)
            for name in required
            for key in (_get_key(name), f"metadata.{_get_key(name)}")
            if key in keys
        ),
        *((column, _get_key(column), False) for column in top_level_columns),
    ]


def _is_attribute(cells: Sequence[Any]) -> bool:
    """Whether `cells` are numbers or a few short categories, which slices and ratings can use."""
    texts = [cell for cell in cells if not isinstance(cell, int | float | None)]
    is_short = all(
        isinstance(text, str)
        and len(text) <= MAX_CATEGORY_CHARS
        and len(text.split()) <= MAX_CATEGORY_WORDS
        and not text.startswith(("[", "{"))
        for text in texts
    )
    return is_short and 2 * len(set(texts)) <= len(texts)
