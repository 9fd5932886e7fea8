"""The interface of a system: the application that turns a candidate and an example into output."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.trace import Rollout
from strop.models.budget_tracker import BudgetTracker
from strop.models.client import ModelClient
from strop.models.factory import ModelFactory

Models = Mapping[str, ModelClient]  # by role


@dataclass(frozen=True)
class SystemEnvironment:
    """The resources of a run that a system may use while it is open."""

    hidden_columns: Collection[str]  # the references, which the system must not read
    budget_tracker: BudgetTracker
    thread_pool: Executor  # for blocking user code
    executor: Executor | None  # from `--executor`
    load_function: Callable[[Any, str], Callable[..., Any]]  # (reference, option name)
    model_factory: ModelFactory  # for a system that selects its own models
    original: Prompt
    probe_examples: Sequence[Example]  # none is of the test split; the first are scored anyway
    render_files: Callable[[Prompt], Mapping[Path, str]]  # a candidate's prompt files, by path


@dataclass(frozen=True)
class System(ABC):
    """Runs a candidate on an example.

    The class attributes are all that other code may know about a system. They are read before it
    is opened, to load the task and to plan the run.
    """

    # Its candidate is several named prompts, and not one.
    has_stages: ClassVar[bool]
    # It receives the example's row unchanged and fills its own templates, so a placeholder need not
    # be a column.
    fills_templates: ClassVar[bool]
    # Its model calls go to the student, so `--student` is required.
    uses_student: ClassVar[bool]
    # It sends the candidate's messages as they are, so demonstrations and layouts take effect.
    supports_message_edits: ClassVar[bool]
    # Its rollouts have steps, from which slices can be built.
    records_steps: ClassVar[bool]
    # Only its first rollouts show how many budgeted calls an example takes.
    has_variable_call_count: ClassVar[bool]
    # It runs a copy of the prompt files, so their text is opaque: Strop renders no template.
    reads_prompt_files: ClassVar[bool] = False
    # Reported in place of the student's name if `uses_student` is false.
    model_name: ClassVar[str] = ""

    options: Options

    @classmethod
    @abstractmethod
    def matches_options(cls, options: Options) -> bool:
        """Returns whether `options` ask for this system."""

    @classmethod
    def estimate_calls_per_example(cls, candidate: Prompt) -> int:
        """Returns the budgeted calls that one rollout of `candidate` is expected to make."""
        return 1

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, options: Options, environment: SystemEnvironment) -> AsyncIterator[Self]:
        """Yields the system for `options`, and releases its resources on exit.

        Override it to acquire what outlives a rollout, such as a process or a server. Raises
        `StropError` if the system cannot start in `environment`.
        """
        yield cls(options)

    @property
    def default_params(self) -> dict[str, Any]:
        """The model parameters that the system sends unless the user overrides them."""
        return {}

    def with_options(self, options: Options) -> Self:
        """Returns the system under `options`, sharing the resources of this one."""
        return replace(self, options=options)

    @abstractmethod
    async def run(
        self, candidate: Prompt, example: Example, models: Models, sample_index: int
    ) -> Rollout:
        """Returns the rollout of `candidate` on `example`.

        `models["student"]` is the model under test. Rollouts that differ in `sample_index` are
        independent samples. A failure that a model's response caused is returned in
        `Rollout.error`, and is scored. Any other failure raises `StropError`, and stops the run.
        """
