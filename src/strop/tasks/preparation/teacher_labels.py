"""Has the teacher label the examples of a run that have no target."""

import sys
from dataclasses import asdict, dataclass, replace

from strop.base.errors import BudgetExceededError, StropError, UnrecoverableError
from strop.base.events import LabelsEvent
from strop.base.text import format_count
from strop.datasets.examples import Example
from strop.datasets.splits import Splits
from strop.models.cost_ledger import RoleUsage
from strop.models.roles import TEACHER
from strop.schemas.run import Segment
from strop.tasks.context import RunContext
from strop.tasks.labeling.brief import TaskBrief, select_exemplars
from strop.tasks.labeling.labeled_task import apply_labels, resolve_metric
from strop.tasks.labeling.labeler import Labeler
from strop.tasks.labeling.questions import request_policy_questions
from strop.tasks.preparation.step import RunPausedError
from strop.tasks.task import Task

MIN_VALIDATION_SIZE = 6


@dataclass(frozen=True)
class TeacherLabeling:
    """The labels are saved with the splits, so a resumed run restores the outcome from `record`."""

    record: Segment

    def is_applicable(self, context: RunContext) -> bool:
        """Whether the task of `context` has unlabelled examples, or had them before a resume."""
        task = context.task
        return "labeling" in self.record or bool(task.columns.target and task.needs_labels)

    async def prepare_task(self, context: RunContext) -> Task:
        """Returns the task of `context` with targets, less the examples that got no usable one.

        Raises `RunPausedError` if the budget is exceeded, and `StropError` if the teacher takes no
        images or labels too few examples.
        """
        task, ledger = context.task, context.budget_tracker.ledger
        if task.unlabeled_count:
            task, event = await self._label_task(context)
            self.record["labeling"] = {
                "event": event,
                "consumed_usd": ledger.consumed_usd,
                "usage": asdict(ledger.usage_by_role[TEACHER.name]),
            }
        if outcome := self.record.get("labeling"):
            # A replay must see the spending that the search saw.
            ledger.consumed_usd = outcome["consumed_usd"]
            ledger.usage_by_role[TEACHER.name] = RoleUsage(**outcome["usage"])
            context.events.emit(outcome["event"])
            if skipped_count := outcome["event"]["skipped"]:
                rows = format_count(skipped_count, "row")
                context.events.warn(f"Skipped {rows} for which the teacher gave no usable label.")
        return resolve_metric(task)

    async def _label_task(self, context: RunContext) -> tuple[Task, LabelsEvent]:
        task, splits = context.task, context.task.splits
        if reason := self.record.get("no_images"):
            raise StropError(f"The teacher takes no images, so it cannot label the rows. {reason}")
        exemplars = select_exemplars([e for e in splits.train if e.has_human_label])
        labeler = Labeler(
            context.models[TEACHER.name], TaskBrief(task, exemplars), context.events, sys.maxsize
        )
        # No request contains both a test example and one that the search reads.
        search_examples = _list_unlabeled_examples(splits.train + splits.val)
        test_examples = _list_unlabeled_examples(splits.test)
        try:
            await labeler.label_examples(search_examples)
            await labeler.label_examples(test_examples)
        except BudgetExceededError as error:
            raise RunPausedError(
                f"{error} The teacher has not labelled every row. Raise --budget."
            ) from None
        labels = labeler.get_labels([*search_examples, *test_examples])
        labeled_task = apply_labels(task, labels)
        labeled_splits = _refill_validation(labeled_task.splits)
        if not all(vars(labeled_splits).values()):
            raise UnrecoverableError(
                "The teacher gave too few usable labels to train and test on. Its last unusable "
                f"response was {labeler.teacher.last_failure or 'a label the metric rejects'}. "
                "Try another --teacher, or label more rows."
            )
        skipped_count = len(task.examples) - len(labeled_task.examples)
        search_labels = labeler.get_labels(search_examples)
        return replace(labeled_task, splits=labeled_splits), {
            "kind": "labels",
            "labeled": task.unlabeled_count - skipped_count,
            "disagreements": sum(bool(label.alternative) for label in labels.values()),
            "skipped": skipped_count,
            "questions": await request_policy_questions(
                labeler.teacher, labeler.brief, search_labels
            ),
        }


def _list_unlabeled_examples(examples: list[Example]) -> list[Example]:
    return [example for example in examples if not example.target]


def _refill_validation(splits: Splits) -> Splits:
    """Moves a third of the training groups to validation, if the teacher left it too small."""
    groups = list(dict.fromkeys(example.group for example in splits.train))
    if len(splits.val) >= min(MIN_VALIDATION_SIZE, len(groups) // 3):
        return splits
    moved_groups = set(groups[: min(2 * MIN_VALIDATION_SIZE, len(groups) // 3)])
    return Splits(
        [example for example in splits.train if example.group not in moved_groups],
        [*splits.val, *(example for example in splits.train if example.group in moved_groups)],
        splits.test,
    )
