"""The teacher: the model that writes the edits."""

from dataclasses import replace

from strop.base.errors import StropError
from strop.base.options import Options
from strop.models.roles.role import Role, build_spec_from_options
from strop.models.spec import ModelSpec


def build_teacher_spec(options: Options) -> ModelSpec:
    """Returns the teacher's spec. Raises `StropError` if `options` has no teacher or student.

    The default is the student, with its URL, key, headers and price, but not its parameters.
    """
    if not (options.teacher or options.student):
        raise StropError("Name the model that writes the edits, with --teacher.")
    spec = build_spec_from_options(options, "teacher", options.teacher or options.student)
    if options.teacher or options.teacher_base_url:
        return spec
    student_spec = build_spec_from_options(options, "student", options.student)
    return replace(
        spec,
        base_url=student_spec.base_url,
        key_env=spec.key_env or student_spec.key_env,
        prices=spec.prices or student_spec.prices,
        headers=spec.headers or student_spec.headers,
    )


TEACHER = Role(
    name="teacher",
    option_prefix="teacher",
    build_spec=build_teacher_spec,
    is_scoring=False,
    can_shrink_request=True,
    is_always_reported=True,
)
