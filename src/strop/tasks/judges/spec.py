"""The model spec of an aligned judge, from its file and the options."""

from dataclasses import replace

from strop.base.errors import StropError
from strop.base.options import Options
from strop.evaluation.judges.judge import Judge
from strop.models.roles import JUDGE
from strop.models.roles.role import build_spec_from_options
from strop.models.roles.student import build_student_spec
from strop.models.roles.teacher import build_teacher_spec
from strop.models.spec import ModelSpec


def build_judge_spec(options: Options, judge: Judge) -> ModelSpec:
    """Returns the spec of `judge`'s model, with the parameters that it was aligned under.

    If the student or the teacher in `options` is the same model, the judge shares its server and
    key. Raises `StropError` if the judge needs a function or a server that `options` lacks.
    """
    model_name = judge.file["student"]
    # The metric sets the temperature, and raises it to retry a missing grade.
    params = {
        name: value
        for name, value in judge.file["params"].items()
        if (name, value) != ("temperature", 0)
    }
    spec = build_spec_from_options(
        options, JUDGE.option_prefix, options.judge or model_name, params
    )
    other_specs = [
        build_student_spec(options),
        build_teacher_spec(options) if options.teacher else None,
    ]
    same_model = next((other for other in other_specs if other and other.name == spec.name), None)
    if same_model and not (options.judge or options.judge_base_url or options.judge_key_env):
        headers, prices = spec.headers or same_model.headers, spec.prices or same_model.prices
        spec = replace(same_model, params=params, headers=headers, prices=prices)
    if not options.judge and isinstance(spec.model, str) and "/" not in spec.model:
        raise StropError(f"The judge was aligned on the function {model_name}. Pass it as judge=.")
    if judge.metadata["has_own_server"] and not (options.judge or spec.has_custom_endpoint):
        raise StropError(
            f"The judge was aligned on {model_name} at a server that you named. Name it again, "
            "with --judge-base-url. To send the responses to that model's provider, pass "
            f"--judge {model_name}."
        )
    return spec
