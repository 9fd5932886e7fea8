"""Formats a diagnosis and its slices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from strop.base.text import format_count
from strop.reporting.formatting import verdict
from strop.reporting.formatting.verdict import Note, VerdictView
from strop.reporting.run_history import RunHistory

LABEL_ISSUES_CAPTION = (
    "These rows may have the wrong label, the most probable first. No label was changed."
)
UNFIXABLE_CAPTION = "The teacher found that no prompt can fix these errors, so they get no edit."
UNFIXABLE_CAUSE_NAMES = {
    "retrieval": "retrieval miss",
    "label": "wrong label",
    "ambiguous": "ambiguous row",
}


def build_diagnosis_verdict(result: Mapping[str, Any], history: RunHistory) -> VerdictView:
    """Returns the view of the diagnosis `result`, with the warnings in `history`."""
    slices, sample = result["slices"], format_count(result["n"], "row")
    worst_slice = next((error_slice for error_slice in slices if error_slice["real"]), None)
    if not result["errors"]:
        headline, reason = "No errors", f"No error in {format_count(result['n'], 'scored row')}."
        advice = "Add harder rows to find its errors, or lower its cost with --goal cheaper."
    elif worst_slice:
        headline = f"It fails most where {worst_slice['rule']}"
        reason = f"{format_slice_statistics(worst_slice)}."
        advice = "Fix the prompt for these rows, or let strop optimize do it."
        if not worst_slice["fixable"]:
            advice = "No prompt can fix most of these errors. Fix the retrieval or the data."
    elif slices and not slices[0]["clauses"]:
        headline, reason = "It fails on every row", f"{format_slice_statistics(slices[0])}."
        advice = "Check that the responses have the format that the metric parses."
    else:
        headline = "No slice fails significantly more"
        reason = "No slice's error rate is above chance on held-out rows."
        advice = "More rows, more columns or a capable --teacher may show a pattern."
    notes = list(map(Note, history.warnings))
    notes += build_unfixable_notes(result["unfixable"])
    notes += verdict.build_label_issue_notes(len(result.get("suspect_labels", ())))
    score = verdict.build_score_figure(result["score"], sample, history.scale)
    return VerdictView("", "neutral", headline, reason, score, notes=notes, advice=advice)


def build_unfixable_notes(cases: Sequence[Mapping[str, Any]]) -> list[Note]:
    """Returns a note on the unfixable errors `cases`, or no note if there is none."""
    return [Note(format_unfixable_counts(cases), anchor="unfixable")] if cases else []


def format_unfixable_counts(cases: Sequence[Mapping[str, Any]]) -> str:
    """Returns a sentence that counts the unfixable errors `cases` by cause."""
    counts = Counter(UNFIXABLE_CAUSE_NAMES[case["cause"]] for case in cases)
    causes = ", ".join(f"{name}: {count:,}" for name, count in counts.most_common())
    return f"No prompt can fix {format_count(len(cases), 'error')} ({causes})."


def format_slice_statistics(error_slice: Mapping[str, Any]) -> str:
    """Returns the error rate of `error_slice`, with its interval and its test if it has them."""
    if not error_slice["n"]:
        return "No row is in this slice"
    counts = f"{error_slice['errors']:,} of {format_count(error_slice['n'], 'row')} incorrect"
    rate = f"{error_slice['error_rate']:.0%}"
    if "ci" not in error_slice:
        return f"{counts} ({rate})"
    (low, high), holdout = error_slice["ci"], error_slice["fresh"]
    text = f"{counts} ({rate}, 95% interval {low:.0%} to {high:.0%})"
    if not error_slice["clauses"]:
        return text
    significance = "Significant" if error_slice["real"] else "Not significant"
    test = f"{holdout['errors']:,} of {holdout['n']:,} incorrect, p = {holdout['p']:.2g}"
    return f"{text}. {significance} on held-out rows ({test})"
