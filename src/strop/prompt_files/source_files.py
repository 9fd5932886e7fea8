"""All the files of a prompt, and their content under a candidate."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.candidates.prompt import Prompt
from strop.prompt_files.patch import build_git_patch, get_repository_path
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.setting_updates import update_settings
from strop.prompt_files.source_file import SourceFile

RENDER_CACHE_SIZE = 32  # candidates; every rollout of an application renders its candidate


@dataclass(frozen=True)
class FileChange:
    path: Path  # with symlinks resolved
    before: str
    after: str
    unwritten_settings: Mapping[str, Any]  # scored settings for which the file has no key

    def format_patch(self) -> str:
        """Returns the change as a patch for `git apply`, or "" if there is none."""
        return build_git_patch(get_repository_path(self.path), self.before, self.after)


@dataclass(frozen=True)
class SourceFiles:
    """Several of `files` may have the same path, with different keys."""

    files: tuple[SourceFile, ...] = ()
    changed_names: tuple[str, ...] = ()  # of a resumed run's files that differ from its records

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self.files, "changed_names": self.changed_names}  # without the cache

    @property
    def prompt_files(self) -> list[PromptFile]:
        return [file for file in self.files if isinstance(file, PromptFile)]

    def render_files(self, candidate: Prompt) -> dict[Path, str]:
        """Returns the exact content of every file with `candidate` in it, by resolved path.

        Raises `StropError` if a file has changed, or cannot represent `candidate`.
        """
        return {change.path: change.after for change in self._compute_cached_changes(candidate)}

    def compute_changes(self, candidate: Prompt) -> list[FileChange]:
        """Returns one change for each path. Raises `StropError` as `render` does."""
        if self.changed_names:
            raise build_changed_file_error(" or ".join(self.changed_names))
        return [compute_change(files, candidate) for files in self.group_by_path()]

    def find_rejection_reason(self, candidate: Prompt) -> str | None:
        """Returns the reason that the files cannot represent `candidate`, or None."""
        return next(filter(None, self._iter_rejection_reasons(candidate)), None)

    def group_by_path(self) -> list[list[SourceFile]]:
        """Returns `files` in one list for each resolved path."""
        files_by_path: dict[Path, list[SourceFile]] = {}
        for file in self.files:
            files_by_path.setdefault(file.path.resolve(), []).append(file)
        return list(files_by_path.values())

    @functools.cached_property
    def _compute_cached_changes(self) -> Callable[[Prompt], list[FileChange]]:
        return functools.lru_cache(RENDER_CACHE_SIZE)(self.compute_changes)

    def _iter_rejection_reasons(self, candidate: Prompt) -> Iterator[str | None]:
        yield from (file.find_rejection_reason(candidate) for file in self.files)
        for files in self.group_by_path():
            if len(files) > 1 and _render_shared_file(files, files[0].content, candidate) is None:
                yield f"{files[0].path.name} cannot hold it"


def build_changed_file_error(name: str | Path) -> StropError:
    """Returns the error for the file `name`, which differs from a run's record of it."""
    return StropError(
        f"{name} has changed since this run read it. Restore it, or start a new run: "
        "the cache keeps the paid responses."
    )


def compute_change(files: Sequence[SourceFile], candidate: Prompt) -> FileChange:
    """Returns the change that writes `candidate` and the scored settings into one path's `files`.

    Raises `StropError` if they cannot represent it.
    """
    path, before = files[0].path.resolve(), files[0].content
    content, unwritten_settings = before, dict[str, Any]()
    for file in files:
        if isinstance(file, PromptFile):
            updated, unwritten = update_settings(
                file.replace_content(content), file.scored_settings
            )
            content, unwritten_settings = updated.content, unwritten_settings | unwritten
    if (after := _render_shared_file(files, content, candidate)) is None:
        raise StropError(f"{files[0].path} cannot hold this run's prompt.")
    return FileChange(path, before, after, unwritten_settings)


def _render_shared_file(files: Sequence[SourceFile], content: str, candidate: Prompt) -> str | None:
    """Returns None if one of `files` cannot represent its part, or overwrites another's."""
    try:
        for file in files:
            if (updated := file.replace_content(content).render_content(candidate)) is None:
                return None
            content = updated
        earlier_files = (file.replace_content(content) for file in files[:-1])
        return (
            content if all(f.render_content(candidate) == content for f in earlier_files) else None
        )
    except StropError:
        return None
