"""Applies a reviewer's decisions to the data, as human labels."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from strop.base.text import normalize_text, to_text
from strop.datasets.columns import Columns
from strop.datasets.provenance import HUMAN, LABEL_DISAGREEMENT, LABEL_SOURCE, has_model_label
from strop.datasets.table import DataTable, Row, Warn
from strop.tasks.decision_log import ReviewDecision, compute_row_key, read_decisions


def apply_review_labels(
    tables: Sequence[DataTable], data_sources: Sequence[Any], columns: Columns, warn: Warn
) -> list[DataTable]:
    """Returns `tables`, read from `data_sources`, with the reviewed targets in `columns.target`.

    Calls `warn` for an invalid line of a log. Raises `StropError` if a log is unreadable.
    """
    paths = [Path(data) for data in data_sources if isinstance(data, str | os.PathLike)]
    latest_decisions, replaced_labels = dict[str, ReviewDecision](), defaultdict(set)
    for decision in read_decisions(paths, warn):
        latest_decisions.pop(decision.question, None)  # keeps the values in the order of time
        latest_decisions[decision.question] = decision
        replaced_labels[decision.row].add(normalize_text(decision.replaces))
    labels = {entry.row: entry.label for entry in latest_decisions.values() if entry.label}
    if not (labels and (target := columns.target)):
        return list(tables)

    def find_label(row: Row) -> str | None:
        if (key := compute_row_key(row, columns)) not in labels:
            return None
        cell = "" if has_model_label(row) else normalize_text(to_text(row[target]))
        is_edited_since = cell and cell not in replaced_labels[key]
        return None if is_edited_since else labels[key]

    labels_by_table = [
        {index: label for index, (_, row) in enumerate(table.rows) if (label := find_label(row))}
        if all(map(table.find_column, (*columns.inputs, target)))
        else {}  # `build_examples` reports the missing column
        for table in tables
    ]
    if not any(labels_by_table):
        return list(tables)
    return [
        _set_labels(table, target, labels_by_index)
        for table, labels_by_index in zip(tables, labels_by_table, strict=True)
    ]


def _set_labels(table: DataTable, target: str, labels_by_index: Mapping[int, str]) -> DataTable:
    target = table.require_column(target)
    source_column = table.find_column(LABEL_SOURCE) or LABEL_SOURCE
    provenance = {source_column: HUMAN}
    if disagreement_column := table.find_column(LABEL_DISAGREEMENT):
        provenance[disagreement_column] = ""
    rows = [(number, Row(row)) for number, row in table.rows]
    for index, (_, row) in enumerate(rows):
        row.setdefault(source_column, "")
        if index in labels_by_index:
            row.update({target: labels_by_index[index], **provenance})
    return DataTable(table.name, list(dict.fromkeys([*table.columns, source_column])), rows)
