"""The student: the model that runs the prompt."""

from dataclasses import replace

from strop.base.options import Options
from strop.models.roles.role import Role, build_spec_from_options, get_max_tokens_param
from strop.models.spec import ModelSpec


def build_student_spec(options: Options) -> ModelSpec | None:
    """Returns the spec of `options.student`, or None if there is no student."""
    if not options.student:
        return None
    return build_spec_from_options(
        options, "student", options.student, get_max_tokens_param(options)
    )


STUDENT = Role(
    name="student",
    option_prefix="student",
    build_spec=build_student_spec,
    runs_user_prompt=True,
    counts_toward_call_limit=True,
    is_always_reported=True,
)


def build_compared_student_role(number: int) -> Role:
    """Returns the role of student `number` (2 or more) in `compare`, which has separate usage."""
    return replace(
        STUDENT, name=f"student {number}", counts_toward_call_limit=False, is_always_reported=False
    )
