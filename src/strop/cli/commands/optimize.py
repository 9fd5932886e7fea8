"""`strop optimize`, `strop demo` and `strop resume`. The terminal prints a run's events."""

from pathlib import Path
from typing import Annotated, Any

import typer

import strop
from strop.cli.flags import add_option_flags, list_command_options, parse_flags
from strop.cli.invocation import DataArgument, JsonFlag, RunArgument, open_terminal, print_json
from strop.models.roles import RESUME_OPTIONS
lazy from strop.reporting.formatting.plan import format_plan

DEMO_TASK_FILE = Path(strop.__file__).with_name("demo") / "task.toml"

DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Print the plan, and call no model.")]
TrustFlag = Annotated[
    bool, typer.Option("--trust", help="Use the code and servers that the run names.")
]


@add_option_flags(list_command_options("optimize"))
def optimize_prompt(
    data: DataArgument, as_json: JsonFlag = False, dry_run: DryRunFlag = False, **flags: Any
) -> None:
    """Search for a better prompt, and test it on held-out rows."""
    result: dict[str, Any]
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        if dry_run:
            result = strop.plan(data=data, on_event=terminal, **options)
            for label, text in format_plan(result):
                terminal.print_field(label, text)
        else:
            result = strop.optimize(data=data, on_event=terminal, **options).to_json()
    print_json(result, as_json)


@add_option_flags(list_command_options("optimize"))
def run_demo(as_json: JsonFlag = False, dry_run: DryRunFlag = False, **flags: Any) -> None:
    """Optimize a bundled ticket-routing prompt with a local model. No key is needed."""
    optimize_prompt(str(DEMO_TASK_FILE), as_json, dry_run, **flags)


@add_option_flags(
    [name for name in list_command_options("optimize") if name in (*RESUME_OPTIONS, "note")]
)
def resume_run(
    run: RunArgument, as_json: JsonFlag = False, trust: TrustFlag = False, **flags: Any
) -> None:
    """Resume a stopped run, or give a finished one a larger --budget."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        result = strop.resume(run, trust=trust, on_event=terminal, **options)
    print_json(result.to_json(), as_json)
