"""What the trace formats share: a span, and the lookup of its attributes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from strop.base import limits
from strop.datasets.formats.otlp import decode_attributes
from strop.datasets.nested_fields import decode_cell

type Fields = dict[str, Any]  # by lowercase dotted key, without empty values

ATTRIBUTE_PREFIX = "attributes."

_NESTED_COLUMNS = ("attributes", "spanattributes", "context", "metadata")
_INDEXED_KEY = re.compile(r"(.+?)\.(\d{1,9})\.(.+)")


@dataclass(frozen=True, slots=True)
class Span:
    input: Any  # None if the content was not recorded
    output: Any
    is_model_call: bool
    model: Any = None


class TraceFormat(Protocol):
    """A module that reads one format. It is listed in `traces.FORMATS`."""

    INPUT_KEYS: tuple[str, ...]  # the format's names for a span's input
    OUTPUT_KEYS: tuple[str, ...]

    def matches_columns(self, columns: set[str]) -> bool:
        """Returns whether a table with the lowercase `columns` may contain this format."""

    def read_span(self, fields: Fields) -> Span | None:
        """Returns the span in `fields`, or None if they are not in this format."""


def normalize_key(column: str) -> str:
    """Returns `column` in lowercase, with underscores for spaces."""
    return column.lower().replace(" ", "_")


def has_attribute_columns(columns: set[str], *namespaces: str) -> bool:
    """Returns whether `columns` contain span attributes, or those of one of `namespaces`."""
    prefixes = ("attributes", "spanattributes", *namespaces)
    return any(column.startswith(prefixes) for column in columns)


def flatten_fields(row: Mapping[str, Any]) -> Fields:
    """Returns the cells of `row` and its attributes, whether those are nested, dotted or listed."""
    fields: Fields = {}
    for column, cell in row.items():
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            continue
        key = normalize_key(column)
        if key in _NESTED_COLUMNS or key.startswith(ATTRIBUTE_PREFIX):
            prefix = "" if key.endswith("attributes") else key.removeprefix(ATTRIBUTE_PREFIX)
            value = cell if key.endswith(".value") else decode_cell(cell)
            fields.update(_iterate_leaves(prefix, value if prefix else decode_attributes(value), 0))
        if not key.startswith(ATTRIBUTE_PREFIX):
            fields[key] = cell
    return fields


def _iterate_leaves(key: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and not key.endswith(".value") and depth < limits.MAX_NESTING_DEPTH:
        for name, item in value.items():
            yield from _iterate_leaves(f"{key}.{name}".lstrip(".").lower(), item, depth + 1)
    elif value is not None and value != "":
        yield key, value


def get_first_field(fields: Mapping[str, Any], *keys: str) -> Any:
    """Returns the value of the first of `keys` that `fields` has, or None."""
    for key in keys:
        if key in fields:
            return fields[key]
    return None


def collect_list(fields: Fields, key: str) -> Any:
    """Returns the list `key` of `fields`, which may be flattened as `key.0.name`, or None."""
    if key in fields:
        return decode_cell(fields[key])
    prefix = f"{key}."
    return _unflatten_lists({k: v for k, v in fields.items() if k.startswith(prefix)}, 0).get(key)


def _unflatten_lists(fields: Fields, depth: int) -> Fields:
    result: Fields = {}
    items_by_key = defaultdict[str, defaultdict[int, Fields]](lambda: defaultdict(dict))
    for key, value in fields.items():
        if depth < limits.MAX_NESTING_DEPTH and (match := _INDEXED_KEY.fullmatch(key)):
            items_by_key[match[1]][int(match[2])][match[3]] = value
        else:
            result[key] = value
    for key, items in items_by_key.items():
        result[key] = [_unflatten_lists(items[index], depth + 1) for index in sorted(items)]
    return result
