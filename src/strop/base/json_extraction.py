"""Extracts JSON from a model's output, ignoring surrounding prose and code fences."""

import json
import re
from collections.abc import Iterator
from typing import Any

from strop.base import limits
from strop.base.text import sanitize_json

_OBJECT_START = re.compile(r'\{\s*"')
_OBJECT_OR_LIST_START = re.compile(r'\{\s*"|\[\s*[-"\d{\[\]]')


def find_first_json_object(text: str) -> dict[str, Any] | None:
    """Returns the first complete JSON object in `text`, or None."""
    return next(_iterate_json_values(text, _OBJECT_START, max_failures=8), None)


def find_last_json(text: str, value_type: type | tuple[type, ...] = (dict, list)) -> Any:
    """Returns the last complete JSON value in `text` that is a `value_type`, or None."""
    last_value = None
    for value in _iterate_json_values(
        text, _OBJECT_OR_LIST_START, max_failures=limits.MAX_NESTING_DEPTH
    ):
        last_value = value if isinstance(value, value_type) else last_value
    return last_value


def _iterate_json_values(
    text: str, start_pattern: re.Pattern[str], max_failures: int
) -> Iterator[Any]:
    """Yields each complete value. `max_failures` keeps the time linear on malformed `text`."""
    decoder, offset, failure_count = json.JSONDecoder(strict=False), 0, 0
    while failure_count < max_failures and (start := start_pattern.search(text, offset)):
        try:
            value, offset = decoder.raw_decode(text, start.start())
            value = sanitize_json(value, text[start.start() : offset])
        except ValueError, RecursionError:
            offset, failure_count = start.start() + 1, failure_count + 1
        else:
            yield value
