"""The compare command: one or two prompts on one or more students, each against the first arm."""

import functools
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from strop.base.errors import StropError
from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.base.text import format_count
from strop.evaluation.baseline_check import check_responses
from strop.evaluation.constraints import check_constraint_coverage, find_violations
from strop.evaluation.pairs import exclude_missing_pairs, pair_scores
from strop.evaluation.trace import Trace, exclude_missing_traces
from strop.objectives.comparison import (
    COMPARISON_POLICY,
    create_comparison_test,
    is_check_passed,
    is_preferable_for_cost,
    select_best_scoring_arm,
)
from strop.objectives.costs import compute_billed_cost, compute_mean_tokens
from strop.objectives.decision import Decision, decide_verdict
from strop.objectives.objective import Arm
from strop.planning.holdout import HoldoutUse, exclude_seen_examples, record_comparison_use
from strop.statistics.bootstrap import ALPHA
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.power import count_rows_for_margin
from strop.statistics.result import TestResult
from strop.tasks.context import RunContext
from strop.tasks.slicing import build_slicer
from strop.tasks.task import Task
from strop.workflows.compared_arms import ComparedArm, build_arms, require_distinct_students
from strop.workflows.holdout.judge_check import require_judge_above_chance
from strop.workflows.holdout.paired_test import (
    compute_paired_result,
    require_positive_margin,
    sample_pairs_until_stopped,
)
from strop.workflows.measurement import emit_scoring_event, open_measurement


@dataclass(frozen=True)
class _ArmOutcome:
    """One arm against another."""

    result: TestResult
    decision: Decision

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.decision.verdict,
            "passed": is_check_passed(self.result, self.decision),
            "withheld": self.decision.reason if self.decision.is_withheld else None,
            "test": self.result.to_json(),
        }


