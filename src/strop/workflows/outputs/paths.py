"""Checks the files that a command will write, before any call is paid for."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.base.files import is_read_only
from strop.base.options import Options

_OUTPUT_OPTIONS = ("report", "rows")
_FILE_DESCRIPTIONS = {"val": "validation", "prompt_file": "prompt"}


def check_output_paths(
    options: Options,
    other_inputs: Sequence[Any] = (),
    output_options: Sequence[str] = _OUTPUT_OPTIONS,
) -> None:
    """Checks the paths in those fields of `options` that `output_options` names.

    `other_inputs` are the arguments that `options` does not contain, such as a task file or the
    prompts of a comparison. Raises `StropError` if a path is an input file or is not writable.
    """
    inputs = [
        *((field.name, getattr(options, field.name)) for field in fields(options)),
        *(("input", value) for value in other_inputs),
    ]
    input_files = [
        (_FILE_DESCRIPTIONS.get(name, name.replace("_", " ").removesuffix(" file")), path)
        for name, value in inputs
        if name not in (*output_options, "prompt")
        for path in _find_named_files(name, value)
    ]
    for option in output_options:
        if output_path := getattr(options, option):
            _check_output_path(Path(output_path), f"--{option}", input_files)


def _find_named_files(name: str, value: Any) -> Iterator[str]:
    """The existing files that an option's value names, as FILE, FILE:NAME or judge:FILE."""
    if isinstance(value, list | tuple) and name in ("slice", "prompt_file"):
        for item in value:
            yield from _find_named_files(name, item)
    elif isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        paths = (text, text.rpartition(":")[0], text.removeprefix("judge:"))
        yield from filter(os.path.isfile, paths)


def _check_output_path(path: Path, flag: str, input_files: Sequence[tuple[str, str]]) -> None:
    if os.path.isdir(path):
        raise StropError(f"{path} is a directory, and {flag} needs a file.")
    if not os.path.isdir(path.parent):
        raise StropError(f"The directory {path.parent} of {flag} does not exist.")
    if os.path.exists(path):
        for description, input_file in input_files:
            if path.samefile(input_file):
                raise StropError(f"{path} is the {description} file. Choose another for {flag}.")
        if is_read_only(path):
            raise StropError(f"{path} is read-only. Choose another file for {flag}.")
    try:
        # A file is written under a longer name in the same directory, and then renamed.
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=path.name, suffix=".partial").close()
    except OSError as error:
        raise StropError(f"Cannot write {path} for {flag}: {error.strerror}.") from error
