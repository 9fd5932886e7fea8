"""Explains a run whose search found no candidate, so that there was nothing to test."""

from collections.abc import Sequence
from dataclasses import dataclass

from strop.evaluation.trace import Trace, exclude_missing_traces
from strop.metrics.score import Metric
from strop.objectives.decision import RESUME_ADVICE
from strop.slices.table import compute_error_mask


@dataclass(frozen=True)
class SearchOutcome:
    """The traces are those of the original prompt."""

    metric: Metric
    validation_traces: Sequence[Trace]
    test_traces: Sequence[Trace]
    is_budget_exhausted: bool


def find_common_cause(outcome: SearchOutcome, violations: Sequence[str]) -> tuple[str, str] | None:
    """Returns the reason and advice, if the original's `violations` or the budget explain it."""
    if violations:
        reason = f"No candidate could replace it, though {violations[0]}."
        return reason, "Try a stronger --teacher, or loosen the constraint."
    if outcome.is_budget_exhausted:
        return "The budget ran out before any candidate had beaten it.", RESUME_ADVICE
    return None


def explain_missing_gain(outcome: SearchOutcome) -> tuple[str, str]:
    """Returns the reason and the advice for an `outcome` in which no candidate scored higher."""
    if _has_no_errors(outcome.metric, outcome.test_traces):
        advice = "Add harder rows to learn more, or lower its cost with --goal cheaper."
        return "It got every test row right.", advice
    if _has_no_errors(outcome.metric, outcome.validation_traces):
        reason = "It got every validation row right, so no candidate could beat it there."
        return reason, "Add more rows like the test rows that it got wrong."
    advice = "A stronger --teacher, a --description or a larger --budget may help."
    return "No candidate beat it on validation.", advice


def _has_no_errors(metric: Metric, traces: Sequence[Trace]) -> bool:
    traces = exclude_missing_traces(traces)
    return bool(traces) and not compute_error_mask(metric, traces).any()