async def compare_arms(
    students: Sequence[Options], prompts: Sequence[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Scores each of `prompts` on each of `students`, whose options differ in the student alone.

    Returns the outcome, and the detail for a report. Raises `StropError` before any call if the
    comparison cannot give a verdict.
    """
    if len(students) < 2 and len(prompts) < 2:
        raise StropError("Give a second prompt, or a second --student, to compare with.")
    require_distinct_students(students)
    async with open_measurement(students[0], prompts) as context:
        arms, metric = build_arms(context, students, prompts), context.evaluator.metric
        constraints, row_count = context.task.parse_constraints(metric), len(context.task.examples)
        traces: dict[ComparedArm, list[Trace]] = {arm: [] for arm in arms}
        use = HoldoutUse(earlier_use_count=0)
        is_identical = all(arm.is_identical_to(arms[0]) for arm in arms)
        if is_identical and not any(constraint.pins_to_validation for constraint in constraints):
            emit_scoring_event(context, student_count=0)
        else:
            require_judge_above_chance(context.task)
            context = context.with_task(exclude_seen_examples(context.task, context.events.warn))
            check_constraint_coverage(constraints, context.task.examples, "the data")
            _require_rows_for_margin(context.task, len(arms) - 1)
            emit_scoring_event(context, len(students))
            use = use if is_identical else record_comparison_use(context.task)
            test = _create_hypothesis_test(context.task, len(arms), use.alpha)
            traces = await _score_arms(context, test, arms)
        comparison = _Comparison(context, traces, use, row_count - len(context.task.examples))
        outcomes = {arm: await comparison.test_arm(arms[0], arm) for arm in arms[1:]}
        entries = {arm: outcome.to_json() for arm, outcome in outcomes.items()}
        weakest = min(entries, key=lambda arm: (entries[arm]["passed"], outcomes[arm].result.gain))
        outcome = {
            **entries[weakest],
            "margin": context.task.options.margin,
            "best": (await comparison.select_best_arm(outcomes)).name,
            "table": [_describe_arm(arm, traces[arm]) | entries.get(arm, {}) for arm in arms],
            "usage": context.budget_tracker.store.summarize_usage(),
        }
        pair = exclude_missing_pairs(traces[arms[0]], traces[weakest])
        slicer = context.task.options.report and build_slicer(context.task, metric)
        return outcome, {
            "prompts": context.task.prompts,
            "traces": pair,
            "slices": slicer.compare_by_slice(*pair) if slicer else [],
        }


@dataclass(frozen=True)
class _Comparison:
    context: RunContext
    traces: Mapping[ComparedArm, list[Trace]]  # the first arm is the baseline
    use: HoldoutUse
    excluded_count: int

    async def test_arm(self, baseline: ComparedArm, candidate: ComparedArm) -> _ArmOutcome:
        """The verdict uses the alpha that earlier uses have left. The gate uses the full alpha.

        A gate that became stricter with each pull request would in the end fail all of them.
        """
        metric, traces = baseline.evaluator.metric, (self.traces[baseline], self.traces[candidate])
        create_hypothesis_test = functools.partial(
            _create_hypothesis_test, self.context.task, len(self.traces)
        )
        result = await compute_paired_result(
            self.context,
            create_hypothesis_test(self.use.alpha),
            Arm(baseline.prompt, traces[0]),
            Arm(candidate.prompt, traces[1]),
            find_violations(
                self.context.task.parse_constraints(metric), metric, candidate.prompt, traces
            ),
            is_same_model=baseline.role == candidate.role,
        )
        result = replace(
            result,
            excluded_count=self.excluded_count,
            prior_use_count=self.use.earlier_use_count,
            has_identical_arms=candidate.is_identical_to(baseline),
        )
        decision = decide_verdict(result, COMPARISON_POLICY)
        if self.use.alpha != ALPHA:
            gate = create_hypothesis_test(ALPHA).compute_result(pair_scores(metric, *traces))
            result = replace(result, statistics=gate.statistics, confidence=gate.confidence)
        return _ArmOutcome(result, decision)

    async def select_best_arm(self, outcomes: Mapping[ComparedArm, _ArmOutcome]) -> ComparedArm:
        """Returns the cheapest arm that is equivalent to the leader of `outcomes`, or it."""
        first = next(iter(self.traces))
        decisions = {arm: (outcome.result, outcome.decision) for arm, outcome in outcomes.items()}
        leader = select_best_scoring_arm(first, decisions)
        if self.context.task.options.margin is None:
            return leader
        equivalents = []
        for arm in self.traces:
            if arm is leader or (arm is not first and outcomes[arm].result.violations):
                continue
            outcome = outcomes[arm] if leader is first else await self.test_arm(leader, arm)
            if is_preferable_for_cost(outcome.result, outcome.decision):
                equivalents.append(arm)
        return min(equivalents, key=self._get_cost_key, default=leader)

    def _get_cost_key(self, arm: ComparedArm) -> tuple[float, int]:
        return compute_billed_cost(self.traces[arm]) or 0, arm.prompt.tokens


def _create_hypothesis_test(task: Task, arm_count: int, alpha: float) -> HypothesisTest:
    return create_comparison_test(len(task.examples), alpha, arm_count - 1, task.options.margin)


def _require_rows_for_margin(task: Task, comparison_count: int) -> None:
    if (margin := task.options.margin) is None:
        return
    require_positive_margin(margin)
    required_count = count_rows_for_margin(margin, ALPHA / comparison_count)
    if (group_count := len({example.group for example in task.examples})) < required_count:
        raise StropError(
            f"--margin {margin:g} takes at least {required_count:,} independent rows even if no "
            f"score changes, and the data has {group_count:,}. Add rows, or widen --margin."
        )


async def _score_arms(
    context: RunContext, test: HypothesisTest, arms: Sequence[ComparedArm]
) -> dict[ComparedArm, list[Trace]]:
    """Examples run in random order, so those that finish before a stop are a random sample."""
    examples = random.Random(0).sample(context.task.examples, len(context.task.examples))
    context.budget_tracker.begin_paired_comparison()
    sample = await sample_pairs_until_stopped(
        test, [(arm.evaluator, arm.prompt) for arm in arms], examples
    )
    if sample.budget_error:
        if not (finished_count := len(sample.traces[0])):
            raise sample.budget_error
        context.events.warn(
            f"The budget ran out after {finished_count:,} of {format_count(len(examples), 'row')}. "
            "The figures are for those rows."
        )
    traces = {}
    for arm, arm_traces in zip(arms, sample.traces, strict=True):
        traces[arm] = sorted(arm_traces, key=lambda trace: trace.example.id)
        warn = functools.partial(_warn_about_arm, arm, context.events)
        check_responses(traces[arm], warn, arm.evaluator.metric)
    return traces


def _warn_about_arm(arm: ComparedArm, events: EventEmitter, text: str) -> None:
    events.warn(f"With {arm.name}: {text}")


def _describe_arm(arm: ComparedArm, traces: list[Trace]) -> dict[str, Any]:
    metric, scores = arm.evaluator.metric, [trace.score for trace in exclude_missing_traces(traces)]
    latencies = [trace.usage.seconds for trace in traces if trace.usage.seconds is not None]
    return {
        "name": arm.name,
        "student": arm.student,
        "role": arm.role,
        "prompt": arm.prompt_number,
        "file": arm.file,
        "score": metric.sign * metric.compute_total(scores) if scores else None,
        "tokens": compute_mean_tokens(traces),
        "cost": compute_billed_cost(traces),
        "seconds": median(latencies) if latencies else None,
    }
