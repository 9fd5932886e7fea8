"""The result of `evaluate`: its summary, and each example's output and score."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from strop.evaluation.trace import Trace
from strop.workflows.outputs.result import Record


class Evaluation(Record):
    """The summary. `rows` is built on first use, and is excluded from the JSON and the repr."""

    def __init__(
        self, summary: Mapping[str, Any], traces: Sequence[Trace], inputs: Sequence[str], sign: int
    ) -> None:
        super().__init__(Record.from_json(summary))
        self._traces, self._inputs, self._sign = traces, inputs, sign

    @functools.cached_property
    def rows(self) -> list[Record]:
        return [self._build_record(trace) for trace in self._traces]

    def __missing__(self, name: str) -> list[Record]:
        if name != "rows":
            raise KeyError(name)
        return self.rows

    def _build_record(self, trace: Trace) -> Record:
        example, score = trace.example, trace.score
        return Record(
            row=example.number,
            inputs=Record({name: example.row[name] for name in self._inputs}),
            target=example.target,
            reply=trace.output,
            # The sum turns -0.0 into 0.0.
            score=None if score.missing else self._sign * score.value + 0.0,
            feedback=f"No score, because {score.missing}." if score.missing else score.feedback,
            dimensions=Record(score.dimensions),
        )
