"""The role registry matches the options."""

from dataclasses import fields

from strop.base.options import Options
from strop.models.roles import MODEL_OPTIONS, RESUME_OPTIONS, ROLES


def test_derived_option_lists_reference_existing_options():
    assert {*MODEL_OPTIONS, *RESUME_OPTIONS} <= {field.name for field in fields(Options)}


def test_each_role_builds_spec_from_its_prefixed_options():
    for role in ROLES.values():
        prefix = role.option_prefix
        role_options = {prefix: "openai/m", f"{prefix}_key_env": "KEY", f"{prefix}_price": (1, 2)}
        spec = role.build_spec(Options(**role_options))
        assert (spec.name, spec.key_env, spec.prices) == ("openai/m", "KEY", (1, 2))
