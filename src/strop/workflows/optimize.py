"""Starts and resumes runs."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from strop.base.errors import StropError, UnrecoverableError
from strop.base.events import Event, EventEmitter, ResultEvent
from strop.base.options import Options
from strop.metrics.custom import SELF_SCORED, is_builtin
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.store import ResponseStore
from strop.planning.holdout import create_run_recorder
from strop.planning.plan import describe_plan, estimate_initial_cost, get_budget
from strop.planning.segment import ActiveSegment
from strop.planning.split_sizing import count_holdout_rollouts, split_task
from strop.prompt_files.writability import check_files_writable
from strop.schemas.run import Segment
from strop.search.strategies import STRATEGIES
from strop.storage.manifest import build_manifest, restore_task
from strop.storage.run_directory import RunDirectory
from strop.storage.run_index import register_run
from strop.tasks.context import RunContext
from strop.tasks.labeling.labeled_task import check_metric_before_labeling
from strop.tasks.search_setup import build_objective
from strop.tasks.slicing import build_slicer
from strop.tasks.task import Task, require_student
from strop.workflows.holdout.judge_check import require_judge_above_chance
from strop.workflows.holdout.paired_test import require_positive_margin
from strop.workflows.memory.earlier_run import exclude_earlier_test_examples, load_continued_task
from strop.workflows.memory.notes import find_new_notes, record_notes
from strop.workflows.outputs.result import Result
from strop.workflows.pipeline import run_pipeline
from strop.workflows.search_phase import load_strategy


def load_split_task(options: Options, events: EventEmitter) -> Task:
    """Returns the task of `options` with its splits, and calls no model. `events` gets warnings.

    Raises `StropError` if an option, the data or the budget is invalid.
    """
    task = load_continued_task(options, events)
    require_student(options)
    check_files_writable(task.files)
    require_judge_above_chance(task)
    load_strategy(options.strategy)
    if not task.prompts[0].editable and options.strategy != "auto":
        raise StropError("Every section of the prompt is frozen, so there is nothing to edit.")
    objective = build_objective(task)
    if isinstance(options.strategy, str) and options.strategy in STRATEGIES:
        objective.check_strategy(options.strategy)
    require_positive_margin(options.margin)
    events.emit_step("Splitting the data")
    metric = SELF_SCORED  # any other metric requires a model, and these checks score nothing
    if is_builtin(task.options.metric) and not task.needs_labels:
        metric = task.build_metric(str(task.options.metric))
    check_metric_before_labeling(task)
    build_slicer(task, metric)
    task = split_task(task, task.parse_constraints(metric), events.warn)
    return exclude_earlier_test_examples(task, events.warn)


async def start_run(options: Options) -> Result:
    """Creates a run directory for `options`, and returns the result of its first segment.

    Raises `StropError` if the task is invalid, the directory is in use, or the run fails.
    """
    start_time, loading_events = time.monotonic(), list[Event]()
    task = load_split_task(options, EventEmitter(options.on_event, loading_events.append))
    warnings = [event["text"] for event in loading_events if event["kind"] == "warning"]
    segment = _create_segment(task, events_offset=0)
    segment["drawn"] = [name for name in ("val", "test") if getattr(options, name) is None]
    manifest = build_manifest(task, [segment], warnings)
    run_directory = RunDirectory.create_directory(options.out)
    with run_directory.acquire_lock(True):
        run_directory.save_splits(task.splits)
        run_directory.save_manifest(manifest)
        return await _run_last_segment(run_directory, task, start_time, is_new_run=True)


async def resume_run(
    run_directory: RunDirectory, overrides: Mapping[str, Any], trust: bool
) -> Result:
    """Resumes the run in `run_directory` with the options in `overrides`, and returns its result.

    A larger budget for a finished run adds a segment, which starts from the last winner. `trust`
    allows a run that was made elsewhere. Raises `StropError` if the run cannot be resumed.
    """
    start_time = time.monotonic()
    with run_directory.acquire_lock(False):
        manifest = run_directory.read_manifest()
        segments, overrides = manifest["legs"], dict(overrides)
        segment_count, new_notes = (
            len(segments),
            find_new_notes(manifest, overrides.pop("note", ())),
        )
        stored_budget = segments[-1]["budget"]
        has_new_budget = overrides.get("budget") not in (None, stored_budget)
        if segments[-1].get("finished") and not (has_new_budget or new_notes):
            return _read_result(run_directory, EventEmitter(overrides.get("on_event")))
        task = restore_task(run_directory, {**overrides, "budget": stored_budget}, trust)
        if has_new_budget:
            task = replace(task, options=replace(task.options, budget=overrides["budget"]))
            segments[-1:] = _apply_new_budget(run_directory, task, segments[-1])
        record_notes(manifest, new_notes, is_new_segment=len(segments) > segment_count)
        segments[-1].pop("paused", None)
        run_directory.save_manifest(manifest)
        return await _run_last_segment(run_directory, task, start_time, is_new_run=False)


def _read_result(run_directory: RunDirectory, events: EventEmitter) -> Result:
    if not (event := run_directory.read_last_result()):
        raise StropError(f"{run_directory.path} is damaged: events.jsonl contains no result.")
    events.emit(cast(ResultEvent, event))
    return Result.from_event(event, run_directory.path)


def _create_segment(task: Task, events_offset: int) -> Segment:
    plan = describe_plan(task, estimate_initial_cost(task))
    return {"budget": task.options.budget, "plan": plan, "events_from": events_offset}


def _apply_new_budget(
    run_directory: RunDirectory, task: Task, last_segment: Segment
) -> list[Segment]:
    """Returns the segments that replace `last_segment`. A paused segment is planned again."""
    if last_segment.get("paused"):
        segment = last_segment.copy()
        segment.update(_create_segment(task, last_segment["events_from"]))
        segment.pop("revised", None)
        segment.pop("stopped", None)
        return [segment]
    if not last_segment.get("finished"):
        raise StropError(
            f"Cannot resume with budget={task.options.budget}: the run is unfinished. "
            "Resume with the same budget first. A finished run can take more."
        )
    _require_additional_budget(run_directory, task)
    segment = _create_segment(task, run_directory.get_events_size())
    segment["start"] = last_segment["winner"]
    return [last_segment, segment]


def _require_additional_budget(run_directory: RunDirectory, task: Task) -> None:
    with contextlib.closing(ResponseStore(run_directory.response_store_path)) as store:
        used = Budget(store.summarize_usage()["student"]["calls"], *store.get_spending())
    budget = get_budget(task)
    required_calls = used.calls + count_holdout_rollouts(task.splits) * task.calls_per_example
    if (
        budget.calls < required_calls
        or budget.cost_usd <= used.cost_usd
        or budget.seconds <= used.seconds
    ):
        raise StropError(
            f"Cannot resume with budget={task.options.budget}. A budget is the total for the whole "
            f"run, which has used {used.calls:,} calls, ${used.cost_usd:.4g} and "
            f"{used.seconds:.0f} seconds. Resuming takes at least {required_calls:,} calls in all."
        )


async def _run_last_segment(
    run_directory: RunDirectory, task: Task, start_time: float, *, is_new_run: bool
) -> Result:
    segment = ActiveSegment(run_directory, run_directory.read_manifest())
    store = ResponseStore(run_directory.response_store_path)
    tracker = BudgetTracker(get_budget(task), store, segment.number - 1, start_time)
    try:
        with (
            contextlib.closing(store),
            run_directory.record_events(segment.record["events_from"]) as write_event,
        ):
            record_holdout = create_run_recorder(task, run_directory)
            register_run(run_directory.path)
            events = EventEmitter(write_event, record_holdout, task.options.on_event)
            async with RunContext.open(task, tracker, events) as context:
                return await run_pipeline(context, segment)
    except BaseException as error:
        if is_new_run and isinstance(error, StropError) and not tracker.response_counts.total():
            run_directory.delete_directory()
        elif not isinstance(error, UnrecoverableError):
            error.add_note(
                f"Paid responses are saved. Resume with: strop resume {run_directory.path}"
            )
        raise
