"""Turns a grid of cells, from a CSV file or a sheet, into a table with named columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from strop.base import limits
from strop.base.errors import StropError
from strop.base.text import normalize_text, parse_number
from strop.datasets.table import (
    INPUT_NAMES,
    TARGET_NAMES,
    DataTable,
    Row,
    Warn,
    format_row_numbers,
    normalize_column_name,
)

Grid = list[tuple[int, list[str]]]
_BLANK = re.compile(r"\s*+(?:```\w*+\s*+)?")  # an empty row, or a Markdown fence around a table


def convert_grid_to_table(
    name: str, grid: Grid, expected_columns: Collection[str], warn: Warn
) -> DataTable:
    """Returns the rows of `grid`, from the file `name`, that follow its header.

    `expected_columns` distinguish the header from a title. Calls `warn` for cells without a header.
    Raises `StropError` if `grid` is empty, or its header is missing or has duplicates.
    """
    grid = [
        (row_number, cells) for row_number, cells in grid if not _BLANK.fullmatch("".join(cells))
    ]
    if not grid:
        raise StropError(f"{name} is empty.")
    header_index = _find_header_index(grid, expected_columns)
    header, body = [cell.strip() for cell in grid[header_index][1]], grid[header_index + 1 :]
    _check_header(name, header, body, expected_columns)
    named_columns = [(index, column) for index, column in enumerate(header) if column]
    unnamed_indices = [index for index, column in enumerate(header) if not column]
    if not header[0] and all(cells[0].strip().isdecimal() for _, cells in body):
        unnamed_indices.remove(0)  # a data frame's index
    rows, overflow_rows = [], []
    for row_number, cells in body:
        cells += [""] * (len(header) - len(cells))
        if all(cells[index].strip() == column for index, column in named_columns):
            continue  # a repeated header, from concatenated exports
        if any(map(str.strip, [*cells[len(header) :], *(cells[p] for p in unnamed_indices)])):
            overflow_rows.append(row_number)
        rows.append((row_number, Row({column: cells[index] for index, column in named_columns})))
    if overflow_rows:
        warn(
            f"{name}: ignored cells with no header above them in "
            f"{format_row_numbers(overflow_rows)}. "
            "If a cell contains the separator, put it in quotes."
        )
    return DataTable(name, [column for _, column in named_columns], rows)


def _normalize_names(cells: Iterable[str]) -> set[str]:
    return {normalize_column_name(cell) for cell in cells if cell.strip()}


def _find_header_index(grid: Grid, expected_columns: Collection[str]) -> int:
    """Returns the first row with the most recognized names, or else the first full-width row."""
    first_rows = [_normalize_names(cells) for _, cells in grid[:50]]
    # The first cell always counts, since pandas and R write no name above the index.
    widths = [1 + sum(1 for cell in cells[1:] if cell.strip()) for _, cells in grid[:50]]
    width = Counter(widths[len(widths) // 2 :]).most_common(1)[0][0]
    known_names = _normalize_names([*expected_columns, *TARGET_NAMES, *INPUT_NAMES])
    match_counts = [
        len(cells & known_names) if n >= width else -1
        for cells, n in zip(first_rows[:12], widths, strict=False)
    ]
    first_full_index = next((index for index, count in enumerate(match_counts) if count >= 0), 0)
    # Two matches are required, since one may be a label such as "question".
    return match_counts.index(max(match_counts)) if max(match_counts) > 1 else first_full_index


def _check_header(
    name: str, header: list[str], body: Grid, expected_columns: Collection[str]
) -> None:
    if len(header) > limits.MAX_COLUMNS:
        raise StropError(f"{name} has more than {limits.MAX_COLUMNS:,} columns.")
    known_names = _normalize_names([*expected_columns, *TARGET_NAMES, *INPUT_NAMES])
    for index, cell in enumerate(header if not _normalize_names(header) & known_names else ()):
        column_values = (
            normalize_text(cells[index]) for _, cells in body[:500] if index < len(cells)
        )
        if cell and (
            parse_number(cell) is not None
            or len(cell) > 80
            or normalize_text(cell) in column_values
        ):
            raise StropError(
                f"{name} seems to have no header: its first row contains data ({cell[:40]!r}). "
                "Add a row that names the columns."
            )
    duplicates = [
        key for key, n in Counter(map(normalize_column_name, header)).items() if key and n > 1
    ]
    if duplicates:
        raise StropError(f"{name} has two columns named {duplicates[0]!r}. Rename one.")
