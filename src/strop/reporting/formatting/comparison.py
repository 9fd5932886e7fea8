"""Formats the result of `compare`. Its `table` has an entry for each arm, the baseline first."""

from collections.abc import Mapping
from typing import Any

from strop.base.text import format_count
from strop.reporting.formatting import verdict
from strop.reporting.formatting.costs import format_cost_per_thousand
from strop.reporting.formatting.verdict import Note, Severity, VerdictView
from strop.reporting.run_history import RunHistory
from strop.reporting.scale import Scale

ComparisonResult = Mapping[str, Any]
ArmEntry = Mapping[str, Any]


def build_comparison_verdict(result: ComparisonResult, history: RunHistory) -> VerdictView:
    """Returns the view of `result`, whose figures are its weakest comparison's, for `history`."""
    test, scale, comparison_count = result["test"], history.scale, len(result["table"]) - 1
    baseline, candidate = get_tested_arm_names(result)
    if result["best"] in (baseline, candidate):
        headline, reason = _describe_least_favorable_comparison(result, scale, baseline, candidate)
        notes = [Note(f"Also, {violation}.") for violation in test["violations"][1:]]
    else:
        (headline, reason), notes = _describe_best_arm(result, scale), []
        reason += "".join(f" Of {candidate}: {violation}." for violation in test["violations"])
    notes += [*verdict.build_test_row_notes(test), *verdict.build_judge_notes(test)]
    notes += map(Note, history.warnings)
    if comparison_count > 1:
        text = f"The figures are for the weakest of {comparison_count} comparisons with {baseline}."
        text += " Intervals and p are corrected for multiple comparisons."
        notes.append(Note(text, is_warning=False, anchor="arms"))
    sample = f"{format_count(test['n'], 'row')}, {baseline} → {candidate}"
    score = (
        verdict.build_change_figure(test, result["verdict"], sample, scale) if test["n"] else None
    )
    return VerdictView(
        status=f"check {'passed' if result['passed'] else 'failed'}",
        severity=_get_severity(result),
        headline=headline,
        reason=reason,
        score=score,
        test_summary=verdict.format_test_summary(test, scale) if test["n"] else "",
        costs=verdict.build_cost_figures(test),
        notes=notes,
        advice=_format_advice(result),
    )


def get_tested_arm_names(result: ComparisonResult) -> tuple[str, str]:
    """Returns the names of the two arms that `result["test"]` compares."""
    baseline, *arms = result["table"]
    return baseline["name"], next(arm["name"] for arm in arms if arm["test"] == result["test"])


def rank_prompts(result: ComparisonResult, scale: Scale) -> dict[int, str]:
    """Returns the prompt names of `result` by number: the best, then by check and by `scale`."""
    arms = sorted(
        result["table"],
        key=lambda arm: (
            arm["name"] != result["best"],
            not arm.get("passed", True),
            -scale.sign * (arm["score"] or 0),
        ),
    )
    return {arm["prompt"]: _format_prompt_name(arm) for arm in arms}


def format_arm_table(result: ComparisonResult, scale: Scale) -> list[dict[str, str]]:
    """Returns the cells of each arm of `result` by heading, with scores on `scale`."""
    return [
        {
            "Prompt": _format_prompt_name(arm),
            "Student": arm["student"],
            scale.title: "" if arm["score"] is None else scale.format_value(arm["score"]),
            "Against the first": _format_arm_change(arm, scale),
            "Tokens per call": "unknown" if arm["tokens"] is None else f"{arm['tokens']:,.0f}",
            "1,000 calls": format_cost_per_thousand(arm["cost"]),
            "Median latency": "" if arm["seconds"] is None else f"{arm['seconds']:.2f} s",
        }
        for arm in result["table"]
    ]


def _format_prompt_name(arm: ArmEntry) -> str:
    return str(arm["file"] or f"prompt {arm['prompt']}")


