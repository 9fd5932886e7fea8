"""The interface that a strategy works with."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Unpack

from strop.base.events import EventEmitter, Rationale
from strop.candidates.guards.checks import Guards
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.constraints import Constraint, find_prompt_violations, find_violations
from strop.evaluation.output_format import find_format_violations
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric
from strop.objectives.objective import Objective
from strop.objectives.search_policy import Operator, SearchPolicy
from strop.search.budgeted_evaluator import BudgetedEvaluator
from strop.search.example_stream import ExampleStream
from strop.search.history import SearchHistory
from strop.search.label_issue_tracker import LabelIssueTracker
from strop.search.selection.comparison import Comparison
from strop.search.selection.estimation import ScoreEstimator
from strop.search.selection.validation import Validator
from strop.search.task_description import SearchSettings, TaskDescription
from strop.search.teacher.teacher import Teacher
from strop.slices.slicer import Slicer


@dataclass(kw_only=True)
class Search:
    original: Prompt
    start: Prompt  # the initial `best`: the original, or the winner of the previous segment
    train: list[Example]
    val: list[Example]
    task: TaskDescription
    objective: Objective
    settings: SearchSettings
    teacher: Teacher
    slicer: Slicer
    budgeted_evaluator: BudgetedEvaluator
    guards: Guards
    constraints: Sequence[Constraint]
    rng: random.Random

    def __post_init__(self) -> None:
        self.history = SearchHistory(self.budgeted_evaluator)
        self.label_issues = LabelIssueTracker(
            self.train, self.task.inputs, self.metric, self.events
        )
        self.stream, self.estimator = ExampleStream(self.train), ScoreEstimator(self.metric)
        self.validator = Validator(self)
        self.history.record_candidate(self.original, "original", (), {})
        if self.start.id != self.original.id:
            self.history.record_candidate(self.start, "earlier best", (), {})

    @property
    def best(self) -> Prompt:
        """The best prompt on validation so far. Only `gate` can select another."""
        return self.validator.best

    @property
    def finalists(self) -> dict[str, Prompt]:
        """The prompts that reached validation, by id."""
        return self.validator.finalists

    @property
    def metric(self) -> Metric:
        return self.budgeted_evaluator.evaluator.metric

    @property
    def events(self) -> EventEmitter:
        return self.budgeted_evaluator.events

    @property
    def remaining(self) -> int:
        """The number of rollouts that the budget can still pay for."""
        return self.budgeted_evaluator.remaining_rollouts

    @property
    def requires_teacher(self) -> bool:
        """Whether the objective is out of reach if the teacher contributes nothing."""
        return not self.is_operator_enabled(Operator.ABLATION, self.original)

    def get_policy(self, incumbent: Prompt) -> SearchPolicy:
        """Returns the objective's policy for the next step from `incumbent`."""
        return self.objective.get_search_policy(incumbent)

    def is_operator_enabled(self, operator: Operator, incumbent: Prompt) -> bool:
        """Whether the objective enables `operator` for the next step from `incumbent`."""
        return operator in self.get_policy(incumbent).operators

    def adapt_objective(
        self, baseline_traces: Sequence[Trace], student_traces: Sequence[Trace]
    ) -> None:
        """Adapts the objective to the original's `baseline_traces` and `student_traces`."""
        baseline, student = map(self.compute_total_score, (baseline_traces, student_traces))
        self.objective = self.objective.adapt_to_baseline(baseline - student)

    def get_cached_traces(self, prompt: Prompt, examples: Sequence[Example]) -> list[Trace]:
        """Returns the traces of `prompt` on those `examples` that it has already run on."""
        evaluator = self.budgeted_evaluator.evaluator
        traces = (evaluator.get_cached_trace(prompt, example) for example in examples)
        return [trace for trace in traces if trace]

    def count_required_rollouts(
        self, prompts: Sequence[Prompt], examples: Sequence[Example]
    ) -> int:
        """Returns how many uncached rollouts evaluating `prompts` on `examples` takes."""
        requests = [(prompt, example) for prompt in prompts for example in examples]
        return len(self.budgeted_evaluator.evaluator.find_uncached_examples(requests))

    def compute_total_score(self, traces: Sequence[Trace]) -> float:
        """Returns the metric's aggregate over `traces`. Higher is better."""
        return self.metric.compute_total([trace.score for trace in traces])

    async def evaluate(
        self, prompts: Sequence[Prompt], rows: Sequence[Example]
    ) -> list[list[Trace]]:
        """Returns the traces of each of `prompts` on `rows`.

        Raises BudgetExceededError, before any call, if they do not fit the budget.
        """
        requests = [(prompt, example) for prompt in prompts for example in rows]
        traces = await self.budgeted_evaluator.evaluate_batch(requests)
        self.guards.add_data(
            value
            for trace in traces
            for step in trace.steps
            for value in (*step.inputs.values(), step.attributes, step.output)
        )
        return [traces[i * len(rows) : (i + 1) * len(rows)] for i in range(len(prompts))]

    def propose(
        self, prompt: Prompt, origin: str, parents: Sequence[Prompt], **rationale: Unpack[Rationale]
    ) -> Prompt | None:
        """Records `prompt` as a child of `parents`, with its `origin` and `rationale` for display.

        Returns it, or None if it is a duplicate or fails a guard.
        """
        if prompt.id in self.history.change_descriptions:
            return None
        self.history.record_candidate(prompt, origin, parents, rationale)
        if reason := self.find_rejection_reason(prompt, parents[0] if parents else self.best):
            self.history.record_rejection(prompt, self.best, reason)
            return None
        self.history.admitted_ids.add(prompt.id)
        return prompt

    async def compare_candidates(
        self,
        incumbent: Prompt,
        candidates: Sequence[Prompt],
        examples: Sequence[Example],
        weights: Sequence[float] | None = None,
    ) -> list[Comparison]:
        """Compares `candidates` with `incumbent` on `examples`, weighted by `weights`.

        Returns the comparisons, best first. Raises BudgetExceededError as `evaluate` does.
        """
        policy, original_traces = self.get_policy(incumbent), list[Trace]()
        incumbent_traces, *candidate_traces = await self.evaluate(
            [incumbent, *candidates], examples
        )
        if policy.compares_with_original:
            [original_traces] = await self.evaluate([self.original], examples)
        comparisons = (
            Comparison(
                self.metric,
                incumbent,
                candidate,
                incumbent_traces,
                traces,
                weights,
                original_traces,
                self.history.is_noisy,
                policy=policy,
            )
            for candidate, traces in zip(candidates, candidate_traces, strict=True)
        )
        return sorted(comparisons, key=lambda comparison: comparison.sort_key)

    async def gate(self, candidates: Sequence[Prompt], *, prefer_shorter: bool = True) -> bool:
        """Validates `candidates`, and returns whether one of them became `best`.

        With `prefer_shorter`, a shorter prompt wins a tie. Raises BudgetExceededError as `evaluate`
        does.
        """
        return await self.validator.validate_candidates(candidates, prefer_shorter=prefer_shorter)

    def estimate_best_score(self) -> float | None:
        """Returns the score of `best` on held-out examples in the metric's units, or None.

        It is None if the strategy kept no such example, or an earlier segment has read them.
        """
        score = self.estimator.estimate_score(self.best)
        if score is None or self.start.id != self.original.id:
            return None
        return self.metric.sign * score

    def finalize_best_prompt(self) -> None:
        """Ends the search: removes demonstrations of `best` that have become suspect."""
        self.validator.revalidate_demos()

    def find_rejection_reason(self, prompt: Prompt, parent: Prompt) -> str | None:
        """Returns why `prompt`, a child of `parent`, is rejected without a rollout, or None."""
        violations = find_prompt_violations(self.constraints, prompt)
        if self.get_policy(parent).is_intermediate_step(parent, prompt):
            violations = []
        return (
            self.guards.find_rejection_reason(prompt, parent)
            or self.task.answers.find_violation(self.original.instructions, prompt.instructions)
            or "; ".join(violations)
            or None
        )

    def find_violations(self, prompt: Prompt) -> list[str]:
        """Returns the constraint and format violations in the cached traces of `prompt`."""
        baseline = self.get_cached_traces(self.original, self.val)
        validation_arms = baseline, self.get_cached_traces(prompt, self.val)
        all_traces = self.get_cached_traces(prompt, self.train + self.val)
        return [
            *find_violations(self.constraints, self.metric, None, validation_arms),
            *self.find_format_violations(baseline, all_traces),
        ]

    def find_format_violations(
        self, baseline: Sequence[Trace], candidate: Sequence[Trace]
    ) -> list[str]:
        """Returns how `candidate` changes the output format of `baseline`, if that is fixed."""
        if not self.task.is_output_format_fixed:
            return []
        return find_format_violations(self.metric, baseline, candidate)

    def remove_demos_with_label_issues(self, prompt: Prompt) -> Prompt:
        """Returns `prompt` without the added demonstrations whose labels are now suspect."""
        trusted_demos = [
            demo
            for demo in prompt.demos
            if demo in self.original.demos or self.label_issues.is_trusted_demo(demo)
        ]
        if len(trusted_demos) == len(prompt.demos):
            return prompt
        candidate = prompt.replace_demos(trusted_demos)
        self.propose(candidate, "demonstrations", [prompt], reason="Their labels are suspect.")
        self.estimator.add_parent(candidate, prompt)
        return candidate


Strategy = Callable[[Search], Awaitable[None]]
