"""One segment of a run: access checks, preparation, the search and the final test.

Running a segment again replays its stored responses.
"""

import functools

from strop.models.access_check import check_image_support, check_model_access
from strop.planning.cost_overrun import CostOverrunGuard
from strop.planning.plan import estimate_initial_cost
from strop.planning.segment import ActiveSegment
from strop.tasks.context import RunContext
from strop.workflows.holdout.final_test import FinalTest
from strop.workflows.outputs.result import Result
from strop.workflows.preparation import create_steps, run_steps
from strop.workflows.search_phase import build_search, run_search


async def run_pipeline(context: RunContext, segment: ActiveSegment) -> Result:
    """Runs `segment` on the task of `context`, marks it finished, and returns its result.

    Raises `StropError` if a model is unusable or the run is paused over its cost.
    """
    run_directory, tracker = segment.run_directory, context.budget_tracker
    is_test_seen = segment.number > 1
    context.events.emit(
        {"kind": "plan", **segment.plan, "run": str(run_directory.path), "test_seen": is_test_seen}
    )
    if segment.record.get("stopped"):
        tracker.begin_replay()
    initial_cost = estimate_initial_cost(context.task)
    overrun_guard = CostOverrunGuard(segment, initial_cost)
    tracker.add_call_guard(functools.partial(overrun_guard.check_projected_cost, tracker))
    await _check_models(context, segment)
    context = await run_steps(create_steps(segment, initial_cost), context, segment)
    search = build_search(context, segment)
    await run_search(context, segment, search)
    result = await FinalTest(context, run_directory, search, segment.number).run_test()
    segment.record.update({"finished": True, "winner": result.candidate.to_json()})
    segment.save_record()
    return result


async def _check_models(context: RunContext, segment: ActiveSegment) -> None:
    """Sends minimal requests, so that an invalid key or model fails before any student call."""
    task, record = context.task, segment.record
    if isinstance(task.options.teacher, str):
        await check_model_access(context.models["teacher"])
    judge_spec = context.models.build_spec("grader") if task.judge else None
    if judge_spec and isinstance(judge_spec.model, str):
        await check_model_access(context.models["grader"])
    if task.options.teacher and task.training_images and not record.get("no_images"):
        teacher = context.models["teacher"]
        record["no_images"] = await check_image_support(teacher, task.training_images)
        segment.save_record()
    if reason := record.get("no_images"):
        context.events.warn(f"The teacher takes no images, so it reads the rows without. {reason}")
