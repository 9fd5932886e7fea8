"""The base of an objective that modifies another, whichever goal that has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from strop.base.events import ResultEvent
from strop.candidates.prompt import Prompt
from strop.objectives.decision import DecisionPolicy
from strop.objectives.no_candidate import SearchOutcome
from strop.objectives.objective import Objective
from strop.objectives.search_policy import SearchPolicy
from strop.statistics.hypothesis import HypothesisTest


@dataclass(frozen=True)
class ObjectiveWrapper(Objective):
    """Delegates every method to `wrapped`."""

    wrapped: Objective

    @property
    def claimed_margin(self) -> float | None:
        return self.wrapped.claimed_margin

    @property
    def expects_prompt_growth(self) -> bool:
        return self.wrapped.expects_prompt_growth

    def check_strategy(self, name: str) -> None:
        self.wrapped.check_strategy(name)

    def get_search_policy(self, incumbent: Prompt) -> SearchPolicy:
        return self.wrapped.get_search_policy(incumbent)

    def adapt_to_baseline(self, score_deficit: float) -> Objective:
        return replace(self, wrapped=self.wrapped.adapt_to_baseline(score_deficit))

    def get_target_word_count(self, word_count: int) -> int | None:
        return self.wrapped.get_target_word_count(word_count)

    def order_finalists(self, finalists: Sequence[Prompt]) -> list[Prompt]:
        return self.wrapped.order_finalists(finalists)

    def create_hypothesis_test(
        self, sample_size: int, alpha: float, interim_sizes: tuple[int, ...] = ()
    ) -> HypothesisTest:
        return self.wrapped.create_hypothesis_test(sample_size, alpha, interim_sizes)

    @property
    def decision_policy(self) -> DecisionPolicy:
        return self.wrapped.decision_policy

    @property
    def reports_deletions(self) -> bool:
        return self.wrapped.reports_deletions

    def explain_failure(self, outcome: SearchOutcome) -> tuple[str, str]:
        return self.wrapped.explain_failure(outcome)

    def measure_improvement(self, event: ResultEvent, sign: int) -> float:
        return self.wrapped.measure_improvement(event, sign)
