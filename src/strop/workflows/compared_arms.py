"""The arms of `compare`: each prompt on each student."""

import itertools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.base.errors import StropError
from strop.base.events import EventEmitter
from strop.base.options import PER_STUDENT_OPTIONS, Options
from strop.candidates.prompt import Prompt
from strop.evaluation.evaluator import Evaluator
from strop.models.roles import STUDENT
from strop.models.roles.student import build_compared_student_role, build_student_spec
from strop.tasks.context import RunContext
from strop.tasks.loader import load_task
from strop.tasks.task import get_student_name


@dataclass(frozen=True, eq=False)
class ComparedArm:
    student: str
    role: str  # its name in `usage`
    prompt_number: int  # from 1
    file: str | None  # the prompt's path, if it has one
    name: str  # omits what all arms have in common
    prompt: Prompt
    evaluator: Evaluator

    def is_identical_to(self, other: ComparedArm) -> bool:
        """Whether `other` sends the same prompt to the same student."""
        return self.role == other.role and self.prompt.id == other.prompt.id


def require_distinct_students(students: Sequence[Options]) -> None:
    """Raises `StropError` if two of `students` are the same model with the same settings."""
    for first, second in itertools.combinations(students, 2):
        if all(getattr(first, name) == getattr(second, name) for name in PER_STUDENT_OPTIONS):
            raise StropError(
                f"--student {get_student_name(first)} is given twice with the same settings. To "
                "compare its parameters, give --student-params once for each student."
            )


def build_arms(
    context: RunContext, students: Sequence[Options], prompts: Sequence[Any]
) -> list[ComparedArm]:
    """Returns an arm for each of `students` and `prompts`. `context` has the first student."""
    files = [os.fspath(prompt) if isinstance(prompt, os.PathLike) else None for prompt in prompts]
    files = files or [None]  # the options name the one prompt, such as an application's files
    arms = []
    for index, (options, label) in enumerate(zip(students, _label_students(students), strict=True)):
        role, evaluator = STUDENT, context.evaluator
        if index:
            params = context.task.options.student_params
            if options.student_params != students[0].student_params:  # merge with the files' again
                task = load_task(replace(options, val=None, test=None), EventEmitter(), prompts)
                params = task.options.student_params
            if spec := build_student_spec(replace(options, student_params=params)):
                role = build_compared_student_role(index + 1)
                evaluator = context.build_evaluator(role, spec)
        for number, (file, prompt) in enumerate(zip(files, context.task.prompts, strict=True), 1):
            prompt_label = file if file and files.count(file) == 1 else f"prompt {number}"
            name = " on ".join([prompt_label] * (len(files) > 1) + [label] * (len(students) > 1))
            model = get_student_name(options)
            arms.append(ComparedArm(model, role.name, number, file, name, prompt, evaluator))
    return arms


def _label_students(students: Sequence[Options]) -> list[str]:
    """Each student's model, with its parameters or else its number where models are equal."""
    models = list(map(get_student_name, students))
    labels = [
        f"{model} {json.dumps(options.student_params, default=str)}"
        if models.count(model) > 1 and options.student_params
        else model
        for model, options in zip(models, students, strict=True)
    ]
    return [
        label if labels.count(label) == 1 else f"{model} (student {number})"
        for number, (model, label) in enumerate(zip(models, labels, strict=True), 1)
    ]
