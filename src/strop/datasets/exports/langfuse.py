"""Langfuse's traces, observations and dataset items, in camelCase (the API) or snake_case."""

from dataclasses import replace

from strop.base.errors import StropError
from strop.base.text import normalize_text, to_text
from strop.datasets.exports.spans import Fields, Span, get_first_field
from strop.datasets.table import DataTable, Warn, format_row_numbers

INPUT_KEYS: tuple[str, ...] = ("input",)
OUTPUT_KEYS: tuple[str, ...] = ("output",)

_OBSERVATION_COLUMNS = {"input", "type", "traceid"}
_TRACE_COLUMNS = {"input", "id", "timestamp"}
_OPTIONAL_TRACE_COLUMNS = {
    *("sessionid", "userid", "projectid", "htmlpath", "release", "bookmarked", "observations"),
}


def matches_columns(columns: set[str]) -> bool:
    """Returns whether a table with the lowercase `columns` contains traces or observations."""
    names = {column.replace("_", "") for column in columns}
    is_trace = names >= _TRACE_COLUMNS and len(names & _OPTIONAL_TRACE_COLUMNS) > 1
    return is_trace or names >= _OBSERVATION_COLUMNS


def read_span(fields: Fields) -> Span:
    """Returns the trace or the observation in `fields`."""
    model = get_first_field(fields, "model", "provided_model_name", "providedmodelname")
    is_model_call = str(fields.get("type")).upper() == "GENERATION"
    return Span(fields.get("input"), fields.get("output"), is_model_call, model)


def drop_archived_items(table: DataTable, warn: Warn) -> DataTable:
    """Returns `table` without archived items, which Langfuse never runs, and calls `warn` if any.

    Raises `StropError` if every item is archived.
    """
    target_column = table.find_column("expectedOutput") or table.find_column("expected_output")
    if not (target_column and all(map(table.find_column, ("id", "status", "input")))):
        return table
    archived_rows = {
        n for n, row in table.rows if normalize_text(to_text(row["status"])) == "archived"
    }
    if not archived_rows:
        return table
    if len(archived_rows) == len(table.rows):
        raise StropError(f"{table.name}: every item is archived.")
    warn(
        f"{table.name}: skipped {format_row_numbers(sorted(archived_rows))} "
        "with the status ARCHIVED."
    )
    return replace(table, rows=[(n, row) for n, row in table.rows if n not in archived_rows])
