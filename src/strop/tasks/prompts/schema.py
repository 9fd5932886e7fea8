"""Reads the schema that the options name, as a component of the original candidate."""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from strop.base.concurrency import wrap_user_error
from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.components.schema_descriptions import Delivery, SchemaDescriptions
from strop.candidates.response_schema import convert_class, unwrap_json_schema
from strop.datasets.table import Warn
from strop.evaluation.systems.registry import select_system
from strop.prompt_files.descriptions.pydantic_file import PydanticFile
from strop.prompt_files.descriptions.schema_file import SchemaFile, read_schema_file
from strop.prompt_files.line_endings import normalize_line_endings
from strop.prompt_files.prompt_file import split_location


def read_schema(
    options: Options, warn: Warn
) -> tuple[SchemaDescriptions | None, SchemaFile | None]:
    """Returns the component for `options.schema`, and its file if it has one.

    A description that the file cannot store is frozen, and reported to `warn`. A Python file is
    imported only if Strop sends the schema itself. Raises `StropError` if the schema is invalid
    or cannot be sent.
    """
    if options.schema is None:
        return None, None
    _check_schema_options(options)
    file = _find_file(options.schema)
    delivery: Delivery = "unchanged"
    if select_system(options).reads_prompt_files:
        if not file:
            raise StropError("With --command or --serve, schema must be in a file: FILE[:NAME].")
        json_schema, delivery = file.json_schema, "application"
    elif isinstance(options.schema, Mapping):
        json_schema, _ = unwrap_json_schema(dict(options.schema), "response", "schema")
    elif isinstance(options.schema, type):
        json_schema, delivery = convert_class(options.schema, "schema"), "strict"
    elif isinstance(file, PydanticFile):
        json_schema, delivery = convert_class(_import_class(file), "schema"), "strict"
    else:
        assert file
        json_schema = file.json_schema
    component = SchemaDescriptions.from_schema(json_schema, delivery)
    if isinstance(file, PydanticFile):
        sections = (replace(s, frozen=not file.is_editable(s)) for s in component.sections)
        component = replace(component, sections=tuple(sections))
        if names := [s.name.removeprefix(f"{s.role} ") for s in component.sections if s.frozen]:
            warn(
                f"These descriptions are not edited, since {file.path} has no literal of their "
                f"own and none can be added safely: {', '.join(names)}."
            )
    return component, file


def _check_schema_options(options: Options) -> None:
    system = select_system(options)
    if not isinstance(options.schema, str | type | Mapping):
        raise StropError(
            f"schema must be FILE[:NAME], a pydantic class or a dict, got {options.schema!r}."
        )
    if system.has_stages and not system.reads_prompt_files:
        raise StropError(
            "--schema does not say which call of --program it is for. Run the program with "
            "--command, so that it sends the schema itself."
        )
    if options.rubric or "response_format" in (options.student_params or {}):
        other = "rubric" if options.rubric else "response_format in --student-params"
        raise StropError(f"--schema and {other} both set the response format. Give only one.")


def _find_file(schema: object) -> SchemaFile | None:
    """A class from a notebook, or from `create_model`, has no definition in a file."""
    if isinstance(schema, str):
        return read_schema_file(*split_location(schema))
    if isinstance(schema, type):
        with contextlib.suppress(TypeError, OSError, StropError):
            file = PydanticFile.from_path(Path(inspect.getfile(schema)), schema.__name__)
            return file if file.json_schema else None
    return None


def _import_class(file: PydanticFile) -> type:
    """Runs the content of `file`. A module in `sys.modules` may predate an `apply`."""
    class_name = file.json_schema["name"]  # raises before the import if there is no such class
    path = file.path.resolve()
    packages = list(itertools.takewhile(lambda d: (d / "__init__.py").exists(), path.parents))
    root = str((packages or [path])[-1].parent)
    if root not in sys.path:
        sys.path.append(root)  # for its sibling modules
    module = ModuleType(f"{path.stem}_{file.sha256[:8]}")
    module.__file__, module.__package__ = str(path), ".".join(d.name for d in reversed(packages))
    sys.modules[module.__name__] = module  # pydantic resolves forward references there
    with wrap_user_error(f"Loading {path.name}"):
        exec(compile(normalize_line_endings(file.content), path, "exec"), vars(module))
    if not isinstance(schema_class := getattr(module, class_name, None), type):
        raise StropError(f"schema must be a class at the top of its module, got {file.location}.")
    return schema_class
