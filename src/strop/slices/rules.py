"""Rule mining: a beam search over conjunctions. Unlike a tree's leaves, its slices can overlap."""

from collections.abc import Iterator

import numpy as np

from strop.slices.slice import Slice, compute_quality
from strop.slices.table import Condition, Table

BEAM_WIDTH, MAX_CLAUSES = 6, 3


def select_rule_slices(table: Table) -> Iterator[Slice]:
    """Yields the best conjunctions of `table`'s conditions. Half of the beam excludes symptoms."""
    conditions = [*table.conditions, *(~condition for condition in table.conditions)]
    beam: list[tuple[float, list[Condition]]] = [(0.0, [])]
    for clause_count in range(1, MAX_CLAUSES + 1):
        rules = []
        for parent_quality, path in beam:
            parent_mask = np.logical_and.reduce([table.train_mask, *(step.mask for step in path)])
            for condition in conditions:
                members = parent_mask & condition.mask
                quality = compute_quality(table, members, clause_count)
                if quality > parent_quality and members.sum() >= table.min_slice_size:
                    rules.append((quality, [*path, condition]))
        rules.sort(key=lambda rule: -rule[0])
        causes = [rule for rule in rules if not any(step.feature.is_symptom for step in rule[1])]
        beam = rules[: BEAM_WIDTH // 2] + causes[: BEAM_WIDTH // 2]
        yield from (Slice.from_conditions(path) for _, path in beam)
