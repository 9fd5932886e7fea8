"""Writes a run's prompt, components and settings to their files: as a patch, or in place."""

import contextlib
from collections.abc import Sequence
from typing import Any

from strop.base.errors import StropError
from strop.base.files import is_read_only, replace_content
from strop.candidates.prompt import Prompt
from strop.datasets.table import Warn
from strop.prompt_files.source_file import SourceFile
from strop.prompt_files.source_files import (
    FileChange,
    SourceFiles,
    build_changed_file_error,
    compute_change,
)
from strop.schemas.run import StoredFile
from strop.storage.file_records import (
    list_file_records,
    locate_file,
    read_recorded_file,
    restore_files,
)
from strop.storage.run_directory import RunDirectory
from strop.storage.trust import is_trusted, mark_run_trusted
from strop.workflows.outputs.result import Result


def write_patch(run_directory: RunDirectory, result: Result, warn: Warn) -> None:
    """Writes the prompt.patch of `result` into `run_directory`. It is empty if the original ships.

    If one of the run's files has changed, `warn` is called instead.
    """
    manifest = run_directory.read_manifest()
    if not (records := [record for _, record in list_file_records(manifest)]):
        return
    files, changes = restore_files(manifest, run_directory.path), None
    if not files.changed_names:
        with contextlib.suppress(StropError):
            has_changes = result.shipped == "candidate" or _has_unapplied_baseline(run_directory)
            changes = files.compute_changes(result.prompt) if has_changes else []
    if changes is None:
        (run_directory.path / "prompt.patch").unlink(missing_ok=True)
        names = " or ".join(files.changed_names or dict.fromkeys(r["name"] for r in records))
        warn(f"{names} is not the file that this run began with, so there is no patch.")
        return
    run_directory.write_text("prompt.patch", _format_patch(changes))


def mark_result_trusted(run_directory: RunDirectory, result: Result) -> None:
    """Lets the run in `run_directory` apply any prompt of `result`, if this user started it."""
    records = [record for _, record in list_file_records(run_directory.read_manifest())]
    if records and all(map(is_trusted, records)):
        for prompt in (result.prompt, result.original, result.candidate):
            mark_run_trusted([*records, prompt.id])


def apply_run(run_directory: RunDirectory, trust: bool) -> dict[str, Any]:
    """Writes the result of the run in `run_directory` into its files, and returns what changed.

    `trust` allows a run that was made elsewhere. Raises `StropError`, and writes nothing, if the
    run is unfinished or untrusted, or a file has changed or cannot be written.
    """
    entries = list_file_records(run_directory.read_manifest())
    records, result = [record for _, record in entries], run_directory.read_last_result()
    if not records:
        raise StropError(
            f"This run began with no prompt file. Use {run_directory.path / 'prompt.json'}."
        )
    if run_directory.is_running():
        raise StropError(f"{run_directory.path} is still running. Apply it when it has finished.")
    if not result:
        raise StropError(
            f"This run has not finished. Resume it with: strop resume {run_directory.path}"
        )
    shipped = Prompt.from_json(result["prompt"])
    all_changes, is_applied = list[FileChange](), False
    if result["shipped"] == "candidate" or _has_unapplied_baseline(run_directory):
        files = SourceFiles(tuple(read_recorded_file(*e, run_directory.path) for e in entries))
        is_applied = _check_modified_files(files.files, records, shipped)
        _require_prompt_file(files, shipped, Prompt.from_json(result["original"]), run_directory)
        all_changes = files.compute_changes(shipped)
    changes = [change for change in all_changes if change.after != change.before]
    paths = [str(change.path) for change in changes]
    if changes and not (trust or is_trusted([*records, shipped.id])):
        raise StropError(
            f"This run was made elsewhere, and would write {' and '.join(paths)}:\n\n"
            f"{_format_patch(changes)}\n"
            "If that is the file and the change that you expect, pass --trust."
        )
    _write_changes(changes)
    return {
        "file": paths[0] if paths else str(locate_file(records[0], run_directory.path)),
        "files": paths,
        "changed": bool(changes),
        "already_applied": is_applied and not changes,
        "patch": _format_patch(changes),
        "unwritten_settings": {
            name: value
            for change in all_changes
            for name, value in change.unwritten_settings.items()
        },
    }


def _has_unapplied_baseline(run_directory: RunDirectory) -> bool:
    """Whether the run's original is an earlier run's prompt, which its files do not contain yet."""
    lineage = run_directory.read_manifest()["lineage"]
    return bool(lineage and not lineage["is_applied"])


def _check_modified_files(
    files: Sequence[SourceFile], records: Sequence[StoredFile], shipped: Prompt
) -> bool:
    """Returns whether one of `files` differs from its record. It must then contain `shipped`."""
    modified_files = [f for f, r in zip(files, records, strict=True) if f.sha256 != r["sha256"]]
    for file in modified_files:
        with contextlib.suppress(StropError):
            if compute_change([file], shipped).after == file.content:
                continue
        raise build_changed_file_error(file.path)
    return bool(modified_files)


def _require_prompt_file(
    files: SourceFiles, shipped: Prompt, original: Prompt, run_directory: RunDirectory
) -> None:
    """The new descriptions were tested with the new messages, so they must not ship alone."""
    if not files.prompt_files and shipped.source_messages != original.source_messages:
        raise StropError(
            "This run changed the prompt as well as the descriptions, and began with no prompt "
            f"file. Take both from {run_directory.path / 'prompt.json'}."
        )


def _write_changes(changes: Sequence[FileChange]) -> None:
    """Writes all of `changes`, or restores those that it has written and raises."""
    for path in (change.path for change in changes if is_read_only(change.path)):
        raise StropError(f"{path} is read-only. Make it writable, and apply the run again.")
    with contextlib.ExitStack() as rollback:
        for change in changes:
            replace_content(change.path, change.after.encode())
            rollback.callback(replace_content, change.path, change.before.encode())
        rollback.pop_all()


def _format_patch(changes: Sequence[FileChange]) -> str:
    return "".join(change.format_patch() for change in changes)
