"""The result of `label` and `generate`, and the data file that they write."""

import csv
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

lazy import polars

from strop.base.errors import StropError
from strop.base.options import FilePath
from strop.base.text import normalize_text, to_text
from strop.datasets.formats.formula_escape import escape_formula
from strop.datasets.provenance import HUMAN, LABEL_SOURCE
from strop.datasets.reader import read_table
from strop.workflows.outputs.result import Record
from strop.workflows.outputs.row_file import open_atomic_path

Rows = Sequence[Mapping[str, Any]]


class Dataset(Record):
    """The summary. `rows` contains the data, and is excluded from the JSON and the repr."""

    def __init__(self, summary: Mapping[str, Any], rows: Rows) -> None:
        super().__init__(Record.from_json(summary))
        self.rows = rows

    def __missing__(self, name: str) -> Rows:
        if name != "rows":
            raise KeyError(name)
        return self.rows


def check_dataset_file(file: FilePath, target: str, retained_rows: Rows) -> None:
    """Checks that `file` can be written, with `retained_rows` among its rows.

    Raises `StropError` if its suffix names no format, or if it exists and has a person's label, in
    the column `target`, that `retained_rows` lack.
    """
    path = Path(file)
    if path.suffix.lower() not in _WRITERS:
        raise StropError(f"--out needs a file that ends in .csv, .jsonl or .parquet, not {file}.")
    try:
        table = read_table(path, "utf-8", [target], lambda _: None)
    except StropError:  # it is absent, or is no data file
        return
    retained_columns = retained_rows[0] if retained_rows else ()
    columns = [name for name in table.columns if name in retained_columns]

    def compute_key(row: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(normalize_text(to_text(row.get(name))) for name in columns)

    retained_keys = set(map(compute_key, retained_rows))
    for number, row in table.rows:
        if row.get(LABEL_SOURCE) == HUMAN and compute_key(row) not in retained_keys:
            raise StropError(
                f"{path} has a person's label in row {number} that would be overwritten. "
                "Choose another file for --out."
            )


def write_dataset(file: FilePath, rows: Rows) -> None:
    """Writes `rows`, which have the same keys, to `file` atomically. Raises `StropError`."""
    with open_atomic_path(Path(file)) as temporary_path:
        _WRITERS[Path(file).suffix.lower()](temporary_path, rows)


def _write_json_lines(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _write_csv(path: Path, rows: Rows) -> None:
    """Excel decodes a file as UTF-8 only if it starts with a byte order mark."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(map(escape_formula, rows[0]))
        writer.writerows([escape_formula(to_text(cell)) for cell in row.values()] for row in rows)


def _write_parquet(path: Path, rows: Rows) -> None:
    """A column with several types, or with lists or mappings, is written as JSON text."""
    columns = {}
    for name in rows[0]:
        cells = [row[name] for row in rows]
        types = {type(cell) for cell in cells if cell is not None}
        is_scalar = len(types) == 1 and types <= {int, float, bool}
        columns[name] = cells if is_scalar else [to_text(cell) or None for cell in cells]
    with path.open("wb") as file:
        polars.DataFrame(columns, strict=False).write_parquet(file)


_WRITERS: dict[str, Callable[[Path, Rows], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
