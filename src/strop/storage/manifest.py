"""A task as run.json, and back. Reading one runs no code and sends no key unless it is trusted."""

import hashlib
import reprlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.datasets.columns import Columns
from strop.models.roles import HEADER_OPTIONS, KEY_OPTIONS, RESUME_OPTIONS, URL_OPTIONS
from strop.schemas.run import RUN_FORMAT, Manifest, Segment, StoredColumns
from strop.storage.file_records import create_file_records, restore_files
from strop.storage.run_directory import RunDirectory
from strop.storage.trust import is_trusted, mark_run_trusted
from strop.tasks.judges.file import parse_judge
from strop.tasks.options_loader import CODE_OPTIONS, is_code_reference, load_options, resolve_paths
from strop.tasks.prompts.builder import normalize_params
from strop.tasks.task import Task

_UNSTORED_OPTIONS = (
    "prompt",
    "prompt_file",
    "user_prompt_file",
    "tools",
    "schema",
    "on_event",
    "count",
    "examples",
    "out",
    "report",
    "rows",
    *HEADER_OPTIONS,
)
_DATA_OPTIONS = ("data", "val", "test")
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
# Released trust markers hash these prefixes, so their spelling is part of a stored format.
_CODE_PREFIX, _SERVER_PREFIX, _VARIABLE_PREFIX = "the code", "the server", "the variable"


def build_manifest(task: Task, segments: Sequence[Segment], warnings: Sequence[str]) -> Manifest:
    """Returns the manifest of a new run of `task`, and marks what the run uses as trusted."""
    names = (field.name for field in fields(Options) if field.name not in _UNSTORED_OPTIONS)
    values = resolve_paths({name: getattr(task.options, name) for name in names}, Path.cwd())
    data_paths = [path for name in _DATA_OPTIONS if isinstance(path := values.pop(name), str)]
    values["rubric"] = task.rubric and task.rubric.to_json()
    object_options = [name for name, value in values.items() if _contains_object(value)]
    options = {name: value for name, value in values.items() if name not in object_options}
    mark_run_trusted(_list_privileges(options))
    prompt_records = create_file_records(task.files, "prompt")
    return {
        "format": RUN_FORMAT,
        "id": secrets.token_hex(8),
        "options": options,
        "functions": [name for name in object_options if name != "executor"],
        "headers": {name: list(getattr(task.options, name) or ()) for name in HEADER_OPTIONS},
        "files": {path: _hash_file(Path(path)) for path in data_paths},
        "columns": _serialize_columns(task.columns),
        "prompt": task.prompts[0].to_json(),
        "source": next(iter(prompt_records), None),
        "other_sources": prompt_records[1:],
        "tools_source": next(iter(create_file_records(task.files, "tools")), None),
        "schema_source": next(iter(create_file_records(task.files, "schema")), None),
        "default_temperature": task.default_temperature,
        "judge": dict(task.judge.file) if task.judge else None,
        "warnings": warnings,
        "legs": list(segments),
        "lineage": task.lineage,
    }


def restore_task(directory: RunDirectory, overrides: Mapping[str, Any], trust: bool) -> Task:
    """Returns the task of the run in `directory`, with the options in `overrides`.

    Raises `StropError` if `overrides` is incomplete or changes a fixed option, if a data file has
    changed, or if a foreign run uses code, a server or a key variable and `trust` is false.
    """
    manifest, overrides = directory.read_manifest(), dict(overrides)
    for name in overrides.keys() & {"student_params", "current_params"}:
        overrides[name] = normalize_params(name, overrides[name])
    _check_overrides(manifest, overrides)
    privileges = _list_privileges(manifest["options"])
    if privileges and not (trust or is_trusted(privileges)):
        raise StropError(
            f"This run was made elsewhere, and resuming it would use {', '.join(privileges)}. "
            "If you trust that, pass --trust."
        )
    for path, sha256 in manifest["files"].items():
        if Path(path).is_file() and _hash_file(Path(path)) != sha256:
            raise StropError(
                f"{path} has changed since this run began. Restore it, or move it away to resume "
                "with the run's own copy, or start a new run: the cache keeps the paid responses."
            )
    options = load_options({**manifest["options"], **overrides, "data": []})
    task = Task(
        options,
        [Prompt.from_json(manifest["prompt"])],
        deserialize_columns(manifest["columns"]),
        directory.read_splits(),
        restore_files(manifest, directory.path),
        parse_judge(manifest["judge"]) if manifest["judge"] else None,
        default_temperature=manifest["default_temperature"],
        lineage=manifest["lineage"],
    )
    task.check_rendering()
    return task


def deserialize_columns(stored: StoredColumns) -> Columns:
    """Returns the `columns` of a manifest, `stored`, as `Columns`."""
    inputs, references = tuple(stored["inputs"]), tuple(stored["references"])
    return Columns(inputs, stored["target"], stored["group"], references, stored["feedback"])


def _serialize_columns(columns: Columns) -> StoredColumns:
    return {
        "inputs": columns.inputs,
        "target": columns.target,
        "group": columns.group,
        "references": columns.references,
        "feedback": columns.feedback,
    }


def _check_overrides(manifest: Manifest, overrides: Mapping[str, Any]) -> None:
    if missing := [name for name in manifest["functions"] if name not in overrides]:
        raise StropError(
            f"This run was given Python objects, which run.json cannot store. "
            f"Call strop.resume(run, {', '.join(f'{name}=...' for name in missing)})."
        )
    for name, headers in manifest["headers"].items():
        if headers and name not in overrides:
            raise StropError(
                f"This run sent headers ({', '.join(headers)}), whose values are never stored. "
                f"Give them again with --{name.replace('_', '-')}."
            )
    for name in sorted(overrides.keys() - {*RESUME_OPTIONS, *manifest["functions"]}):
        if overrides[name] != (stored := manifest["options"].get(name)):
            raise StropError(
                f"Cannot resume with {name}={reprlib.repr(overrides[name])}: run.json has "
                f"{name}={reprlib.repr(stored)}. Start a new run to change it."
            )


def _contains_object(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_contains_object, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, str | int | float | None)


def _list_privileges(options: Mapping[str, Any]) -> list[str]:
    """The code and commands that a run with `options` executes, its servers and key variables."""
    values = [options.get(name) for name in CODE_OPTIONS]
    slices = options.get("slice") or []
    values += slices.values() if isinstance(slices, Mapping) else [*slices, slices]
    commands = filter(None, map(options.get, ("command", "serve", "check")))
    urls = [str(url) for name in URL_OPTIONS if (url := options.get(name))]
    return [
        *(f"{_CODE_PREFIX} {value}" for value in values if is_code_reference(value)),
        *(f"{_SERVER_PREFIX} {u}" for u in urls if urlsplit(u).hostname not in _LOOPBACK_HOSTS),
        *(f"{_VARIABLE_PREFIX} {options[name]}" for name in KEY_OPTIONS if options.get(name)),
        *(f"the command `{command}` in {options.get('directory')}" for command in commands),
        *([f"the address {options['proxy_host']}"] if options.get("proxy_host") else []),
    ]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
