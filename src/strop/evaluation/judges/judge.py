"""A judge that was aligned with human grades, as the metric of another prompt."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from strop.base.text import compute_hash, normalize_text, truncate_middle
from strop.candidates.prompt import Prompt
from strop.chat.messages import format_cell, get_message_text
from strop.datasets.examples import Example
from strop.datasets.exports.turns import parse_turns
from strop.evaluation.judges.rubric import Judgement, Rubric
from strop.metrics.grade_requests import GradeRequester
from strop.metrics.score import Metric, Score
from strop.models.client import ModelClient

METRIC_NAME = "judge"
PASS_THRESHOLD = 0.75  # of the grade's scale
MAX_GRADED_CHARS = 40_000
FINGERPRINT_CHARS = 10


@dataclass(frozen=True)
class Judge:
    file: Mapping[str, Any]  # its prompt.json
    prompt: Prompt
    rubric: Rubric

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.file["judge"]  # type: ignore[no-any-return]

    @property
    def output_column(self) -> str:
        """The input that receives the output to grade."""
        return str(self.metadata["reply"])

    @property
    def grades_conversation(self) -> bool:
        """Whether `output_column` is a conversation, whose last turn is the output."""
        return bool(self.metadata["ends_a_chat"])

    @property
    def context_columns(self) -> list[str]:
        """The judge's inputs that come from the data, and not from the student."""
        inputs = self.prompt.inputs
        return [name for name in inputs if self.grades_conversation or name != self.output_column]

    @property
    def log_columns(self) -> list[str]:
        """The columns that describe a logged output, which the student must not see."""
        score_columns = (d.name for d in (*self.rubric.dimensions, self.rubric.grade))
        names = [self.output_column, *score_columns, self.metadata["feedback"]]
        return [name for name in names if name and name not in self.context_columns]

    def build_template_values(self, example: Example, output: str) -> dict[str, Any]:
        """Returns the values that fill the judge's prompt, to grade `output` on `example`."""
        cells = {name: example.row.get_cell(name) for name in self.context_columns}
        if list(cells.values()) == [None]:  # a single input may have another name in the data
            cells = dict.fromkeys(cells, example.text)
        if not self.grades_conversation:
            return cells | {self.output_column: output}
        conversation = cells[self.output_column]
        turns = parse_turns(conversation) or [
            {"role": "user", "content": format_cell(conversation)}
        ]
        turns = turns[:-1] if turns[-1]["role"] == "assistant" else turns
        return cells | {self.output_column: [*turns, {"role": "assistant", "content": output}]}

    def is_alignment_example(self, example: Example) -> bool:
        """Returns whether the inputs of `example` were in the judge's training or validation."""
        logged_output = format_cell(example.row.get_cell(self.output_column))
        values = self.build_template_values(example, logged_output)
        cells = [values[name] for name in self.context_columns or [self.output_column]]
        return compute_input_fingerprint(cells) in self._training_fingerprints

    @functools.cached_property
    def _training_fingerprints(self) -> set[str]:
        return set(self.metadata["learnt_from"].split())


def compute_input_fingerprint(cells: list[Any]) -> str:
    """Returns a short hash of an example's input `cells`.

    A conversation is identified by its last user turn, which every reading of a log preserves.
    """

    def extract_request(cell: Any) -> str:
        user_turns = [turn for turn in parse_turns(cell) or () if turn["role"] == "user"]
        return get_message_text(user_turns[-1]) if user_turns else format_cell(cell)

    texts = [normalize_text(extract_request(cell)) for cell in cells]
    return compute_hash(texts)[:FINGERPRINT_CHARS]


def build_judge_metric(judge: Judge, model: ModelClient) -> Metric:
    """Returns a metric that sends the prompt of `judge` to `model`, and normalizes its grade."""
    requester, rubric = GradeRequester(model), judge.rubric

    async def score_output(output: str, example: Example) -> Score:
        def parse_score(text: str) -> Score | None:
            judgement = rubric.parse_judgement(text)
            return _convert_to_score(rubric, judgement, output) if judgement else None

        if not output.strip():
            return Score(0.0, "The reply is empty.")
        values = judge.build_template_values(example, truncate_middle(output, MAX_GRADED_CHARS))
        return await requester.request_score(judge.prompt.messages(values), parse_score)

    criteria = " ".join(f"{d.name}: {d.description}" for d in rubric.dimensions)
    description = f"A judge grades the reply as people do. {rubric.grade.description} {criteria}"
    return Metric(
        METRIC_NAME, score_output, pass_threshold=PASS_THRESHOLD, description=description.strip()
    )


def _convert_to_score(rubric: Rubric, judgement: Judgement, output: str) -> Score:
    scores = judgement.scores
    feedback = "\n".join(
        f"{dimension.name} {scores[dimension.name]:g} of {dimension.scale[1]}"
        + (f": {rationale}" if (rationale := judgement.rationales.get(dimension.name)) else "")
        for dimension in rubric.requested_dimensions
    )
    dimensions = {d.name: d.normalize_score(scores[d.name]) for d in rubric.dimensions}
    grade = rubric.grade.normalize_score(scores[rubric.grade.name])
    return Score(grade, feedback, dimensions, output)
