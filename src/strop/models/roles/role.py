"""The `Role` type, and the conversion of a role's options to a `ModelSpec`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from strop.base.errors import StropError
from strop.base.options import Options
from strop.models.spec import OPENAI_PREFIXES, ModelSpec

_SPEC_OPTION_SUFFIXES = ("base_url", "key_env", "params", "price", "headers")


@dataclass(frozen=True, kw_only=True)
class Role:
    """The purpose of a model in a run, with the traits that the wrappers read."""

    name: str  # as stored with each response, and as the key in `usage`
    option_prefix: str  # the option that names the model; PREFIX_base_url and others configure it
    build_spec: Callable[[Options], ModelSpec | None]  # None if the role has no model
    runs_user_prompt: bool = False  # its requests match production's: same tools and temperature
    is_scoring: bool = True  # it is called for each example, to produce or grade an output
    counts_toward_call_limit: bool = False
    can_shrink_request: bool = False  # an unaffordable call returns a response instead of raising
    is_always_reported: bool = False  # `usage` lists it even with zero calls


def build_spec_from_options(
    options: Options, option_prefix: str, model: Any, extra_params: Mapping[str, Any] | None = None
) -> ModelSpec:
    """Returns the spec of `model`, configured by the `options` that start with `option_prefix`.

    `extra_params` override the role's request parameters. Raises `StropError` if `model` is
    neither a name nor a function.
    """
    if not (isinstance(model, str) or callable(model)):
        raise StropError(
            f"{option_prefix} must be one model's name or a function, got {type(model).__name__}."
        )
    base_url, key_env, role_params, prices, headers = (
        getattr(options, f"{option_prefix}_{suffix}", None) for suffix in _SPEC_OPTION_SUFFIXES
    )
    # The token limit has one internal name. The provider sends the name that its server accepts.
    params = {
        name.replace("max_completion", "max"): value for name, value in (role_params or {}).items()
    }
    params.update(extra_params or {})
    shared_url = options.base_url if str(model).startswith(OPENAI_PREFIXES) else None
    return ModelSpec(model, base_url or shared_url, key_env, params, prices, headers or {})


def get_max_tokens_param(options: Options) -> dict[str, int]:
    """Returns `options.max_tokens` as a request parameter, or no parameter if it is unset."""
    return {"max_tokens": options.max_tokens} if options.max_tokens else {}
