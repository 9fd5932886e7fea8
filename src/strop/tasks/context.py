"""A task with the live objects that run it: the models, the system and the evaluators."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from strop.base.concurrency import map_concurrently
from strop.base.events import EventEmitter
from strop.datasets.examples import Example
from strop.evaluation.evaluator import Evaluator
from strop.evaluation.systems.base import System, SystemEnvironment
from strop.evaluation.trace import Rollout
from strop.metrics.score import Metric
from strop.models.budget_tracker import BudgetTracker
from strop.models.factory import ModelFactory
from strop.models.roles import BASELINE, ROLES, STUDENT, Role
from strop.models.spec import ModelSpec
from strop.models.wrappers.concurrency import MAX_CONCURRENCY
from strop.tasks.metric_factory import build_task_metric
from strop.tasks.model_pool import ModelPool
from strop.tasks.task import Task, require_student
from strop.tasks.user_code import load_function

PROGRESS_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class RunContext:
    """Immutable. Derive the context of a prepared task with `with_task`."""

    task: Task
    budget_tracker: BudgetTracker
    events: EventEmitter
    models: ModelPool
    system: System
    _evaluators: Mapping[str, Evaluator]  # by the role whose model runs the prompt
    _environment: SystemEnvironment

    @classmethod
    @contextlib.asynccontextmanager
    async def open(
        cls, task: Task, budget_tracker: BudgetTracker, events: EventEmitter
    ) -> AsyncIterator[RunContext]:
        """Yields the context of `task`, and closes its system, models and executors on exit.

        Every call counts against `budget_tracker`, and progress goes to `events`. Raises
        `StropError`, before any call, if the student, the system or the metric is invalid.
        """
        require_student(task.options)
        budget_tracker.add_response_listener(_build_progress_listener(budget_tracker, events))
        async with contextlib.AsyncExitStack() as exit_stack:
            factory = ModelFactory(
                task.options,
                budget_tracker,
                events,
                is_measurement=not task.splits.test,
                production_temperature=task.default_temperature,
            )
            exit_stack.push_async_callback(factory.aclose)
            models = ModelPool(task, factory)
            if task.system.uses_student:
                models.connect_role(STUDENT.name)
            environment = _open_environment(task, factory, exit_stack)
            system = await exit_stack.enter_async_context(
                task.system.open(task.options, environment)
            )
            evaluators = _build_evaluators(task, system, models, environment)
            yield cls(task, budget_tracker, events, models, system, evaluators, environment)

    def with_task(self, task: Task) -> RunContext:
        """Returns a context for `task` that shares the models, the system and the budget.

        If `task` has the same `options` object, as after a change of splits, the evaluators and
        their traces are shared too. Raises `StropError` if the metric of `task` is invalid.
        """
        if task.options is self.task.options:
            return replace(self, task=task)
        system = self.system.with_options(task.options)
        evaluators = _build_evaluators(task, system, self.models, self._environment)
        return replace(self, task=task, system=system, _evaluators=evaluators)

    @property
    def evaluator(self) -> Evaluator:
        """The student's evaluator."""
        return self._evaluators[STUDENT.name]

    def get_evaluator(self, role_name: str) -> Evaluator:
        """Returns the evaluator in which the model of `role_name` runs the prompt."""
        return self._evaluators[role_name]

    def build_evaluator(self, role: Role, spec: ModelSpec) -> Evaluator:
        """Returns an evaluator for a further student in `spec`, with its usage under `role`.

        Raises `StropError` if `spec` is invalid.
        """
        models = self.models.with_student(replace(role, build_spec=lambda _: spec))
        models.connect_role(STUDENT.name)
        return _build_evaluator(self.task, self.system, models, self.evaluator.metric)

    async def run_baseline_model(self, examples: Sequence[Example]) -> list[Rollout]:
        """Returns the unscored rollouts of the original prompt on `examples`, on `--current`.

        Raises `BudgetExceededError` if the budget does not cover them.
        """
        original, models = self.task.prompts[0], self.models.with_student(BASELINE)

        async def run_example(example: Example) -> Rollout:
            return await self.system.run(original, example, models, sample_index=0)

        return await map_concurrently(run_example, examples, _get_concurrency(self.task))

    def get_model_and_params(self, role_name: str) -> tuple[str, dict[str, Any]]:
        """Returns the model's name for `role_name`, and the parameters that its server accepted."""
        if not (spec := self.models.build_spec(role_name)):
            return self.system.model_name, {}
        if not isinstance(spec.model, str):
            return spec.name, {}
        return spec.name, self.models[role_name].get_accepted_params(**self.system.default_params)


def _build_progress_listener(
    budget_tracker: BudgetTracker, events: EventEmitter
) -> Callable[[], None]:
    last_emit_time = -math.inf

    def emit_progress() -> None:
        nonlocal last_emit_time
        if time.monotonic() - last_emit_time > PROGRESS_INTERVAL_SECONDS:
            last_emit_time = time.monotonic()
            calls, cost_usd = dict(budget_tracker.response_counts), budget_tracker.ledger.cost_usd
            events.emit({"kind": "progress", "calls": calls, "dollars": cost_usd})

    return emit_progress


def _open_environment(
    task: Task, factory: ModelFactory, exit_stack: contextlib.AsyncExitStack
) -> SystemEnvironment:
    thread_pool = ThreadPoolExecutor(_get_concurrency(task))
    exit_stack.callback(thread_pool.shutdown, wait=False, cancel_futures=True)
    executor: Executor | None = task.options.executor
    if executor is not None and not hasattr(executor, "submit"):
        executor = exit_stack.enter_context(load_function(executor, "executor")())
    return SystemEnvironment(
        hidden_columns=task.columns.hidden_columns,
        budget_tracker=factory.budget_tracker,
        thread_pool=thread_pool,
        executor=executor,
        load_function=load_function,
        model_factory=factory,
        original=task.prompts[0],
        probe_examples=[*task.splits.val, *task.splits.train],
        render_files=task.render_files,
    )


def _build_evaluators(
    task: Task, system: System, models: ModelPool, environment: SystemEnvironment
) -> dict[str, Evaluator]:
    metric = build_task_metric(task, models, environment)
    return {
        name: _build_evaluator(task, system, models.with_student(role), metric)
        for name, role in ROLES.items()
        if role.runs_user_prompt
    }


def _build_evaluator(task: Task, system: System, models: ModelPool, metric: Metric) -> Evaluator:
    concurrency, repeat_count = _get_concurrency(task), task.options.repeats or 1
    return Evaluator(system, models, metric, concurrency, task.calls_per_example, repeat_count)


def _get_concurrency(task: Task) -> int:
    return task.options.concurrency or MAX_CONCURRENCY
