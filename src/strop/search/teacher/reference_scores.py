"""Has the teacher score a judge's dimensions on examples that lack human scores."""

from collections.abc import Sequence

from strop.base.events import EventEmitter
from strop.base.text import parse_number
from strop.evaluation.judges.rubric import Judgement
from strop.evaluation.trace import Trace
from strop.search.teacher.requests import FieldsRequest
from strop.search.teacher.teacher import Teacher
from strop.slices.features import JudgeFeatures
from strop.slices.slicer import Slicer

MAX_REFERENCES = 24


async def add_reference_scores(
    slicer: Slicer, teacher: Teacher, traces: Sequence[Trace], events: EventEmitter
) -> None:
    """Adds the scores of `teacher` on the examples of `traces` to `slicer`, as features only."""
    features = next((e for e in slicer.extractors if isinstance(e, JudgeFeatures)), None)
    if not features or not features.rubric.diagnostic_references:
        return
    dimensions = features.rubric.dimensions
    examples = [trace.example for trace in traces if features.is_missing_reference(trace.example)]
    examples = examples[: MAX_REFERENCES - len(features.teacher_references)]
    fields = {dimension.name: "a whole number" for dimension in dimensions}
    scales = {d.name: [str(n) for n in range(d.scale[0], d.scale[1] + 1)] for d in dimensions}
    requests = [
        FieldsRequest(
            "reference", fields, {"example": example, "dimensions": dimensions}, choices=scales
        )
        for example in examples
    ]
    for example, answer in zip(examples, await teacher.send_requests(requests), strict=True):
        numbers = ((name, parse_number(value)) for name, value in (answer or {}).items())
        scores = {name: number for name, number in numbers if number is not None}
        features.teacher_references[example.id] = Judgement(scores)
        events.emit({"kind": "diagnostic_reference", "example": example.id, "scores": scores})
