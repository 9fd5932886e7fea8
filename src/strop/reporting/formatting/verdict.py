"""The view of a verdict that the HTML report, the summary and the terminal all render."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from strop.base.text import format_count
from strop.reporting.formatting.costs import format_cost_per_thousand, format_ratio
from strop.reporting.scale import Scale
from strop.statistics.result import Agreement, is_at_chance

Severity = Literal["success", "danger", "warning", "neutral"]  # also CSS classes
TestRecord = Mapping[str, Any]  # the result of `TestResult.to_json`

MIN_WARNING_COST_RATIO, MAX_SUCCESS_COST_RATIO = 1.25, 0.95
MIN_RELIABLE_AGREEMENT = 0.7  # of a judge with human ratings


@dataclass(frozen=True)
class Figure:
    title: str
    values: str  # one value, or the baseline's and the candidate's
    change: str = ""
    severity: Severity = "neutral"
    interval: str = ""
    bar_values: Sequence[float] = ()  # the baseline's and the candidate's

    @property
    def text(self) -> str:
        change = "; ".join(filter(None, (self.change, self.interval)))
        return f"{self.values} ({change})" if change else self.values


@dataclass(frozen=True)
class Note:
    text: str
    is_warning: bool = True  # whether it weakens the verdict
    anchor: str = ""  # the id of the HTML element with the details


@dataclass(frozen=True)
class VerdictView:
    status: str  # such as "improved" or "check failed"; empty for a diagnosis
    severity: Severity
    headline: str
    reason: str
    score: Figure | None = None
    test_summary: str = ""  # the changed rows and the p-value
    costs: Sequence[Figure] = ()
    notes: Sequence[Note] = ()
    advice: str = ""
    command: str = ""
    badge: str = ""  # replaces `status` in the HTML report

    @property
    def title(self) -> str:
        """The status and the headline, since "unproven" can ship either prompt."""
        return f"{self.status}. {self.headline}" if self.status else self.headline

    @property
    def figures(self) -> list[Figure]:
        return [*filter(None, [self.score]), *self.costs]

    def get_figure_severity(self, figure: Figure) -> Severity:
        """Returns the severity of `figure`, which is "success" only if the verdict's is."""
        return "neutral" if figure.severity == "success" != self.severity else figure.severity


def build_score_figure(score: float, sample: str, scale: Scale, ci: Sequence[float] = ()) -> Figure:
    """Returns `score` and its interval `ci` on `scale`. `sample` describes the scored rows."""
    interval = "95% interval, {} to {}".format(*map(scale.format_value, ci)) if ci else ""
    return Figure(_format_score_title(scale, sample), scale.format_value(score), interval=interval)


def build_change_figure(test: TestRecord, verdict: str, sample: str, scale: Scale) -> Figure:
    """Returns both scores of `test` on `scale`, coloured by `verdict`. `sample` names the rows."""
    change = test["after"] - test["before"]
    severity: Severity = "neutral"
    if verdict == "improved":
        severity = "success"
    elif verdict == "worse" and scale.sign * change < 0:  # a constraint can rule out a gain too
        severity = "danger"
    low, high = map(scale.format_difference, test["ci"])
    return Figure(
        _format_score_title(scale, sample),
        f"{scale.format_value(test['before'])} → {scale.format_value(test['after'])}",
        scale.format_change(change),
        severity,
        f"{100 * test['confidence']:.4g}% interval, {low} to {high}",
    )


def format_test_summary(test: TestRecord, scale: Scale) -> str:
    """Returns the changed rows, the p-value and any margin of `test`, on `scale`."""
    is_reviewed = "review" in test
    summary = "The reviewer preferred neither prompt." if is_reviewed else "No row's score changed."
    if test["fixed"] or test["broken"]:
        p_value = "p < 0.0001" if test["p"] < 0.0001 else f"p = {test['p']:.2g}"
        summary = f"{format_count(test['fixed'], 'row')} fixed and {test['broken']:,} broken"
        if is_reviewed:
            summary = f"The reviewer chose the candidate in {format_count(test['fixed'], 'row')}"
            summary += f" and the original in {test['broken']:,}"
        summary += f"; {p_value} by the {test['method']}."
    if "margin" in test:
        summary += f" The margin allows a loss of {scale.format_margin(test['margin'])}."
    return summary


