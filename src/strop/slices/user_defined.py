"""User-defined slices: a filter on columns, or a function of the row and the trace."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from strop.base.concurrency import wrap_user_error
from strop.evaluation.trace import Trace
from strop.slices.slice import Selector, Slice
from strop.slices.table import Table


def build_user_selector(predicates: Mapping[str, Callable[..., Any]]) -> Selector:
    """Returns a selector with a slice for each of `predicates`, which take (row, trace).

    The selector raises StropError if a predicate raises.
    """

    def is_member(name: str, trace: Trace) -> bool:
        with wrap_user_error(f"The slice {name!r}, on row {trace.example.number},"):
            return bool(predicates[name](trace.example.row, trace))

    def select_slices(table: Table) -> Iterator[Slice]:
        for name in predicates:
            yield Slice((name,), np.array([is_member(name, trace) for trace in table.traces]))

    return select_slices
