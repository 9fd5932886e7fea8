"""`strop compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import strop
from strop.base.options import PER_STUDENT_OPTIONS
from strop.cli.flags import add_option_flags, list_command_options, parse_flags
from strop.cli.invocation import DataArgument, JsonFlag, open_terminal, print_json
lazy from strop.reporting.formatting.comparison import build_comparison_verdict, format_arm_table


@add_option_flags(list_command_options("compare"))
def compare_prompts(
    data: DataArgument,
    first: Annotated[
        Path | None,
        typer.Argument(help="A prompt file. Default: the task file's, or --prompt-file."),
    ] = None,
    second: Annotated[Path | None, typer.Argument(help="A second prompt file.")] = None,
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Test prompts, or each --student, on the same rows. Exits with 1 if one is worse."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning, PER_STUDENT_OPTIONS)
        result = strop.compare(first, second, data, on_event=terminal, **options)
        terminal.print_table(format_arm_table(result, terminal.history.scale))
        terminal.print_verdict(build_comparison_verdict(result, terminal.history))
        terminal.print_usage(result["usage"])
    print_json(result, as_json)
    raise typer.Exit(0 if result.passed else 1)
