"""The directory that contains a project's records."""

import os
from pathlib import Path


def find_project_root() -> Path:
    """Return STROP_PROJECT_DIR, the enclosing Git repository, or else the working directory."""
    if configured := os.environ.get("STROP_PROJECT_DIR"):
        return Path(configured).resolve()
    directory = Path.cwd()
    return next((p for p in (directory, *directory.parents) if (p / ".git").exists()), directory)
