"""Feature extractors for traces. None reads the target or the score, which would leak the error."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from strop.base.concurrency import wrap_user_error
from strop.base.text import compute_jaccard_similarity, extract_vocabulary, normalize_text, to_text
from strop.chat.images import strip_image_names
from strop.chat.tool_calls import parse_tool_calls
from strop.datasets.columns import Columns, is_identifier
from strop.datasets.examples import Example
from strop.evaluation.judges.rubric import Judgement, Rubric
from strop.evaluation.trace import Trace

_SENTENCE = re.compile(r"(?:\S+\s+){3}\S+[.!?](?:\s|$)")
_MARKUP = re.compile(r"\*\*|^\s*[-*#] |```", re.MULTILINE)
_FINISH_DESCRIPTIONS = {
    "stop": "a normal stop",
    "length": "the token limit",
    "refused": "a refusal",
    "filtered": "a content filter",
    "overflow": "a context overflow",
    "capped": "Strop's token limit",
    "malformed": "a malformed tool call or JSON",
}


class Feature(NamedTuple):
    name: str  # a noun phrase, or a statement if the values are Boolean
    negation: str = ""  # the opposite statement
    component: str = ""  # the stage, section or tool that it refers to
    is_symptom: bool = False  # describes the final output, and so an error's form but not its cause
    is_text: bool = False  # each word of a value is a Boolean feature
    is_nominal: bool = False  # numeric values are identifiers, and have no order
    is_count: bool = False  # less informative than a word or a categorical value
    is_named: bool = False  # a teacher named it and annotates it


FeatureValues = Iterable[tuple[Feature, Any]]
FeatureExtractor = Callable[[Trace], FeatureValues]

_INPUT = Feature("the input", is_text=True)
_INPUT_LENGTH = Feature("the input's word count", is_count=True)
_INPUT_DIGITS = Feature("the input has a digit", "the input has no digit")
_INPUT_QUESTION = Feature("the input asks a question", "the input asks no question")
_LENGTH = Feature("the reply's word count", is_symptom=True, is_count=True)
_VALID = Feature("the reply has a valid answer", "the reply has no valid answer", is_symptom=True)
_ANSWER = Feature("the predicted answer", is_symptom=True)
_SENTENCES = Feature("the reply is in sentences", "the reply is not in sentences", is_symptom=True)
_LINES = Feature("the reply has several lines", "the reply is one line", is_symptom=True)
_MARKDOWN = Feature("the reply uses Markdown", "the reply uses no Markdown", is_symptom=True)
_REASONS = Feature("the judge's reasoning", is_symptom=True, is_text=True)
_FINISH = Feature("the reply's ending", is_symptom=True)


def build_input_extractor(columns: Columns, examples: Sequence[Example]) -> FeatureExtractor:
    """Returns an extractor for the input text and the metadata `columns` of `examples`."""
    excluded = {*columns.hidden_columns, *(columns.inputs if len(columns.inputs) == 1 else ())}
    # Held-out and training examples share no group, so a rule on the group cannot generalize.
    excluded |= {columns.group} - {*columns.inputs}
    metadata = {
        name: Feature(name, is_nominal=is_identifier(name))
        for name in examples[0].row
        if name not in excluded and not _is_target_proxy(name, examples)
    }

    def extract_features(trace: Trace) -> FeatureValues:
        text = strip_image_names(trace.example.text)
        yield _INPUT, text
        yield _INPUT_LENGTH, len(text.split())
        yield _INPUT_DIGITS, re.search(r"\d", text) is not None
        yield _INPUT_QUESTION, "?" in text
        for name, feature in metadata.items():
            yield feature, trace.example.row.get(name)

    return extract_features


def _is_target_proxy(column: str, examples: Sequence[Example]) -> bool:
    """Whether the values of `column` map one to one to the targets, as those of label_id do."""
    pairs = {(normalize_text(to_text(e.row.get(column))), e.target) for e in examples[:2000]}
    return len(pairs) == len({cell for cell, _ in pairs}) == len({target for _, target in pairs})


def build_output_extractor(labels: Collection[str], is_free_text: bool = True) -> FeatureExtractor:
    """Returns an extractor for the output. `labels`, if any, are the only valid predictions.

    The output's length and formatting are features only if `is_free_text`.
    """

    def extract_features(trace: Trace) -> FeatureValues:
        output, prediction = trace.output.strip(), trace.score.answer
        is_valid = prediction is not None and (not labels or prediction in labels)
        yield _VALID, is_valid
        yield _ANSWER, prediction if is_valid else None
        yield _FINISH, _FINISH_DESCRIPTIONS[trace.finish]
        if not is_free_text:
            return
        yield _LENGTH, len(output.split())
        yield _SENTENCES, _SENTENCE.search(" ".join(output.split()[:60])[:600]) is not None
        yield _LINES, "\n" in output
        yield _MARKDOWN, _MARKUP.search(output[:2000]) is not None

    return extract_features


def build_step_extractor(stages: Collection[str]) -> FeatureExtractor:
    """Returns an extractor for the steps of a program whose prompts are named `stages`.

    A step without a prompt refers to the preceding stage, which produced its input.
    """

    def extract_features(trace: Trace) -> FeatureValues:
        stage = ""
        for step in (step for step in trace.steps if not step.tool):
            subject, stage = f"step {step.name}", step.name if step.name in stages else stage
            is_final = step is trace.steps[-1] and step.output == trace.output
            yield Feature(f"{subject} ran", f"{subject} did not run", stage), True
            if (step.output or step.name in stages) and not parse_tool_calls(step.output):
                length = Feature(f"{subject}'s word count", "", stage, is_final, is_count=True)
                yield length, len(step.output.split())
                yield Feature(f"{subject}'s output", "", stage, is_final, is_text=True), step.output
            for attribute, value in step.attributes.items():
                name = f"{subject}'s {attribute}"
                yield Feature(name, f"{name} is false", stage), value

    return extract_features


def extract_judge_features(trace: Trace) -> FeatureValues:
    """Yields the dimension scores and the rationales that a judge metric gave to `trace`."""
    for name, score in trace.score.dimensions.items():
        statements = f"the judge finds {name} lacking", f"the judge does not find {name} lacking"
        yield Feature(*statements, component=name, is_symptom=True), score < 1
    rationales = (line.partition(": ")[2] for line in trace.score.feedback.splitlines())
    yield _REASONS, " ".join(rationales)


def build_user_extractor(function: Callable[..., Any]) -> FeatureExtractor:
    """Returns an extractor for `function(row, trace)`, which returns a value or a mapping of them.

    The extractor raises StropError if `function` raises.
    """

    def extract_features(trace: Trace) -> FeatureValues:
        with wrap_user_error(f"The feature function, on row {trace.example.number},"):
            values = function(trace.example.row, trace)
        if not isinstance(values, Mapping):
            values = {getattr(function, "__name__", "the feature").replace("_", " "): values}
        return [
            (Feature(name), value.item() if hasattr(value, "item") else value)
            for name, value in values.items()
        ]

    return extract_features


@dataclass
class JudgeFeatures:
    """Extracts the difference between a judge's score and the reference, for each dimension.

    If an example has no reference for a dimension, the teacher's score substitutes for it.
    """

    rubric: Rubric
    # The teacher's scores, by example id.
    teacher_references: dict[int, Judgement] = field(default_factory=dict)

    def is_missing_reference(self, example: Example) -> bool:
        """Whether `example` has an unlabelled dimension, and no scores from the teacher."""
        label_count = len(self.rubric.get_reference_scores(example).scores)
        return (
            label_count != len(self.rubric.dimensions) and example.id not in self.teacher_references
        )

    def __call__(self, trace: Trace) -> FeatureValues:
        if not (prediction := self.rubric.parse_judgement(trace.output)):
            return
        labels = self.rubric.get_reference_scores(trace.example)
        for name in (dimension.name for dimension in self.rubric.dimensions):
            source, reference = "its reference", labels
            if name not in labels.scores and trace.example.id in self.teacher_references:
                source = "the teacher's diagnostic reference"
                reference = self.teacher_references[trace.example.id]
            if name in reference.scores:
                difference = round(prediction.scores[name] - reference.scores[name])
                subject = f"the {name} score"
                statement = f"{subject} differs from {source}"
                negation = f"{subject} does not differ from {source}"
                yield Feature(statement, negation, name), difference != 0
                yield Feature(f"{subject} minus {source}", component=name), difference
            if name in prediction.rationales:
                rationale = reference.rationales.get(name)
                similarity = compute_jaccard_similarity(
                    extract_vocabulary(prediction.rationales[name]),
                    extract_vocabulary(rationale or trace.example.text),
                )
                compared = source if rationale else "the input"
                subject = f"the {name} rationale's similarity to {compared}"
                yield Feature(subject, component=name), round(similarity, 2)
