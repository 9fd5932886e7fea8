"""Two prompts' traces on the same examples. An example with any missing score is excluded."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from strop.candidates.prompt import Prompt
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric, Score
from strop.statistics.paired import estimate_standard_error


@dataclass(frozen=True)
class PairedTraces:
    metric: Metric
    incumbent: Prompt
    candidate: Prompt
    incumbent_traces: Sequence[Trace]
    candidate_traces: Sequence[Trace]
    weights: Sequence[float] | None = None  # for a stratified sample
    original_traces: Sequence[Trace] = ()  # only if the search policy compares with the original
    is_noisy: bool = False  # whether any change has been seen to flip scores at random

    @property
    def gain(self) -> float:
        return self.compute_score(self.candidate_traces) - self.compute_score(self.incumbent_traces)

    @property
    def standard_error(self) -> float:
        """The standard error of the gain, or 0 if nothing is fixed, as then a loss is certain."""
        return estimate_standard_error(self.metric, *self.scores) if self.fixed else 0

    @property
    def pairs(self) -> list[tuple[Trace, Trace]]:
        """The incumbent's and the candidate's trace on each scored example."""
        return [(self.incumbent_traces[i], self.candidate_traces[i]) for i in self._scored_indices]

    @property
    def scores(self) -> tuple[list[Score], list[Score]]:
        return [old.score for old, _ in self.pairs], [new.score for _, new in self.pairs]

    @property
    def fixed(self) -> list[Trace]:
        return [new for old, new in self.pairs if new.score.value > old.score.value]

    @property
    def broken(self) -> list[Trace]:
        return [new for old, new in self.pairs if new.score.value < old.score.value]

    def compute_score(self, traces: Sequence[Trace]) -> float:
        """Returns the weighted score of one arm's `traces` on the scored examples."""
        indices = self._scored_indices
        weights = None if self.weights is None else [self.weights[index] for index in indices]
        return self.metric.compute_total([traces[index].score for index in indices], weights)

    @functools.cached_property
    def _scored_indices(self) -> list[int]:
        reference_traces = self.original_traces or self.incumbent_traces
        triples = zip(self.incumbent_traces, self.candidate_traces, reference_traces, strict=True)
        return [i for i, traces in enumerate(triples) if not any(t.score.missing for t in traces)]
