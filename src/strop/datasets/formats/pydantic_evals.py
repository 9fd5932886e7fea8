"""pydantic-evals' datasets, which contain `cases` beside `evaluators`."""

from collections.abc import Mapping
from typing import Any

from strop.datasets.table import Warn

_CASE_FIELDS = {"name", "inputs", "metadata", "expected_output", "evaluators"}


def is_dataset(cases: list[Any]) -> bool:
    """Returns whether every one of `cases` has only the fields of a pydantic-evals case."""
    return all(isinstance(c, dict) and "inputs" in c and c.keys() <= _CASE_FIELDS for c in cases)


def convert_cases(name: str, dataset: Mapping[str, Any], warn: Warn) -> list[dict[str, Any]]:
    """Returns the cases of `dataset`, from the file `name`, as records.

    A case's `name` becomes `case_id`, so that `{{name}}` can refer to a field of its inputs.
    Calls `warn` if an evaluator does more than compare with the expected output.
    """
    cases = dataset["cases"]
    specs = (spec for owner in (dataset, *cases) for spec in owner.get("evaluators") or ())
    evaluators = {str(next(iter(spec), "") if isinstance(spec, dict) else spec) for spec in specs}
    if ignored := sorted(evaluators - {"EqualsExpected"}):
        warn(f"{name}: outputs are scored by --metric, and not by {', '.join(ignored)}.")
    return [
        {"case_id" if k == "name" else k: v for k, v in case.items() if k != "evaluators"}
        for case in cases
    ]
