"""promptfoo's deterministic assertions. An output passes if it satisfies all of its example's."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from strop.base.errors import StropError
from strop.base.json_extraction import find_last_json
from strop.base.text import to_text
from strop.datasets.examples import Example
from strop.datasets.exports.promptfoo import ASSERTIONS
from strop.metrics.extract import AnswerExtractor
from strop.metrics.score import Metric, Score

_NOT_JSON = object()


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return _NOT_JSON


_PREDICATES: dict[str, Callable[[str, Any], object]] = {
    "equals": lambda output, value: (
        output == to_text(value)
        or (isinstance(value, dict | list) and _parse_json(output) == value)
    ),
    "contains": lambda output, value: to_text(value) in output,
    "icontains": lambda output, value: to_text(value).lower() in output.lower(),
    "starts-with": lambda output, value: output.startswith(to_text(value)),
    "regex": lambda output, value: re.search(to_text(value), output),
    "is-json": lambda output, _: _parse_json(output) is not _NOT_JSON,
    "contains-json": lambda output, _: find_last_json(output) is not None,
}


def _is_assertion_satisfied(assertion_type: str, value: Any, output: str) -> bool:
    if assertion_type.startswith("not-"):
        return not _is_assertion_satisfied(assertion_type.removeprefix("not-"), value, output)
    if assertion_type.endswith(("-any", "-all")):
        return (any if assertion_type.endswith("-any") else all)(
            _is_assertion_satisfied(assertion_type[:-4], v, output) for v in value
        )
    return bool(_PREDICATES[assertion_type](output, value))


def build_assertion_metric(examples: Sequence[Example], extract_answer: AnswerExtractor) -> Metric:
    """Returns a metric that applies the assertions of `examples` to what `extract_answer` returns.

    Raises `StropError` if an example has no assertions or an invalid regular expression.
    """
    if not all(isinstance(example.row.get_cell(ASSERTIONS), list) for example in examples):
        raise StropError(f"The metric {ASSERTIONS!r} is for promptfoo's tests, in every data file.")

    for example in examples:
        for assertion in example.row[ASSERTIONS]:
            try:
                _is_assertion_satisfied(assertion["type"], assertion["value"], "")
            except re.error as error:
                raise StropError(
                    f"The assertion {assertion['value']!r} in row {example.number} is not a "
                    f"regular expression: {error}."
                ) from error

    def score_output(output: str, example: Example) -> Score:
        answer = extract_answer(output) or ""
        failed = [
            c
            for c in example.row[ASSERTIONS]
            if not _is_assertion_satisfied(c["type"], c["value"], answer)
        ]
        failures = "; ".join(
            f"{assertion['type']} {to_text(assertion['value'])}".strip() for assertion in failed
        )
        return Score(
            float(not failed), failures and f"It fails: {failures}.", answer=answer or None
        )

    return Metric(
        ASSERTIONS,
        score_output,
        description="The reply must pass every one of its row's assertions.",
    )