def build_cost_figures(test: TestRecord, *, has_two_arms: bool = True) -> list[Figure]:
    """Returns the known tokens and cost of `test`: the baseline's alone unless `has_two_arms`."""
    quantities: dict[str, tuple[Mapping[str, Any], Callable[[float], str]]] = {
        "Tokens per call": (test["tokens"], "{:,.0f}".format),
        "Cost per 1,000 calls": (test["cost"], format_cost_per_thousand),
    }
    figures = []
    for title, (values, format_value) in quantities.items():
        baseline, candidate = values["before"], values["after"]
        if not (baseline and candidate):
            continue
        if not has_two_arms:
            figures.append(Figure(title, format_value(baseline)))
            continue
        ratio, text = candidate / baseline, f"{format_value(baseline)} → {format_value(candidate)}"
        severity = _get_cost_severity(ratio)
        figures.append(
            Figure(title, text, format_ratio(ratio), severity, "", (baseline, candidate))
        )
    return figures


def build_test_row_notes(test: TestRecord) -> list[Note]:
    """Returns notes on the earlier uses of the rows of `test`, and on the rows that it excluded."""
    notes = list(_build_sampling_notes(test))
    if use_count := test["earlier_uses"]:
        text = f"These test rows were used {format_count(use_count, 'time')} before, so a gain or a"
        notes.append(Note(f"{text} saving is tested at p < {test['alpha']:.2g}.", is_warning=False))
    elif test["seen_before"]:
        notes.append(Note("This run used the test rows before, and p is not adjusted for that."))
    if excluded_count := test["excluded"]:
        text = f"The test excludes {format_count(excluded_count, 'row')}"
        notes.append(Note(f"{text} that a prompt or the judge saw.", is_warning=False))
    if missing_count := test["missing"]:
        text = f"The test excludes {format_count(missing_count, 'row')} with no score"
        notes.append(Note(f"{text}, because {test['missing_reason']}."))
    return notes


def build_review_note(test: TestRecord, scored_verdict: str) -> Note:
    """Returns a note on the review behind `test`, which replaces `scored_verdict`."""
    review = test["review"]
    text = (
        f"A person judged {review['choices']:,} of the {format_count(review['differing'], 'row')} "
        f"whose outputs differ, blind. That replaces the metric's verdict, {scored_verdict}. "
        "The report's rows and breakdowns keep the metric's scores."
    )
    return Note(text, is_warning=False)


def build_judge_notes(test: TestRecord) -> list[Note]:
    """Returns notes on the reliability of the judge that scored `test`, if one did."""
    if not (judge := test.get("judge")):
        return []
    if not test["n"] or test["after"] <= test["before"]:
        return [build_agreement_note(judge)]
    lengths = "Responses went from {before:,.0f} to {after:,.0f} words.".format(**judge["words"])
    length_notes = {
        True: Note(f"{lengths} Length explains the gain."),
        None: Note(f"{lengths} The effect of length could not be measured."),
        False: Note(f"{lengths} Length alone does not explain the gain.", is_warning=False),
    }
    return [build_agreement_note(judge), length_notes[judge["only_longer"]]]


def build_agreement_note(agreement: Agreement) -> Note:
    """Returns a note on a judge's `agreement` with human ratings."""
    if (rate := agreement["agreement"]) is None:
        return Note("The judge's agreement with human ratings is unknown, so review its reasons.")
    sample = format_count(agreement["n"], "held-out row")
    text = f"The judge agrees with human ratings on {rate:.0%} of {sample}"
    if interval := agreement["ci"]:
        text += " (95% interval, {:.0%} to {:.0%})".format(*interval)
    if is_at_chance(agreement):
        return Note(f"{text}. That is not above chance, so it cannot give a verdict as a metric.")
    return Note(f"{text}.", is_warning=rate < MIN_RELIABLE_AGREEMENT)


def build_label_issue_notes(issue_count: int) -> list[Note]:
    """Returns a note on `issue_count` label issues, or no note if it is 0."""
    text = f"The label may be wrong in {format_count(issue_count, 'row')}. No label was changed."
    return [Note(text, anchor="label-issues")] if issue_count else []


def _build_sampling_notes(test: TestRecord) -> Iterator[Note]:
    if test.get("stopped_early"):
        text = (
            f"The test stopped early, after {test['n'] + test['missing']:,} of {test['planned']:,} "
            "rows, since the result was clear. The interval and p allow for that."
        )
        if test["checked"]:
            text += f" Regressions were checked on {format_count(test['checked'], 'more row')}."
        yield Note(text, is_warning=False)
    if test.get("repeats", 1) > 1:
        yield Note(f"Each row's score is the mean of {test['repeats']} samples.", is_warning=False)


def _get_cost_severity(ratio: float) -> Severity:
    if ratio >= MIN_WARNING_COST_RATIO:
        return "warning"
    return "success" if ratio <= MAX_SUCCESS_COST_RATIO else "neutral"


def _format_score_title(scale: Scale, sample: str) -> str:
    return f"{scale.title} on {sample}" + (" (lower is better)" if scale.sign < 0 else "")
