"""`strop eval`."""

from collections.abc import Mapping
from typing import Any

import typer

import strop
from strop.cli.flags import add_option_flags, list_command_options, parse_flags
from strop.cli.invocation import DataArgument, JsonFlag, open_terminal, print_json
lazy from strop.base.text import format_count
lazy from strop.cli.terminal import Terminal
lazy from strop.reporting.formatting.verdict import build_score_figure
lazy from strop.reporting.scale import Scale


@add_option_flags(list_command_options("eval"))
def evaluate_prompt(data: DataArgument, as_json: JsonFlag = False, **flags: Any) -> None:
    """Score a prompt on every row, with a confidence interval."""
    with open_terminal(as_json) as terminal:
        options = parse_flags(flags, terminal.print_warning)
        result = strop.evaluate(data=data, on_event=terminal, **options)
        _print_evaluation(terminal, result)
    print_json(result, as_json)
    raise typer.Exit(0 if result.passed else 1)


def _print_evaluation(terminal: Terminal, result: Mapping[str, Any]) -> None:
    sample = format_count(result["n"], "row")
    figure = build_score_figure(result["score"], sample, terminal.history.scale, result["ci"])
    terminal.print_line(f"{figure.title}: {figure.text}", "bold")
    dimension_scale = Scale.from_values(result["dimensions"].values())
    for name, value in result["dimensions"].items():
        terminal.print_line(f"  {name}: {dimension_scale.format_value(value)}")
    if count := result["model_labels"]:
        terminal.print_line(
            f"This measures agreement with a model, which labelled {count:,} of {sample}."
        )
    if count := result["generated_inputs"]:
        terminal.print_line(
            f"It rests on generated inputs in {count:,} of {sample}, not on real traffic."
        )
    if result["fail_under"] is not None:
        terminal.print_line(_format_threshold_check(result), "green" if result["passed"] else "red")
    terminal.print_usage(result["usage"])


def _format_threshold_check(result: Mapping[str, Any]) -> str:
    gate = f"--fail-under {result['fail_under']:g}"
    if result["passed"]:
        return f"Passed {gate}."
    if result["missing"]:
        return f"Failed {gate}: there is no score for {format_count(result['missing'], 'row')}."
    return f"Failed {gate}: the score is {result['score']:.6g}."
