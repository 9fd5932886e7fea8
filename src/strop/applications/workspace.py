"""A real copy of a snapshot, which is reset and patched for each use."""

import glob
import os
import re
import shutil
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from strop.applications.snapshot import Snapshot
from strop.base.errors import StropError

Signature = tuple[int, int, int, int, int]  # changes whenever a file or its metadata changes


@dataclass(frozen=True)
class WorkspaceLayout:
    """The paths that a process in a workspace needs. It is small enough to send to a worker."""

    path: Path
    checkout: Path
    editable_paths: Sequence[str]

    @property
    def bytecode_directory(self) -> Path:
        return self.path.parent / "bytecode"

    def build_environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """The variables of `base`, with each path into the checkout moved into this workspace."""
        checkout_path = re.compile(rf"(?<![^:=\s]){re.escape(str(self.checkout))}(?![^/:])")
        environment = {
            name: checkout_path.sub(lambda _: str(self.path), value) for name, value in base.items()
        }
        import_paths = [
            *filter(None, [environment.get("PYTHONPATH")]),
            *(str(self.path / path) for path in self.editable_paths),
        ]
        return environment | {
            "PWD": str(self.path),
            "PYTHONPATH": os.pathsep.join(import_paths),
            "PYTHONPYCACHEPREFIX": str(self.bytecode_directory),
            "GIT_CEILING_DIRECTORIES": str(self.path.parent),
            "UV_NO_SYNC": "1",  # `uv run` would reinstall the project in the shared environment
        }

    def relativize_paths(self, text: str) -> str:
        """Returns `text` without the paths of this workspace and its pool, which vary by run."""
        text = text.replace(f"{self.path}/", "").replace(str(self.path), ".")
        return text.replace(f"{self.path.parent}/", "")


class Workspace:
    """A working directory at `path`, with the files of `snapshot` and links to its dependencies."""

    def __init__(self, snapshot: Snapshot, path: Path) -> None:
        self.path = path
        self._snapshot = snapshot
        self.layout = WorkspaceLayout(path, snapshot.checkout, snapshot.editable_paths)
        self._signatures: dict[str, Signature] = {}

    def reset_files(self, replacements: Mapping[str, str]) -> None:
        """Undoes every change since the last reset, and writes `replacements`.

        `replacements` maps a path relative to the checkout to the file's exact text. Raises
        StropError if a path is not one of the repository's own files.
        """
        if self.path.is_symlink():
            self.path.unlink()
        self.path.mkdir(exist_ok=True)
        unchanged = self._remove_changed_entries()
        for path in sorted(self._snapshot.directories - unchanged):
            (self.path / path).mkdir()
        for path in self._snapshot.files - unchanged:
            (self._snapshot.root / path).copy(self.path / path, preserve_metadata=True)
            self._record_signature(path)
        for path in self._snapshot.link_targets.keys() - unchanged:
            (self.path / path).symlink_to(self._snapshot.link_targets[path])
            self._record_signature(path)
        for path, text in replacements.items():
            self._replace_file(path, text)

    def _remove_changed_entries(self) -> set[str]:
        """Deletes each entry that differs from the snapshot, and returns the remaining paths."""
        unchanged, prefixes = set[str](), [""]
        while prefixes:
            prefix = prefixes.pop()
            grant_directory_access(directory := f"{self.path}/{prefix}")
            for entry in list(os.scandir(directory)):
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if path in self._snapshot.directories:
                        unchanged.add(path)
                        prefixes.append(f"{path}/")
                    else:
                        remove_tree(Path(entry.path))
                elif self._signatures.get(path) == _get_signature(
                    entry.stat(follow_symlinks=False)
                ):
                    unchanged.add(path)
                else:
                    os.unlink(entry.path)
                    self._remove_bytecode(Path(entry.path))
        return unchanged

    def _record_signature(self, path: str) -> None:
        self._signatures[path] = _get_signature(os.lstat(f"{self.path}/{path}"))

    def _replace_file(self, path: str, text: str) -> None:
        file = (self.path / path).resolve()
        if (relative_path := os.path.relpath(file, self.path)) not in self._snapshot.files:
            raise StropError(
                f"Cannot replace {path}: it must be a file inside {self._snapshot.checkout}, "
                "and not in an installed dependency."
            )
        self._signatures.pop(relative_path, None)
        mode = file.stat().st_mode
        file.unlink()  # it may be read-only
        file.write_bytes(text.encode())
        file.chmod(mode)
        self._remove_bytecode(file)

    def _remove_bytecode(self, file: Path) -> None:
        """Python reuses bytecode for a source of the same size that changed in the same second."""
        if file.suffix == ".py":
            directory = self.layout.bytecode_directory / file.parent.relative_to(file.anchor)
            for bytecode in directory.glob(f"{glob.escape(file.stem)}.*.pyc"):
                bytecode.unlink()


def _get_signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def grant_directory_access(directory: str) -> None:
    """Lets the owner list and change `directory`, which an application may have made read-only."""
    if (mode := os.lstat(directory).st_mode) & stat.S_IRWXU != stat.S_IRWXU and stat.S_ISDIR(mode):
        os.chmod(directory, mode | stat.S_IRWXU)


def remove_tree(root: Path) -> None:
    """Deletes the directory `root`, with any read-only directories in it. Follows no link."""
    grant_directory_access(str(root))
    for parent, names, _ in os.walk(root):
        for name in names:
            grant_directory_access(os.path.join(parent, name))
    shutil.rmtree(root)
