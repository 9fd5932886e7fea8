"""Labels an unlabelled dataset with the baseline model's outputs, for a model migration."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from strop.base.errors import BudgetExceededError, StropError
from strop.base.text import format_count
from strop.datasets.examples import Example
from strop.datasets.splits import Splits
from strop.datasets.table import Row
from strop.evaluation.trace import Rollout
from strop.tasks.context import RunContext
from strop.tasks.loader import infer_default_metric
from strop.tasks.preparation.step import RunPausedError
from strop.tasks.task import Task

TARGET_COLUMN = "reply of the current model"


class BaselineLabeling:
    def is_applicable(self, context: RunContext) -> bool:
        """Whether the task of `context` has no targets, and a metric that requires them."""
        return context.task.needs_labels and not context.task.columns.target

    async def prepare_task(self, context: RunContext) -> Task:
        """Returns the task of `context` with targets, less the examples with no complete output.

        Raises `RunPausedError` if the budget is exceeded, and `StropError` if a split is empty.
        """
        task = context.task
        try:
            rollouts = await context.run_baseline_model(task.examples)
        except BudgetExceededError as error:
            raise RunPausedError(
                f"{error} The current model has not labelled every row. Raise --budget."
            ) from None
        rollouts_by_example = dict(zip(task.examples, rollouts, strict=True))
        splits = {
            name: _label_examples(examples, rollouts_by_example)
            for name, examples in vars(task.splits).items()
        }
        for name, examples in splits.items():
            if not examples:
                raise StropError(f"--current gave no complete response to use as a {name} target.")
        columns = replace(task.columns, target=TARGET_COLUMN)
        task = replace(task, columns=columns, splits=Splits(**splits))
        if excluded_count := len(rollouts) - len(task.examples):
            context.events.warn(
                f"Skipped {format_count(excluded_count, 'row')} on which the current model gave "
                "no complete response."
            )
        return replace(task, options=replace(task.options, metric=_select_metric(task)))


def _label_examples(
    examples: Sequence[Example], rollouts: Mapping[Example, Rollout]
) -> list[Example]:
    return [
        replace(example, target=output, row=Row({**example.row, TARGET_COLUMN: output}))
        for example in examples
        if rollouts[example].finish == "stop" and (output := rollouts[example].output.strip())
    ]


def _select_metric(task: Task) -> Any:
    without_test_split = replace(task, splits=Splits(task.splits.train + task.splits.val, [], []))
    try:
        return task.options.metric or infer_default_metric(without_test_split)
    except StropError:  # the outputs have mixed formats, and text similarity can score any
        return "similarity"
