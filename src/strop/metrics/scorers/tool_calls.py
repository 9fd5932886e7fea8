"""Scores the tools that a model called: by name and by argument, in any order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.text import to_text, truncate_middle
from strop.candidates.tools import Tool
from strop.chat.tool_calls import ToolCall, parse_tool_calls
from strop.datasets.examples import Example
from strop.metrics.score import Metric, Score
from strop.metrics.scorers.structures import compare_json, solve_assignment
from strop.metrics.scorers.tool_targets import ExpectedCall, parse_tool_targets

NAME = "tool-calls"
NO_CALL = "no call"

_DESCRIPTION = (
    "The model must call the right tools and no others, in any order. A call earns half for its "
    "name and half for its arguments. Where the right answer is no call, it must reply in text."
)


@dataclass(frozen=True)
class _ArgumentComparison:
    fraction: float  # of the arguments that match
    errors: list[str]


def build_tool_call_metric(examples: Sequence[Example], tools: Sequence[Tool]) -> Metric:
    """Returns a metric that compares calls of `tools` with the targets of `examples`.

    Raises `StropError` if a target names an unknown tool or is a malformed call.
    """
    expected_calls = parse_tool_targets(examples, tools)
    defaults = {
        tool["function"]["name"]: _get_argument_defaults(tool)
        for tool in tools
        if "function" in tool
    }

    def score_output(output: str, example: Example) -> Score:
        actual, expected = parse_tool_calls(output), expected_calls[example.target]
        pairs = solve_assignment(
            [[_score_pair(a, e, defaults) for a in actual] for e in expected] if actual else []
        )
        pairs = {i: j for i, j in pairs.items() if actual[j].name == expected[i].name}
        comparisons = [
            _compare_arguments(actual[j], expected[i], defaults) for i, j in pairs.items()
        ]
        errors = {
            "Missing calls": [
                call.name for index, call in enumerate(expected) if index not in pairs
            ],
            "Unwanted calls": [
                c.name for index, c in enumerate(actual) if index not in pairs.values()
            ],
            "Wrong arguments": [error for comparison in comparisons for error in comparison.errors],
        }
        call_count = max(len(actual), len(expected))
        name_score = len(comparisons) / call_count if call_count else float(bool(output.strip()))
        argument_score = (
            sum(comparison.fraction for comparison in comparisons) / call_count
            if call_count
            else name_score
        )
        return Score(
            (name_score + argument_score) / 2,
            " ".join(
                f"{kind}: {', '.join(entries)}." for kind, entries in errors.items() if entries
            ),
            {"tools": name_score, "arguments": argument_score},
            _format_call_names(actual) if output.strip() else None,
            _format_call_names(expected),
        )

    return Metric(NAME, score_output, description=_DESCRIPTION)


def _score_pair(
    actual: ToolCall, expected: ExpectedCall, defaults: dict[str, dict[str, Any]]
) -> float:
    return (
        1 + _compare_arguments(actual, expected, defaults).fraction
        if actual.name == expected.name
        else 0
    )


def _compare_arguments(
    actual: ToolCall, expected: ExpectedCall, defaults: dict[str, dict[str, Any]]
) -> _ArgumentComparison:
    """An argument that is omitted or null takes its value from `defaults`."""
    if expected.arguments is None:
        return _ArgumentComparison(1, [])
    if not isinstance(actual.arguments, dict):
        return _ArgumentComparison(0, [f"those of {actual.name} are not valid JSON"])
    actual_values, expected_values = (
        {name: value for name, value in arguments.items() if value is not None}
        for arguments in (actual.arguments, expected.select_arguments(actual.arguments))
    )
    tool_defaults = defaults.get(actual.name, {})
    fractions = {
        name: compare_json(
            actual_values.get(name, tool_defaults.get(name)),
            expected_values.get(name, tool_defaults.get(name)),
        )[0]
        for name in expected_values | actual_values
    }
    errors = [
        f"{actual.name}.{name} should be "
        + (
            truncate_middle(to_text(expected_values[name]), 80)
            if name in expected_values
            else "left out"
        )
        for name, fraction in fractions.items()
        if fraction < 1
    ]
    return _ArgumentComparison(sum(fractions.values()) / len(fractions) if fractions else 1, errors)


def _get_argument_defaults(tool: Tool) -> dict[str, Any]:
    schemas = (tool["function"].get("parameters") or {}).get("properties") or {}
    return {name: s.get("default") for name, s in schemas.items() if isinstance(s, dict)}


def _format_call_names(calls: Sequence[ToolCall | ExpectedCall]) -> str:
    return ", ".join(sorted(call.name for call in calls)) or NO_CALL
