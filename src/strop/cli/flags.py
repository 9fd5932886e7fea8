"""Derives each command's flags from the fields of `Options`."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import typer

from strop.base.errors import StropError
from strop.base.options import KEYWORD_SPELLINGS, Options

# The positional fields come first in the help, as they do in Python.
_METADATA = {
    option.name: option.metadata
    for option in sorted(dataclasses.fields(Options), key=lambda option: bool(option.kw_only))
}
# Values are collected in lists, so that a repeated flag can be detected.
_FLAG_TYPES: dict[Any, Any] = {int: list[int] | None, float: list[float] | None, bool: bool}


def list_command_options(command: str) -> list[str]:
    """Returns the names of the options that `command` accepts."""
    return [name for name, metadata in _METADATA.items() if command in metadata["commands"]]


def add_option_flags[F: Callable[..., Any]](names: Collection[str]) -> Callable[[F], F]:
    """Returns a decorator that replaces a handler's `**flags` with a flag for each of `names`."""

    def replace_signature(handler: F) -> F:
        *parameters, _ = inspect.signature(handler).parameters.values()
        parameters += map(_build_parameter, names)
        vars(handler)["__signature__"] = inspect.Signature(parameters)
        return handler

    return replace_signature


def parse_flags(
    flags: Mapping[str, Any], warn: Callable[[str], None], repeatable_names: Collection[str] = ()
) -> dict[str, Any]:
    """Returns those `flags` that were passed, as keyword options for the Python API.

    A repeated flag yields a list if it is in `repeatable_names`. Otherwise its last value is used,
    and `warn` is called. Raises `StropError` for invalid JSON or a repeated model flag.
    """
    options = {}
    for name, value in flags.items():
        if value is None or value is False:
            continue
        if name in repeatable_names and len(value) > 1:
            options[name] = [_parse_value(name, item) for item in value]
        elif _METADATA[name]["kind"] in (list, bool):
            options[name] = value
        else:
            options[name] = _parse_value(name, _select_last_value(name, value, warn))
    return options


def _format_flag(name: str) -> str:
    return f"--{KEYWORD_SPELLINGS.get(name, name).replace('_', '-')}"


def _build_parameter(name: str) -> inspect.Parameter:
    metadata = _METADATA[name]
    option = typer.Option(
        _format_flag(name),
        help=metadata["help"] + (" Can be repeated." if metadata["kind"] is list else ""),
        metavar=metadata["metavar"] or None,
        rich_help_panel=metadata["heading"],
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if metadata["kind"] is bool else None,
        annotation=Annotated[_FLAG_TYPES.get(metadata["kind"], list[str] | None), option],
    )


def _parse_value(name: str, value: Any) -> Any:
    kind = _METADATA[name]["kind"]
    if kind is not dict:
        return value.split(",") if kind is tuple else value
    try:
        return json.loads(value)
    except ValueError as error:  # the value is omitted, since headers can contain an API key
        raise StropError(f"{_format_flag(name)} is not valid JSON: {error}.") from error


def _select_last_value(name: str, values: list[Any], warn: Callable[[str], None]) -> Any:
    """A later value overrides an earlier one, except for models: `compare` was likely intended."""
    if len(set(values)) > 1:
        problem = f"{_format_flag(name)} is given {len(values)} times"
        if _METADATA[name]["metavar"] == "MODEL":
            raise StropError(f"{problem}, and it takes one model. Only compare takes several.")
        warn(f"{problem}. The last one counts.")
    return values[-1]
