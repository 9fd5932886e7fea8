"""Merges the caller's arguments with a task file, and validates them as options."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pydantic

from strop.base.errors import StropError, build_unknown_name_error
from strop.base.files import read_text
from strop.base.options import KEYWORD_SPELLINGS, PER_STUDENT_OPTIONS, Options
from strop.evaluation.judges.rubric import Dimension, Rubric
from strop.models.roles import ROLES
from strop.tasks.application_options import resolve_application_options

_OPTION_NAMES = [option.name for option in fields(Options)]
_PATH_OPTIONS = (
    "data",
    "examples",
    "prompt_file",
    "user_prompt_file",
    "tools",
    "schema",
    "val",
    "test",
    "out",
    "from_run",
    "report",
    "rows",
    "directory",
    "exclude",
)
_REPEATABLE_OPTIONS = ("exclude", "note", "input", "freeze", "constraint", "slice")
_PROMPT_OPTIONS = {"prompt", "prompt_file"}
_CODE_REFERENCE = re.compile(r"(?!rubric:|judge:).+\.py:\w+")
_UNKNOWN_KEY_ERROR = "unexpected_keyword_argument"  # pydantic's error type
CODE_OPTIONS = (
    "metric",
    "program",
    "executor",
    "strategy",
    "selector",
    "slice",
    "features",
    "embed",
)


def is_code_reference(value: object) -> bool:
    """Returns whether `value` has the form `file.py:name`."""
    return isinstance(value, str) and _CODE_REFERENCE.fullmatch(value) is not None


def is_function(value: object) -> bool:
    """Returns whether `value` is a function, or a reference to one."""
    return callable(value) or is_code_reference(value)


def get_short_name(value: Any) -> str:
    """Returns the display name of the metric or strategy `value`: a name, function or reference."""
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__.lower()))
    text = str(value)
    return text.rpartition(":")[2] if is_code_reference(value) else text.partition(":")[0]


def load_options(arguments: Mapping[str, Any]) -> Options:
    """Returns the options in `arguments`, over those of the task file that `data` may name.

    Raises `StropError` if an option is unknown or invalid.
    """
    values = _merge_task_file(arguments)
    if "data" not in values:
        raise StropError('No data is given. A task file names it as data = "FILE".')
    if "rubric" in values and not isinstance(values["rubric"], Rubric):
        values["rubric"] = _validate_fields(Rubric, values["rubric"])
    for name in ("max_tokens", "concurrency", "rounds", "repeats", "count"):
        if isinstance(values.get(name), int) and values[name] < 1:
            raise StropError(f"{name} must be at least 1, got {values[name]}.")
    options = _validate_fields(Options, values)
    for name in (*(f"{role.option_prefix}_price" for role in ROLES.values()), "margin"):
        value = getattr(options, name) or 0
        for number in value if isinstance(value, tuple) else [value]:
            if not 0 <= number < math.inf:
                raise StropError(f"{name} must be finite and not negative, got {number}.")
    return resolve_application_options(options)


def split_options_by_student(arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the `arguments` of `compare` once for each student.

    An API key is shared only on one server. Raises `StropError` if a per-student option has the
    wrong number of values.
    """
    arguments = _merge_task_file(arguments)
    students = arguments.get("student")
    student_count = len(students) if isinstance(students, list | tuple) else 1
    values_by_option: dict[str, list[Any]] = {}
    for name in PER_STUDENT_OPTIONS:
        if (value := arguments.get(name)) is None:
            continue
        values_by_option[name] = values = [value] if _is_single_value(name, value) else list(value)
        is_one_server = len({*values_by_option.get("student_base_url", ())}) == 1
        is_shared = name == "student_params" or (is_one_server and name != "student_price")
        if len(values) == 1 and is_shared:
            values *= student_count
        if len(values) != student_count:
            raise StropError(
                f"Give --{name.replace('_', '-')} once for each of the {student_count} students, "
                f"got {len(values)}."
            )
    return [
        {**arguments, **{name: values[index] for name, values in values_by_option.items()}}
        for index in range(student_count)
    ]


def resolve_paths(values: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Returns the option `values`, with relative file and code paths resolved from `directory`."""

    def resolve_value(name: str, value: Any) -> Any:
        if name in ("slice", "prompt_file", "exclude") and isinstance(value, list | tuple):
            return [resolve_value(name, item) for item in value]
        if name == "metric" and isinstance(value, str) and value.startswith("judge:"):
            return f"judge:{directory / value.removeprefix('judge:')}"
        is_path = name in _PATH_OPTIONS or (name in CODE_OPTIONS and is_code_reference(value))
        return str(directory / value) if is_path and isinstance(value, str) else value

    return {name: resolve_value(name, value) for name, value in values.items()}


def _is_single_value(name: str, value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return True
    return name == "student_price" and bool(value) and not isinstance(value[0], list | tuple)


def _merge_task_file(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `arguments` over the values of the task file, if `data` names one."""
    values = _normalize_arguments(arguments)
    if isinstance(data := values.get("data"), str) and data.lower().endswith(".toml"):
        del values["data"]
        file_values = _read_task_file(Path(data))
        if values.keys() & _PROMPT_OPTIONS:
            file_values = {k: v for k, v in file_values.items() if k not in _PROMPT_OPTIONS}
        values = file_values | values
    return values


def _normalize_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    values = {k.replace("-", "_"): v for k, v in arguments.items() if v is not None}
    for name, spelling in KEYWORD_SPELLINGS.items():
        if spelling in values:
            values[name] = values.pop(spelling)
    for name, value in values.items():
        if name not in _OPTION_NAMES:
            raise build_unknown_name_error("option", name, _OPTION_NAMES)
        if isinstance(value, os.PathLike):
            values[name] = os.fspath(value)
        if name in ("prompt_file", "exclude") and isinstance(value, list | tuple):
            values[name] = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in value]
        if name in _REPEATABLE_OPTIONS and (isinstance(value, str) or callable(value)):
            values[name] = [value]
    return values


def _read_task_file(path: Path) -> dict[str, Any]:
    try:
        values = _normalize_arguments(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StropError(f"{path} is not valid TOML: {error}.") from error
    if values.keys() & {"command", "serve"}:
        values.setdefault("directory", ".")
    return resolve_paths(values, path.parent)


def _validate_fields[T](schema: type[T], values: Any) -> T:
    try:
        return pydantic.TypeAdapter(schema).validate_python(values)
    except pydantic.ValidationError as validation_error:
        error = min(validation_error.errors(), key=lambda e: e["type"] != _UNKNOWN_KEY_ERROR)
        key_path = [str(key) for key in error["loc"]]
        if error["type"] == _UNKNOWN_KEY_ERROR:
            keys = (key.name for key in fields(Rubric if len(key_path) == 1 else Dimension))
            raise build_unknown_name_error("rubric key", key_path[-1], keys) from None
        name = ".".join(["rubric", *key_path] if schema is Rubric else key_path[:1])
        raise StropError(f"The option {name} is not valid: {error['msg']}.") from None
