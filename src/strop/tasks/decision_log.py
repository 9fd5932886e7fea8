"""A reviewer's decisions, as an append-only JSON Lines file beside the data."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.base.files import wrap_read_errors
from strop.base.text import compute_hash
from strop.chat.messages import format_cell
from strop.datasets.columns import Columns
from strop.datasets.table import Warn, format_row_numbers, normalize_column_name
from strop.tasks.project import find_project_root

LOG_SUFFIX = ".decisions.jsonl"
BOTH, NEITHER = "both", "neither"


@dataclass(frozen=True, kw_only=True)
class ReviewDecision:
    """One line of a log, whose keys are these fields. It contains none of the row's inputs."""

    row: str  # the result of `compute_row_key`
    question: str  # a hash of `row` and of the two outputs, in either order
    choice: str  # a hash of the chosen output, BOTH or NEITHER; empty in an undo
    label: str = ""  # the target that the choice implies
    replaces: str = ""  # the row's human label at the time
    undoes: str = ""  # the `id` of a decision
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    time: float = field(default_factory=time.time)

    def create_undo_record(self) -> ReviewDecision:
        """Returns the record that withdraws this decision."""
        return ReviewDecision(row=self.row, question=self.question, choice="", undoes=self.id)


_FIELD_TYPES = {entry.name: entry.type for entry in fields(ReviewDecision)}


def compute_row_key(row: Mapping[str, Any], columns: Columns) -> str:
    """Returns a hash of the inputs of `row` and the target's name in `columns`.

    Logs store it, so it must never change. It ignores whitespace and the order of the columns.
    """
    cells = sorted(
        (normalize_column_name(name), " ".join(format_cell(row[name]).split()))
        for name in columns.inputs
    )
    return compute_hash([normalize_column_name(columns.target or ""), cells])[:24]


def get_log_path(data_path: Path) -> Path:
    """Returns the path of the log beside the file `data_path`."""
    return data_path.with_name(data_path.name + LOG_SUFFIX)


def get_project_log_path() -> Path:
    """Returns the path of the log for data that has no file, or whose directory is read-only."""
    return find_project_root() / f"strop{LOG_SUFFIX}"


def read_decisions(data_paths: Iterable[Path], warn: Warn) -> list[ReviewDecision]:
    """Returns the decisions on the files `data_paths` and the project's, oldest first.

    Undone decisions are excluded. Calls `warn` for invalid lines. Raises `StropError` if a log is
    unreadable.
    """
    paths = dict.fromkeys([*map(get_log_path, data_paths), get_project_log_path()])
    decisions = {entry.id: entry for path in paths for entry in _read_log(path, warn)}.values()
    undone_ids = {decision.undoes for decision in decisions}
    active = (entry for entry in decisions if entry.choice and entry.id not in undone_ids)
    return sorted(active, key=lambda decision: decision.time)


def append_decisions(path: Path, decisions: Sequence[ReviewDecision]) -> None:
    """Appends `decisions` to the log `path`, and syncs it to disk.

    They are one write in append mode, so concurrent reviewers need no lock. Raises `StropError` if
    the write fails.
    """
    content = "".join(json.dumps(asdict(decision)) + "\n" for decision in decisions).encode()
    try:
        with path.open("a+b") as file:
            if size := file.seek(0, os.SEEK_END):
                file.seek(size - 1)
                content = content if file.read(1) == b"\n" else b"\n" + content  # a torn line
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StropError(f"Cannot save the decision in {path}: {error.strerror}.") from error


def _read_log(path: Path, warn: Warn) -> Iterator[ReviewDecision]:
    if not path.exists():
        return
    with wrap_read_errors(path):
        lines = path.read_bytes().splitlines()
    invalid_line_numbers = []
    for line_number, line in enumerate(lines, 1):
        if decision := _parse_decision(line):
            yield decision
        elif line.strip():
            invalid_line_numbers.append(line_number)
    if invalid_line_numbers:
        warn(f"{path}: skipped {format_row_numbers(invalid_line_numbers)} with no valid decision.")


def _parse_decision(line: bytes) -> ReviewDecision | None:
    try:
        record = json.loads(line)
        values = {name: record[name] for name in _FIELD_TYPES}
    except ValueError, KeyError, TypeError:
        return None
    is_valid = all(type(value) is _FIELD_TYPES[name] for name, value in values.items())
    return ReviewDecision(**values) if is_valid else None
