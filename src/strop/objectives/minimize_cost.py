"""A lower cost, at a score that is non-inferior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from strop.base.errors import StropError
from strop.base.events import ResultEvent
from strop.candidates.prompt import Prompt
from strop.models.pricing import Price
from strop.objectives.costs import estimate_relative_cost
from strop.objectives.maximize_score import MaximizeScore
from strop.objectives.no_candidate import SearchOutcome
from strop.objectives.objective import Objective
from strop.objectives.paired_traces import PairedTraces
from strop.objectives.search_policy import Operator, Rejection, SearchPolicy
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.non_inferiority import NonInferiorityTest
from strop.statistics.paired import estimate_standard_error

# A loss is attributed to noise up to this many standard errors, and at most this many margins.
NOISE_STANDARD_ERRORS, MAX_NOISE_MARGINS = 2, 3
TARGET_WORD_FRACTION = 0.4  # of the incumbent's words, which the teacher is asked not to exceed
NO_SAVING_EXPLANATION = "No cheaper prompt did as well.", "Try a wider --margin."


@dataclass(frozen=True)
class CostPolicy(SearchPolicy):
    margin: float
    price: Price | None = None

    patch_template = "shorten"
    operators = frozenset(
        {Operator.ABLATION, Operator.SECTION_REWRITE, Operator.EXAMPLE_TURN_DELETION}
    )
    min_improvement = 0.1
    is_error_driven = False
    compares_with_original = True  # so that small losses cannot accumulate
    breaks_ties_on_training = False

    def compute_progress(self, traces: PairedTraces) -> float:
        """Returns the fraction of the cost that is saved, or of the tokens if usage is unknown."""
        incumbent_cost = estimate_relative_cost(traces.incumbent_traces, self.price)
        candidate_cost = estimate_relative_cost(traces.candidate_traces, self.price)
        return (
            1 - candidate_cost / incumbent_cost
            if incumbent_cost and candidate_cost
            else compute_token_saving(traces)
        )

    def find_rejection(
        self, traces: PairedTraces, *, prefer_shorter: bool, tolerate_noise: bool
    ) -> Rejection | None:
        if self.has_excessive_loss(traces):
            return Rejection.EXCESSIVE_LOSS
        return Rejection.NO_SAVING if self.compute_progress(traces) <= 0 else None

    def get_race_budget(self, round_size: int, candidate_count: int) -> int:
        return candidate_count * round_size

    def has_excessive_loss(self, traces: PairedTraces) -> bool:
        """Whether the candidate loses more than half of the margin against the original.

        The final test must rule out the full margin. With noisy scores, a few dozen examples cannot
        resolve half of it, so the first saving is rejected only for a loss beyond the noise. A
        later saving is rejected if it also scores below the incumbent.
        """
        if not traces.original_traces:
            return False
        if not traces.pairs:
            return True
        original_score = traces.compute_score(traces.original_traces)
        loss = original_score - traces.compute_score(traces.candidate_traces)
        if traces.original_traces[0] is not traces.incumbent_traces[0]:
            return loss > self.margin / 2 and traces.gain < 0
        noise_tolerance = (
            NOISE_STANDARD_ERRORS * estimate_standard_error(traces.metric, *traces.scores)
            if traces.is_noisy or traces.fixed
            else 0
        )
        return loss > self.margin / 2 + min(noise_tolerance, MAX_NOISE_MARGINS * self.margin)

    def is_intermediate_step(self, parent: Prompt, candidate: Prompt) -> bool:
        return candidate.tokens < parent.tokens


def compute_token_saving(traces: PairedTraces) -> float:
    """Returns the fraction of the incumbent's tokens that the candidate of `traces` removes."""
    return 1 - traces.candidate.tokens / traces.incumbent.tokens


class MinimizeCost(Objective):
    @property
    def claimed_margin(self) -> float | None:
        return self.settings.margin

    @property
    def expects_prompt_growth(self) -> bool:
        return False

    def check_strategy(self, name: str) -> None:
        if name != "auto":
            raise StropError(
                f"--goal cheaper needs the strategy auto, got {name!r}, which only adds text."
            )

    def get_search_policy(self, incumbent: Prompt) -> SearchPolicy:
        return CostPolicy(self.settings.margin, self.settings.price)

    def adapt_to_baseline(self, score_deficit: float) -> Objective:
        """A student that is behind the baseline model needs a higher score before any saving."""
        if score_deficit > self.settings.margin / 2:
            return MaximizeScore(replace(self.settings, goal="better"))
        return self

    def get_target_word_count(self, word_count: int) -> int | None:
        return round(TARGET_WORD_FRACTION * word_count)

    def order_finalists(self, finalists: Sequence[Prompt]) -> list[Prompt]:
        """The older finalist saves less and is safer, so it is validated first."""
        return list(reversed(finalists))

    def create_hypothesis_test(
        self, sample_size: int, alpha: float, interim_sizes: tuple[int, ...] = ()
    ) -> HypothesisTest:
        return NonInferiorityTest(sample_size, alpha, margin=self.settings.margin)

    @property
    def reports_deletions(self) -> bool:
        return True

    def explain_failure(self, outcome: SearchOutcome) -> tuple[str, str]:
        return NO_SAVING_EXPLANATION

    def measure_improvement(self, event: ResultEvent, sign: int) -> float:
        test, prompt_tokens = event["test"], Prompt.from_json(event["candidate"]).tokens
        return -float(test["cost"]["after"] or test["tokens"]["after"] or prompt_tokens)
