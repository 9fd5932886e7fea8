"""The interface of a step that runs before the search."""

from typing import Protocol

from strop.base.errors import StropError
from strop.tasks.context import RunContext
from strop.tasks.task import Task


class RunPausedError(StropError):
    """Stops a run over its cost. Its segment can be resumed with a different budget."""


class PreparationStep(Protocol):
    """Derives a new task from model calls. After the last step, the task does not change.

    A resumed run repeats every applicable step, and its requests are served from the store.
    """

    def is_applicable(self, context: RunContext) -> bool:
        """Whether the task of `context` requires this step."""

    async def prepare_task(self, context: RunContext) -> Task:
        """Returns the task that replaces that of `context`.

        Raises `RunPausedError` if the budget is too small to continue.
        """
