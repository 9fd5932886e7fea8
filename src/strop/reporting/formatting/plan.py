"""Formats a run's task, plan and rubric."""

from collections.abc import Mapping
from typing import Any

from strop.base.text import format_count
from strop.reporting.formatting.costs import format_usd
from strop.reporting.scale import Scale


def format_task(task: Mapping[str, Any]) -> str:
    """Returns the inputs, the target and the metric of `task`, a plan or a `scoring` event."""
    target = task["target"] or ("the baseline's responses" if task.get("current") else "no target")
    return f"{', '.join(task['inputs'])} → {target}, scored by the metric {task['metric']}"


def format_plan(plan: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns a label and a text for each field of `plan` that applies."""
    sizes, budget = plan["rows"], plan["budget"]
    if plan["default_budget"]:
        budget += " (the default; set it with --budget)"
    tokens, cost = plan["estimated_tokens"], format_usd(plan["estimated_cost"])
    unlabeled_count = plan.get("rows_to_label")
    fields = {
        "Task": format_task(plan),
        "Search": f"{plan['strategy']}; student {plan['student']}, teacher {plan['teacher']}",
        "Baseline": plan["current"] and f"{plan['current']}, {plan['current_calls']:,} more calls",
        "Rows": f"{sizes['train']:,} train, {sizes['val']:,} validation, {sizes['test']:,} test",
        "Labels": unlabeled_count
        and f"the teacher first labels {format_count(unlabeled_count, 'row')}, in calls of its own",
        "Budget": f"{budget}, with {plan['test_calls']:,} calls reserved for the test",
        "Teacher": f"at most {plan['most_teacher_calls']:,} calls",
        "Estimate": f"about {tokens:,} student tokens at the full budget; {cost}",
        "Power": f"{format_count(sizes['test'], 'test row')} {_format_test_power(plan)}",
        "Reuse": _format_test_reuse(plan),
    }
    return [(label, text) for label, text in fields.items() if text]


def format_rubric(rubric: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the name and range, and the description, of each criterion of `rubric`."""
    grade = {**rubric["grade"], "description": rubric["grade"].get("description") or "The grade."}
    return [
        ("{} ({} to {})".format(entry["name"], *entry["scale"]), entry.get("description", ""))
        for entry in (*rubric["dimensions"], grade)
    ]


def _format_test_reuse(plan: Mapping[str, Any]) -> str | None:
    if not (use_count := plan["earlier_test_uses"]):
        return None
    uses = format_count(use_count, "earlier use")
    return f"{uses} of these test rows, so a gain needs p < {plan['alpha']:.2g}"


def _format_test_power(plan: Mapping[str, Any]) -> str:
    row_count, gain, scale = plan["rows"]["test"], plan["detectable_gain"], Scale.from_plan(plan)
    if required_count := plan["rows_for_margin"]:
        claim = f"rule out a loss of {scale.format_margin(plan['margin'])}"
        if row_count < required_count:
            requirement = f"that requires {required_count:,} or more"
            return f"cannot {claim} unless the candidate also gains: {requirement}"
        if row_count > 5 * required_count:
            return f"can {claim} if few rows change"
        return f"can {claim} only if almost no row breaks, or others are fixed"
    if not gain:
        return "are too few for any gain to be significant"
    if scale.is_proportion:
        return f"can detect a gain of about {100 * gain:.0f} points"
    return f"can detect a gain on about {gain:.0%} of rows"
