"""Fields inside a cell, as exports such as Langfuse's have them. `a.b` names one."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from strop.base import limits
from strop.base.text import decode_json
from strop.datasets.table import DataTable, Row, normalize_column_name

FIELD_SAMPLE_SIZE = 50  # this many rows are searched for fields


def decode_cell(cell: Any) -> Any:
    """Returns the object or array in `cell` if it is JSON text, and otherwise `cell`."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        try:
            return decode_json(cell)
        except ValueError, RecursionError:
            return cell
    return cell


def find_field_path(table: DataTable, name: str) -> tuple[str, ...] | None:
    """Returns the key path in `table` of a column, a dotted `name` or a unique field, or None."""
    if column := table.find_column(name):
        return (column,)
    sample = table.rows[:: 1 + len(table.rows) // FIELD_SAMPLE_SIZE]
    paths = dict.fromkeys(path for _, row in sample for path in _iterate_field_paths(row, ()))
    exact_matches = [
        path
        for path in paths
        if normalize_column_name(".".join(path)) == normalize_column_name(name)
    ]
    matches = exact_matches or [
        path for path in paths if normalize_column_name(path[-1]) == normalize_column_name(name)
    ]
    return matches[0] if len(matches) == 1 else None


def _iterate_field_paths(
    cells: Mapping[str, Any], parent_path: tuple[str, ...]
) -> Iterator[tuple[str, ...]]:
    for key, cell in cells.items():
        yield (*parent_path, key)
        if (
            isinstance(nested := decode_cell(cell), dict)
            and len(parent_path) < limits.MAX_NESTING_DEPTH
        ):
            yield from _iterate_field_paths(nested, (*parent_path, key))


def promote_fields(table: DataTable, names: Collection[str]) -> DataTable:
    """Returns `table` with each field in `names` moved out of its cell, so that it cannot leak."""
    names_by_path = {path: name for name in names if (path := find_field_path(table, name))}
    # A single column may wrap every field, as in {"item": {...}}.
    if len(table.columns) == 1 and not names_by_path.get((table.columns[0],)):
        nested = decode_cell(table.rows[0][1][table.columns[0]])
        keys = nested if isinstance(nested, dict) and "messages" not in nested else ()
        names_by_path = {(table.columns[0], key): key for key in keys} | names_by_path
    expanded_paths = {path[:depth] for path in names_by_path for depth in range(1, len(path))}
    if not expanded_paths:
        return table

    def flatten_cells(
        row: Mapping[str, Any], parent_path: tuple[str, ...]
    ) -> Iterator[tuple[str, Any]]:
        for key, cell in row.items():
            path = (*parent_path, key)
            if path in expanded_paths and isinstance(nested := decode_cell(cell), dict):
                yield from flatten_cells(nested, path)
            if path not in expanded_paths or path in names_by_path:
                yield names_by_path.get(path, ".".join(path)) if parent_path else key, cell

    return table.map_rows(lambda _, row: Row(flatten_cells(row, ())))
