"""`strop init`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from strop.cli.flags import add_option_flags, parse_flags
from strop.cli.invocation import JsonFlag, open_terminal, print_json
lazy from strop import api

_OPTIONS = (
    *("target", "input", "encoding", "command", "serve", "url", "check", "directory", "exclude"),
    *("student", "teacher", "metric", "budget", "base_url", "concurrency", "timeout", "no_cache"),
    *("student_base_url", "student_key_env", "student_headers", "student_price"),
    *("teacher_base_url", "teacher_key_env", "teacher_price"),
)


@add_option_flags(_OPTIONS)
def create_task_file(
    data: Annotated[Path, typer.Argument(help="A data file.", metavar="DATA")],
    out: Annotated[Path, typer.Option(help="The task file to write.")] = Path("task.toml"),
    as_json: JsonFlag = False,
    **flags: Any,
) -> None:
    """Write a commented task file. With --command or --serve, find the application's prompts."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        result = api.init(data, out=out, on_event=terminal, **options)
        for location in result["prompts"]:
            terminal.print_line(f"Found {location}")
        advice = (
            "Check its prompts and teacher"
            if result["prompts"]
            else "Set your prompt and model in it"
        )
        terminal.print_line(f"Wrote {out}. {advice}, then run: strop optimize {out}")
    print_json(result, as_json)
