"""`strop label` and `strop generate`."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import strop
from strop.cli.flags import add_option_flags, parse_flags
from strop.cli.invocation import DataArgument, JsonFlag, open_terminal, print_json
lazy from strop.base.text import format_count
lazy from strop.cli.terminal import Terminal
lazy from strop.cli.writer import truncate_line
lazy from strop.datasets.provenance import LABEL_DISAGREEMENT
lazy from strop.datasets.table import format_row_numbers

_SHARED_OPTIONS = (
    *("prompt", "prompt_file", "user_prompt_file", "template", "tools"),
    *("target", "input", "group", "encoding", "teacher", "teacher_params"),
    *("budget", "description", "note", "seed", "base_url", "concurrency", "timeout", "no_cache"),
    *("teacher_base_url", "teacher_key_env", "teacher_headers", "teacher_price"),
    *("student", "student_base_url", "student_key_env", "student_headers", "student_price"),
)
_GENERATE_OPTIONS = ("count", "examples", "student_params", "max_tokens", "metric", "extract")

OutputOption = Annotated[
    Path, typer.Option("--out", help="The file to write: .csv, .jsonl or .parquet.", metavar="FILE")
]


@add_option_flags(_SHARED_OPTIONS)
def label_dataset(
    data: DataArgument, out: OutputOption, as_json: JsonFlag = False, **flags: Any
) -> None:
    """Have the teacher label the rows that have no label, following those that have one."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        result = strop.label(data=data, out=out, on_event=terminal, **options)
        terminal.print_line(
            f"Wrote {out}: the teacher labelled {result['labeled']:,} of "
            f"{format_count(result['n'], 'row')} in the column {result['target']}, following "
            f"{result['examples']:,} of your {format_count(result['human'], 'label')}.",
            "bold",
        )
        _print_labeling_result(terminal, result)
    print_json(result, as_json)


@add_option_flags((*_GENERATE_OPTIONS, *_SHARED_OPTIONS))
def generate_dataset(out: OutputOption, as_json: JsonFlag = False, **flags: Any) -> None:
    """Have the teacher write and label inputs that cover a prompt and its boundaries."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        result = strop.generate(out=out, on_event=terminal, **options)
        for name, values in result["dimensions"].items():
            terminal.print_line(truncate_line(f"{name}: {', '.join(values)}"), "dim")
        if result["student_errors"] is not None:
            errors = format_count(result["student_errors"], "input")
            terminal.print_line(f"The student failed on {errors} of the first batch.")
        rows = format_count(result["n"], "generated input")
        terminal.print_line(f"Wrote {out}: {rows}, {result['labeled']:,} model-labelled.", "bold")
        _print_labeling_result(terminal, result)
    print_json(result, as_json)


def _print_labeling_result(terminal: Terminal, result: Mapping[str, Any]) -> None:
    if count := result["disagreements"]:
        rows = format_count(count, "row")
        terminal.print_line(f"Labellings disagreed on {rows}: see the column {LABEL_DISAGREEMENT}.")
    for entry in result["questions"]:
        rows = f" ({format_row_numbers(entry['rows'])})" if entry["rows"] else ""
        terminal.print_field("Question", f"{truncate_line(entry['question'])}{rows}", "cyan")
    if result["questions"]:
        terminal.print_field("", "Answer each with --note, and run this command again.")
    terminal.print_usage(result["usage"])
    command = shlex.join(["strop", "optimize", result["out"], "--target", result["target"]])
    terminal.print_field("Next", f"{command}, with your prompt and models")
