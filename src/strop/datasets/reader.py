"""Reads a file, a data frame or a list of dicts into a table."""

import gzip
import os
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

lazy import polars as pl

from strop.base import limits
from strop.base.document import parse_yaml_document
from strop.base.errors import StropError
from strop.base.files import check_not_lfs_pointer
from strop.base.text import replace_surrogates
from strop.datasets.exports.traces import convert_traces
from strop.datasets.formats.delimited import parse_delimited
from strop.datasets.formats.formula_escape import unescape_written_table
from strop.datasets.formats.grid import convert_grid_to_table
from strop.datasets.formats.literals import decode_python_literals
from strop.datasets.formats.records import convert_records_to_table, find_records, parse_json_values
from strop.datasets.table import IN_MEMORY_NAME, DataTable, Warn, check_file_size
lazy from strop.datasets.formats.workbook import read_longest_sheet

_DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_YAML_SUFFIXES = (".yaml", ".yml")


def read_table(
    source: Any, encoding: str, expected_columns: Collection[str], warn: Warn
) -> DataTable:
    """Returns the table in `source`: a path in `encoding`, a data frame or an iterable of dicts.

    `expected_columns` distinguish a header from a title, and select a trace's fields. `warn`
    receives warnings. Raises `StropError` if `source` is unreadable, malformed, empty or too large.
    """
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source), encoding, expected_columns, warn)
    else:
        table = convert_records_to_table(IN_MEMORY_NAME, _convert_to_records(source))
    if not table.rows:
        raise StropError(f"{table.name} is empty: it has no rows of data.")
    decode_python_literals(table)
    return convert_traces(table, expected_columns, warn)


def _convert_to_records(source: Any) -> Iterable[Any]:
    if hasattr(source, "to_dicts"):  # polars
        return list(source.to_dicts())
    if hasattr(source, "notna"):  # pandas
        return list(source.astype(object).where(source.notna(), None).to_dict("records"))
    if isinstance(source, Iterable) and not isinstance(source, Mapping):
        return source
    raise StropError(
        f"data must be a path, a list of dicts or a data frame, got {type(source).__name__}."
    )


def _read_file(
    path: Path, encoding: str, expected_columns: Collection[str], warn: Warn
) -> DataTable:
    name = str(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (*_DELIMITED_SUFFIXES, *_JSON_SUFFIXES, *_YAML_SUFFIXES, ".parquet", ".xlsx"):
        raise StropError(f"{name} is not a CSV, TSV, JSON, JSON Lines, YAML, Parquet or xlsx file.")
    try:
        check_file_size(name, path.stat().st_size)
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(limits.MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise StropError(f"Cannot read {name}: {reason}.") from error
    check_file_size(name, len(content))
    check_not_lfs_pointer(name, content)
    if suffix == ".parquet":
        return convert_records_to_table(name, _parse_parquet(name, content))
    if suffix == ".xlsx":
        return convert_grid_to_table(
            name, read_longest_sheet(name, content, warn), expected_columns, warn
        )
    text = _decode_text(name, content, encoding)
    if suffix in _JSON_SUFFIXES:
        return convert_records_to_table(
            name, find_records(name, parse_json_values(name, text), warn)
        )
    if suffix in _YAML_SUFFIXES:
        document = parse_yaml_document(name, text).value
        return convert_records_to_table(name, find_records(name, [document], warn))
    grid = parse_delimited(name, text)
    return unescape_written_table(convert_grid_to_table(name, grid, expected_columns, warn))


def _decode_text(name: str, content: bytes, encoding: str) -> str:
    try:
        return replace_surrogates(content.decode(encoding)).removeprefix("\ufeff")
    except LookupError as error:
        raise StropError(f"Unknown --encoding {encoding!r}.") from error
    except UnicodeError as error:
        raise StropError(
            f"{name} is not {encoding} text. Name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from error


def _parse_parquet(name: str, content: bytes) -> list[dict[str, Any]]:
    try:
        return pl.read_parquet(content, n_rows=limits.MAX_ROWS + 2).to_dicts()
    except pl.exceptions.PolarsError as error:
        raise StropError(f"{name} is not a valid Parquet file.") from error
