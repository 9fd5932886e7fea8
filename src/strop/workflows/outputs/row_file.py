"""Writes an evaluation's rows as CSV, JSON Lines or Parquet."""

import contextlib
import csv
import json
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

lazy import polars

from strop.base.errors import StropError
from strop.base.options import FilePath
from strop.base.text import to_text
from strop.chat.images import is_image
from strop.datasets.formats.formula_escape import escape_formula
from strop.workflows.outputs.result import Record

_SURROGATE = re.compile("[\ud800-\udfff]")


def check_row_file(file: FilePath) -> None:
    """Raises `StropError` unless the suffix of `file` names a format that `write_rows` writes."""
    if Path(file).suffix.lower() not in _WRITERS:
        raise StropError(f"--rows needs a file that ends in .csv, .jsonl or .parquet, not {file}.")


def write_rows(file: FilePath, records: Sequence[Record]) -> None:
    """Writes `records` to `file` atomically. Raises `StropError` if that fails."""
    path = Path(file)
    with open_atomic_path(path) as temporary_path:
        _WRITERS[path.suffix.lower()](temporary_path, records)


@contextlib.contextmanager
def open_atomic_path(path: Path) -> Iterator[Path]:
    """Yields the path of an empty file, which replaces `path` if the block succeeds.

    Raises `StropError` for an `OSError`.
    """
    temporary_path = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        temporary_path.touch()
        if path.exists():
            shutil.copymode(path, temporary_path)
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise StropError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def _write_json_lines(path: Path, records: Sequence[Record]) -> None:
    # An unpaired surrogate occurs only in a string, where backslashreplace gives its JSON escape.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _write_csv(path: Path, records: Sequence[Record]) -> None:
    """Excel decodes a file as UTF-8 only if it starts with a byte order mark."""

    def escape_cell(value: Any) -> Any:
        return escape_formula(value) if isinstance(value, str) else value

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Quoting every text prevents a split in locales whose separator is a semicolon.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(escape_cell, row) for row in _build_table(records))


def _write_parquet(path: Path, records: Sequence[Record]) -> None:
    header, *rows = _build_table(records)
    frame = polars.DataFrame(dict(zip(header, zip(*rows, strict=True), strict=True)))
    with path.open("wb") as file:
        frame.write_parquet(file)


def _build_table(records: Sequence[Record]) -> Iterator[list[Any]]:
    """Yields a header and a row for each record, with a column for each input and dimension."""
    inputs, output_columns = list(records[0]["inputs"]), ["target", "reply", "score", "feedback"]
    dimensions = list(dict.fromkeys(name for record in records for name in record["dimensions"]))
    reserved_names = {"row", *output_columns}

    def reserve_column_name(name: str, prefix: str) -> str:
        while name.casefold() in reserved_names:
            name = f"{prefix}.{name}"
        reserved_names.add(name.casefold())
        return _format_cell(name)

    input_columns = [reserve_column_name(name, "inputs") for name in inputs]
    yield [
        "row",
        *input_columns,
        *output_columns,
        *(reserve_column_name(str(name), "dimensions") for name in dimensions),
    ]
    for record in records:
        yield [
            record["row"],
            *map(_format_cell, (*record["inputs"].values(), record["target"], record["reply"])),
            record["score"],
            _format_cell(record["feedback"]),
            *map(record["dimensions"].get, dimensions),
        ]


def _format_cell(cell: Any) -> str:
    """Returns `cell` as text. An image file is represented by its path."""
    text = to_text(cell.get("image", cell) if is_image(cell) else cell)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


_WRITERS: dict[str, Callable[[Path, Sequence[Record]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
