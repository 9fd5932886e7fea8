"""Builds the metric that `--metric` names, including those that call a model or user code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from strop.base.concurrency import call_function, call_on_executor
from strop.base.errors import StropError
from strop.datasets.examples import Example, list_possible_labels
from strop.evaluation.judges.judge import build_judge_metric
from strop.evaluation.systems.base import Models, SystemEnvironment
from strop.metrics.custom import SELF_SCORED, build_criteria_metric, build_function_metric
from strop.metrics.extract import build_answer_extractor
from strop.metrics.score import Metric
from strop.models.roles import JUDGE
from strop.tasks.options_loader import get_short_name, is_function
from strop.tasks.task import CRITERIA_PREFIX, Task


def build_task_metric(task: Task, models: Models, environment: SystemEnvironment) -> Metric:
    """Returns the metric of `task`. A judge calls `models`, and user code runs in `environment`.

    For a task that still needs labels, the metric raises on every output. Raises `StropError` if
    the metric is unknown, or does not fit the data.
    """
    name = str(task.options.metric)
    if task.needs_labels:
        return Metric(name, _reject_unlabelled_example)
    if is_function(task.options.metric):
        return _build_user_metric(task, environment)
    if task.judge:
        return build_judge_metric(task.judge, models[JUDGE.name])
    if name.startswith(CRITERIA_PREFIX):
        return build_criteria_metric(name.removeprefix(CRITERIA_PREFIX), models[JUDGE.name])
    return SELF_SCORED if name == SELF_SCORED.name else task.build_metric(name)


def _reject_unlabelled_example(_: str, example: Example) -> NoReturn:
    raise StropError(f"Row {example.number} has no target to score against: pass --target.")


def _build_user_metric(task: Task, environment: SystemEnvironment) -> Metric:
    reference, extract = task.options.metric, task.options.extract
    function = environment.load_function(reference, "metric")
    call_metric: Callable[..., Any] = (
        functools.partial(call_on_executor, environment.executor, function)
        if environment.executor
        else functools.partial(call_function, function, pool=environment.thread_pool)
    )
    targets = (example.target for example in task.examples)
    labels = list_possible_labels(targets) if extract == "label" else []
    extractor = build_answer_extractor(extract, labels) if extract else None
    description = inspect.getdoc(function) or ""
    return build_function_metric(get_short_name(reference), call_metric, extractor, description)
