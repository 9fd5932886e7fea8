"""What run.json records of a prompt's files, and how those files are found again."""

import contextlib
import os
import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from strop.base.errors import StropError
from strop.prompt_files.descriptions.schema_file import SchemaFile, read_schema_file
from strop.prompt_files.descriptions.tools_file import ToolsFile
from strop.prompt_files.patch import find_repository_root, get_repository_path
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.source_file import SourceFile
from strop.prompt_files.source_files import SourceFiles
from strop.schemas.run import Manifest, StoredFile
from strop.storage.trust import is_trusted, mark_run_trusted

FileKind = Literal["prompt", "tools", "schema"]
FileRecord = Mapping[str, Any]

_FILE_TYPES: dict[FileKind, Any] = {"prompt": PromptFile, "tools": ToolsFile, "schema": SchemaFile}


def create_file_records(files: SourceFiles, kind: FileKind) -> list[StoredFile]:
    """Returns a trusted record for each of `files` of `kind`, without its text."""
    return [_create_record(file) for file in files.files if isinstance(file, _FILE_TYPES[kind])]


def _create_record(file: SourceFile) -> StoredFile:
    path = file.path.parent.resolve() / file.path.name  # a symlink's own suffix names the format
    root = find_repository_root(Path.cwd()).resolve()
    record: StoredFile = {
        "path": str(path),
        "name": get_repository_path(path.resolve()),
        "relative_path": path.relative_to(root, walk_up=True).as_posix()
        if path.anchor == root.anchor
        else str(path),
        "key": file.key,
        "sha256": file.sha256,
        "nonce": secrets.token_hex(8),  # so that the trust marker covers this run alone
    }
    if isinstance(file, PromptFile):
        record["settings"] = dict(file.scored_settings)
        if file.stage:
            record.update(
                {"stage": file.stage, "syntax": file.stage_syntax, "opaque": file.is_opaque}
            )
    mark_run_trusted(record)
    return record


def list_file_records(manifest: Manifest) -> list[tuple[FileKind, StoredFile]]:
    """Returns the kind and the record of each file of `manifest`, in trust marker order."""
    records: list[tuple[FileKind, StoredFile | None]] = [("prompt", manifest["source"])]
    records += [("prompt", record) for record in manifest["other_sources"]]
    records += [("tools", manifest["tools_source"]), ("schema", manifest["schema_source"])]
    return [(kind, record) for kind, record in records if record]


def read_recorded_file(kind: FileKind, record: StoredFile, run_directory: Path) -> SourceFile:
    """Returns the file of `kind` and `record` as it is now, and runs none of its code.

    Raises `StropError` as `locate_file` does, or if the file is unreadable.
    """
    path, key = locate_file(record, run_directory), record["key"]
    if kind != "prompt":
        return read_schema_file(path, key) if kind == "schema" else ToolsFile.from_path(path, key)
    return replace(
        PromptFile.from_path(path, key, record.get("opaque", False)),
        stage=record.get("stage", ""),
        stage_syntax=record.get("syntax", ""),
        scored_settings=record.get("settings", {}),
    )


def restore_files(manifest: Manifest, run_directory: Path) -> SourceFiles:
    """Returns the unchanged files of `manifest`, and the names of the others.

    A run has its own copy of the prompt, so it can resume without them.
    """
    files, changed_names = list[SourceFile](), list[str]()
    for kind, record in list_file_records(manifest):
        file = None
        with contextlib.suppress(StropError):
            file = read_recorded_file(kind, record, run_directory)
        if isinstance(file, PromptFile):
            file = replace(file, is_syntax_explicit=bool(manifest["options"].get("template")))
        if file and file.sha256 == record["sha256"]:
            files.append(file)
        elif record["name"] not in changed_names:
            changed_names.append(record["name"])
    return SourceFiles(tuple(files), tuple(changed_names))


def locate_file(record: FileRecord, run_directory: Path) -> Path:
    """The path of the file of `record`, in the checkout that the user is in now.

    Raises `StropError` if someone else's run names a file outside that checkout.
    """
    root = find_repository_root(Path.cwd()).resolve()
    relative_path = record.get("relative_path", record["name"])
    path = Path(os.path.normpath(root / relative_path))
    if not is_trusted(record):
        target = path.resolve()
        if not target.is_relative_to(root) or ".git" in target.relative_to(root).parts:
            raise StropError(
                f"This run was made elsewhere, and names {target}, which is outside {root}."
            )
        return path
    is_in_repository = (root / ".git").exists()
    if path.exists() or (is_in_repository and not relative_path.startswith("..")):
        return path
    # The user is in no checkout that has the file, so the run directory shows which one is meant.
    candidates = (directory / relative_path for directory in run_directory.resolve().parents)
    return next(filter(Path.exists, candidates), Path(record["path"]))
