"""Generates a judge's rubric dimensions from the comments on the training examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from strop.base.errors import BudgetExceededError
from strop.candidates.deletions import Deletion, apply_deletions
from strop.candidates.prompt import Prompt
from strop.datasets.table import normalize_column_name
from strop.evaluation.judges.rubric import FORMAT_HEADING
from strop.prompt_files.source import PromptSource
from strop.search.teacher.rubric_request import RubricRequest
from strop.search.teacher.teacher import Teacher
from strop.tasks.context import RunContext
from strop.tasks.prompts.builder import build_prompt
from strop.tasks.task import Task


@dataclass(frozen=True)
class RubricGeneration:
    create_teacher: Callable[[RunContext], Teacher]

    def is_applicable(self, context: RunContext) -> bool:
        """Whether the task of `context` has a rubric whose dimensions are to be generated."""
        rubric = context.task.rubric
        return bool(rubric and rubric.draft and not rubric.dimensions)

    async def prepare_task(self, context: RunContext) -> Task:
        """Returns the task of `context` with the generated dimensions, or unchanged if none."""
        task, teacher = context.task, self.create_teacher(context)
        train = task.splits.train
        reserved_names = {normalize_column_name(name) for name in (*train[0].row, FORMAT_HEADING)}
        token_budget = teacher.context_token_budget // 2
        request = RubricRequest(
            train, task.columns, task.options.description, token_budget, reserved_names
        )
        try:
            [dimensions] = await teacher.send_requests([request])
        except BudgetExceededError:  # the search reports the exhausted budget
            return task
        if not dimensions:
            context.events.warn(
                "The teacher drafted no rubric, so the judge gives the rating alone. "
                f"Its last response was {teacher.last_failure}."
            )
            return task
        assert task.rubric
        rubric = replace(task.rubric, dimensions=tuple(dimensions))
        context.events.emit({"kind": "rubric", "rubric": dict(rubric.to_json())})
        task = replace(task, options=replace(task.options, rubric=rubric))
        return replace(task, prompts=[_rebuild_prompt(task)])


def _rebuild_prompt(task: Task) -> Prompt:
    """Returns the prompt of `task` with its format section derived from the new rubric."""
    prompt = task.prompts[0]
    format_sections = tuple(
        section.name for section in prompt.sections if FORMAT_HEADING in section.heading
    )
    messages = apply_deletions(prompt, [Deletion("", format_sections)]).source_messages
    source = PromptSource(
        messages[:-1] if prompt.sections[-1].is_appended else messages, prompt.syntax
    )
    source = replace(source, defaults=dict(prompt.defaults))
    return replace(
        build_prompt(source, task.options, task.columns), is_marked_short=prompt.is_short_prompt
    )
