"""The default objective: a higher score."""

from strop.candidates.prompt import Prompt
from strop.objectives.objective import Objective
from strop.objectives.paired_traces import PairedTraces
from strop.objectives.search_policy import Operator, Rejection, SearchPolicy
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.sequential import SequentialTest
from strop.statistics.superiority import SuperiorityTest


class ScorePolicy(SearchPolicy):
    patch_template = "patch"
    operators = frozenset(
        {Operator.DEMONSTRATIONS, Operator.SMALL_MODEL_EDITS, Operator.LABEL_LIST}
    )
    min_improvement = 0.0
    is_error_driven = True
    compares_with_original = False
    breaks_ties_on_training = True

    def compute_progress(self, traces: PairedTraces) -> float:
        return traces.gain

    def find_rejection(
        self, traces: PairedTraces, *, prefer_shorter: bool, tolerate_noise: bool
    ) -> Rejection | None:
        is_shorter = traces.candidate.tokens < traces.incumbent.tokens
        if prefer_shorter and is_shorter and traces.gain == 0:
            return None
        noise_tolerance = traces.standard_error if tolerate_noise else 0
        return Rejection.NO_GAIN if traces.gain + noise_tolerance <= 0 else None

    def get_race_budget(self, round_size: int, candidate_count: int) -> int:
        return candidate_count * round_size // 2


class MaximizeScore(Objective):
    def get_search_policy(self, incumbent: Prompt) -> SearchPolicy:
        return ScorePolicy()

    def create_hypothesis_test(
        self, sample_size: int, alpha: float, interim_sizes: tuple[int, ...] = ()
    ) -> HypothesisTest:
        if interim_sizes:
            return SequentialTest(sample_size, alpha, interim_sizes=interim_sizes)
        return SuperiorityTest(sample_size, alpha)
