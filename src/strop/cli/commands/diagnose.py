"""`strop diagnose`."""

from collections.abc import Mapping, Sequence
from typing import Any

import strop
from strop.cli.flags import add_option_flags, list_command_options, parse_flags
from strop.cli.invocation import DataArgument, JsonFlag, open_terminal, print_json
lazy from strop.chat.messages import format_cell
lazy from strop.cli.terminal import Terminal
lazy from strop.cli.writer import truncate_line
lazy from strop.reporting.formatting.diagnosis import (
    LABEL_ISSUES_CAPTION,
    UNFIXABLE_CAPTION,
    UNFIXABLE_CAUSE_NAMES,
    build_diagnosis_verdict,
    format_slice_statistics,
)

MAX_EXAMPLES_PER_SLICE = 2  # errors, and as many successes
MAX_LABEL_ISSUES = MAX_UNFIXABLE_ERRORS = 10
MAX_EXCERPT_CHARS = 90


@add_option_flags(list_command_options("diagnose"))
def diagnose_prompt(data: DataArgument, as_json: JsonFlag = False, **flags: Any) -> None:
    """Show where a prompt fails, without changing it."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        result = strop.diagnose(data=data, on_event=terminal, **options)
        for error_slice in result["slices"]:
            _print_slice(terminal, error_slice)
        if result["unfixable"]:
            _print_unfixable_errors(terminal, result["unfixable"])
        if label_issues := result.get("suspect_labels"):
            _print_label_issues(terminal, label_issues)
        terminal.print_verdict(build_diagnosis_verdict(result, terminal.history))
        terminal.print_usage(result["usage"])
    print_json(result, as_json)


def _print_slice(terminal: Terminal, error_slice: Mapping[str, Any]) -> None:
    terminal.print_line(f"\n{error_slice['rule']}", "bold")
    if error_slice["description"]:
        terminal.print_line(f"  {error_slice['description']}", "dim")
    terminal.print_line(f"  {format_slice_statistics(error_slice)}")
    if not error_slice["fixable"]:
        terminal.print_line("  No prompt can fix most of these errors.", "yellow")
    for example in error_slice["wrong"][:MAX_EXAMPLES_PER_SLICE]:
        expected = example["target"] and f", expected {_truncate_excerpt(example['target'])!r}"
        terminal.print_line(f"  incorrect, {_format_example(example)}{expected}", "red")
    for example in error_slice["right"][:MAX_EXAMPLES_PER_SLICE]:
        terminal.print_line(f"  correct, {_format_example(example)}", "green")


def _print_unfixable_errors(terminal: Terminal, cases: Sequence[Mapping[str, Any]]) -> None:
    terminal.print_line(f"\n{UNFIXABLE_CAPTION}", "bold")
    for case in cases[:MAX_UNFIXABLE_ERRORS]:
        terminal.print_line(f"  {_format_example(case)}")
        terminal.print_line(f"    {UNFIXABLE_CAUSE_NAMES[case['cause']]}: {case['reason']}", "dim")


def _print_label_issues(terminal: Terminal, label_issues: Sequence[Mapping[str, Any]]) -> None:
    terminal.print_line(f"\n{LABEL_ISSUES_CAPTION}", "bold")
    for issue in label_issues[:MAX_LABEL_ISSUES]:
        inputs = _truncate_excerpt(" ".join(map(format_cell, issue["inputs"].values())))
        terminal.print_line(f"  row {issue['row']}: {inputs}")
        proposal = f"{issue['label']} → {issue['proposed']}"
        terminal.print_line(f"    {proposal}. {truncate_line(issue['reason'])}", "dim")


def _format_example(example: Mapping[str, Any]) -> str:
    inputs, output = _truncate_excerpt(example["input"]), _truncate_excerpt(example["reply"])
    return f"row {example['row']}: {inputs} → {output!r}"


def _truncate_excerpt(text: str) -> str:
    return truncate_line(text, MAX_EXCERPT_CHARS)
