"""Rows with named fields: JSON, JSON Lines, YAML, Parquet, and Python's own."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from strop.base import limits
from strop.base.errors import StropError
from strop.base.text import replace_surrogates
from strop.datasets.exports import promptfoo
from strop.datasets.exports.turns import parse_turns
from strop.datasets.formats import otlp, pydantic_evals
from strop.datasets.table import (
    INPUT_NAMES,
    TARGET_NAMES,
    DataTable,
    Row,
    Warn,
    limit_row_count,
    normalize_column_name,
)

_ROW_KEYS = ("testData", "cases", "data", "items", "examples", "rows")


def parse_json_values(name: str, text: str) -> list[Any]:
    """Returns each top-level JSON value in `text`. Raises `StropError` with `name` if invalid."""
    decoder, offset, values = json.JSONDecoder(), 0, []
    try:
        while (offset := json.decoder.WHITESPACE.match(text, offset).end()) < len(text):  # type: ignore[attr-defined]
            value, offset = decoder.raw_decode(text, offset)
            values.append(value)
            if len(values) > limits.MAX_ROWS + 1:
                break
    except RecursionError as error:
        raise StropError(f"{name} nests deeper than {limits.MAX_NESTING_DEPTH} levels.") from error
    except ValueError as error:
        raise StropError(f"{name} is not valid JSON: {error}.") from error
    return values


def find_records(name: str, values: list[Any], warn: Warn) -> list[Any]:
    """Finds the rows in an array, in an object that contains an array, or in a sequence of objects.

    Args:
        name: The file's name, for messages.
        values: The file's top-level values.
        warn: Receives warnings.

    Returns:
        One record for each row.

    Raises:
        StropError: Several arrays could be the rows, or a promptfoo test is not supported.
    """
    document = values[0] if len(values) == 1 else values
    if not isinstance(document, dict):
        return promptfoo.convert_tests(name, document if isinstance(document, list) else values, {})
    if "tests" in document:
        return promptfoo.convert_tests(name, document["tests"], document)
    keys = [key for key in _ROW_KEYS if isinstance(document.get(key), list)]
    is_single_row = len(document) > 1 and not document.keys().isdisjoint(INPUT_NAMES + TARGET_NAMES)
    if not keys and not is_single_row:
        keys = [key for key, value in document.items() if _is_record_list(value)]
    if len(keys) > 1:
        raise StropError(
            f"{name} has rows under several keys: {', '.join(map(str, keys))}. Save each in a "
            "file of its own; --val and --test take further files."
        )
    if not keys:
        return values
    if keys == ["cases"] and pydantic_evals.is_dataset(document["cases"]):
        return pydantic_evals.convert_cases(name, document, warn)
    return promptfoo.convert_tests(name, document[keys[0]], document)


def _is_record_list(value: Any) -> bool:
    has_objects = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    return bool(has_objects and value) and not parse_turns(value)


def convert_records_to_table(name: str, records: Iterable[Any]) -> DataTable:
    """Returns the table `name` of `records`, with sanitized cells of JSON types.

    Raises `StropError` if a record is not a mapping, has duplicate fields or exceeds a limit.
    """
    spellings: dict[str, str] = {}  # by column key: the first spelling seen
    columns: dict[Any, str] = {}
    rows, records = [], otlp.expand_envelopes(name, records)
    for row_number, record in enumerate(limit_row_count(name, records), 1):
        location = f"{name}, row {row_number}"
        if not isinstance(record, Mapping):
            raise StropError(f"{location} is not an object with named fields.")
        for key in record:
            if key not in columns:
                column = replace_surrogates(str(key)).strip()
                columns[key] = spellings.setdefault(normalize_column_name(column), column)
        if len(spellings) > limits.MAX_COLUMNS:
            raise StropError(f"{name} has more than {limits.MAX_COLUMNS:,} columns.")
        row = Row(
            {columns[key]: _convert_to_json_types(value, location) for key, value in record.items()}
        )
        if len(row) < len(record):
            raise StropError(
                f"{location} has two fields whose names differ only in case or spaces."
            )
        rows.append((row_number, row))
    for _, row in rows:
        row.update({column: None for column in spellings.values() if column not in row})
    return DataTable(name, list(spellings.values()), rows)


def _convert_to_json_types(value: Any, location: str, depth: int = 0) -> Any:
    """Returns `value` in JSON's types, so that a run directory can store it unchanged."""
    if depth > limits.MAX_NESTING_DEPTH:
        raise StropError(f"{location} nests deeper than {limits.MAX_NESTING_DEPTH} levels.")
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if isinstance(value, str) and len(value) > limits.MAX_CELL_CHARS:
        raise StropError(f"{location} has a cell over {limits.MAX_CELL_CHARS:,} characters.")
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {
            replace_surrogates(str(key)): _convert_to_json_types(item, location, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_convert_to_json_types(item, location, depth + 1) for item in value]
    return replace_surrogates(value if isinstance(value, str) else str(value))
