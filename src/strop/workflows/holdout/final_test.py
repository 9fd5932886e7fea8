"""The end of a run: tests the search's winner, and records the objective's decision."""

import functools
from dataclasses import dataclass, replace
from typing import Any, cast

from strop.base.events import ResultEvent
from strop.base.text import format_count
from strop.candidates.changes import find_deleted_sentences
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.datasets.provenance import has_model_label
from strop.evaluation.evaluator import EvaluatorArm
from strop.evaluation.pairs import exclude_missing_pairs, get_finished_traces, shuffle_groups
from strop.evaluation.trace import Trace, get_first_samples
from strop.objectives.costs import compute_mean_tokens, estimate_cost
from strop.objectives.decision import Decision, retain_previous_result
from strop.objectives.no_candidate import SearchOutcome
from strop.objectives.objective import Arm, Objective
from strop.planning.holdout import (
    HoldoutUse,
    exclude_contained_examples,
    get_next_test_use,
    record_test_use,
)
from strop.search.context import Search
from strop.statistics.hypothesis import HypothesisTest
from strop.statistics.result import TestResult
from strop.statistics.sequential import choose_interim_sizes
from strop.storage.run_directory import RunDirectory
from strop.tasks.context import RunContext
from strop.tasks.preparation.baseline_labels import TARGET_COLUMN
from strop.workflows.holdout.judge_check import measure_agreement
from strop.workflows.holdout.paired_test import compute_paired_result, sample_pairs_until_stopped
from strop.workflows.holdout.repeat_selection import select_repeat_count
from strop.workflows.holdout.violation_check import ViolationCheck
from strop.workflows.outputs.result import Result
from strop.workflows.outputs.result_files import write_result


