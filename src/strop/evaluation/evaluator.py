"""Runs and scores each pair of a candidate and an example, and caches its trace."""

import contextlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import replace

from strop.base.concurrency import map_concurrently
from strop.base.errors import StropError, UserCodeError
from strop.base.text import replace_surrogates, truncate_middle
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.systems.base import Models, System
from strop.evaluation.trace import Rollout, Trace, reduce_samples
from strop.metrics.custom import SELF_SCORED
from strop.metrics.response_errors import ResponseError
from strop.metrics.score import Metric, Score
from strop.statistics.repeated import pool_samples

EvaluationRequest = tuple[Prompt, Example]

MAX_INITIAL_ERRORS = 20  # user code that raises on this many first rollouts stops the run
MAX_ERROR_CHARS = 1000


class Evaluator:
    """Scores the rollouts of `system` on `models` with `metric`, and caches their traces.

    Each trace is the reduction of `repeat_count` samples, which `calls_per_example` includes.
    """

    def __init__(
        self,
        system: System,
        models: Models,
        metric: Metric,
        concurrency: int,
        calls_per_example: int,
        repeat_count: int = 1,
    ) -> None:
        self.metric, self.concurrency = pool_samples(metric), concurrency
        self.repeat_count = repeat_count
        self.calls_per_example = calls_per_example  # the maximum so far
        self._system, self._models = system, models
        self._traces: dict[tuple[str, int], Trace] = {}
        self._rollout_counter = itertools.count()
        self._initial_errors: dict[int, StropError] = {}  # by rollout index
        self._has_succeeded = False

    def with_repeats(self, repeat_count: int) -> Evaluator:
        """Returns an evaluator that takes `repeat_count` samples, and has no cached traces."""
        call_count = self.calls_per_example // self.repeat_count * repeat_count
        evaluator = Evaluator(
            self._system, self._models, self.metric, self.concurrency, call_count, repeat_count
        )
        evaluator._has_succeeded = self._has_succeeded
        return evaluator

    def get_cached_trace(self, prompt: Prompt, example: Example) -> Trace | None:
        """Returns the trace of `prompt` on `example`, or None if it has not been evaluated."""
        return self._traces.get((prompt.id, example.id))

    def find_uncached_examples(
        self, requests: Sequence[EvaluationRequest]
    ) -> list[EvaluationRequest]:
        """Returns the distinct `requests` that have no trace yet."""
        by_key = {(prompt.id, example.id): (prompt, example) for prompt, example in requests}
        return [request for key, request in by_key.items() if key not in self._traces]

    async def evaluate_batch(self, requests: Sequence[EvaluationRequest]) -> list[Trace]:
        """Returns a trace for each of `requests`. Raises as `evaluate_example` does."""
        uncached = self.find_uncached_examples(requests)
        await map_concurrently(self.evaluate_example, uncached, self.concurrency)
        self._raise_on_persistent_failure(min_error_count=1)
        return [self._traces[prompt.id, example.id] for prompt, example in requests]

    async def evaluate_example(self, request: EvaluationRequest) -> None:
        """Runs and scores each sample of `request`, and caches their trace.

        Raises as `run_sample` does.
        """
        prompt, example = request
        samples = [await self.run_sample(request, index) for index in range(self.repeat_count)]
        self._traces[prompt.id, example.id] = reduce_samples(samples)

    async def run_sample(self, request: EvaluationRequest, sample_index: int) -> Trace:
        """Returns the trace of the independent sample `sample_index` of `request`, uncached.

        Raises `BudgetExceededError` if the budget is spent, and `StropError` if the system fails or
        user code has raised on every rollout.
        """
        prompt, example = request
        rollout_index = next(self._rollout_counter)
        candidate = prompt.exclude_demo_group(example.group)
        rollout = await self._system.run(candidate, example, self._models, sample_index)
        if not (error := rollout.error):
            call_count = self.repeat_count * rollout.call_count
            self.calls_per_example = max(self.calls_per_example, call_count)
        try:
            score = await self._score_rollout(rollout, example)
        except ResponseError as metric_error:
            error, score = metric_error, await self._score_failure(example)
        if rollout.missing_reason:
            error, score = None, replace(score, feedback="", missing=rollout.missing_reason)
        elif not error:
            self._has_succeeded = True
        else:
            score = replace(score, feedback=truncate_middle(str(error), MAX_ERROR_CHARS))
            # Counted in start order, since a rollout that raises tends to finish first.
            if rollout_index < MAX_INITIAL_ERRORS:
                self._initial_errors[rollout_index] = error
            self._raise_on_persistent_failure(MAX_INITIAL_ERRORS)
        score = _sanitize_score(score)
        return Trace(
            example,
            replace_surrogates(rollout.output),
            score,
            rollout.finish,
            rollout.steps,
            rollout.usage,
            score.feedback if error else None,
        )

    async def _score_rollout(self, rollout: Rollout, example: Example) -> Score:
        if rollout.error or rollout.missing_reason:
            return await self._score_failure(example)
        if rollout.self_score and self.metric is SELF_SCORED:
            return Score(*rollout.self_score, answer=rollout.output)
        return await self.metric.compute_score(rollout.output, example)

    async def _score_failure(self, example: Example) -> Score:
        """Returns the score of an empty output, capped at 0. Some metrics score below 0."""
        if self.metric is not SELF_SCORED:
            with contextlib.suppress(UserCodeError):
                score = await self.metric.compute_score("", example)
                return replace(score, value=min(score.value, 0.0))
        return Score(0.0)

    def _raise_on_persistent_failure(self, min_error_count: int) -> None:
        if not self._has_succeeded and len(self._initial_errors) >= min_error_count:
            raise self._initial_errors[min(self._initial_errors)]


def _sanitize_score(score: Score) -> Score:
    """Returns `score` with valid Unicode strings for its feedback and its answer."""
    feedback = replace_surrogates(str(score.feedback or ""))
    answer = score.answer and replace_surrogates(str(score.answer))
    if (feedback, answer) == (score.feedback, score.answer):
        return score
    return replace(score, feedback=feedback, answer=answer)


EvaluatorArm = tuple[Evaluator, Prompt]  # a prompt on a model


async def evaluate_arms_paired(arms: Sequence[EvaluatorArm], examples: Sequence[Example]) -> None:
    """Evaluates all `arms` back to back on each of `examples`, in a randomized order.

    No arm gains if a model drifts during the test, even across a resume. Raises as
    `Evaluator.evaluate_example` does.
    """
    rng = random.Random(0)
    distinct_arms = {(id(evaluator), prompt.id): (evaluator, prompt) for evaluator, prompt in arms}

    def shuffle_uncached_arms(example: Example) -> list[EvaluatorArm]:
        uncached = [(e, p) for e, p in distinct_arms.values() if not e.get_cached_trace(p, example)]
        return rng.sample(uncached, len(uncached))

    async def evaluate_arms_in_order(block: tuple[Example, list[EvaluatorArm]]) -> None:
        example, ordered_arms = block
        for evaluator, prompt in ordered_arms:
            await evaluator.evaluate_example((prompt, example))

    blocks = [(example, shuffle_uncached_arms(example)) for example in examples]
    await map_concurrently(evaluate_arms_in_order, blocks, arms[0][0].concurrency)
