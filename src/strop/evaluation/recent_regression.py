"""Detects a regression on the newest examples, which an overall gain can hide."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from strop.base.text import format_count
from strop.datasets.examples import Example
from strop.evaluation.row_dates import find_example_dates
from strop.evaluation.trace import Trace
from strop.statistics.bootstrap import ALPHA
from strop.statistics.change_point import find_worst_prefix


@dataclass(frozen=True)
class _DateScan:
    column: str
    groups: list[list[Example]]  # the dated examples of each scanned group, newest first
    start_dates: dict[int, datetime]  # by the length of a prefix of `groups`


def find_recent_regression(
    baseline: Sequence[Trace], candidate: Sequence[Trace], unscored: Sequence[Example] = ()
) -> list[str]:
    """Returns a violation if `candidate` is significantly worse than `baseline` since some date.

    Each date in the newer half of the examples is tried, counting those that are `unscored`. A
    group counts once, at its newest date.
    """
    if not (scan := _plan_scan([*(trace.example for trace in baseline), *unscored])):
        return []
    pairs = zip(baseline, candidate, strict=True)
    changes = {old.example: new.score.value - old.score.value for old, new in pairs}
    group_gains = [[changes[e] for e in group if e in changes] for group in scan.groups]
    length, p_value = find_worst_prefix(list(map(sum, group_gains)), list(scan.start_dates))
    if p_value >= ALPHA / 2:  # the level of one side of a two-sided test
        return []
    gains = [gain for group in group_gains[:length] for gain in group]
    return [
        f"it regresses on the newest rows: of the {format_count(len(gains), 'row')} "
        f'with "{scan.column}" '
        f"from {scan.start_dates[length]:%Y-%m-%d} on, it breaks {sum(g < 0 for g in gains)} "
        f"and fixes {sum(g > 0 for g in gains)}"
    ]


def select_recent_examples(examples: Sequence[Example]) -> list[Example]:
    """Returns those of `examples` whose scores `find_recent_regression` reads."""
    scan = _plan_scan(examples)
    return [example for group in scan.groups for example in group] if scan else []


def _plan_scan(examples: Sequence[Example]) -> _DateScan | None:
    """None if `examples` have fewer than two dates."""
    if not (date_column := find_example_dates(examples)):
        return None
    column, dates = date_column
    examples_by_group = defaultdict(list)
    for example in dates:
        examples_by_group[example.group].append(example)

    def get_newest_date(group: list[Example]) -> datetime:
        return max(dates[example] for example in group)

    groups = sorted(examples_by_group.values(), key=get_newest_date, reverse=True)
    ordered_dates = list(map(get_newest_date, groups))
    boundaries = [n for n in range(1, len(groups)) if ordered_dates[n] != ordered_dates[n - 1]]
    if not boundaries:
        return None
    lengths = [length for length in boundaries if length <= len(groups) / 2] or boundaries[:1]
    start_dates = {length: ordered_dates[length - 1] for length in lengths}
    return _DateScan(column, groups[: lengths[-1]], start_dates)
