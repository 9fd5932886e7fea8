"""The label command: the teacher labels the rows of a data file that have no target."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from strop.base.errors import BudgetExceededError, StropError
from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.base.text import decode_json, format_count, normalize_text, to_text
from strop.datasets import provenance
from strop.datasets.examples import Example
from strop.datasets.reader import read_table
from strop.datasets.splits import select_teaching_examples
from strop.datasets.table import DataTable
from strop.planning.holdout import load_history
from strop.tasks.labeling.brief import TaskBrief, select_exemplars
from strop.tasks.labeling.labeler import Labeler
from strop.tasks.labeling.questions import request_policy_questions
from strop.tasks.labeling.votes import Label
from strop.tasks.task import Task
from strop.workflows.labeling.teacher_session import (
    load_unlabeled_task,
    open_teacher,
    record_exemplars,
)
from strop.workflows.outputs.dataset_file import Dataset, check_dataset_file, write_dataset


async def label_dataset(options: Options) -> Dataset:
    """Returns the data of `options` with the teacher's labels, and writes it to `options.out`.

    At the budget's limit, the remaining rows keep an empty target. Raises `StropError` for invalid
    input, if a model call fails, or if no row gets a label.
    """
    events = EventEmitter(options.on_event)
    if isinstance(options.data, Iterator):  # it is read twice
        options = replace(options, data=list(options.data))
    task = load_unlabeled_task(options, events)
    target, unlabeled = task.columns.target or "", _list_examples_to_label(task)
    # The output has the file's own cells, and not those that the loader derived from them.
    table = read_table(
        options.data, options.encoding, [*task.columns.inputs, target], lambda _: None
    )
    if options.out:
        rows = _build_rows(table, task, {})
        names = [name for name in rows[0] if name not in provenance.PROVENANCE_COLUMNS]
        check_dataset_file(options.out, target, [{n: row[n] for n in names} for row in rows])
    history = load_history(task).find_pools(task.examples, task.columns)
    exemplars = select_exemplars(select_teaching_examples(task.examples, task.columns, history))

    async with open_teacher(options, events) as model:
        record_exemplars(task, exemplars)
        tracker = model.budget_tracker
        max_calls = int(min(tracker.budget.calls, sys.maxsize))
        labeler, budget_error = Labeler(model, TaskBrief(task, exemplars), events, max_calls), None
        try:
            await labeler.label_examples(unlabeled)
        except BudgetExceededError as error:
            budget_error = error
        labels = labeler.get_labels(unlabeled)
        _report_missing_labels(labeler, len(labels), len(unlabeled), budget_error, events)
        rows = _build_rows(table, task, labels)
        if options.out:
            write_dataset(options.out, rows)
        summary = {
            "out": options.out and str(options.out),
            "inputs": task.columns.inputs,
            "target": target,
            "n": len(rows),
            "labeled": len(labels),
            "unlabeled": len(unlabeled) - len(labels),
            "human": sum(example.has_human_label for example in task.examples),
            "examples": len(exemplars),
            "disagreements": sum(bool(label.alternative) for label in labels.values()),
            "questions": await request_policy_questions(labeler.teacher, labeler.brief, labels),
            "complete": len(labels) == len(unlabeled) and not budget_error,
        }
        return Dataset({**summary, "usage": tracker.store.summarize_usage()}, rows)


def _list_examples_to_label(task: Task) -> list[Example]:
    """A note can change any model label, so with one those are replaced."""
    examples = [
        example
        for example in task.examples
        if not example.target or (task.options.note and not example.has_human_label)
    ]
    if not examples:
        raise StropError(
            f"Every row has a label in the column {task.columns.target!r}. Empty the cells to "
            "label, or name a new column with --target."
        )
    return examples


def _report_missing_labels(
    labeler: Labeler,
    labeled_count: int,
    required_count: int,
    budget_error: BudgetExceededError | None,
    events: EventEmitter,
) -> None:
    cause = (
        f"The teacher's last unusable response was {labeler.teacher.last_failure or 'incomplete'}."
    )
    if budget_error:
        cause = f"{budget_error} Raise --budget and rerun: the cache keeps the responses."
    if not labeled_count:
        raise StropError(f"No row got a label. {cause}")
    if labeled_count < required_count or budget_error:
        events.warn(f"Labelled {labeled_count:,} of {format_count(required_count, 'row')}. {cause}")


def _build_rows(
    table: DataTable, task: Task, labels: Mapping[Example, Label]
) -> list[dict[str, Any]]:
    """Returns every row of `table` with its target and its provenance, including skipped rows."""
    target = task.columns.target or ""
    examples = {example.number: example for example in task.examples}
    has_typed_cells = any(not isinstance(row.get(target), str | None) for _, row in table.rows)
    rows = []
    for number, row in table.rows:
        cell, source = row.get(target), row.get(provenance.LABEL_SOURCE)
        alternative, example = row.get(provenance.LABEL_DISAGREEMENT), examples.get(number)
        if example and (label := labels.get(example)):
            cell = _decode_label(label.text) if has_typed_cells else label.text
            source, alternative = provenance.MODEL, label.alternative
        elif example:
            cell = example.target if _is_derived_target(example, cell) else cell
            source = example.row.get(provenance.LABEL_SOURCE)
        has_label = bool(to_text(cell).strip())
        provenance_cells = {
            provenance.LABEL_SOURCE: (source or provenance.HUMAN) if has_label else "",
            provenance.INPUT_SOURCE: row.get(provenance.INPUT_SOURCE) or provenance.REAL,
            provenance.LABEL_DISAGREEMENT: alternative or "",
        }
        rows.append({**row, target: cell, **provenance_cells})
    return rows


def _decode_label(text: str) -> Any:
    """Returns the JSON value of `text` if that reads back as the same target, and else `text`."""
    try:
        value = decode_json(text)
    except ValueError, RecursionError:
        return text
    return value if to_text(value) == text else text


def _is_derived_target(example: Example, cell: Any) -> bool:
    """Whether the target of `example` is not `cell`: it is a nested field, or a reviewer's."""
    return normalize_text(example.target) != normalize_text(to_text(cell))
