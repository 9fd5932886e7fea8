"""A private copy of the checkout, made once for each run. Workspaces link only into this copy."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from strop.base.errors import StropError

SKIPPED_NAMES = frozenset(
    {
        ".git",
        ".hg",
        ".svn",
        ".strop",
        "strop-runs",
        "__pycache__",
        ".mypy_cache",
        ".pytest_cache",
        ".ruff_cache",
    }
)


@dataclass
class Snapshot:
    """The copy at `root`, and the layout of a workspace. Other paths are relative to `root`."""

    checkout: Path
    root: Path
    directories: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    link_targets: dict[str, str] = field(default_factory=dict)
    # The directories of the checkout that its virtual environments have installed as editable.
    editable_paths: list[str] = field(default_factory=list)


def is_virtual_environment(directory: Path) -> bool:
    """Whether `directory` is the root of a Python virtual environment."""
    return (directory / "pyvenv.cfg").is_file()


def is_run_directory(directory: Path) -> bool:
    """Whether `directory` contains a run of Strop, which has a copy of the targets."""
    return (directory / "run.json").is_file() and (directory / "examples.jsonl").is_file()


def create_snapshot(checkout: Path, root: Path, excluded_paths: Collection[Path]) -> Snapshot:
    """Copies `checkout`, without `excluded_paths`, to the new directory `root`.

    Raises StropError if a file cannot be copied.
    """
    snapshot = Snapshot(checkout, root)
    excluded = {str(path.resolve()) for path in excluded_paths}
    try:
        _copy_directory(snapshot, "", excluded, is_shared=False)
    except OSError as error:
        raise StropError(f"Cannot copy the repository {checkout} to {root}: {error}.") from error
    return snapshot


def _copy_directory(
    snapshot: Snapshot, directory: str, excluded: set[str], is_shared: bool
) -> None:
    (snapshot.root / directory).mkdir()
    for entry in list(os.scandir(snapshot.checkout / directory)):
        if entry.name in SKIPPED_NAMES or entry.path in excluded:
            continue
        path = os.path.join(directory, entry.name)
        destination = snapshot.root / path
        if entry.is_symlink():
            destination.symlink_to(target := _relocate_link(snapshot.checkout, entry.path))
            if not is_shared:
                snapshot.link_targets[path] = target
        elif entry.is_dir():
            if not is_shared and is_run_directory(Path(entry.path)):
                continue
            is_environment = not is_shared and is_virtual_environment(Path(entry.path))
            is_dependency = is_environment or _is_node_package(path)
            _copy_directory(snapshot, path, excluded, is_shared or is_dependency)
            if is_environment:
                _relocate_environment(snapshot, destination)
            if is_dependency and not is_shared:
                snapshot.link_targets[path] = str(destination)
            elif not is_shared:
                snapshot.directories.add(path)
        elif entry.is_file():  # sockets and named pipes are skipped
            Path(entry.path).copy(destination, preserve_metadata=True)
            if not is_shared:
                snapshot.files.add(path)


def _is_node_package(path: str) -> bool:
    """Whether `path` is an installed package.

    Packages are shared one by one, and not node_modules as a whole, so that a monorepo's links
    to its own packages resolve to the patched files of each workspace.
    """
    match path.split(os.sep):
        case [*_, "node_modules", name]:
            return not name.startswith("@") and name not in (".bin", ".cache")
        case [*_, "node_modules", scope, _]:
            return scope.startswith("@")
    return False


def _relocate_link(checkout: Path, link: str) -> str:
    """The target for a copy of `link`: relative inside `checkout`, and absolute outside it."""
    parent = os.path.dirname(link)
    direct_target = os.path.normpath(os.path.join(parent, os.readlink(link)))
    for target in (direct_target, os.path.realpath(link)):
        if Path(target).is_relative_to(checkout):
            return os.path.relpath(target, parent)
    return direct_target


def _relocate_environment(snapshot: Snapshot, environment: Path) -> None:
    """Points the scripts of the copied `environment` at the copy, and records editable installs."""
    original = snapshot.checkout / environment.relative_to(snapshot.root)
    for script in environment.glob("bin/*"):
        if script.is_symlink() or not script.is_file():
            continue
        content = script.read_bytes()
        if b"\0" not in content and bytes(original) in content:
            script.chmod(script.stat().st_mode | 0o200)
            script.write_bytes(content.replace(bytes(original), bytes(environment)))
    for path_file in environment.glob("lib/*/site-packages/*.pth"):
        for path in map(Path, path_file.read_text(errors="replace").splitlines()):
            if path.is_relative_to(snapshot.checkout) and not path.is_relative_to(original):
                snapshot.editable_paths.append(str(path.relative_to(snapshot.checkout)))
