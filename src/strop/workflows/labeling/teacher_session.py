"""The setup that `label` and `generate` share: the task, the exemplars and the teacher."""

import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.datasets.examples import Example
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.client import ModelClient
from strop.models.factory import ModelFactory
from strop.models.roles.teacher import TEACHER, build_teacher_spec
from strop.models.store import ResponseStore
from strop.storage.holdout_ledger import update_ledger
from strop.tasks.loader import load_task
from strop.tasks.task import Task

LEDGER_RUN_ID = "exemplars"


def load_unlabeled_task(options: Options, events: EventEmitter) -> Task:
    """Returns the task of `options`, with a target column and all of its unlabelled examples.

    Warnings go to `events`. Raises `StropError` for invalid input, or if no teacher is named.
    """
    build_teacher_spec(options)
    options = replace(options, val=None, test=None, current=None)  # a task file may name them
    return load_task(options, events, unlabeled="keep_all")


@contextlib.asynccontextmanager
async def open_teacher(options: Options, events: EventEmitter) -> AsyncIterator[ModelClient]:
    """Yields the teacher of `options`, under their budget. Warnings go to `events`.

    Raises `StropError` if the teacher or the budget is invalid.
    """
    with contextlib.closing(ResponseStore()) as store:
        tracker = BudgetTracker(Budget.parse_budget(options.budget), store, 0, time.monotonic())
        factory = ModelFactory(
            options, tracker, events, is_measurement=True, production_temperature=None
        )
        async with contextlib.aclosing(factory):
            yield factory.create_client(TEACHER, build_teacher_spec(options))


def record_exemplars(task: Task, exemplars: Sequence[Example]) -> None:
    """Records `exemplars` of `task` as training examples, so that no later run tests on them.

    Raises `StropError` if the holdout ledger is not writable.
    """
    if exemplars:
        with update_ledger() as ledger:
            ledger.add_assignments(LEDGER_RUN_ID, dict.fromkeys(exemplars, "train"), task.columns)
