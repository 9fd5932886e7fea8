"""promptfoo's tests: `vars` with `assert` in YAML or JSON, and `TYPE:VALUE` targets in a table."""

import csv
import re
from collections.abc import Mapping
from typing import Any

from strop.base.errors import StropError
from strop.base.text import to_text
from strop.candidates.templates import SYNTAXES
from strop.datasets.table import DataTable, Row

ASSERTIONS = "assertions"  # the column that contains each row's assertions
SUPPORTED_TYPES = (
    *("equals", "contains", "icontains", "starts-with", "regex", "is-json", "contains-json"),
    *("contains-any", "contains-all", "icontains-any", "icontains-all"),
)
REFERENCE_TYPES = SUPPORTED_TYPES[:4]  # for these, the assertion's value is a reference answer
_UNSUPPORTED_TYPES = (
    r"llm-rubric|model-graded-[\w-]+|grade|g-eval|factuality|similar|answer-relevance|classifier"
    r"|context-\w+|javascript|fn|eval|python|ruby|webhook|levenshtein|rouge-n|bleu|gleu|meteor"
    r"|perplexity(?:-score)?|latency|cost|moderation|(?:is|contains)-(?:sql|xml|html|refusal|valid-[\w-]+)"
)
_ASSERTION_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join(SUPPORTED_TYPES)}|{_UNSUPPORTED_TYPES}))(?:\([\d.]+\))?(?::(.*))?",
    re.DOTALL,
)
# Keys of a test or an assertion that change the request or its score.
_UNSUPPORTED_KEYS = (
    *("transform", "postprocess", "threshold", "assertScoringFunction", "providerOutput"),
    *("provider", "prompts"),
)
# Any other option changes the request, the response, or the provider's parameters.
_SUPPORTED_OPTIONS = (
    *("disableDefaultAsserts", "disableVarExpansion", "disableConversationVar", "runSerially"),
    *("provider", "rubricPrompt", "factuality", "repeat"),
)


def convert_tests(name: str, tests: Any, config: Mapping[str, Any]) -> list[Any]:
    """Converts promptfoo's tests into flat records.

    Args:
        name: The file's name, for messages.
        tests: The file's rows. Rows of any other format are returned unchanged.
        config: The object that contains `tests`, or an empty one.

    Returns:
        One record for each test, with its variables, its target and its assertions.

    Raises:
        StropError: A test uses a feature that would change the request or its score.
    """
    default_test = config.get("defaultTest") or {}
    for part in (default_test, tests, *(tests if isinstance(tests, list) and config else ())):
        if isinstance(part, str) and "tests" in config:
            raise StropError(f"{name} takes its tests from {part}. Give Strop that file.")
    if not any(isinstance(test, dict) and "vars" in test for test in tests or ()):
        return list(tests or ())
    if config.get("scenarios"):
        raise StropError(f"{name} has scenarios, which Strop does not expand. List them as tests.")
    records = [
        _convert_test(f"{name}, test {n}", test, default_test) for n, test in enumerate(tests, 1)
    ]
    if any(record[ASSERTIONS] for record in records):
        return records
    # With no assertions, a variable may be the target.
    return [
        {k: v for k, v in record.items() if k != ASSERTIONS and (k != "expected" or v != "")}
        for record in records
    ]


def _convert_test(location: str, test: Any, default_test: Mapping[str, Any]) -> dict[str, Any]:
    try:
        values = {**(default_test.get("vars") or {}), **(test.get("vars") or {})}
        test_options = test.get("options") or {}
        options = {**(default_test.get("options") or {}), **test_options}
        inherited = () if test_options.get("disableDefaultAsserts") else default_test.get("assert")
        # promptfoo passes an assertion of weight 0 for any output.
        assertions = [*(inherited or ()), *(test.get("assert") or ())]
        assertions = [assertion for assertion in assertions if assertion.get("weight") != 0]
        pairs = [(str(assertion["type"]), assertion.get("value")) for assertion in assertions]
    except AttributeError, TypeError, KeyError:
        raise StropError(
            f"{location} must have vars, and assertions that each have a type."
        ) from None
    values = _resolve_variables(location, values, bool(options.get("disableVarExpansion")))
    expectations = _build_expectations(location, pairs, values, "expected")
    keys = [
        key
        for part in (test, default_test, *assertions)
        for key in _UNSUPPORTED_KEYS
        if key in part
    ]
    keys += [key for key, value in options.items() if value and key not in _SUPPORTED_OPTIONS]
    if keys:
        raise StropError(_describe_unsupported_key(location, keys[0]))
    return values | expectations if assertions else expectations | values


def _describe_unsupported_key(location: str, key: str) -> str:
    is_text = key.lstrip("_").lower() in ("prefix", "suffix")
    fix = "Move its text into the prompt or a variable" if is_text else "Remove it"
    return f"{location} has a {key}, which Strop does not apply. {fix}."


