"""Gives a task's examples their model labels, and keeps those that its metric can score."""

from collections.abc import Mapping
from dataclasses import replace

from strop.base.errors import StropError
from strop.datasets.examples import Example
from strop.datasets.provenance import LABEL_SOURCE, MODEL
from strop.datasets.splits import Splits
from strop.datasets.table import Row
from strop.metrics.custom import is_builtin
from strop.metrics.registry import check_metric_name
from strop.metrics.scorers import tool_calls
from strop.tasks.labeling.votes import Label
from strop.tasks.loader import infer_default_metric
from strop.tasks.task import Task


def check_metric_before_labeling(task: Task) -> None:
    """Raises `StropError` if the metric of an unlabelled `task` is unknown, or fits no target."""
    name = task.options.metric
    if not (task.unlabeled_count and is_builtin(name)):
        return
    if labeled := [example for example in task.examples if example.target]:
        replace(task, splits=Splits(labeled, [], [])).build_metric(str(name))
    elif name != tool_calls.NAME:
        check_metric_name(str(name))


def apply_labels(task: Task, labels: Mapping[Example, Label]) -> Task:
    """Returns `task` with `labels` as targets and with a metric, less the examples with no target.

    A label without a majority is no target, and neither is one that the metric cannot score.
    """
    column = task.columns.target or ""

    def label_example(example: Example) -> Example:
        if example.target or not (label := labels.get(example)) or not label.has_majority:
            return example
        row = Row({**example.row, column: label.text, LABEL_SOURCE: MODEL})
        return replace(example, target=label.text, row=row)

    splits = [
        [example for example in map(label_example, examples) if example.target]
        for examples in vars(task.splits).values()
    ]
    task = replace(task, splits=Splits(*splits))
    if not task.splits.train:
        return task
    task = resolve_metric(task)
    if not is_builtin(task.options.metric):
        return task
    model_labeled = [example for example in task.examples if not example.has_human_label]
    invalid = set(_find_unscorable_examples(task, model_labeled))
    return replace(task, splits=Splits(*([e for e in s if e not in invalid] for s in splits)))


def resolve_metric(task: Task) -> Task:
    """Returns `task` with the metric that its training labels imply, unless it has one."""
    try:
        metric = task.options.metric or infer_default_metric(task)
    except StropError:  # the labels have mixed formats
        train = task.splits.train
        json_count = sum(example.target[0] in "[{" for example in train)
        metric = "json" if 2 * json_count > len(train) else "similarity"
    return replace(task, options=replace(task.options, metric=metric))


def _find_unscorable_examples(task: Task, examples: list[Example]) -> list[Example]:
    """Bisects `examples` down to those for which the metric of `task` cannot be built."""
    try:
        if examples:
            replace(task, splits=Splits(examples, [], [])).build_metric(str(task.options.metric))
    except StropError:
        if not (middle := len(examples) // 2):
            return examples
        halves = examples[:middle], examples[middle:]
        return [example for half in halves for example in _find_unscorable_examples(task, half)]
    return []
