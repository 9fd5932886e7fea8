"""The verdict, as a pure function of a test result. `optimize` and `compare` both use it."""

import math
from dataclasses import dataclass
from typing import Literal

from strop.base.events import ResultEvent
from strop.base.text import format_count
from strop.statistics.result import TestResult, is_at_chance

Verdict = Literal["improved", "cheaper", "unproven", "worse"]
Shipped = Literal["candidate", "original"]

MAX_MISSING_SHARE = 0.1  # of the scored pairs
Z_90_PERCENT = 1.28  # the one-sided 90% quantile, in standard errors
GAIN_PER_DOUBLING = 0.01  # of the metric's range, required for each doubling of a call's tokens

_ACTIONS = {"candidate": "Ship the candidate", "original": "Keep the original"}
RESUME_ADVICE = "Resume the run with a larger --budget."
_NON_INFERIOR = "held-out rows rule out a loss beyond the margin"


@dataclass(frozen=True)
class DecisionPolicy:
    """What the decision depends on besides the evidence."""

    requires_significant_loss: bool = False  # for the verdict "worse"
    is_baseline_infeasible: bool = False  # the original breaks a length limit, so it cannot stay
    is_change_requested: bool = False  # a non-inferior candidate ships even without a saving


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    shipped: Shipped
    reason: str
    advice: str = ""
    is_withheld: bool = False  # the scores are no evidence for either arm

    @property
    def needs_larger_budget(self) -> bool:
        """Whether the advice is to resume the run."""
        return self.advice == RESUME_ADVICE

    @property
    def summary(self) -> str:
        """Which prompt to ship, the reason and the advice: a result's `next`."""
        reason = self.reason[0].lower() + self.reason[1:]
        return f"{_ACTIONS[self.shipped]}: {reason} {self.advice}".strip()


def decide_verdict(result: TestResult, policy: DecisionPolicy) -> Decision:
    """Returns the verdict on `result` under `policy`, and the prompt to ship."""
    if result.has_identical_arms:
        return Decision("unproven", "original", "The two prompts are identical.")
    may_be_worse = not policy.requires_significant_loss or result.has_significant_loss
    if result.violations:
        return Decision(
            "worse" if may_be_worse else "unproven",
            "original",
            f"The candidate is ruled out, since {result.violations[0]}.",
            "Add more rows like those that it broke, so that a new run can learn from them.",
        )
    if defect := _find_measurement_defect(result):
        return Decision("unproven", "original", *defect, is_withheld=True)
    if result.is_non_inferior and result.costs.is_cheaper:
        return Decision("cheaper", "candidate", f"It costs less, and {_NON_INFERIOR}.")
    if result.has_significant_gain:
        return Decision("improved", "candidate", "Its gain on held-out rows is significant.")
    tolerated_loss = 0 if policy.requires_significant_loss else result.margin or 0
    if may_be_worse and result.gain < -tolerated_loss and not result.is_non_inferior:
        return _explain_loss(result)
    if result.margin is None:
        return _decide_unproven_gain_verdict(result)
    return _decide_unproven_saving_verdict(result, policy)


def format_provenance(result: TestResult) -> str:
    """Returns sentences on the model labels and generated inputs in `result`, if any."""
    total, sentences = format_count(result.row_count, "test row"), []
    if count := result.model_label_count:
        sentences += [f"This measures agreement with a model, which labelled {count:,} of {total}."]
    if count := result.generated_input_count:
        sentences += [f"It rests on generated inputs in {count:,} of {total}, not on real traffic."]
    return " ".join(sentences)


def _find_measurement_defect(result: TestResult) -> tuple[str, str] | None:
    """The reason and the advice, if the scores cannot support any verdict."""
    scored_count = result.row_count + result.missing_count
    if not scored_count:
        return "The budget ran out before the candidate was tested.", RESUME_ADVICE
    if result.missing_count > MAX_MISSING_SHARE * scored_count:
        return (
            f"There is no verdict: {result.missing_count:,} of {scored_count:,} rows have no score "
            f"because {result.missing_reason}.",
            "Fix that cause, and run again.",
        )
    if result.judge and is_at_chance(result.judge.agreement):
        reason = "There is no verdict: the judge's agreement with people is not above chance."
        return reason, "Align the judge again, on more rated rows."
    if result.judge and result.judge.only_longer:
        return (
            "The responses only got longer: the judge likes the original's as well once padded.",
            "Make the judge penalize long responses that say no more, by its ratings or criteria.",
        )
    if result.judge and result.judge.only_longer is None:
        return "The responses got longer, and their length may explain the gain.", RESUME_ADVICE
    return None


def _explain_loss(result: TestResult) -> Decision:
    if result.margin is None:
        reason = "The candidate did worse on held-out rows."
        return Decision("worse", "original", reason, "More rows or a stronger --teacher may help.")
    reason = "The candidate loses more than the margin on held-out rows."
    advice = "A stronger --teacher may lose less. If the loss is acceptable, widen --margin."
    return Decision("worse", "original", reason, advice)


def _decide_unproven_gain_verdict(result: TestResult) -> Decision:
    """A gain ships if it is 90% certain to be worth a point for each doubling of the tokens."""
    doublings = max(0.0, math.log2(result.costs.token_ratio))
    required_gain = GAIN_PER_DOUBLING * result.score_range * doublings
    advice = "To settle it, run strop compare on original.json and candidate.json with new rows."
    if result.gain > required_gain + Z_90_PERCENT * result.standard_error:
        reason = "Its gain is not proven, but it is likely, and worth its length."
        return Decision("unproven", "candidate", reason, advice)
    if result.gain:
        reason = "The candidate's gain is too small or too unsure to be worth a change."
        return Decision("unproven", "original", reason, advice)
    return Decision(
        "unproven", "original", "The candidate scored the same on held-out rows.", advice
    )


def _decide_unproven_saving_verdict(result: TestResult, policy: DecisionPolicy) -> Decision:
    if result.is_non_inferior and policy.is_change_requested:
        reason = f"The move is safe, since {_NON_INFERIOR}."
        if result.costs.is_cheaper is None:
            advice = "Check its cost, since a price is unknown."
            return Decision("cheaper", "candidate", reason, advice)
        return Decision("unproven", "candidate", f"{reason} But it costs no less.")
    if policy.is_baseline_infeasible:
        reason = "It meets the limit on length. A small loss is not ruled out."
        return Decision("unproven", "candidate", reason)
    if result.is_non_inferior:
        advice = "A stronger --teacher or a larger --budget may find a saving."
        return Decision("unproven", "original", "The candidate costs no less.", advice)
    return Decision(
        "unproven",
        "original",
        "The test rows cannot rule out a loss beyond the margin.",
        "To settle it, run strop compare with --margin on more rows, or accept a wider --margin.",
    )


def retain_previous_result(previous: ResultEvent, segment_number: int) -> ResultEvent:
    """Returns `previous`, explained as outranking the result of the segment `segment_number`."""
    reason = (
        "The longer search found another, which proved less on the test rows, and is "
        f"kept as candidate-{segment_number}.json."
    )
    return {**previous, "why": reason, "next": f"Ship the earlier candidate. {reason}"}
