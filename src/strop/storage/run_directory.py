"""The run directory. A resume rebuilds the events from its stored responses."""

import contextlib
import json
import secrets
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from strop.base.errors import StropError
from strop.base.events import Event, Json, Listener
from strop.base.options import FilePath
from strop.datasets.examples import Example
from strop.datasets.splits import Splits
from strop.datasets.table import Row
from strop.schemas.migrations import migrate_events, migrate_manifest
from strop.schemas.run import RUN_FORMAT, Manifest, StoredExample
from strop.schemas.validation import validate_stored_record

GITIGNORE = "# Written by Strop: a run directory contains a copy of the data.\n*\n"
LOCK_TIMEOUT_SECONDS = 0.2  # `is_running` in another process holds the lock briefly
_STARTING_FILES = {
    "run.lock",
    ".gitignore.partial",
    "examples.jsonl",
    "examples.jsonl.partial",
    "run.json.partial",
}


class RunDirectory:
    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        self.response_store_path = self.path / "replies.sqlite"

    @classmethod
    def create_directory(cls, out: FilePath | None) -> RunDirectory:
        """Returns the directory `out`, or a new one under strop-runs/. Nothing is written yet."""
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        return cls(out or Path("strop-runs") / name)

    @contextlib.contextmanager
    def acquire_lock(self, fresh: bool) -> Iterator[None]:
        """Locks the directory for this process, and excludes it from git.

        Raises `StropError` if another process holds the lock, or if `fresh` is true and the
        directory has other contents. An existing `.gitignore` of a resumed run is kept.
        """
        check = self._check_directory_unused if fresh else self.read_manifest
        check()  # before the lock leaves a file behind, and again once it is held
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / "run.lock", thread_local=False)
        try:
            lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
        except filelock.Timeout:
            raise StropError(f"Another process is running {self.path}.") from None
        try:
            check()
            if not (self.path / ".gitignore").exists():
                self.write_text(".gitignore", GITIGNORE)
            yield
        finally:
            lock.release()

    def is_running(self) -> bool:
        """Whether a process holds the run's lock."""
        if not (lock_path := self.path / "run.lock").exists():
            return False
        try:
            with filelock.FileLock(lock_path, blocking=False):
                return False
        except filelock.Timeout:
            return True

    def read_manifest(self) -> Manifest:
        """Returns run.json, migrated. Raises `StropError` if it is absent, newer or damaged."""
        path, manifest = self.path / "run.json", self.read_json("run.json")
        if not isinstance(manifest, dict) or "format" not in manifest:
            raise StropError(f"{self.path} is not a run directory: it has no run.json.")
        if manifest["format"] not in range(1, RUN_FORMAT + 1):
            raise StropError(f"{self.path} was written by a newer Strop. Upgrade to open it.")
        try:
            migrated = migrate_manifest(manifest, self.path.resolve().name)
        except (KeyError, TypeError) as error:
            raise StropError(f"{path} is damaged: {error!r}.") from error
        return validate_stored_record(Manifest, migrated, path)

    def save_manifest(self, manifest: Mapping[str, Any]) -> None:
        """Writes `manifest` as run.json, in the current format."""
        self.write_json("run.json", {**manifest, "format": RUN_FORMAT})

    def read_json(self, name: str) -> Any:
        """Returns the value in the file `name`, or None. Raises `StropError` for invalid JSON."""
        try:
            return json.loads((self.path / name).read_bytes())
        except FileNotFoundError, NotADirectoryError:
            return None
        except ValueError as error:
            raise StropError(f"{self.path / name} is damaged: {error}.") from error

    def write_json(self, name: str, value: object) -> None:
        """Writes `value` to the file `name` atomically."""
        self.write_text(name, json.dumps(value, indent=1) + "\n")

    def write_text(self, name: str, text: str) -> None:
        """Writes `text` to the file `name` atomically."""
        partial_path = self.path / f"{name}.partial"
        partial_path.write_text(text, encoding="utf-8", errors="replace", newline="")
        partial_path.replace(self.path / name)

    def save_splits(self, splits: Splits) -> None:
        """Writes the examples of `splits` as examples.jsonl."""
        lines = (
            json.dumps(_serialize_example(name, example)) + "\n"
            for name, examples in vars(splits).items()
            for example in examples
        )
        self.write_text("examples.jsonl", "".join(lines))

    def read_splits(self) -> Splits:
        """Returns the splits in examples.jsonl. Raises `StropError` if it is damaged."""
        splits, path = Splits([], [], []), self.path / "examples.jsonl"
        for line in self._read_json_lines(path.name):
            stored = validate_stored_record(StoredExample, line, path)
            vars(splits)[stored["split"]].append(_deserialize_example(stored))
        return splits

    def read_events(self) -> list[Json]:
        """Returns the events in events.jsonl, migrated."""
        return list(migrate_events(self._read_json_lines("events.jsonl")))

    def read_last_result(self) -> Json | None:
        """Returns the last `result` event, or None if no segment has finished."""
        return next(
            (event for event in reversed(self.read_events()) if event["kind"] == "result"), None
        )

    def get_events_size(self) -> int:
        """Returns the size of events.jsonl in bytes."""
        return (self.path / "events.jsonl").stat().st_size

    @contextlib.contextmanager
    def record_events(self, keep_bytes: int) -> Iterator[Listener]:
        """Yields a listener that appends events after the `keep_bytes` of earlier segments."""
        with (self.path / "events.jsonl").open("ab", buffering=0) as file:
            file.truncate(keep_bytes)

            def append_event(event: Event) -> None:
                if event["kind"] != "progress":
                    file.write(json.dumps(event).encode() + b"\n")

            yield append_event

    def delete_directory(self) -> None:
        """Removes a run that failed before its first response, so that --out can be reused."""
        for pattern in (
            "run.json",
            "examples.jsonl",
            "events.jsonl",
            "replies.sqlite*",
            "run.lock",
            ".gitignore",
        ):
            for file in self.path.glob(pattern):
                file.unlink()
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def _check_directory_unused(self) -> None:
        if not self.path.exists() or (
            self.path.is_dir() and all(map(_is_initial_file, self.path.iterdir()))
        ):
            return
        advice = "Choose another --out."
        if (self.path / "run.json").exists():
            advice += (
                " That run is still running."
                if self.is_running()
                else f" To resume that run: strop resume {self.path}"
            )
        raise StropError(f"{self.path} is in use, and no run overwrites another. {advice}")

    def _read_json_lines(self, name: str) -> Iterator[dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError), (self.path / name).open("rb") as file:
            try:
                yield from (json.loads(line) for line in file if line.endswith(b"\n"))
            except ValueError as error:
                raise StropError(f"{self.path / name} is damaged: {error}.") from error


def _serialize_example(split: Any, example: Example) -> StoredExample:
    return {
        "split": split,
        "id": example.id,
        "number": example.number,
        "row": example.row,
        "target": example.target,
        "text": example.text,
        "group": example.group,
    }


def _deserialize_example(stored: StoredExample) -> Example:
    row = Row(stored["row"])
    return Example(
        stored["id"], stored["number"], row, stored["target"], stored["text"], stored["group"]
    )


def _is_initial_file(path: Path) -> bool:
    """Whether a run that was killed before it saved run.json can have left the file at `path`."""
    if path.name == ".gitignore":
        return path.read_bytes() == GITIGNORE.encode()
    return path.name in _STARTING_FILES
