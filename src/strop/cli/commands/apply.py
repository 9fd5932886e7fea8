"""`strop apply`."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

import strop
from strop.cli.invocation import JsonFlag, RunArgument, open_terminal, print_json
lazy from strop.cli.terminal import Terminal
lazy from strop.cli.writer import DIFF_STYLES

PATCH_HEADER_LINES = 3

TrustFlag = Annotated[bool, typer.Option("--trust", help="Apply a run that was made elsewhere.")]


def apply_run(run: RunArgument, as_json: JsonFlag = False, trust: TrustFlag = False) -> None:
    """Write a run's prompt back into the file that it came from."""
    with open_terminal(as_json) as terminal:
        result = strop.apply(run, trust=trust)
        _print_applied_patch(terminal, result)
    print_json(result, as_json)


def _print_applied_patch(terminal: Terminal, result: Mapping[str, Any]) -> None:
    for line in result["patch"].splitlines()[PATCH_HEADER_LINES:]:
        terminal.print_line(line, DIFF_STYLES.get(line[:1], ""))
    if result["changed"]:
        terminal.print_line(f"Wrote {' and '.join(result['files'])}.", "bold")
    elif result.get("already_applied"):
        terminal.print_line(f"This run is already applied to {result['file']}.")
    else:
        terminal.print_line(f"This run keeps the original, so {result['file']} is unchanged.")
    if settings := result.get("unwritten_settings"):
        text = "The file has no key for these scored settings. Set them in the application:"
        terminal.print_line(f"{text} {json.dumps(settings)}", "yellow")
