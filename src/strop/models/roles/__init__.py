"""The registry of model roles, and the lists of per-role options that derive from it.

A new role is a module that defines a `Role`, an entry in `ROLES`, and its fields in `Options`.
"""

from strop.base.errors import StropError
from strop.base.options import Options
from strop.models.roles.baseline import BASELINE
from strop.models.roles.judge import JUDGE
from strop.models.roles.role import Role
from strop.models.roles.student import STUDENT
from strop.models.roles.teacher import TEACHER
from strop.models.spec import OPENAI_PREFIXES

__all__ = ["BASELINE", "JUDGE", "ROLES", "STUDENT", "TEACHER", "Role"]

ROLES = {role.name: role for role in (STUDENT, TEACHER, BASELINE, JUDGE)}


def _list_role_options(suffix: str) -> tuple[str, ...]:
    return tuple(f"{role.option_prefix}{suffix}" for role in ROLES.values())


MODEL_OPTIONS = _list_role_options("")
HEADER_OPTIONS = _list_role_options("_headers")
KEY_OPTIONS = _list_role_options("_key_env")
URL_OPTIONS = ("base_url", *_list_role_options("_base_url"))
# The options that may differ when a run is resumed.
RESUME_OPTIONS = (
    *("budget", "concurrency", "timeout", "no_cache", "executor", "on_event"),
    *URL_OPTIONS,
    *KEY_OPTIONS,
    *HEADER_OPTIONS,
)


def check_base_url_is_used(options: Options) -> None:
    """Raises `StropError` if `options.base_url` is set and applies to no role's model."""
    models = (str(getattr(options, name)) for name in MODEL_OPTIONS)
    is_used = any(model.startswith(OPENAI_PREFIXES) for model in models)
    if options.base_url and not (is_used or str(options.metric).startswith("judge:")):
        raise StropError("--base-url is for openai/ models: write the model as openai/NAME.")
