"""What `compare` derives from a verdict: its exit code, and the arm that it recommends."""

from collections.abc import Mapping

from strop.objectives.decision import Decision, DecisionPolicy
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.non_inferiority import NonInferiorityTest
from strop.statistics.result import TestResult
from strop.statistics.superiority import SuperiorityTest

# Nothing ships on the result of a comparison, so a loss that may be chance is not "worse".
COMPARISON_POLICY = DecisionPolicy(requires_significant_loss=True)


def create_comparison_test(
    sample_size: int, alpha: float, comparison_count: int, margin: float | None
) -> HypothesisTest:
    """Returns a test of superiority, or of non-inferiority if there is a `margin`.

    It is for `sample_size` examples, and divides `alpha` among `comparison_count` comparisons.
    """
    if margin is None:
        return SuperiorityTest(sample_size, alpha, comparison_count)
    return NonInferiorityTest(sample_size, alpha, comparison_count, margin=margin)


def select_best_scoring_arm[T](baseline: T, outcomes: Mapping[T, tuple[TestResult, Decision]]) -> T:
    """Returns the arm of `outcomes` with the largest significant gain, or else `baseline`."""
    gains = {
        arm: result.gain
        for arm, (result, decision) in outcomes.items()
        if decision.shipped == "candidate" and result.has_significant_gain
    }
    return max(gains, key=gains.__getitem__, default=baseline)


def is_check_passed(result: TestResult, decision: Decision) -> bool:
    """Whether the candidate of `result` passes the check, given its `decision`."""
    if result.violations or decision.is_withheld:
        return False
    if result.has_identical_arms:
        return True
    if result.margin is not None:
        return result.is_non_inferior
    # A test that the budget interrupted may have missed a loss.
    return decision.verdict == "improved" or (result.is_complete and decision.verdict != "worse")


def is_preferable_for_cost(result: TestResult, decision: Decision) -> bool:
    """Whether the candidate of `result` costs less, and is non-inferior or scored no lower."""
    if result.violations or decision.is_withheld or not result.costs.is_cheaper:
        return False
    return result.is_non_inferior or result.gain >= 0
