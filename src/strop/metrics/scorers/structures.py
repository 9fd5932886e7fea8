"""Scores structured predictions: JSON values, and sets of tags."""

import re
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from strop.base import limits
from strop.base.json_extraction import find_last_json
from strop.base.text import decode_json, normalize_text, to_text, truncate_middle
from strop.metrics.score import Score

MAX_MATCHED_ITEMS = 100  # longer lists are compared by index
MAX_FEEDBACK_FIELDS = 10  # the feedback names at most this many wrong fields

_SEPARATOR = re.compile(r"[,;\n\u3001\uff0c]")


def parse_json(text: str, value_type: type | tuple[type, ...] = (dict, list)) -> Any:
    """Returns the `value_type` JSON that `text` is, or else the last one in it, or None."""
    try:
        value = decode_json(text)
    except ValueError, RecursionError:
        value = None
    value = value if isinstance(value, value_type) else find_last_json(text, value_type)
    return None if exceeds_max_depth(value) else value


def exceeds_max_depth(value: Any) -> bool:
    """Whether `value` has over `limits.MAX_NESTING_DEPTH` levels, at which recursion is unsafe."""
    level = [value]
    for _ in range(limits.MAX_NESTING_DEPTH + 1):
        containers = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        if not (level := [child for children in containers for child in children]):
            return False
    return True


def score_json_fields(prediction: str, reference: str) -> Score:
    """Scores the fraction of the JSON in `reference` that `prediction` matches.

    Fields have equal weights, which a nested field divides equally among its children. A field that
    `reference` lacks counts as wrong, unless it is null.
    """
    expected = parse_json(reference)
    actual = parse_json(prediction, type(expected))
    if actual is None:
        fields = dict.fromkeys(expected if isinstance(expected, dict) else (), 0.0)
        return Score(0.0, "The reply holds no JSON of the right kind.", fields)
    value, wrong_paths = compare_json(actual, expected, "")
    names = expected if isinstance(expected, dict) else ()
    fields = {name: compare_json(actual.get(name, ...), expected[name], name)[0] for name in names}
    feedback = (
        f"Wrong fields: {', '.join(wrong_paths[:MAX_FEEDBACK_FIELDS])}." if wrong_paths else ""
    )
    return Score(value, feedback, fields, to_text(actual))


def compare_json(actual: Any, expected: Any, path: str = "") -> tuple[float, list[str]]:
    """Returns the fraction of `expected` that `actual` matches, and the wrong paths under `path`.

    `...` stands for a missing value.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        prefix = path and f"{path}."
        results = [compare_json(actual.get(k, ...), v, prefix + k) for k, v in expected.items()]
        extra_keys = (
            key for key, value in actual.items() if key not in expected and value is not None
        )
        results += [
            (0.0, [f"{prefix}{truncate_middle(key, 60)} is an extra field"]) for key in extra_keys
        ]
        if not results:
            return 1.0, []
    elif isinstance(expected, list) and isinstance(actual, list) and (expected or actual):
        matched_items = _match_items(actual, expected)
        results = [
            compare_json(matched_items.get(n, ...), v, f"{path}[{n}]")
            for n, v in enumerate(expected)
        ]
        results += [(0.0, [f"{path}[] has an extra item"])] * (len(actual) - len(expected))
    else:
        is_equal = (
            actual is not ...
            and not exceeds_max_depth(actual)
            and _normalize_scalar(actual) == _normalize_scalar(expected)
        )
        return float(is_equal), [] if is_equal else [path]
    return sum(share for share, _ in results) / len(results), [
        p for _, paths in results for p in paths
    ]


def _match_items(actual: list[Any], expected: list[Any]) -> dict[int, Any]:
    """Maps each index of `expected` to an item of `actual`. Numbers match by index."""
    is_numeric = all(isinstance(item, int | float) for item in expected)
    if is_numeric or not actual or max(len(actual), len(expected)) > MAX_MATCHED_ITEMS:
        return dict(enumerate(actual))
    pairs = solve_assignment(
        [[compare_json(item, expected_item)[0] for item in actual] for expected_item in expected]
    )
    return {expected_item: actual[item] for expected_item, item in pairs.items()}


def solve_assignment(weights: list[list[float]]) -> dict[int, int]:
    """Maps each row of `weights` to a distinct column, with the maximum total weight."""
    if len(weights) <= 1:  # the usual case, for which SciPy need not load
        return dict(enumerate(row.index(max(row)) for row in weights))
    rows, columns = linear_sum_assignment(np.array(weights), maximize=True)
    return dict(zip(rows.tolist(), columns.tolist(), strict=True))


def _normalize_scalar(value: Any) -> str:
    """Returns `value` as text in which 2, 2.0 and "2" are equal, and true is not 1."""
    return normalize_text(
        to_text(int(value) if isinstance(value, float) and value.is_integer() else value)
    )


def parse_tags(text: str) -> list[str]:
    """Returns the normalized items of `text`: a JSON array, or split at commas, semicolons or
    lines.
    """
    json_items = parse_json(text, list)
    items = _SEPARATOR.split(text) if json_items is None else map(to_text, json_items)
    stripped = (
        re.sub(r"^[-*\u2022] ", "", normalize_text(item)).strip("[]'\".\u3002") for item in items
    )
    return [tag for tag in stripped if tag]


def score_tag_set(prediction: str, reference: str) -> Score:
    """Scores the F1 of the tags in `prediction` and `reference`, in any order."""
    actual, expected = set(parse_tags(prediction)), set(parse_tags(reference))
    value = (
        2 * len(actual & expected) / (len(actual) + len(expected))
        if actual | expected
        else bool(prediction)
    )
    errors = {"Missing": expected - actual, "Extra": actual - expected}
    feedback = " ".join(
        f"{value_type}: {', '.join(sorted(part))}." for value_type, part in errors.items() if part
    )
    return Score(float(value), feedback, answer=", ".join(sorted(actual)))
