"""Tracks the training examples whose labels are probably wrong, from the search's traces."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from strop.base.events import EventEmitter
from strop.base.text import normalize_text
from strop.candidates.parts import Demo
from strop.chat.messages import format_cell
from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.label_issues.encoding import EncodedExamples, get_checkable_labels
from strop.label_issues.predictors import Predictor, build_naive_bayes_predictor
from strop.label_issues.ranking import LabelIssue, LabelIssueRanking
from strop.metrics.score import Metric

# Higher than in `diagnose`, since a false positive may cost the search a rule.
MIN_ISSUE_PROBABILITY = 0.5
MAX_CHECKED_EXAMPLES = 5000  # so that a large data set does not slow every round
MAX_EMITTED_ISSUES = 200


@dataclass
class LabelIssueTracker:
    """It calls no model, and does not use the search's random number generator."""

    train: Sequence[Example]
    inputs: Sequence[str]
    metric: Metric
    events: EventEmitter
    # For each synthetic demonstration's text, the row number of its seed.
    seed_row_numbers: dict[str, int | None] = field(default_factory=dict)
    _latest_traces: dict[Example, Trace] = field(default_factory=dict)
    _issues: dict[Example, LabelIssue] | None = None

    @property
    def issues(self) -> dict[Example, LabelIssue]:
        """The label issues, most probable first."""
        return self.update_issues(()) if self._issues is None else self._issues

    @functools.cached_property
    def initial_issues(self) -> frozenset[Example]:
        """The issues at the teacher's first request, whose cached prefix must not change."""
        return frozenset(self.issues)

    def is_trusted(self, example: Example) -> bool:
        """Whether `example` has no label issue, and no equal input has another label."""
        return example not in self.issues and example not in self._conflicting_examples

    def is_trusted_demo(self, demo: Demo) -> bool:
        """Whether `demo` has no untrusted example as its source, its seed or its input."""
        row_number = self.seed_row_numbers.get(demo.text, demo.row)
        text = normalize_text("\n".join(format_cell(value) for _, value in demo.values))
        return not any(
            example.number == row_number or normalize_text(example.text) == text
            for example in (*self.issues, *self._conflicting_examples)
        )

    def filter_verified_examples(self, examples: Sequence[Example]) -> list[Example]:
        """Returns those `examples` whose labels were checked and are trusted."""
        checked = set(self.train[:MAX_CHECKED_EXAMPLES] if self._label_model else examples)
        return [example for example in examples if example in checked and self.is_trusted(example)]

    def update_issues(self, traces: Sequence[Trace]) -> dict[Example, LabelIssue]:
        """Returns the issues after adding the evidence of `traces`, and emits any change."""
        train = set(self.train)
        self._latest_traces |= {t.example: t for t in traces if t.example in train}
        issues = []
        if self._label_model:
            all_traces = list(self._latest_traces.values())
            ranking = LabelIssueRanking(*self._label_model, all_traces, self.metric)
            issues = ranking.find_label_issues(MIN_ISSUE_PROBABILITY)
        if issues != list((self._issues or {}).values()):
            records = [issue.to_json(self.inputs) for issue in issues[:MAX_EMITTED_ISSUES]]
            self.events.emit({"kind": "suspect_labels", "rows": records})
        self._issues = {issue.example: issue for issue in issues}
        return self._issues

    @functools.cached_property
    def _conflicting_examples(self) -> frozenset[Example]:
        """The examples whose input also occurs with a different target."""
        targets_by_input = defaultdict(set)
        for example in self.train:
            targets_by_input[normalize_text(example.text)].add(normalize_text(example.target))
        return frozenset(
            example
            for example in self.train
            if len(targets_by_input[normalize_text(example.text)]) > 1
        )

    @functools.cached_property
    def _label_model(self) -> tuple[EncodedExamples, list[Predictor]] | None:
        examples = self.train[:MAX_CHECKED_EXAMPLES]
        if not (labels := get_checkable_labels(examples, self.metric)):
            return None
        encoded_examples = EncodedExamples(examples, labels)
        return encoded_examples, [build_naive_bayes_predictor(encoded_examples)]
