"""Trust markers, which only this user's runs create. A run without one is foreign or modified."""

import contextlib
from pathlib import Path

import platformdirs

from strop.base.text import compute_hash


def mark_run_trusted(record: object) -> None:
    """Creates the marker of the JSON value `record`, if the state directory is writable."""
    with contextlib.suppress(OSError):  # without the marker, the user is asked for --trust
        path = _get_marker_path(record)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def is_trusted(record: object) -> bool:
    """Whether this user has a marker for the JSON value `record`."""
    return _get_marker_path(record).exists()


def _get_marker_path(record: object) -> Path:
    return Path(platformdirs.user_state_dir("strop")) / "trusted" / compute_hash(record)
