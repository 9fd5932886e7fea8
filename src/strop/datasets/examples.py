"""Converts table rows into examples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from strop.base import limits
from strop.base.disjoint_set import DisjointSet
from strop.base.errors import StropError
from strop.base.text import normalize_text, to_text
from strop.chat.messages import format_cell
from strop.datasets.columns import Columns
from strop.datasets.provenance import has_model_label
from strop.datasets.table import DataTable, Row, Warn, format_row_numbers

# What becomes of rows with an empty target. "keep_many" skips them if they are only stray ones.
type UnlabeledPolicy = Literal["skip", "keep_many", "keep_all"]

MAX_STRAY_SHARE = 0.2  # of a table's rows


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    id: int  # unique within a run
    number: int  # the row in its file
    row: Row
    target: str  # empty when the metric needs none, or until a model has labelled the example
    text: str  # the inputs, joined
    group: int  # shared by equal inputs and by rows of one group

    @property
    def has_human_label(self) -> bool:
        return bool(self.target) and not has_model_label(self.row)


def build_examples(
    tables: Sequence[DataTable], columns: Columns, warn: Warn, unlabeled: UnlabeledPolicy = "skip"
) -> list[list[Example]]:
    """Returns the examples of each of `tables`, with consistent ids, groups and label spellings.

    `unlabeled` applies to rows with an empty target. Calls `warn` for skipped and conflicting
    rows. Raises `StropError` if one of `columns` is missing or empty.
    """
    rows_by_table = [_select_usable_rows(table, columns, warn, unlabeled) for table in tables]
    rows = [row for members in rows_by_table for _, row in members]
    texts = ["\n".join(format_cell(row[name]) for name in columns.inputs) for row in rows]
    targets = _unify_label_spelling(
        [to_text(row[columns.target]) if columns.target else "" for row in rows]
    )
    groups = _assign_groups(rows, texts, columns.group)
    ids = iter(range(len(rows)))
    examples_by_table = [
        [
            Example(i, number, row, targets[i], texts[i], groups[i])
            for (number, row), i in zip(members, ids, strict=False)
        ]
        for members in rows_by_table
    ]
    for table, members in zip(tables, examples_by_table, strict=True):
        if row_numbers := _find_conflicting_examples(members):
            warn(
                f"{table.name}: equal inputs have different targets in "
                f"{format_row_numbers(row_numbers)}."
            )
    return examples_by_table


def infer_labels(examples: Iterable[Example]) -> list[str]:
    """Returns the distinct targets of `examples` if they are short and recur, and otherwise []."""
    counts = Counter(example.target for example in examples)
    is_categorical = len(counts) <= min(limits.MAX_LABELS, max(2, counts.total() // 2))
    return list_possible_labels(counts) if is_categorical else []


def list_possible_labels(targets: Iterable[str]) -> list[str]:
    """Returns the distinct `targets`, or [] if one is empty or too long for a label.

    Raises `StropError` if there are more than `limits.MAX_LABELS`.
    """
    distinct = set(targets)
    if len(distinct) > limits.MAX_LABELS:
        raise StropError(
            f"There are {len(distinct):,} labels, and the limit is {limits.MAX_LABELS:,}."
        )
    return sorted(distinct) if all(0 < len(t) <= limits.MAX_LABEL_CHARS for t in distinct) else []


def _select_usable_rows(
    table: DataTable, columns: Columns, warn: Warn, unlabeled: UnlabeledPolicy
) -> list[tuple[int, Row]]:
    for name in filter(None, (*columns.inputs, columns.target, columns.group)):
        table.require_column(name)
    rows = table.rows
    for role, names in (("target", [columns.target]), ("input", columns.inputs)):
        if not any(names):
            continue
        empty_row_numbers = {
            n for n, row in rows if not any(to_text(row[c or ""]).strip() for c in names)
        }
        is_stray = len(empty_row_numbers) <= MAX_STRAY_SHARE * len(rows)
        if role == "target" and unlabeled != "skip" and (unlabeled == "keep_all" or not is_stray):
            continue
        if len(empty_row_numbers) == len(rows):
            raise StropError(f"{table.name}: every row has an empty {role} ({names[0]}).")
        if empty_row_numbers:
            warn(
                f"{table.name}: skipped {format_row_numbers(sorted(empty_row_numbers))} "
                f"with an empty {role}."
            )
            rows = [(number, row) for number, row in rows if number not in empty_row_numbers]
    return rows


def _unify_label_spelling(targets: list[str]) -> list[str]:
    """Gives `targets` that differ only in case or whitespace their most frequent spelling."""
    spelling: dict[str, str] = {}
    for target, _ in Counter(map(str.strip, targets)).most_common():
        spelling.setdefault(normalize_text(target), target)
    unified = {target: spelling[normalize_text(target)] for target in set(targets)}
    return [unified[target] for target in targets]


def _assign_groups(rows: list[Row], texts: list[str], column: str | None) -> list[int]:
    """Returns each row's group id, shared by equal `texts` and equal cells in `column`."""
    clusters = DisjointSet(len(rows))
    for keys in (texts, [to_text(row[column]) for row in rows] if column else []):
        first_index_by_key: dict[str, int] = {}
        for i, key in enumerate(map(normalize_text, keys)):
            if key:
                clusters.merge_sets(i, first_index_by_key.setdefault(key, i))
    return [clusters.find_root(i) for i in range(len(rows))]


def _find_conflicting_examples(examples: list[Example]) -> list[int]:
    """Returns the row numbers of `examples` that have equal inputs and different targets."""
    examples = [example for example in examples if example.target]
    sizes = Counter(example.group for example in examples)
    texts = {
        example: normalize_text(example.text) for example in examples if sizes[example.group] > 1
    }
    targets = defaultdict(set)
    for example, text in texts.items():
        targets[text].add(example.target)
    return [example.number for example, text in texts.items() if len(targets[text]) > 1]
