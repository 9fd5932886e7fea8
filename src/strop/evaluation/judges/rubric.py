"""A judge's rubric: its prompt sections, its output schema, and the scoring of an output."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strop.base.errors import StropError
from strop.base.json_extraction import find_first_json_object
from strop.base.options import Options
from strop.base.text import normalize_text, parse_number, to_text
from strop.chat.messages import TextMessage
from strop.datasets.examples import Example
from strop.metrics.registry import GRADED_METRICS, build_builtin_metric
from strop.metrics.score import Metric, Score
from strop.metrics.scorers.grading import score_agreement
from strop.models.model import build_object_schema
from strop.schemas.trace import StoredDimension, StoredRubric

FORMAT_HEADING = "Reply format"
MAX_SCALE_STEPS = 100


@dataclass(frozen=True)
class Dimension:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    name: str  # also the column of its reference scores, if the data has one
    scale: tuple[int, int]
    description: str = ""
    weight: float = 1.0

    def is_on_scale(self, score: float) -> bool:
        """Returns whether `score` is within `scale`, both ends included."""
        return self.scale[0] <= score <= self.scale[1]

    def normalize_score(self, score: float) -> float:
        """Returns `score` mapped from `scale` onto the range 0 to 1."""
        return (score - self.scale[0]) / (self.scale[1] - self.scale[0])

    def to_json(self) -> StoredDimension:
        """Returns the stored form, which is also the form of the option."""
        return {
            "name": self.name,
            "scale": self.scale,
            "description": self.description,
            "weight": self.weight,
        }


@dataclass(frozen=True)
class Judgement:
    scores: dict[str, float]  # by dimension, the final grade included
    rationales: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Rubric:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    grade: Dimension
    dimensions: tuple[Dimension, ...] = ()
    derive_grade: bool = False  # from the weighted dimensions, instead of asking for it
    rationales: bool = True
    diagnostic_references: bool = True
    draft: bool = False  # the teacher writes the dimensions, if there are none

    def __post_init__(self) -> None:
        dimensions = [*self.dimensions, self.grade]
        for dimension in dimensions:
            low, high = dimension.scale
            if not 0 < high - low <= MAX_SCALE_STEPS or dimension.weight <= 0:
                raise StropError(
                    f"The rubric's {dimension.name!r} needs an increasing scale of at most "
                    f"{MAX_SCALE_STEPS} steps, such as [1, 5], and a positive weight, got "
                    f"scale=[{low}, {high}] and weight={dimension.weight:g}."
                )
        names = [dimension.name for dimension in dimensions]
        if len(set(map(normalize_text, names))) < len(names):
            raise StropError(f"The rubric's names must be distinct, got {names}.")
        if self.derive_grade and not self.dimensions:
            raise StropError("A rubric with derive_grade=true needs dimensions, got none.")

    @property
    def requested_dimensions(self) -> list[Dimension]:
        return [*self.dimensions, *([] if self.derive_grade else [self.grade])]

    def to_json(self) -> StoredRubric:
        """Returns the stored form, which is also the form of the option."""
        return {
            "grade": self.grade.to_json(),
            "dimensions": tuple(dimension.to_json() for dimension in self.dimensions),
            "derive_grade": self.derive_grade,
            "rationales": self.rationales,
            "diagnostic_references": self.diagnostic_references,
            "draft": self.draft,
        }

    def extend_messages(
        self, messages: list[TextMessage], escape: Callable[[str], str]
    ) -> list[TextMessage]:
        """Returns `messages` with a section for each requested dimension that has none.

        `escape` makes the added text literal in the template's syntax.
        """
        text = "\n".join(message["content"] for message in messages)
        headings = set(map(normalize_text, re.findall(r"^#+[ \t]+(.*)", text, re.MULTILINE)))
        sections = {d.name: self._describe_dimension(d) for d in self.requested_dimensions}
        sections[FORMAT_HEADING] = f"Reply with JSON only: {self._describe_output_format()}"
        suffix = "".join(
            f"\n\n## {name}\n{body}"
            for name, body in sections.items()
            if normalize_text(name) not in headings
        )
        return [{**messages[0], "content": messages[0]["content"] + escape(suffix)}, *messages[1:]]

    def build_schema(self) -> dict[str, Any]:
        """Returns the JSON schema of the judge's output."""

        def build_dimension_schema(dimension: Dimension) -> dict[str, Any]:
            low, high = dimension.scale
            score = {"type": "integer", "enum": list(range(low, high + 1))}
            if not self.rationales:
                return score
            return build_object_schema({"rationale": {"type": "string"}, "score": score})

        properties = {d.name: build_dimension_schema(d) for d in self.requested_dimensions}
        return build_object_schema(properties)

    def parse_judgement(self, output: str) -> Judgement | None:
        """Returns the judgement in `output`, or None if a score is missing or off its scale."""
        document = find_first_json_object(output) or {}
        values = {normalize_text(name): value for name, value in document.items()}
        judgement = Judgement({})
        for dimension in self.requested_dimensions:
            value = values.get(normalize_text(dimension.name))
            if isinstance(value, dict):
                judgement.rationales[dimension.name] = to_text(value.get("rationale"))
                value = value.get("score")
            score = parse_number(value)
            if score is None or not dimension.is_on_scale(score):
                return None
            judgement.scores[dimension.name] = score
        if self.derive_grade:
            judgement.scores[self.grade.name] = round(self.compute_weighted_grade(judgement.scores))
        return judgement

    def compute_weighted_grade(self, scores: Mapping[str, float]) -> float:
        """Returns the weighted mean of the normalized `scores`, on the grade's scale."""
        weighted_sum = sum(
            d.weight * (scores[d.name] - d.scale[0]) / (d.scale[1] - d.scale[0])
            for d in self.dimensions
        )
        low, high = self.grade.scale
        return low + (high - low) * weighted_sum / sum(d.weight for d in self.dimensions)

    def get_reference_scores(self, example: Example) -> Judgement:
        """Returns the labels of `example`, from the columns NAME and NAME_rationale that it has."""
        labels = Judgement({})
        for name in (dimension.name for dimension in self.dimensions):
            if (score := parse_number(example.row.get_cell(name))) is not None:
                labels.scores[name] = score
            if rationale := to_text(example.row.get_cell(f"{name}_rationale")):
                labels.rationales[name] = rationale
        return labels

    def build_reference_output(self, example: Example) -> str | None:
        """Returns the output that the labels of `example` imply, or None if one is missing."""
        scores = self.get_reference_scores(example).scores
        scores[self.grade.name] = float(example.target)
        output: dict[str, Any] = {}
        for name in (dimension.name for dimension in self.requested_dimensions):
            rationale = to_text(example.row.get_cell(f"{name}_rationale"))
            if name not in scores or (self.rationales and not rationale):
                return None
            score = round(scores[name])
            output[name] = {"rationale": rationale, "score": score} if self.rationales else score
        return json.dumps(output, ensure_ascii=False)

    def build_metric(self, name: str, examples: Sequence[Example]) -> Metric:
        """Returns the graded metric `name` on the final grade, with each dimension's agreement.

        Raises `StropError` if `name` is not a graded metric, or a label in `examples` is off scale.
        """
        if name not in GRADED_METRICS:
            raise StropError(
                f"A judge's metric must be one of {', '.join(GRADED_METRICS)}, got {name!r}."
            )

        def extract_grade(output: str) -> str | None:
            judgement = self.parse_judgement(output)
            return f"{judgement.scores[self.grade.name]:g}" if judgement else None

        grade_metric = build_builtin_metric(name, examples, extract_grade)
        self._check_labels(examples)

        def score_output(output: str, example: Example) -> Score:
            judgement = self.parse_judgement(output)
            labels = self.get_reference_scores(example).scores
            dimensions = {
                name: score_agreement(judgement.scores[name] - label) if judgement else 0.0
                for name, label in labels.items()
            }
            feedback = ", ".join(f"{name} should be {label:.2g}" for name, label in labels.items())
            score = grade_metric.score(output, example)
            assert isinstance(score, Score)
            return replace(score, dimensions=dimensions, feedback=score.feedback or feedback)

        return replace(grade_metric, score=score_output)

    def _check_labels(self, examples: Sequence[Example]) -> None:
        for example in examples:
            cells = [(d, example.row.get_cell(d.name)) for d in self.dimensions]
            for dimension, cell in (*cells, (self.grade, example.target)):
                label, (low, high) = parse_number(cell), dimension.scale
                if to_text(cell).strip() and (label is None or not dimension.is_on_scale(label)):
                    raise StropError(
                        f"Row {example.number} has {dimension.name} {cell!r}, "
                        f"which is not on the rubric's scale of {low} to {high}."
                    )

    def _describe_dimension(self, dimension: Dimension) -> str:
        low, high = dimension.scale
        text = f"{dimension.description} Score from {low} to {high}.".strip()
        weights = {d.name: d.weight for d in self.dimensions}
        if dimension is self.grade and len(set(weights.values())) > 1:
            text += f" Weigh {', '.join(f'{name} by {w:g}' for name, w in weights.items())}."
        return text

    def _describe_output_format(self) -> str:
        value = '{"rationale": "a few words", "score": N}' if self.rationales else "N"
        return "{" + ", ".join(f'"{d.name}": {value}' for d in self.requested_dimensions) + " }"


def get_rubric(options: Options) -> Rubric | None:
    """Returns `options.rubric`, which `load_options` has validated, with its type."""
    rubric: Rubric | None = options.rubric
    return rubric
