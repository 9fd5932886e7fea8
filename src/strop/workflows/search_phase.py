"""Builds a segment's search from the prepared task, and runs the strategy on it."""

import math
import random
from typing import Any

from strop.base.errors import BudgetExceededError, UnrecoverableError, build_unknown_name_error
from strop.candidates.guards.checks import Guards
from strop.candidates.prompt import Prompt
from strop.evaluation.baseline_check import check_metric_function, check_responses
from strop.evaluation.constraints import find_prompt_violations, find_trace_violations
from strop.planning.segment import ActiveSegment
from strop.search.budgeted_evaluator import BudgetedEvaluator
from strop.search.context import Search, Strategy
from strop.search.strategies import STRATEGIES
from strop.search.task_description import TaskDescription
from strop.search.teacher.teacher import Teacher, compute_context_token_budget
from strop.tasks.context import RunContext
from strop.tasks.options_loader import is_code_reference
from strop.tasks.search_setup import build_objective, build_search_settings, describe_task
from strop.tasks.slicing import build_slicer
from strop.tasks.task import Task
from strop.tasks.user_code import load_function
from strop.workflows.memory.earlier_run import list_earlier_outcomes
from strop.workflows.memory.notes import attach_notes, list_note_versions

MAX_THROUGHPUT_FACTOR = 10  # under a cap on time, relative to the call rate that the plan assumes


def load_strategy(reference: Any) -> Strategy:
    """Returns the strategy for `reference`: a built-in name, a callable or FILE:NAME.

    Raises `StropError` if there is no such strategy.
    """
    if callable(reference) or is_code_reference(reference):
        return load_function(reference, "strategy")
    if reference not in STRATEGIES:
        raise build_unknown_name_error("strategy", reference, STRATEGIES)
    return STRATEGIES[reference]


def create_teacher(segment: ActiveSegment, context: RunContext, notes_index: int = 0) -> Teacher:
    """Returns a teacher on the model of `context`, within the planned limits of `segment`.

    It reads the notes of the segment at `notes_index`. Preparation always replays the first.
    """
    note_versions = list_note_versions(segment.manifest, notes_index)
    model, plan = attach_notes(context.models["teacher"], note_versions), segment.plan
    cost_limit_usd = context.budget_tracker.budget.cost_usd
    token_budget = compute_context_token_budget(plan["teacher"], model.price, cost_limit_usd)
    images = {} if segment.record.get("no_images") else context.task.training_images
    return Teacher(model, plan["most_teacher_calls"], token_budget, images)


def build_search(context: RunContext, segment: ActiveSegment) -> Search:
    """Returns the search of `segment` on the task of `context`. It has no test example."""
    task, metric, plan = context.task, context.evaluator.metric, segment.plan
    original, constraints = task.prompts[0], task.parse_constraints(metric)
    description = describe_task(task, metric, plan["student"])
    price = context.models["student"].price if task.system.uses_student else None
    planned_calls = plan["student_calls"] - plan["test_calls"]
    if context.budget_tracker.budget.seconds < math.inf:
        planned_calls *= MAX_THROUGHPUT_FACTOR
    previous_winner = segment.record.get("start")
    return Search(
        original=original,
        start=Prompt.from_json(previous_winner) if previous_winner else original,
        train=task.splits.train,
        val=task.splits.val,
        task=description,
        objective=build_objective(task, price, constraints),
        settings=build_search_settings(task),
        teacher=create_teacher(segment, context, notes_index=-1),
        slicer=build_slicer(task, metric),
        budgeted_evaluator=BudgetedEvaluator(
            evaluator=context.evaluator,
            budget_tracker=context.budget_tracker,
            events=context.events,
            test_example_count=len(task.splits.test),
            planned_calls=planned_calls,
        ),
        guards=_build_guards(task, description),
        constraints=constraints,
        rng=random.Random(f"{task.options.seed} {segment.number}"),
    )


async def run_search(context: RunContext, segment: ActiveSegment, search: Search) -> None:
    """Runs the strategy of `context` on `search`, and records in `segment` if the budget ends it.

    Raises `UnrecoverableError` if the teacher produced no usable edit.
    """
    tracker, events = context.budget_tracker, context.events
    search.history.outcomes += list_earlier_outcomes(context.task)
    try:
        await _score_baseline(context, search)
        await load_strategy(context.task.options.strategy)(search)
    except BudgetExceededError:
        tracker.mark_budget_exhausted()  # the incumbent proceeds to the final test
    search.finalize_best_prompt()
    if tracker.is_exhausted:
        segment.record["stopped"] = True  # a replay must stop at the same call, at any speed
        segment.save_record()
        events.emit({"kind": "stopped", "calls": search.budgeted_evaluator.call_count})
    if tracker.is_exhausted and not search.history.admitted_ids:
        events.warn("The budget ran out before any candidate could be tried. Raise it.")
    else:
        _check_teacher_output(search)


def _build_guards(task: Task, description: TaskDescription) -> Guards:
    examples = task.splits.train + task.splits.val
    protected_texts = [example.text for example in examples]
    if not description.labels:
        protected_texts += [example.target for example in examples]
    public_texts = [*description.labels, description.description or "", description.response_schema]
    return Guards(
        task.prompts[0],
        [example.row for example in examples],
        protected_texts,
        len(description.labels),
        task.files.find_rejection_reason,
        allow_row_demos=task.options.allow_row_demos,
        public_text="\n".join(public_texts),
    )


async def _score_baseline(context: RunContext, search: Search) -> None:
    """Scores and checks the original on the validation split, and adapts the objective to it."""
    original, metric, events = search.original, search.metric, context.events
    [traces] = await search.evaluate([original], search.val)
    check_responses(traces, lambda text: events.warn(f"With the original: {text}"), metric)
    await check_metric_function(traces, metric)
    events.emit(
        {
            "kind": "baseline",
            "score": metric.sign * search.compute_total_score(traces),
            "rows": len(traces),
            "calls": search.budgeted_evaluator.call_count,
        }
    )
    for violation in (
        *find_prompt_violations(search.constraints, original),
        *find_trace_violations(search.constraints, traces, traces),
    ):
        events.warn(f"As the original prompt stands, {violation}. A winner must fix that.")
    # If the baseline arm runs on the student, these traces are cached and equal `traces`.
    baseline_traces = await context.get_evaluator(search.objective.arm_roles[0]).evaluate_batch(
        [(original, example) for example in search.val]
    )
    search.adapt_objective(baseline_traces, traces)


def _check_teacher_output(search: Search) -> None:
    """Raises if the teacher's failure left the search with no candidate, and otherwise warns."""
    teacher, history = search.teacher, search.history
    lacks_candidate = search.requires_teacher and not history.admitted_ids
    if teacher.request_count and not teacher.answer_count:
        message = f"The teacher gave no usable edit. Its last response was {teacher.last_failure}."
    elif teacher.request_count and lacks_candidate:
        reason = history.outcomes[-1].rejection_reason if history.outcomes else "it changed nothing"
        message = f"The teacher gave no usable edit. The last was rejected because {reason}."
    else:
        return
    if lacks_candidate:
        raise UnrecoverableError(f"{message} Try another --teacher.")
    search.events.warn(f"{message} The search continued without it.")
