"""Finds the project's run directories. `.strop/runs.jsonl` lists those that --out put anywhere."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from strop.tasks.project import find_project_root

# Runs that are in no index: those of earlier releases, and those copied from another project.
_PATTERNS = ("*/run.json", "*/*/run.json")
_COMPANION_FILES = ("replies.sqlite", "examples.jsonl")  # other tools write a run.json too


def register_run(path: Path) -> None:
    """Adds the run directory `path` to the index, whose directory must exist."""
    root, path = find_project_root().resolve(), path.resolve()
    entry = path.relative_to(root) if path.is_relative_to(root) else path
    with _get_index_path().open("a", encoding="utf-8") as file:
        file.write(json.dumps(str(entry)) + "\n")


def find_run_paths() -> set[Path]:
    """Returns the resolved path of each existing run directory of the project."""
    root, paths = find_project_root(), set(_read_index())
    for directory in [root, Path.cwd()] if root in Path.cwd().parents else [root]:
        paths.update(directory.glob("strop-runs/*/"))
        paths.update(path.parent for pattern in _PATTERNS for path in directory.glob(pattern))
    return {
        path.resolve() for path in paths if any((path / name).exists() for name in _COMPANION_FILES)
    }


def _read_index() -> Iterator[Path]:
    root = find_project_root()
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for line in _get_index_path().read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError):  # a kill can truncate a line
                yield root / json.loads(line)


def _get_index_path() -> Path:
    return find_project_root() / ".strop" / "runs.jsonl"
