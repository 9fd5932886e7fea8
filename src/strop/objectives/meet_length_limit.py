"""For an original that violates a length constraint: shorten it, and then pursue the goal."""

from dataclasses import dataclass, replace

from strop.candidates.prompt import Prompt
from strop.objectives.decision import DecisionPolicy
from strop.objectives.minimize_cost import NO_SAVING_EXPLANATION, CostPolicy, compute_token_saving
from strop.objectives.no_candidate import SearchOutcome
from strop.objectives.paired_traces import PairedTraces
from strop.objectives.search_policy import SearchPolicy
from strop.objectives.wrapper import ObjectiveWrapper
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.non_inferiority import NonInferiorityTest


class LengthPolicy(CostPolicy):
    def compute_progress(self, traces: PairedTraces) -> float:
        return compute_token_saving(traces)


@dataclass(frozen=True)
class MeetLengthLimit(ObjectiveWrapper):
    max_tokens: int

    def get_search_policy(self, incumbent: Prompt) -> SearchPolicy:
        if incumbent.tokens > self.max_tokens:
            return LengthPolicy(self.settings.margin)
        return self.wrapped.get_search_policy(incumbent)

    def create_hypothesis_test(
        self, sample_size: int, alpha: float, interim_sizes: tuple[int, ...] = ()
    ) -> HypothesisTest:
        return NonInferiorityTest(sample_size, alpha, margin=self.settings.margin)

    @property
    def decision_policy(self) -> DecisionPolicy:
        return replace(self.wrapped.decision_policy, is_baseline_infeasible=True)

    @property
    def reports_deletions(self) -> bool:
        return True

    def explain_failure(self, outcome: SearchOutcome) -> tuple[str, str]:
        return NO_SAVING_EXPLANATION
