"""The review's CSV file, for a reviewer with a spreadsheet."""

import csv
import json
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from strop.base.errors import StropError
from strop.base.events import Json
from strop.base.files import wrap_read_errors
from strop.base.text import escape_control_characters, truncate_middle
from strop.datasets.formats.delimited import parse_delimited
from strop.datasets.formats.formula_escape import escape_formula
from strop.datasets.table import format_row_numbers, normalize_column_name
from strop.workflows.outputs.row_file import open_atomic_path
from strop.workflows.review.questions import CHOICES

MAX_CELL_CHARS = 32_000  # Excel splits a cell of over 32,767 characters across rows

_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_OUTPUT_COLUMNS = ("output_a", "output_b")
_FIXED_COLUMNS = ("id", *_OUTPUT_COLUMNS, "choice")


def write_questions(path: Path, inputs: Sequence[str], questions: Iterable[Json]) -> None:
    """Writes `questions`, with the columns `inputs`, to `path`. Raises `StropError` on failure."""
    reserved_names = set(map(normalize_column_name, _FIXED_COLUMNS))
    input_columns = [
        f"inputs.{name}" if normalize_column_name(name) in reserved_names else name
        for name in inputs
    ]
    with (
        open_atomic_path(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(map(_format_cell, ["id", *input_columns, *_OUTPUT_COLUMNS, "choice"]))
        for question in questions:
            texts = [*question["inputs"].values(), *map(question.__getitem__, _OUTPUT_COLUMNS)]
            writer.writerow([question["id"], *map(_format_cell, texts), ""])


def read_choices(path: Path) -> list[tuple[int, str, str]]:
    """Returns the row number, the id and the choice of each row of `path` that has a choice.

    Raises `StropError` if the file is unreadable, lacks a column or has an invalid choice.
    """
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise StropError(f"{path} is a workbook. Save it as CSV, and import that file.")
    with wrap_read_errors(path):
        content = path.read_bytes()
    # Only the ids and the choices are read, which are ASCII in every code page.
    grid = parse_delimited(str(path), content.decode(json.detect_encoding(content), "replace"))
    rows = ((number, list(map(_normalize_cell, cells))) for number, cells in grid)
    header = next((cells for _, cells in rows if {"id", "choice"} <= set(cells)), None)
    if not header:
        raise StropError(f"{path} is not from --export: no row has the headers id and choice.")
    records = ((number, dict(zip(header, cells, strict=False))) for number, cells in rows)
    choices = [
        (number, record.get("id", ""), record["choice"])
        for number, record in records
        if record.get("choice", "") not in ("", "choice")  # concatenated files repeat the header
    ]
    if invalid := {number: choice for number, _, choice in choices if choice not in CHOICES}:
        example = truncate_middle(next(iter(invalid.values())), 40)
        raise StropError(
            f"{path}, {format_row_numbers(list(invalid))}: choice must be a, b, both, neither or "
            f"empty, got {example!r}. Nothing was imported."
        )
    return choices


def _normalize_cell(text: str) -> str:
    """An input method can type full-width letters, and autocorrection can add a period."""
    return unicodedata.normalize("NFKC", text).strip().lower().removesuffix(".")


def _format_cell(text: str) -> str:
    text = escape_control_characters(text.replace("\r\n", "\n"))
    return escape_formula(truncate_middle(text, MAX_CELL_CHARS))
