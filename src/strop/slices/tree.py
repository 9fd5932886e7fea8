"""The paper's selector: the leaves of a shallow entropy tree."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from strop.slices.slice import Slice, is_plausible
from strop.slices.table import Condition, Mask, Table

MAX_DEPTH = 3
MAX_STUMPS = 3


def select_tree_slices(table: Table) -> Iterator[Slice]:
    """Yields the leaves of two trees on `table`. The second omits symptoms, which mask causes.

    Each feature that a teacher named is a slice too, since a tree would state a second cause as
    the negation of the first and itself, and is limited to `MAX_DEPTH` of them.
    """
    yield from (Slice.from_conditions([c]) for c in table.conditions if c.feature.is_named)
    causes = [condition for condition in table.conditions if not condition.feature.is_symptom]
    for conditions in filter(None, (table.conditions, causes)):
        # A split must gain more bits than the best of this many uninformative conditions does.
        min_gain = (math.log(len(conditions)) + 3) / math.log(2)
        leaves = _fit_tree(table, conditions, MAX_DEPTH, min_gain)
        # On a small table, no split may reach `min_gain`. Stumps are the fallback.
        plausible = [condition for condition in conditions if is_plausible(table, condition)]
        yield from leaves or _fit_stumps(table, plausible)


def _fit_stumps(table: Table, conditions: list[Condition]) -> Iterator[Slice]:
    """The leaves of the best single splits, each on a different feature or word."""
    for _ in range(MAX_STUMPS):
        for leaf in (leaves := _fit_tree(table, conditions, 1, 0) if conditions else []):
            used = [(c.feature, c.word) for c in conditions if c.statement == leaf.rule]
            conditions = [c for c in conditions if (c.feature, c.word) not in used]
        yield from leaves


def _fit_tree(
    table: Table, conditions: Sequence[Condition], max_depth: int, min_gain: float
) -> list[Slice]:
    """The leaves of one tree. Importing scikit-learn takes longer than slicing most datasets."""

    def split_node(matrix: Mask, errors: Mask, path: list[Condition]) -> Iterator[Slice]:
        size, error_count = len(errors), errors.sum()
        sizes, error_counts = matrix.sum(axis=1), matrix[:, errors].sum(axis=1)
        gains = (
            _compute_entropy(size, error_count)
            - _compute_entropy(sizes, error_counts)
            - _compute_entropy(size - sizes, error_count - error_counts)
        )
        gains[np.minimum(sizes, size - sizes) < table.min_slice_size] = 0
        best = int(gains.round(9).argmax())  # in a tie, the first is the most interpretable
        if len(path) < max_depth and gains[best] > min_gain + 1e-9:
            condition, mask = conditions[best], matrix[best]
            yield from split_node(matrix[:, ~mask], errors[~mask], [*path, ~condition])
            yield from split_node(matrix[:, mask], errors[mask], [*path, condition])
        elif path:
            yield Slice.from_conditions(path)

    matrix = np.array([condition.mask[table.train_mask] for condition in conditions])
    return list(split_node(matrix, table.errors[table.train_mask], []))


def _compute_entropy(size: Any, error_count: Any) -> Any:
    """The total entropy, in bits, of `size` examples with `error_count` errors."""
    counts = size, error_count, size - error_count
    total, *classes = (count * np.log2(np.maximum(count, 1)) for count in counts)
    return total - sum(classes)
