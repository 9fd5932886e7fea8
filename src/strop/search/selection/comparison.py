"""A candidate against the incumbent, as the objective's search policy judges it."""

import math
from dataclasses import dataclass

from strop.base.events import ComparisonSummary
from strop.objectives.costs import compute_mean_tokens
from strop.objectives.paired_traces import PairedTraces
from strop.objectives.search_policy import Rejection, SearchPolicy
from strop.statistics.bootstrap import ALPHA
from strop.statistics.paired import compute_paired_statistics


@dataclass(frozen=True, kw_only=True)
class Comparison(PairedTraces):
    policy: SearchPolicy

    @property
    def progress(self) -> float:
        return self.policy.compute_progress(self)

    @property
    def sort_key(self) -> tuple[bool, float, int]:
        """Sorts the best candidate first."""
        return self.policy.has_excessive_loss(self), -self.progress, self.candidate.tokens

    @property
    def removes_system_message(self) -> bool:
        return self.incumbent.has_system_message and not self.candidate.has_system_message

    @property
    def has_clear_gain(self) -> bool:
        """Whether the candidate gains beyond the noise, or gains and breaks nothing."""
        return self.gain > (self.noise_tolerance if self.broken else 0)

    @property
    def noise_tolerance(self) -> float:
        """The standard error of the weighted gain, with one more change than was observed.

        A small sample often has no fixed example, although the candidate fixes some.
        """
        weights = self.weights or [1.0] * len(self.candidate_traces)
        traces = zip(weights, self.incumbent_traces, self.candidate_traces, strict=True)
        changes = [
            (weight, abs(new.score.value - old.score.value))
            for weight, old, new in traces
            if old.score.value != new.score.value and not (old.score.missing or new.score.missing)
        ]
        if not changes:
            return 0
        unobserved = max(weights) * sum(change for _, change in changes) / len(changes)
        return math.hypot(unobserved, *(w * change for w, change in changes)) / sum(weights)

    def find_rejection(
        self,
        *,
        prefer_shorter: bool = False,
        tolerate_noise: bool = False,
        is_supported: bool = False,
    ) -> Rejection | None:
        """Returns why the candidate may not replace the incumbent, or None.

        `prefer_shorter` and `tolerate_noise` are those of `SearchPolicy.find_rejection`. If other
        examples show that the candidate fixes errors (`is_supported`), it needs no gain on these,
        and may be behind by `noise_tolerance`.
        """
        rejection = self.policy.find_rejection(
            self, prefer_shorter=prefer_shorter, tolerate_noise=tolerate_noise
        )
        is_tolerated = is_supported and self.gain + self.noise_tolerance >= 0
        if rejection and not (rejection is Rejection.NO_GAIN and is_tolerated):
            return rejection
        # A system message also protects against prompt injection, which few examples would show.
        if self.removes_system_message and not self._has_significant_gain():
            return Rejection.SYSTEM_MESSAGE_REMOVED
        return None

    def explain_lower_rank(self, rival: Comparison) -> str:
        """Returns why this candidate ranks below that of `rival`."""
        if rival.progress == self.progress:
            return "another candidate did as well with no more tokens"
        return "another candidate did better"

    def summarize_scores(self) -> ComparisonSummary:
        """Returns the scores for an event, in the metric's original direction."""
        sign = self.metric.sign
        return {
            "before": sign * self.compute_score(self.incumbent_traces),
            "after": sign * self.compute_score(self.candidate_traces),
            "unweighted": {
                arm: sign * self.metric.compute_total(scores)
                for arm, scores in zip(("before", "after"), self.scores, strict=True)
            },
            "rows": len(self.pairs),
            "fixed": [trace.example.id for trace in self.fixed],
            "broken": [trace.example.id for trace in self.broken],
            "tokens_per_call": round(compute_mean_tokens(self.candidate_traces) or 0),
        }

    def _has_significant_gain(self) -> bool:
        groups = [trace.example.group for trace, _ in self.pairs]
        return (
            self.gain > 0 and compute_paired_statistics(self.metric, *self.scores, groups).p < ALPHA
        )
