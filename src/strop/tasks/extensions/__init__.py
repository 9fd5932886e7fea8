"""The optional features of a task that affect how it is loaded, and their registry."""

from strop.base.options import Options
from strop.evaluation.judges.judge import Judge
from strop.evaluation.judges.rubric import get_rubric
from strop.tasks.extensions.assertions import AssertionsExtension
from strop.tasks.extensions.base import TaskExtension
from strop.tasks.extensions.judge import JudgeExtension
from strop.tasks.extensions.rubric import RubricExtension
from strop.tasks.extensions.tools import ToolsExtension


def list_extensions(options: Options, judge: Judge | None = None) -> list[TaskExtension]:
    """Returns the extensions that `options` and `judge` enable, in order of precedence."""
    rubric = get_rubric(options)
    return [
        AssertionsExtension(provides_metric=not rubric),
        *([RubricExtension(rubric)] if rubric else []),
        *([JudgeExtension(judge, options.target)] if judge else []),
        ToolsExtension(),
    ]
