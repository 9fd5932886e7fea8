"""Scores arms under a hypothesis test and assembles its result, for `optimize` and `compare`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from strop.base.errors import BudgetExceededError, StropError
from strop.datasets.examples import Example
from strop.datasets.provenance import has_generated_input, has_model_label
from strop.evaluation.evaluator import EvaluatorArm, evaluate_arms_paired
from strop.evaluation.pairs import exclude_missing_pairs, get_finished_traces, pair_scores
from strop.evaluation.trace import Trace
from strop.objectives.costs import compare_costs
from strop.objectives.objective import Arm
from strop.statistics.hypothesis import HypothesisTest, PairedScores
from strop.statistics.result import TestResult
from strop.tasks.context import RunContext
from strop.workflows.holdout.judge_check import check_judge


@dataclass(frozen=True)
class PairedSample:
    traces: list[list[Trace]]  # for each arm, on the same prefix of the examples
    budget_error: BudgetExceededError | None  # set if the budget ended the sampling


def require_positive_margin(margin: float | None) -> None:
    """Raises `StropError` if `margin` is 0."""
    if margin == 0:
        raise StropError("No test can rule out a loss of 0. Give a --margin above 0.")


async def sample_pairs_until_stopped(
    test: HypothesisTest,
    arms: Sequence[EvaluatorArm],
    examples: Sequence[Example],
    confirm_early_stop: Callable[[PairedScores], Awaitable[bool]] | None = None,
) -> PairedSample:
    """Scores `arms` on batches of `examples`, in order, and returns their traces.

    Sampling ends when `test` stops for every arm against the first and `confirm_early_stop` agrees,
    or when the examples or the budget are exhausted.
    """
    metric, sample = arms[0][0].metric, examples[:0]

    async def can_stop() -> bool:
        baseline, *candidates = get_finished_traces(arms, sample)
        for scores in (pair_scores(metric, baseline, candidate) for candidate in candidates):
            if not test.should_stop(scores) or (
                confirm_early_stop and not await confirm_early_stop(scores)
            ):
                return False
        return True

    try:
        for sample_size in test.sample_sizes:
            sample = examples[:sample_size]
            await evaluate_arms_paired(arms, sample)
            if len(sample) == len(examples) or await can_stop():
                break
    except BudgetExceededError as error:
        return PairedSample(get_finished_traces(arms, sample), error)
    return PairedSample(get_finished_traces(arms, sample), None)


async def compute_paired_result(
    context: RunContext,
    test: HypothesisTest,
    baseline: Arm,
    candidate: Arm,
    violations: Sequence[str],
    *,
    is_same_model: bool,
) -> TestResult:
    """Returns the result of `test` on `baseline` and `candidate`, with costs and judge checks.

    `violations` are the candidate's. `is_same_model` says whether the arms' tokens are comparable.
    """
    traces, prompts = (baseline.traces, candidate.traces), (baseline.prompt, candidate.prompt)
    result = test.compute_result(pair_scores(context.evaluator.metric, *traces))
    judge = await check_judge(context, *traces)
    rows = [trace.example.row for trace in exclude_missing_pairs(*traces)[0]]
    return replace(
        result,
        is_complete=result.is_complete and not (judge and judge.only_longer is None),
        costs=compare_costs(*traces, prompts, is_same_model=is_same_model),
        violations=tuple(violations),
        judge=judge,
        model_label_count=sum(map(has_model_label, rows)),
        generated_input_count=sum(map(has_generated_input, rows)),
        repeat_count=context.evaluator.repeat_count,
    )
