"""A slice, the protocol of a selector, and the ranking of slices."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from strop.base.text import tokenize_words
from strop.slices.table import Condition, Mask, Table
from strop.statistics.bootstrap import compute_wilson_interval

_MIN_CAUSE_Z_SCORE = 4.0  # above what a search over uninformative features reaches
_CLAUSE_DISCOUNT = 0.9
_NAMED_PREMIUM = 1.5  # a teacher's name explains more than a word or a count that selects as well
# Negations and question words are excluded, since they often do cause errors.
_STOP_WORDS = frozenset(
    tokenize_words(
        "a about also am an and any are as at be been being but by can could did do does for from "
        "get had has have he her here him his i if in into is it its just me my of on one or our "
        "out s she should so some than that the their them then there these they this those to too "
        "up us very was we were will with would you your"
    )
)


def format_rule(clauses: Sequence[str]) -> str:
    """Returns the conjunction of `clauses`, or "all examples" if there is none."""
    return " and ".join(clauses) or "all examples"


@dataclass(frozen=True, eq=False)
class Slice:
    """A subset of a table's traces, which `members` marks and `clauses` describe."""

    clauses: tuple[str, ...]
    members: Mask  # over all of the table's traces
    ancestors: tuple[Mask, ...] = ()  # supersets of `members`, the largest first
    components: tuple[str, ...] = ()  # the stages, sections or tools that `clauses` refer to
    is_symptom: bool = False
    conditions: tuple[Condition, ...] = ()  # those of `clauses`, if the selector used any

    @property
    def rule(self) -> str:
        return format_rule(self.clauses)

    @property
    def is_named(self) -> bool:
        """Whether a clause asserts, and does not negate, a feature that a teacher named."""
        return any(c.feature.is_named and c.statement == c.feature.name for c in self.conditions)

    @classmethod
    def from_conditions(cls, conditions: Sequence[Condition]) -> Slice:
        """Returns the slice in which all of `conditions` are true."""
        masks = np.logical_and.accumulate([condition.mask for condition in conditions])
        return cls(
            tuple(condition.statement for condition in conditions),
            masks[-1],
            tuple(masks[:-1]),
            tuple(filter(None, (condition.feature.component for condition in conditions))),
            any(condition.feature.is_symptom for condition in conditions),
            tuple(conditions),
        )


Selector = Callable[[Table], Iterable[Slice]]


def compute_quality(table: Table, members: Mask, clause_count: int) -> float:
    """Returns the excess error rate of `members` in `table`, times the square root of their count.

    The rate is shrunk towards its lower bound, and the result is discounted by `clause_count`.
    """
    size, error_count = int((members & table.train_mask).sum()), int((members & table.errors).sum())
    if not size or error_count / size <= table.error_rate:
        return 0.0
    shrunk_rate = (compute_wilson_interval(error_count, size)[0] + error_count / size) / 2
    excess_rate = max(1e-6, shrunk_rate - table.error_rate)
    return excess_rate * math.sqrt(size) * _CLAUSE_DISCOUNT**clause_count


def is_plausible(table: Table, condition: Condition) -> bool:
    """False if `condition` is on a stop word, or on a word with no excess errors in `table`."""
    if not condition.word:
        return True
    return condition.word not in _STOP_WORDS and compute_quality(table, condition.mask, 1) > 0


def rank_slices(table: Table, slices: Iterable[Slice]) -> list[Slice]:
    """Returns the distinct `slices` with excess errors in `table`, by descending quality.

    A cause with a high z-score, or a slice that a teacher named, precedes every other symptom.
    """
    deviation = math.sqrt(table.error_rate * (1 - table.error_rate))

    @functools.cache
    def compute_sort_key(slice_: Slice) -> tuple[bool, float]:
        quality = compute_quality(table, slice_.members, len(slice_.clauses))
        is_cause = not slice_.is_symptom and quality > _MIN_CAUSE_Z_SCORE * deviation / 2
        return (True, _NAMED_PREMIUM * quality) if slice_.is_named else (is_cause, quality)

    distinct: dict[bytes, Slice] = {}
    for slice_ in sorted(slices, key=compute_sort_key, reverse=True):
        if compute_sort_key(slice_)[1]:
            distinct.setdefault(slice_.members.tobytes(), slice_)
    return list(distinct.values())
