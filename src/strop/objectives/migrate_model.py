"""A model migration: the candidate on the student is non-inferior to the original on --current."""

from dataclasses import replace

from strop.objectives.decision import DecisionPolicy
from strop.objectives.wrapper import ObjectiveWrapper
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.non_inferiority import NonInferiorityTest


class MigrateModel(ObjectiveWrapper):
    arm_roles = ("current", "student")

    @property
    def claimed_margin(self) -> float | None:
        return self.settings.margin

    @property
    def expects_prompt_growth(self) -> bool:
        return True

    def create_hypothesis_test(
        self, sample_size: int, alpha: float, interim_sizes: tuple[int, ...] = ()
    ) -> HypothesisTest:
        return NonInferiorityTest(sample_size, alpha, margin=self.settings.margin)

    @property
    def decision_policy(self) -> DecisionPolicy:
        return replace(self.wrapped.decision_policy, is_change_requested=True)