def _resolve_variables(location: str, values: dict[str, Any], allows_lists: bool) -> dict[str, Any]:
    """Substitutes the variables that other variables refer to, as promptfoo does."""
    for key, value in values.items():
        if isinstance(value, str) and value.startswith(("file://", "package:")):
            raise StropError(f"{location} takes {key} from {value}. Put the text itself there.")
        is_expanded = isinstance(value, list) and value and isinstance(value[0], str)
        if is_expanded and not allows_lists:
            raise StropError(
                f"{location} has a list for {key}. Write a test for each of its values, or set "
                "options.disableVarExpansion to pass the list itself."
            )
    return {key: _render_value(location, value, values) for key, value in values.items()}


def _render_value(location: str, value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_render_value(location, item, values) for item in value]
    if not isinstance(value, str):
        return value
    rendered = SYNTAXES["plain"].render_text(value, values)
    for code in SYNTAXES["jinja"].find_template_code(rendered):
        if (name := re.match(r"\{\{\s*(\w+)", code)) and name[1] in (*values, "env"):
            raise StropError(f"{location} has the expression {code}. Put its value there.")
    return rendered


def parse_assertion_columns(table: DataTable, target: str | None) -> DataTable:
    """Returns `table` with the assertions in its `__expected` columns, or in `target`, parsed.

    `target` counts if most of its cells are `TYPE:VALUE`. Raises `StropError` for an unsupported
    assertion.
    """
    columns = [name for name in table.columns if re.fullmatch(r"__expected\d*", name.lower())]
    if not columns and target and not table.find_column(ASSERTIONS):
        cells = [to_text(row[target]).strip() for _, row in table.rows]
        matches = (match for cell in cells if (match := _ASSERTION_CELL.fullmatch(cell)))
        columns = [target] * (
            2 * sum(m[2] is not None for m in matches) >= sum(map(bool, cells)) > 0
        )
    if not columns:
        return table

    def convert_row(row_number: int, row: Row) -> dict[str, Any]:
        pairs = [_parse_assertion(cell) for name in columns if (cell := to_text(row[name]).strip())]
        for name in (
            n for n in row if n.lower() in ("__prefix", "__suffix", "__threshold") and row[n]
        ):
            raise StropError(_describe_unsupported_key(f"{table.name}, row {row_number}", name))
        # promptfoo's other `__` columns are notes, which can leak the target.
        variables = {
            name: cell for name, cell in row.items() if name not in columns and name[:2] != "__"
        }
        name = target if target in columns else "expected"
        return variables | _build_expectations(
            f"{table.name}, row {row_number}", pairs, row, name or ""
        )

    return table.map_rows(convert_row)


def _parse_assertion(cell: str) -> tuple[str, Any]:
    match = _ASSERTION_CELL.fullmatch(cell)
    if not match or (match[2] is None and "-" not in match[1]):
        return "equals", cell
    return match[1], match[2] and match[2].strip()


def _build_expectations(
    location: str, pairs: list[tuple[str, Any]], values: Mapping[str, Any], target: str
) -> dict[str, Any]:
    """Returns a row's assertions and its target: a single one's value, or a list of all."""
    assertions = [
        {
            "type": assertion_type,
            "value": _resolve_assertion_value(location, assertion_type, value, values),
        }
        for assertion_type, value in pairs
    ]
    description = "; ".join(
        f"{assertion['type']}: {to_text(assertion['value'])}".strip(": ")
        for assertion in assertions
    )
    return {
        target: to_text(assertions[0]["value"])
        if has_single_reference(assertions)
        else description,
        ASSERTIONS: assertions,
    }


def has_single_reference(assertions: Any) -> bool:
    """Returns whether `assertions` is a single assertion whose value is a reference answer."""
    return len(assertions) == 1 and assertions[0]["type"] in REFERENCE_TYPES


def _resolve_assertion_value(
    location: str, assertion_type: str, value: Any, values: Mapping[str, Any]
) -> Any:
    base_type = assertion_type.removeprefix("not-")
    if base_type not in SUPPORTED_TYPES or (base_type.endswith("json") and value):
        schema = " with a schema" * (base_type in SUPPORTED_TYPES)
        raise StropError(
            f"{location} has the assertion {assertion_type}{schema}, which Strop does not run. "
            f"It runs {', '.join(SUPPORTED_TYPES)}, and each with not-."
        )
    if isinstance(value, str) and value.startswith("file://"):
        raise StropError(f"{location} takes a value from {value}. Put the value itself there.")
    if value in (None, "", []) and not base_type.endswith("json"):
        raise StropError(f"{location} has no value for {assertion_type}.")
    value = _render_value(location, value, values)
    if base_type.endswith(("-any", "-all")):
        items = (
            value
            if isinstance(value, list)
            else next(csv.reader([to_text(value).replace("\n", " ")], skipinitialspace=True))
        )
        return [to_text(item).strip() for item in items]
    try:
        re.compile(to_text(value) if base_type == "regex" else "")
    except re.error as error:
        raise StropError(f"{location} has a regex that Python cannot read: {error}.") from None
    return value