def _format_arm_change(arm: ArmEntry, scale: Scale) -> str:
    if not (test := arm.get("test")) or not test["n"]:
        return ""
    low, high = map(scale.format_difference, test["ci"])
    change = f"{scale.format_change(test['after'] - test['before'])} ({low} to {high})"
    return f"{change}, {arm['verdict']}" + ("" if arm["passed"] else ", check failed")


def _get_severity(result: ComparisonResult) -> Severity:
    """Without a margin, a check can pass for lack of evidence, which is no positive result."""
    if not result["passed"]:
        return "danger"
    has_evidence = result["verdict"] == "improved" or result["margin"] is not None
    return "success" if has_evidence and result["test"]["n"] else "warning"


def _describe_least_favorable_comparison(
    result: ComparisonResult, scale: Scale, baseline: str, candidate: str
) -> tuple[str, str]:
    """The headline and the reason for the comparison that determines the exit code."""
    test, significant = result["test"], "The difference is significant."
    if test["violations"]:
        return f"Do not switch to {candidate}", f"It is ruled out, since {test['violations'][0]}."
    if result["withheld"]:
        return "Neither is clearly better", result["withheld"]
    if not test["n"]:
        return f"{candidate} is identical to {baseline}", "No call was made."
    if result["verdict"] == "improved" and result["passed"]:
        return f"{candidate} is better than {baseline}", significant
    if result["margin"] is not None and result["passed"]:
        saving = ", and costs less" if result["verdict"] == "cheaper" else ""
        headline = f"{candidate} is within the margin of {baseline}{saving}"
        return headline, "These rows rule out a loss beyond the margin."
    if result["verdict"] == "worse":
        return f"{baseline} is better than {candidate}", significant
    reason = f"{baseline} and {candidate} scored the same."
    if gain := scale.sign * (test["after"] - test["before"]):
        better, worse = (candidate, baseline) if gain > 0 else (baseline, candidate)
        reason = f"{better} did better than {worse}, but the difference is not significant."
    if result["margin"] is not None:
        reason += " These rows cannot rule out a loss beyond the margin."
    return "Neither is clearly better", reason


def _describe_best_arm(result: ComparisonResult, scale: Scale) -> tuple[str, str]:
    """The headline and the reason if the best arm is not in the weakest comparison."""
    baseline, *arms = result["table"]
    best = next(arm for arm in arms if arm["name"] == result["best"])
    best_score, baseline_score = (scale.format_value(arm["score"]) for arm in (best, baseline))
    reason = f"It scores {best_score}, against {baseline_score} for {baseline['name']}."
    if result["margin"] is not None and best["verdict"] != "improved":
        reason += " It costs less than any that scores as well."
    if failed_names := [arm["name"] for arm in arms if not arm["passed"]]:
        reason += f" The check fails for {' and '.join(failed_names)}."
    return f"{best['name']} is the best choice", reason


def _format_advice(result: ComparisonResult) -> str:
    """Names the best arm, which need not be in the weakest comparison."""
    baseline, *arms = result["table"]
    if best := next((arm for arm in arms if arm["name"] == result["best"]), None):
        if best["passed"]:
            return f"Switch to {best['name']}."
        return (
            f"Prefer {best['name']}, which scored no lower and costs less. To rule out a loss "
            "beyond the margin, compare on more rows."
        )
    action = f"Keep {baseline['name']}"
    if all(
        arm["withheld"] or arm["test"]["violations"] or arm["verdict"] == "worse" for arm in arms
    ):
        return f"{action}."
    if not any(arm["test"]["n"] for arm in arms):
        return "There is nothing to change."
    if result["margin"] is None:
        return f"{action}, or compare on more rows. To test for non-inferiority, add --margin."
    if names := [arm["name"] for arm in arms if arm["passed"]]:
        return f"It is safe to switch to {' or '.join(names)}, but no gain or saving is proven."
    return f"{action}, or compare on more rows."
