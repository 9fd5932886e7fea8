"""Reads and writes the user's files, with errors that name the cause."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from strop.base.errors import StropError


@contextlib.contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Raises a failure to open `path`, or to decode it as UTF-8, as a `StropError`."""
    try:
        yield
    except OSError as error:
        raise StropError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise StropError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    """Returns the UTF-8 text at `path`, without a BOM. Raises `StropError` if it is unreadable."""
    with wrap_read_errors(path):
        return path.read_text(encoding="utf-8-sig")


def is_read_only(path: Path) -> bool:
    """Returns whether the file at `path` is write-protected. The mode applies to root too."""
    write_bits = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return not (path.stat().st_mode & write_bits and os.access(path, os.W_OK))


def replace_content(path: Path, content: bytes) -> None:
    """Replaces the `content` of the existing file at `path`, and keeps its mode and its links.

    The write is atomic unless the file has a hard link, which a rename would break. Raises
    `StropError` if it fails.
    """
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        temporary_path.write_bytes(content)  # a full disk fails here, before the file is touched
        if path.stat().st_nlink > 1:
            shutil.copyfile(temporary_path, path)
        else:
            shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
    except OSError as error:
        raise StropError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def check_not_lfs_pointer(name: str, content: bytes) -> None:
    """Raises `StropError` if `content`, from the file `name`, is a Git LFS pointer."""
    if content.startswith(b"version https://git-lfs."):
        raise StropError(f"{name} is a Git LFS pointer. Fetch the file with: git lfs pull")
