"""A temporary project for each benchmark run, so that runs share no holdout ledger."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch


@contextlib.contextmanager
def create_temporary_project() -> Iterator[Path]:
    """Yield an empty directory, which is STROP_PROJECT_DIR until the context exits."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, STROP_PROJECT_DIR=directory),
    ):
        yield Path(directory)
