"""The baseline model (`--current`): the model that the student replaces in a migration."""

from dataclasses import replace

from strop.base.options import Options
from strop.models.roles.role import Role, build_spec_from_options, get_max_tokens_param
from strop.models.spec import ModelSpec


def build_baseline_spec(options: Options) -> ModelSpec:
    """Returns the spec of `options.current`. Its parameters default to the student's."""
    if options.current_params is None:
        options = replace(options, current_params=options.student_params)
    return build_spec_from_options(
        options, "current", options.current, get_max_tokens_param(options)
    )


BASELINE = Role(
    name="current", option_prefix="current", build_spec=build_baseline_spec, runs_user_prompt=True
)
