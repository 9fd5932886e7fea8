"""What all commands share: common parameters, the terminal's lifetime, and JSON output."""

import contextlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from strop.cli.json_errors import CommandFailure
lazy from strop.cli.terminal import Terminal

DataArgument = Annotated[
    str, typer.Argument(help="A data file, or a .toml task file.", metavar="DATA")
]
RunArgument = Annotated[Path, typer.Argument(help="A run directory.", metavar="RUN")]
JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON object; progress goes to stderr.")
]


@contextlib.contextmanager
def open_terminal(as_json: bool) -> Iterator[Terminal]:
    """Yields a command's terminal. Prints any exception, and then raises `CommandFailure`.

    With `as_json`, all output goes to stderr, including what the user's code prints.
    """
    terminal = Terminal(as_json)
    try:
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout), terminal:
            yield terminal
    except BaseException as error:
        terminal.print_failure(error)
        raise CommandFailure(error, terminal.get_resumable_run(error)) from None


def print_json(result: object, as_json: bool) -> None:
    """Prints `result` on stdout if `as_json`. Call it after the terminal has closed."""
    if as_json:
        typer.echo(json.dumps(result))
