"""The setup and scoring that `evaluate`, `diagnose` and `compare` share."""

import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from strop.base.errors import StropError
from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.evaluation.baseline_check import check_responses
from strop.evaluation.trace import Trace
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.store import ResponseStore
from strop.tasks.context import RunContext
from strop.tasks.loader import load_task
from strop.tasks.options_loader import is_function


@contextlib.asynccontextmanager
async def open_measurement(
    options: Options, prompts: Sequence[Any] = ()
) -> AsyncIterator[RunContext]:
    """Yields a context for the task of `options`, with no run directory and no held-out split.

    `prompts`, if any, replace the prompt in `options`. Raises `StropError` for an invalid task.
    """
    start_time, events = time.monotonic(), EventEmitter(options.on_event)
    options = replace(options, val=None, test=None)  # a task file's held-out examples stay unseen
    budget, task = Budget.parse_budget(options.budget), load_task(options, events, prompts)
    with contextlib.closing(ResponseStore()) as store:
        tracker = BudgetTracker(budget, store, 0, start_time)
        async with RunContext.open(task, tracker, events) as context:
            yield context


def emit_scoring_event(context: RunContext, student_count: int = 1) -> None:
    """Emits the event `scoring` for the task of `context` on `student_count` students.

    Raises `StropError` if the budget cannot score every example.
    """
    task, evaluator, budget = context.task, context.evaluator, context.budget_tracker.budget
    input_count = len({example.text for example in task.examples})
    call_count = input_count * len({prompt.id for prompt in task.prompts}) * student_count
    if (required_calls := call_count * evaluator.repeat_count) > budget.calls:
        raise StropError(
            f"Scoring every row takes {required_calls:,} calls, over the budget of {budget}."
        )
    context.events.emit(
        {
            "kind": "scoring",
            "rows": len(task.examples),
            "student_calls": call_count * evaluator.calls_per_example,
            "metric": evaluator.metric.name,
            "own_metric": is_function(task.options.metric),
            "inputs": task.columns.inputs,
            "target": task.columns.target,
        }
    )


async def score_examples(context: RunContext) -> list[Trace]:
    """Returns the trace of the first prompt of `context` on every example.

    Raises `StropError` if the budget is too small or the responses are unusable.
    """
    emit_scoring_event(context)
    prompt, evaluator = context.task.prompts[0], context.evaluator
    requests = [(prompt, example) for example in context.task.examples]
    traces = await evaluator.evaluate_batch(requests)
    check_responses(traces, context.events.warn, evaluator.metric)
    return traces
