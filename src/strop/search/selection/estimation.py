"""Estimates a prompt's score from examples that it was not written from."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric, Score

MIN_SAMPLE_SIZE = 50  # with fewer held-out scores, those of the prompt's ancestors are pooled


class ScoreEstimator:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._scores: defaultdict[str, dict[Example, Score]] = defaultdict(dict)  # by prompt id
        self._parents: dict[str, tuple[str, float]] = {}  # the parent's id, and the gain over it

    def add_traces(self, prompt: Prompt, traces: Iterable[Trace]) -> None:
        """Adds `traces`, which must be a random sample that `prompt` was not written from."""
        self._scores[prompt.id] |= {t.example: t.score for t in traces if not t.score.missing}

    def add_parent(self, prompt: Prompt, parent: Prompt, gain: float = 0) -> None:
        """Lets the scores of `parent`, plus the held-out `gain`, stand in for those of `prompt`."""
        self._parents[prompt.id] = parent.id, gain

    def get_examples(self, prompt: Prompt) -> list[Example]:
        """Returns the held-out examples that `prompt` has a score on, the latest first."""
        return list(reversed(self._scores[prompt.id]))

    def estimate_score(self, prompt: Prompt) -> float | None:
        """Returns the score of `prompt`, where higher is better, or None without a sample."""
        samples: dict[str, tuple[list[Score], float]] = {}  # with the gain since, by prompt id
        prompt_id, total_gain, sample_size = prompt.id, 0.0, 0
        while prompt_id and prompt_id not in samples and sample_size < MIN_SAMPLE_SIZE:
            samples[prompt_id] = list(self._scores[prompt_id].values()), total_gain
            sample_size += len(self._scores[prompt_id])
            prompt_id, gain = self._parents.get(prompt_id, ("", 0))
            total_gain += gain
        if not sample_size:
            return None
        pooled_scores = [score for scores, _ in samples.values() for score in scores]
        total = self._metric.compute_total(pooled_scores)
        mean_gain = fmean(gain for scores, gain in samples.values() for _ in scores)
        values = [total, *(score.value for score in pooled_scores)]
        return min(max(values), max(min(values), total + mean_gain))
