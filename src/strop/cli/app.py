"""The Typer application and its entry point."""

import atexit
import gc
import io
import sys

import typer

from strop.cli.commands import COMMANDS
from strop.cli.help import GroupedHelpCommand
from strop.cli.json_errors import JsonErrorGroup

app = typer.Typer(
    help="Finds where a prompt fails, repairs it, and proves the repair on held-out examples.",
    cls=JsonErrorGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which can include an API key
)
for command_name, handler in COMMANDS.items():
    app.command(command_name, cls=GroupedHelpCommand)(handler)


def main() -> None:
    """Runs the command in `sys.argv`. It owns the process, and so may configure the interpreter."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's encoding may not cover the data
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # a run allocates many long-lived objects, and few cycles
    atexit.register(gc.freeze)  # skips the collection at exit
    app(prog_name="strop")
