"""The result of running a candidate on one example, before and after it is scored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strop.base.errors import StropError
from strop.candidates.parts import TOOL
from strop.datasets.examples import Example
from strop.metrics.score import Score
from strop.models.model import FinishReason, Usage
from strop.schemas.trace import StoredStep, StoredTrace
from strop.statistics.repeated import reduce_scores

CAPPED_REASON = "Strop's own token limit cut off the reply; raise --budget or set --max-tokens"


@dataclass(frozen=True, slots=True)
class Step:
    """A model call, a tool call, or something that a program recorded."""

    name: str
    output: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)  # placeholders' values, or arguments

    @property
    def tool(self) -> str:
        """The name of the tool, if this step used one."""
        kind, _, name = self.name.partition(" ")
        return name if kind == TOOL and "error" in self.attributes else ""

    def to_json(self) -> StoredStep:
        """Returns the stored form."""
        return {
            "name": self.name,
            "output": self.output,
            "attributes": self.attributes,
            "inputs": self.inputs,
        }

    @classmethod
    def from_json(cls, stored: StoredStep) -> Step:
        """Returns the step that `stored` contains. Older runs lack `inputs`."""
        return cls(stored["name"], stored["output"], stored["attributes"], stored.get("inputs", {}))


@dataclass(frozen=True, slots=True)
class Rollout:
    """A system's unscored result on one example."""

    output: str
    finish: FinishReason = "stop"
    steps: Sequence[Step] = ()
    call_count: int = 1
    usage: Usage = field(default_factory=Usage)
    self_score: tuple[float, str] | None = None  # the value and feedback from `run.score`
    error: StropError | None = None  # what the program raised on a model's response

    @property
    def missing_reason(self) -> str | None:
        """The reason to exclude the output from scores, or None."""
        return CAPPED_REASON if self.finish == "capped" else None


@dataclass(frozen=True, slots=True)
class Trace:
    """A scored rollout."""

    example: Example
    output: str
    score: Score
    finish: FinishReason = "stop"
    steps: Sequence[Step] = ()
    usage: Usage = field(default_factory=Usage)  # of the student's calls on this example
    error: str | None = None  # what the program or the metric raised on a model's response
    samples: tuple[Trace, ...] = ()  # only if this trace is the reduction of several

    @property
    def tokens(self) -> int:
        return self.usage.tokens

    def step(self, name: str) -> Step | None:
        """Returns the last step called `name`, or None."""
        return next((step for step in reversed(self.steps) if step.name == name), None)

    def to_json(self) -> StoredTrace:
        """Returns the stored form, which refers to the example by its id."""
        usage, score = self.usage, self.score
        return {
            "example": self.example.id,
            "output": self.output,
            "finish": self.finish,
            "steps": [step.to_json() for step in self.steps],
            "usage": {
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "cost": usage.cost,
                "cached_tokens": usage.cached_tokens,
                "reasoning_tokens": usage.reasoning_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "value": score.value,
            "feedback": score.feedback,
            "dimensions": dict(score.dimensions),
            "answer": score.answer,
            "truth": score.truth,
            "missing": score.missing,
        }


def reduce_samples(samples: Sequence[Trace]) -> Trace:
    """Returns one trace for `samples` of one example, with the mean of the measured scores.

    It has the output of the lowest score, which shows the error, and the usage of one sample.
    """
    if len(samples) == 1 or not (measured := exclude_missing_traces(samples)):
        return samples[0]
    return replace(
        min(measured, key=lambda trace: trace.score.value),
        score=reduce_scores([trace.score for trace in measured]),
        usage=measured[0].usage,
        samples=tuple(measured),
    )


def get_first_samples(traces: Iterable[Trace]) -> list[Trace]:
    """Returns the first sample of each of `traces`, for a check that reads single responses."""
    return [trace.samples[0] if trace.samples else trace for trace in traces]


def exclude_missing_traces(traces: Iterable[Trace]) -> list[Trace]:
    """Returns those of `traces` whose score is not missing."""
    return [trace for trace in traces if not trace.score.missing]
