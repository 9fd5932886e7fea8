"""The steps before the search. To add one, write a module and list it in `create_steps`."""

import functools
from collections.abc import Sequence

from strop.planning.cost_estimation import CallCost
from strop.planning.plan_revision import PlanRevision
from strop.planning.segment import ActiveSegment
from strop.tasks.context import RunContext
from strop.tasks.options_loader import get_short_name
from strop.tasks.preparation.baseline_labels import BaselineLabeling
from strop.tasks.preparation.rubric_generation import RubricGeneration
from strop.tasks.preparation.step import PreparationStep, RunPausedError
from strop.tasks.preparation.teacher_labels import TeacherLabeling
from strop.workflows.search_phase import create_teacher


def create_steps(segment: ActiveSegment, initial_cost: CallCost) -> list[PreparationStep]:
    """Returns the steps of `segment` in execution order. `initial_cost` is its first estimate."""
    return [
        BaselineLabeling(),
        TeacherLabeling(segment.record),
        RubricGeneration(functools.partial(create_teacher, segment)),
        PlanRevision(segment, initial_cost),  # last, since it scores with the final metric
    ]


async def run_steps(
    steps: Sequence[PreparationStep], context: RunContext, segment: ActiveSegment
) -> RunContext:
    """Returns `context` with the task that results from the applicable `steps`.

    The splits and the record of `segment` are saved after each step. Raises what a step raises.
    """
    for step in steps:
        if not step.is_applicable(context):
            continue
        try:
            task = await step.prepare_task(context)
        except RunPausedError:
            segment.record["paused"] = True
            segment.save_record()
            raise
        # The splits are saved first, since the record may mark the step as complete.
        if task.splits is not context.task.splits:
            segment.run_directory.save_splits(task.splits)
        if context.task.columns.target and context.task.options.metric is None:
            segment.manifest["options"]["metric"] = task.options.metric  # inferred from new labels
        segment.plan["metric"] = get_short_name(task.options.metric)
        segment.save_record()
        context = context.with_task(task)
    return context
