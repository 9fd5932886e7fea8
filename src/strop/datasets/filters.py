"""Filters on columns, such as `region=north and amount>100`."""

import operator
import re
from collections.abc import Callable

from strop.base.errors import StropError
from strop.base.text import normalize_text, parse_number, to_text
from strop.datasets.table import Row

_CLAUSE = re.compile(r"(.+?)(!=|<=|>=|==|=|<|>|~)(.*)", re.DOTALL)
_AND = re.compile(r" and (?=[^=<>~]+[=<>~])")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def parse_filter(text: str, resolve_column: Callable[[str], str]) -> Callable[[Row], bool]:
    """Returns the row predicate for the filter `text`, whose names `resolve_column` resolves.

    Raises `StropError` if a clause is malformed.
    """
    predicates = [_parse_clause(clause, resolve_column) for clause in _AND.split(text)]
    return lambda row: all(predicate(row) for predicate in predicates)


def _parse_clause(text: str, resolve_column: Callable[[str], str]) -> Callable[[Row], bool]:
    match = _CLAUSE.fullmatch(text)
    if not match:
        raise StropError(
            f"Cannot read the filter {text!r}. Write COLUMN=VALUE, or use != < <= > >= "
            "or ~ (contains), and join clauses with 'and'."
        )
    name, comparator, expected = (
        resolve_column(match[1]),
        match[2],
        normalize_text(match[3]).strip("'\""),
    )
    bound = parse_number(expected)
    if comparator in _ORDERINGS and bound is None:
        raise StropError(f"The filter {text!r} needs a number after {comparator}.")

    def is_match(row: Row) -> bool:
        cell = normalize_text(to_text(row.get(name)))
        if comparator in _ORDERINGS:
            number = parse_number(cell)
            return (
                number is not None
                and bound is not None
                and bool(_ORDERINGS[comparator](number, bound))
            )
        return expected in cell if comparator == "~" else (cell == expected) != (comparator == "!=")

    return is_match
