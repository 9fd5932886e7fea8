"""The workspaces of one run, and the removal of those that a killed run left."""

import asyncio
import contextlib
import itertools
import uuid
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from pathlib import Path

lazy import filelock
lazy import platformdirs

from strop.applications.snapshot import Snapshot, create_snapshot
from strop.applications.workspace import Workspace, remove_tree
from strop.base.errors import StropError


class WorkspacePool:
    """Lends workspaces. It contains as many as were in use at the same time."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._idle_workspaces: list[Workspace] = []
        self._indexes = itertools.count()

    @contextlib.asynccontextmanager
    async def acquire_workspace(self, replacements: Mapping[str, str]) -> AsyncIterator[Workspace]:
        """Yields an exclusive workspace that equals the snapshot, but for `replacements`.

        `replacements` maps a path relative to the checkout to the file's exact text. Raises
        StropError if a path is not one of the repository's own files.
        """
        if self._idle_workspaces:
            workspace = self._idle_workspaces.pop()
        else:
            path = self._snapshot.root.with_name(f"workspace-{next(self._indexes)}")
            workspace = Workspace(self._snapshot, path)
        reset = asyncio.create_task(asyncio.to_thread(workspace.reset_files, replacements))
        try:
            await asyncio.shield(reset)
            yield workspace
        finally:
            await asyncio.wait([reset])  # a cancellation does not stop the thread
            self._idle_workspaces.append(workspace)


@contextlib.contextmanager
def open_workspace_pool(
    checkout: Path, *, excluded_paths: Collection[Path] = (), cache_directory: Path | None = None
) -> Iterator[WorkspacePool]:
    """Yields a pool of copies of `checkout` without `excluded_paths`, and deletes them on exit.

    The copies are in `cache_directory`, by default in the user's cache. Raises StropError if that
    is inside `checkout`, or if a file cannot be copied.
    """
    checkout = checkout.resolve()
    parent = (cache_directory or platformdirs.user_cache_path("strop") / "workspaces").resolve()
    if parent.is_relative_to(checkout):
        raise StropError(
            f"Cannot copy {checkout}: it contains the directory for its copies, {parent}. "
            "Run Strop in the application's own directory."
        )
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_pools(parent)
    directory = parent / f"pool-{uuid.uuid4().hex}"
    with filelock.FileLock(directory.with_suffix(".lock"), thread_local=False):
        directory.mkdir(mode=0o700)  # it contains files such as .env
        try:
            yield WorkspacePool(create_snapshot(checkout, directory / "snapshot", excluded_paths))
        finally:
            _remove_pool(directory)


def _remove_abandoned_pools(parent: Path) -> None:
    """Deletes each pool whose lock is free. A pool is locked before its directory is created."""
    for directory in list(parent.glob("pool-*/")):
        lock = filelock.FileLock(directory.with_suffix(".lock"), blocking=False)
        with contextlib.suppress(filelock.Timeout, FileNotFoundError), lock:
            _remove_pool(directory)


def _remove_pool(directory: Path) -> None:
    remove_tree(directory)
    directory.with_suffix(".lock").unlink(missing_ok=True)
