"""The questions that a run has for a reviewer: differing test outputs, and doubtful labels."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from strop.base.events import Json
from strop.base.text import compute_hash, normalize_text, to_text
from strop.chat.images import is_image
from strop.chat.messages import format_cell
from strop.datasets.columns import Columns
from strop.datasets.examples import Example, infer_labels
from strop.datasets.provenance import LABEL_DISAGREEMENT, has_generated_input, has_model_label
from strop.datasets.splits import Splits
from strop.tasks.decision_log import BOTH, NEITHER, ReviewDecision, compute_row_key

CHOICES = ("a", "b", BOTH, NEITHER)

# The metrics under which an output is correct or not, so that the chosen answer is a label.
_ANSWER_METRICS = ("exact", "label", "macro-f1", "choice", "number", "qa-exact")

TraceRecord = Mapping[str, Any]  # the result of `Trace.to_json`
TracePair = tuple[TraceRecord, TraceRecord]  # the baseline's and the candidate's


@dataclass(frozen=True)
class Option:
    text: str
    label: str  # the target if the reviewer chooses this option; empty for free text

    @functools.cached_property
    def key(self) -> str:
        return compute_hash(self.text.strip())[:24]


@dataclass(frozen=True)
class Question:
    kind: Literal["test", "label"]
    example: Example
    row_key: str
    options: tuple[Option, Option]  # the baseline and the candidate, or the label and its rival
    seed: str  # the run's id, which the reviewer never sees

    @functools.cached_property
    def key(self) -> str:
        """Identifies the question across runs, by its content."""
        return compute_hash([self.row_key, sorted(option.key for option in self.options)])[:24]

    @functools.cached_property
    def id(self) -> str:
        """It starts with a letter, so that a spreadsheet cannot read it as a number."""
        return "r" + compute_hash([self.seed, "id", self.key])[:14]

    @property
    def options_by_side(self) -> dict[str, Option]:
        """The order depends only on the seed and the content, and so not on the arms."""
        order = sorted(self.options, key=lambda o: compute_hash([self.seed, self.key, o.key]))
        return dict(zip("ab", order, strict=True))

    def describe_question(self, inputs: Sequence[str]) -> Json:
        """Returns all that the reviewer sees, with the columns `inputs`."""
        return {
            "id": self.id,
            "kind": self.kind,
            "inputs": {name: _format_input(self.example.row[name]) for name in inputs},
            **{f"output_{side}": option.text for side, option in self.options_by_side.items()},
        }

    def create_decision(self, choice: str) -> ReviewDecision:
        """Returns the record of `choice`, which is one of `CHOICES`."""
        option = self.options_by_side.get(choice)
        label = option.label if option else ""
        if choice == BOTH and self.kind == "label":
            label = self.example.target
        return ReviewDecision(
            row=self.row_key,
            question=self.key,
            choice=option.key if option else choice,
            label=label,
            replaces="" if has_model_label(self.example.row) else self.example.target,
        )


@dataclass(frozen=True)
class ReviewUnit:
    """One group of test rows. Its question is a random one of the rows whose outputs differ."""

    question: Question | None
    weight: float  # the share of the group's rows whose outputs differ
    has_generated_input: bool


@dataclass(frozen=True)
class QuestionBuilder:
    splits: Splits
    columns: Columns
    metric_name: str | None  # None for a user's function
    seed: str

    def build_units(self, pairs: Sequence[TracePair]) -> list[ReviewUnit]:
        """Returns a unit for each group of the test traces `pairs`, in a random order."""
        examples = {example.id: example for example in self.splits.test}
        questions_by_group: dict[int, list[Question | None]] = defaultdict(list)
        for pair in pairs:
            example = examples[pair[0]["example"]]
            questions_by_group[example.group].append(self._build_test_question(example, pair))
        generated_groups = {e.group for e in self.splits.test if has_generated_input(e.row)}
        units = []
        for group in sorted(questions_by_group, key=lambda g: compute_hash([self.seed, g])):
            members = questions_by_group[group]
            questions = list(filter(None, members))
            question = min(questions, key=lambda question: question.id, default=None)
            weight = len(questions) / len(members)
            units.append(ReviewUnit(question, weight, group in generated_groups))
        return units

    def build_label_questions(self, suspect_labels: Sequence[Json]) -> Iterator[Question]:
        """Yields a question for each of `suspect_labels`, and then for each disagreement."""
        training_examples = {example.number: example for example in self.splits.train}
        rivals = {
            training_examples[entry["row"]]: entry["proposed"]
            for entry in suspect_labels
            if entry["row"] in training_examples
        }
        for example in self._examples:
            if rival := to_text(example.row.get_cell(LABEL_DISAGREEMENT)):
                rivals.setdefault(example, rival)
        for example, rival in rivals.items():
            if normalize_text(rival) not in ("", normalize_text(example.target)):
                options = Option(example.target, example.target), Option(rival, rival)
                yield self._create_question("label", example, options)

    @property
    def _examples(self) -> list[Example]:
        return [*self.splits.train, *self.splits.val, *self.splits.test]

    @functools.cached_property
    def _labels(self) -> dict[str, str]:
        return {normalize_text(label): label for label in infer_labels(self._examples)}

    def _build_test_question(self, example: Example, pair: TracePair) -> Question | None:
        has_answers = self.metric_name in _ANSWER_METRICS
        old, new = (trace["answer"] if has_answers else None for trace in pair)
        if (old and old == new) or pair[0]["output"].strip() == pair[1]["output"].strip():
            return None
        options = (
            Option(pair[0]["output"], self._get_label(old)),
            Option(pair[1]["output"], self._get_label(new)),
        )
        return self._create_question("test", example, options)

    def _get_label(self, answer: str | None) -> str:
        """In a classification, an `answer` outside the data's labels must not become a class."""
        if not answer:
            return ""
        return self._labels.get(normalize_text(answer), "") if self._labels else answer

    def _create_question(
        self, kind: Literal["test", "label"], example: Example, options: tuple[Option, Option]
    ) -> Question:
        row_key = compute_row_key(example.row, self.columns)
        return Question(kind, example, row_key, options, self.seed)


def list_test_pairs(events: Sequence[Json]) -> list[list[TracePair]]:
    """Returns the paired traces of each final test in a run's `events`, oldest first."""
    tests: list[list[list[TraceRecord]]] = []
    is_testing = False
    for event in events:
        if event["kind"] == "testing":
            tests.append([])
        elif event["kind"] == "traces" and is_testing:
            tests[-1].append(event["traces"])
        is_testing = event["kind"] == "testing" or (is_testing and event["kind"] != "result")
    # A run without a candidate records one arm.
    return [list(zip(arms[-2:][0], arms[-1], strict=True)) for arms in tests if arms]


def _format_input(cell: Any) -> str:
    """An image file is represented by its path."""
    return to_text(cell["image"]) if is_image(cell) and "image" in cell else format_cell(cell)
