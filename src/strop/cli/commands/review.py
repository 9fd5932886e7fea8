"""`strop review`."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import strop
from strop.base.errors import StropError
from strop.base.text import format_count
from strop.cli.invocation import JsonFlag, RunArgument, open_terminal, print_json
lazy from strop.cli.screen import ReviewScreen
lazy from strop.cli.terminal import Terminal

ExportOption = Annotated[
    Path | None,
    typer.Option("--export", metavar="FILE", help="Write the rows to a CSV file to fill in."),
]
ImportOption = Annotated[
    Path | None,
    typer.Option("--import", metavar="FILE", help="Read the choices in an exported file."),
]


def review_run(
    run: RunArgument,
    export_file: ExportOption = None,
    import_file: ImportOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a run's differing outputs blind, for a verdict on human judgment."""
    with open_terminal(as_json) as terminal:
        is_interactive = export_file is None and import_file is None
        if is_interactive and not sys.stdin.isatty():
            raise StropError("Standard input is not a terminal. Use --export and --import.")
        reviewer = ReviewScreen(terminal) if is_interactive else None
        result = strop.review(
            run, export=export_file, import_=import_file, reviewer=reviewer, on_event=terminal
        )
        _print_review(terminal, run, result["review"])
    print_json(result, as_json)


def _print_review(terminal: Terminal, run: Path, state: Mapping[str, Any]) -> None:
    if not state["differing"]:
        terminal.print_line("The two prompts' outputs differ on no test row.")
    if state["exported"]:
        rows = format_count(sum(state["pending"].values()), "row")
        terminal.print_line(f"Wrote {rows} to {state['exported']}.", "bold")
        if any(state["pending"].values()):
            command = shlex.join(["strop", "review", str(run), "--import", state["exported"]])
            terminal.print_line(
                "Set each choice to a, b, both or neither, from the top. You can import at any "
                f"point, and a clear result needs only the first rows:\n{command}"
            )
        return
    if state["choices"] or state["labels_settled"]:
        decisions = format_count(state["choices"] + state["labels_settled"], "decision")
        terminal.print_line(f"\nSaved {decisions} in {state['decisions_file']}.")
    terminal.print_run_verdict(run)
