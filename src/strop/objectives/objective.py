"""The interface of an objective: what a run plans, counts as progress, tests and ships."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from strop.base.events import ResultEvent
from strop.candidates.prompt import Prompt
from strop.evaluation.trace import Trace
from strop.models.pricing import Price
from strop.objectives.decision import (
    RESUME_ADVICE,
    Decision,
    DecisionPolicy,
    decide_verdict,
    format_provenance,
)
from strop.objectives.no_candidate import SearchOutcome, explain_missing_gain, find_common_cause
from strop.objectives.search_policy import SearchPolicy
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.result import TestResult


@dataclass(frozen=True)
class ObjectiveSettings:
    goal: str  # the value of --goal
    margin: float
    price: Price | None = None  # of the student
    violated_token_limit: int | None = None  # a length constraint that the original exceeds
    baseline_model: str | None = None  # the value of --current


@dataclass(frozen=True)
class Arm:
    """A prompt, and its traces on the examples of a comparison."""

    prompt: Prompt
    traces: Sequence[Trace]


@dataclass(frozen=True)
class Objective(ABC):
    """The defaults are those of an objective that raises the score."""

    settings: ObjectiveSettings

    # The model roles that run the original and the candidate in the final test.
    arm_roles: ClassVar[tuple[str, str]] = ("student", "student")

    # Planning

    @property
    def claimed_margin(self) -> float | None:
        """The margin of non-inferiority for which the test split is sized, if any."""
        return None

    @property
    def expects_prompt_growth(self) -> bool:
        """Whether a cost estimate must allow for candidates longer than the original."""
        return True

    def check_strategy(self, name: str) -> None:  # noqa: B027  (every strategy by default)
        """Raises StropError if the built-in strategy `name` cannot pursue this objective."""

    # Search

    @abstractmethod
    def get_search_policy(self, incumbent: Prompt) -> SearchPolicy:
        """Returns the policy for the next step from `incumbent`."""

    def adapt_to_baseline(self, score_deficit: float) -> Objective:
        """Returns the objective for a student that is `score_deficit` behind the baseline arm."""
        return self

    def get_target_word_count(self, word_count: int) -> int | None:
        """Returns the length to request of the teacher for a prompt of `word_count`, if any."""
        return None

    def order_finalists(self, finalists: Sequence[Prompt]) -> list[Prompt]:
        """Returns `finalists`, which are listed newest first, in their order of validation."""
        return list(finalists)

    # Decision

    @abstractmethod
    def create_hypothesis_test(
        self, sample_size: int, alpha: float, interim_sizes: tuple[int, ...] = ()
    ) -> HypothesisTest:
        """Returns the final test, for `sample_size` examples at the significance level `alpha`.

        It may stop after any of `interim_sizes` examples.
        """

    @property
    def decision_policy(self) -> DecisionPolicy:
        return DecisionPolicy()

    @property
    def reports_deletions(self) -> bool:
        """Whether the result lists the original's sentences that the candidate lacks."""
        return False

    def explain_failure(self, outcome: SearchOutcome) -> tuple[str, str]:
        """Returns the reason and the advice for a search whose `outcome` has no candidate."""
        return explain_missing_gain(outcome)

    def measure_improvement(self, event: ResultEvent, sign: int) -> float:
        """Returns how good the proven candidate of `event` is, for a metric of direction `sign`."""
        return float(sign * (event["test"]["after"] - event["test"]["before"]))

    def rank_result(self, event: ResultEvent, sign: int) -> tuple[bool, bool, float]:
        """Returns a sort key for `event`: is proven, is reviewed, and its improvement."""
        if event["verdict"] not in ("improved", "cheaper"):
            return False, False, 0
        return True, "review" in event["test"], self.measure_improvement(event, sign)

    def make_decision(self, result: TestResult, outcome: SearchOutcome | None = None) -> Decision:
        """Returns the verdict on `result` and the prompt to ship, given the search's `outcome`."""
        decision = decide_verdict(result, self.decision_policy)
        if outcome and result.has_identical_arms:
            explanation = find_common_cause(outcome, result.violations)
            reason, advice = explanation or self.explain_failure(outcome)
            decision = replace(decision, reason=reason, advice=advice)
        if provenance := format_provenance(result):
            decision = replace(decision, reason=f"{decision.reason} {provenance}")
        if decision.verdict == "unproven" and not result.is_complete:
            return replace(decision, advice=RESUME_ADVICE)
        return decision
