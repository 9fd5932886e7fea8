"""CSV and TSV."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import Any

from strop.base import limits
from strop.base.errors import StropError
from strop.datasets.formats.grid import Grid
from strop.datasets.table import limit_row_count

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def parse_delimited(name: str, text: str) -> Grid:
    """Returns the cells in `text`, from the file `name`, split at the most consistent separator.

    Raises `StropError` for malformed quoting, or if a limit is exceeded.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARS))

    def build_reader(separator: str, strict: bool) -> Any:
        return csv.reader(io.StringIO(text, newline=None), delimiter=separator, strict=strict)

    def score_separator(separator: str) -> tuple[int, int]:
        """Returns how many of the first rows `separator` splits to one width, and that width."""
        first_rows = itertools.islice(filter(any, build_reader(separator, strict=False)), 200)
        widths = Counter(len(row) for row in first_rows if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    grid: Grid = []
    try:
        separator = max(
            "\t;|,", key=score_separator
        )  # a tie goes to the one that is rarest in prose
        rows = (separator == "\t" and _parse_unquoted_tsv(text)) or build_reader(
            separator, strict=True
        )
        for row in limit_row_count(name, rows):
            grid.append((len(grid) + 1, row))
    except csv.Error as error:
        cause = "a quote that is not closed, or not doubled inside a quoted cell"
        if "limit" in str(error):
            raise StropError(
                f"{name} has a cell over {limits.MAX_CELL_CHARS:,} characters."
            ) from error
        raise StropError(f"{name}, row {len(grid) + 1}: {cause}.") from error
    return grid


def _parse_unquoted_tsv(text: str) -> list[list[str]] | None:
    """Returns one row for each line if quotes in `text` are literal, and otherwise None."""
    if '"' not in text:
        return None
    rows = [line.rstrip("\n").split("\t") for line in io.StringIO(text, newline=None)]
    table = itertools.dropwhile(lambda row: len(row) == 1, rows)  # below any title
    if len({len(row) for row in table if any(row)}) != 1:
        return None
    quoted_cells = (cell for row in rows for cell in row if cell.startswith('"'))
    return None if all(_QUOTED.fullmatch(cell) for cell in quoted_cells) else rows
