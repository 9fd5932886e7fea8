"""The texts of a repository that could be prompts: literals, document values and whole files."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from strop.applications.snapshot import SKIPPED_NAMES, is_run_directory, is_virtual_environment
from strop.base.document import DocumentNode, parse_json_document, parse_yaml_document
from strop.base.errors import StropError
from strop.prompt_files.formats.code.expression import join_names
from strop.prompt_files.formats.code.reader import LISTERS_BY_SUFFIX

_DOCUMENT_PARSERS = {
    ".json": parse_json_document,
    ".yaml": parse_yaml_document,
    ".yml": parse_yaml_document,
}
_TEXT_SUFFIXES = {".md", ".mdx", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl", ".hbs"}
_SUFFIXES = {*LISTERS_BY_SUFFIX, *_DOCUMENT_PARSERS, *_TEXT_SUFFIXES}
_SKIPPED_DIRECTORIES = {*SKIPPED_NAMES, "node_modules", "site-packages", "vendor"}


def list_repository_files(root: Path) -> list[str]:
    """The sorted relative paths under `root` that can contain a prompt.

    Dependencies are skipped, and in a Git repository so are ignored files.
    """
    paths = list[str]()
    ignored = _list_ignored_paths(root)
    for parent, directories, files in os.walk(root):
        prefix = "" if parent == str(root) else f"{os.path.relpath(parent, root)}/"
        directories[:] = [
            name
            for name in directories
            if name not in _SKIPPED_DIRECTORIES
            and f"{prefix}{name}/" not in ignored
            and not is_virtual_environment(Path(parent, name))
            and not is_run_directory(Path(parent, name))
        ]
        paths += [prefix + name for name in files if os.path.splitext(name)[1].lower() in _SUFFIXES]
    return sorted(set(paths) - ignored)


def _list_ignored_paths(root: Path) -> set[str]:
    if not any((directory / ".git").exists() for directory in (root, *root.parents)):
        return set()
    command = [
        "git",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    try:
        output = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise StropError(f"Cannot list the ignored files of {root} with git: {error}") from error
    return set(os.fsdecode(output).split("\0"))


def list_file_texts(path: str, text: str) -> Iterator[tuple[str, list[str]]]:
    """Each NAME in the file `path` with the content `text`, and its text between interpolations.

    The NAME of a whole file is empty. A file that cannot be parsed has none.
    """
    suffix = os.path.splitext(path)[1].lower()
    if list_expressions := LISTERS_BY_SUFFIX.get(suffix):
        yield from ((e.name, e.segment_texts) for e in list_expressions(text) or ())
    elif parse_document := _DOCUMENT_PARSERS.get(suffix):
        try:
            root = parse_document(path, text)
        except StropError:
            return
        yield from _list_document_texts(root, "")
    else:
        yield "", [text]


def _list_document_texts(node: DocumentNode, name: str) -> Iterator[tuple[str, list[str]]]:
    if isinstance(node.value, str):
        yield name, [node.value]
    for key, child in node.children.items():
        yield from _list_document_texts(child, join_names(name, str(key)))
