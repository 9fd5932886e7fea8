"""Builds patches for `git apply`."""

import difflib
import re
from pathlib import Path


def find_repository_root(path: Path) -> Path:
    """Returns the root of the git repository containing `path`, else the working directory."""
    return next((root for root in (path, *path.parents) if (root / ".git").exists()), Path.cwd())


def get_repository_path(file: Path) -> str:
    """Returns `file` relative to its repository root, or its name if it is outside."""
    root = find_repository_root(file.parent).resolve()
    return file.relative_to(root).as_posix() if file.is_relative_to(root) else file.name


def build_git_patch(name: str, before: str, after: str) -> str:
    """Returns the patch that changes the file `name` from `before` to `after`, or ""."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    old_path, new_path = (_quote_path(f"{prefix}/{name}") for prefix in "ab")
    lines = [
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(old, new, old_path, new_path)
    ]
    return "".join([f"diff --git {old_path} {new_path}\n", *lines]) if lines else ""


def _quote_path(name: str) -> str:
    escaped = "".join(
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in name.encode()
    )
    return name if escaped == name and " " not in name else f'"{escaped}"'
