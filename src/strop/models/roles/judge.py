"""The judge: the model that grades outputs under `--metric rubric:` or `--metric judge:`."""

from strop.base.errors import StropError
from strop.base.options import Options
from strop.models.roles.role import Role, build_spec_from_options
from strop.models.roles.teacher import build_teacher_spec
from strop.models.spec import ModelSpec


def build_rubric_judge_spec(options: Options) -> ModelSpec:
    """Returns the spec of the model that grades a `rubric:`: `options.judge`, or the teacher."""
    if options.judge:
        return build_spec_from_options(options, "judge", options.judge)
    return build_teacher_spec(options)


def check_rubric_judge(options: Options) -> None:
    """Raises `StropError` if `options` has a `rubric:` metric and names no model to grade with."""
    if str(options.metric).startswith("rubric:") and not (options.judge or options.teacher):
        raise StropError(
            "--metric rubric: needs a model to grade the responses, and by default the student "
            "does not grade itself. Name one with --judge MODEL or --teacher MODEL."
        )


JUDGE = Role(name="grader", option_prefix="judge", build_spec=build_rubric_judge_spec)