@dataclass
class FinalTest:
    context: RunContext
    run_directory: RunDirectory
    search: Search
    segment_number: int  # 1, and one more each time that the run was given a larger budget

    async def run_test(self) -> Result:
        """Runs the test, writes the result's files, and returns the result."""
        directory, number = self.run_directory, self.segment_number
        previous = cast(ResultEvent | None, directory.read_last_result() if number > 1 else None)
        event = await self._select_result_event(previous)
        event["usage"] = self.context.budget_tracker.store.summarize_usage()
        result = Result.from_event(event, directory.path)
        winners = {}
        if previous:  # the winners of both segments are saved, whichever ships
            winners[f"candidate-{number}"] = self.search.best
            if not (directory.path / f"candidate-{number - 1}.json").exists():
                winners[f"candidate-{number - 1}"] = Prompt.from_json(previous["candidate"])
        write_result(self.context, directory, result, winners, self._objective.arm_roles)
        self.search.events.emit(event)
        return result

    @property
    def _objective(self) -> Objective:
        return self.search.objective

    @property
    def _arms(self) -> list[EvaluatorArm]:
        evaluators = map(self.context.get_evaluator, self._objective.arm_roles)
        return list(zip(evaluators, (self.search.original, self.search.best), strict=True))

    @property
    def _is_same_model(self) -> bool:
        return len(set(self._objective.arm_roles)) == 1

    @property
    def _has_identical_arms(self) -> bool:
        return self._is_same_model and self.search.best.id == self.search.original.id

    @functools.cached_property
    def _examples(self) -> list[Example]:
        task, prompts = self.context.task, [self.search.original, self.search.best]
        return exclude_contained_examples(task, task.splits.test, prompts)

    async def _select_result_event(self, previous: ResultEvent | None) -> ResultEvent:
        """Returns `previous` if the winner is unchanged or its new result ranks lower."""
        search, task, run_path = self.search, self.context.task, str(self.run_directory.path)
        is_final = previous and (previous["test"]["complete"] or "review" in previous["test"])
        if previous and is_final and previous["winner"] == search.best.id:
            return {**previous, "run": run_path}
        use = (
            get_next_test_use(task)
            if self._has_identical_arms
            else record_test_use(task, self.run_directory, self.segment_number)
        )
        result, baseline, candidate = await self._score_arms(use)
        outcome = SearchOutcome(
            search.metric,
            search.get_cached_traces(search.original, search.val),
            baseline,
            self.context.budget_tracker.is_exhausted,
        )
        decision = self._objective.make_decision(result, outcome)
        event = self._build_event(result, decision, baseline, candidate)
        rank_result = functools.partial(self._objective.rank_result, sign=search.metric.sign)
        if previous and rank_result(previous) > rank_result(event):
            return {**retain_previous_result(previous, self.segment_number), "run": run_path}
        baseline_id = search.original.id if self._is_same_model else "current"
        for prompt_id, traces in {baseline_id: baseline, search.best.id: candidate}.items():
            records = list(map(_serialize_test_trace, traces))
            search.events.emit({"kind": "traces", "prompt": prompt_id, "traces": records})
        return event

    async def _score_arms(self, use: HoldoutUse) -> tuple[TestResult, list[Trace], list[Trace]]:
        """Returns the result, and the baseline's and the candidate's traces that it is based on."""
        events, arms = self.context.events, await self._select_test_arms()
        examples, interim_sizes = self._plan_analyses()
        test = self._objective.create_hypothesis_test(len(examples), use.alpha, interim_sizes)
        baseline_validation, candidate_validation = get_finished_traces(self._arms, self.search.val)
        check = ViolationCheck(
            self.search, arms, examples, (baseline_validation, candidate_validation)
        )
        self.context.budget_tracker.begin_test()
        events.emit({"kind": "testing", "best": self.search.best.id, "rows": len(examples)})
        sample = await sample_pairs_until_stopped(test, arms, examples, check.confirm_early_stop)
        baseline, candidate = sample.traces
        if sample.budget_error:
            row_count = format_count(len(baseline), "row")
            events.warn(f"The budget ran out after {row_count} of the final test.")
        violations = check.find_violations(len(baseline))
        result = await self._compute_result(test, baseline, candidate, violations)
        result = replace(
            result,
            is_complete=result.is_complete and not sample.budget_error,
            checked_count=len(check.list_scored_examples(len(baseline))) - len(baseline),
            repeat_count=arms[0][0].repeat_count,
            prior_use_count=use.earlier_use_count,
        )
        return result, baseline, candidate

    async def _select_test_arms(self) -> list[EvaluatorArm]:
        """Returns the arms, with more samples for each example if the student's variance pays."""
        arms, is_fixed = self._arms, self.context.task.options.repeats is not None
        if is_fixed or self._has_identical_arms or not self._is_same_model:
            return arms
        repeat_count = await select_repeat_count(self.search, len(self._examples))
        evaluator = arms[0][0].with_repeats(repeat_count)
        return [(evaluator, prompt) for _, prompt in arms]

    def _plan_analyses(self) -> tuple[list[Example], tuple[int, ...]]:
        """Returns the examples in their order of scoring, and the sizes of the interim analyses."""
        task, examples = self.context.task, self._examples
        is_every_row_constrained = all(
            any(constraint.depends_on(example) for constraint in self.search.constraints)
            for example in examples
        )
        # A stopped sample is selected. It would bias a review by people of what a model scored, and
        # the agreement that is stored with an aligned judge.
        is_sample_reused = (
            task.rubric or task.is_model_graded or any(has_model_label(e.row) for e in examples)
        )
        if is_every_row_constrained or is_sample_reused or self._has_identical_arms:
            return examples, ()
        shuffled = shuffle_groups(examples)
        interim_sizes = choose_interim_sizes([example.group for example in shuffled])
        return shuffled if interim_sizes else examples, interim_sizes

    async def _compute_result(
        self,
        test: HypothesisTest,
        baseline: list[Trace],
        candidate: list[Trace],
        violations: list[str],
    ) -> TestResult:
        search, task = self.search, self.context.task
        result = await compute_paired_result(
            self.context,
            test,
            Arm(search.original, baseline),
            Arm(search.best, candidate),
            violations,
            is_same_model=self._is_same_model,
        )
        if task.rubric:
            baseline, candidate = exclude_missing_pairs(baseline, candidate)
            agreements = measure_agreement(baseline), measure_agreement(candidate)
            result = replace(result, human_agreement=agreements)
        return replace(
            result,
            excluded_count=len(task.splits.test) - len(self._examples),
            has_identical_arms=self._has_identical_arms,
            baseline_model=self._objective.settings.baseline_model,
            measures_agreement=task.columns.target == TARGET_COLUMN,
        )

    def _build_event(
        self, result: TestResult, decision: Decision, baseline: list[Trace], candidate: list[Trace]
    ) -> ResultEvent:
        search, deletions = self.search, []
        if self._objective.reports_deletions:
            deletions = find_deleted_sentences(search.original, search.best)
        shipped = search.best if decision.shipped == "candidate" else search.original
        return {
            "kind": "result",
            "verdict": decision.verdict,
            "shipped": decision.shipped,
            "next": decision.summary,
            "why": decision.reason,
            "advice": decision.advice,
            "needs_larger_budget": decision.needs_larger_budget,
            "test": result.to_json(),
            "usage": {},
            "prompt": dict(shipped.to_json()),
            "candidate": dict(search.best.to_json()),
            "original": dict(search.original.to_json()),
            "winner": search.best.id,
            "estimate": search.estimate_best_score(),
            "finalists": self._describe_finalists(),
            "dropped": deletions,
            "slices": search.slicer.compare_by_slice(*exclude_missing_pairs(baseline, candidate)),
            "run": str(self.run_directory.path),
        }

    def _describe_finalists(self) -> list[dict[str, Any]]:
        """Returns the score and cost of each finalist that ran on the whole validation split."""
        search = self.search
        return [
            {
                "id": prompt.id,
                "score": search.metric.sign * search.compute_total_score(traces),
                "tokens": compute_mean_tokens(traces),
                "cost": estimate_cost(traces, self._objective.settings.price),
            }
            for prompt in search.finalists.values()
            if len(traces := search.get_cached_traces(prompt, search.val)) == len(search.val)
        ]


def _serialize_test_trace(trace: Trace) -> dict[str, Any]:
    """The mean score with the first sample's output, since a review must read unselected ones."""
    [first_sample] = get_first_samples([trace])
    return {**first_sample.to_json(), "value": trace.score.value}
