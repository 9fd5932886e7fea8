"""The interface of a file that contains editable text of a prompt."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from strop.base import limits
from strop.base.errors import StropError
from strop.base.files import check_not_lfs_pointer, wrap_read_errors
from strop.candidates.prompt import Prompt


@dataclass(frozen=True)
class SourceFile(ABC):
    path: Path
    key: str  # the NAME of FILE:NAME
    content: str  # with its line endings and byte order mark

    @classmethod
    def from_path(cls, path: Path, key: str = "") -> Self:
        """Returns the file `path`, with its text at `key`. Raises `StropError` if unreadable."""
        return cls(path, key, read_file_content(path))

    @property
    def location(self) -> str:
        """FILE, or FILE:NAME."""
        return f"{self.path}:{self.key}" if self.key else str(self.path)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content.encode()).hexdigest()

    def replace_content(self, content: str) -> Self:
        """Returns a copy with `content`."""
        return replace(self, content=content)

    @abstractmethod
    def render_content(self, prompt: Prompt) -> str | None:
        """Returns the content with its part of `prompt`, or None if it cannot represent that."""

    def find_rejection_reason(self, prompt: Prompt) -> str | None:
        """Returns the reason that the application would not send `prompt`, or None."""
        return f"{self.path.name} cannot hold it" if self.render_content(prompt) is None else None


def read_file_content(path: Path) -> str:
    """Returns the text of `path` with its line endings and byte order mark.

    Raises `StropError` if it is unreadable, too large or a Git LFS pointer.
    """
    with wrap_read_errors(path), path.open("rb") as file:
        content = file.read(limits.MAX_PROMPT_FILE_BYTES + 1)
        if len(content) > limits.MAX_PROMPT_FILE_BYTES:
            raise StropError(f"{path} is over {limits.MAX_PROMPT_FILE_BYTES:,} bytes.")
        check_not_lfs_pointer(str(path), content)
        return content.decode()
