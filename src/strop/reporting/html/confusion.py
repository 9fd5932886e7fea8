"""The confusion matrix of each arm, for targets that are class labels or numeric grades."""

import string
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from strop.base.text import normalize_text, parse_number
from strop.metrics.extract import build_label_extractor, extract_option_letter
from strop.metrics.scorers.matching import normalize_answer
from strop.reporting.html.rows import ReportRow
from strop.reporting.run_history import TraceRecord

MAX_MATRIX_LABELS = 16
MAX_NARROW_COLUMNS = 8  # of a matrix that fits a phone, or half of a wide page
MAX_HEADING_CHARS = 14  # of a label that is written above its column
MAX_LISTED_ERRORS = 12
OTHER, NO_PREDICTION = "(other)", "(no prediction)"

Cell = tuple[str, str]  # a target and a prediction


@dataclass(frozen=True)
class ConfusionMatrix:
    targets: list[str]
    predictions: list[str]
    counts_by_arm: list[Counter[Cell]]
    correct_cells: set[Cell]  # in which the metric scored most rows as correct

    @property
    def is_displayable(self) -> bool:
        """If not, only `most_common_errors` is displayed."""
        max_columns = MAX_MATRIX_LABELS + len((OTHER, NO_PREDICTION))
        return len(self.targets) <= MAX_MATRIX_LABELS and len(self.predictions) <= max_columns

    @property
    def is_narrow(self) -> bool:
        return self.is_displayable and len(self.predictions) <= MAX_NARROW_COLUMNS

    @property
    def column_keys(self) -> dict[str, str]:
        """A letter for each label, if any label is too long for a column heading."""
        labels = [label for label in self.predictions if label not in (OTHER, NO_PREDICTION)]
        if max(map(len, labels)) <= MAX_HEADING_CHARS:
            return {}
        return dict(zip(labels, string.ascii_uppercase, strict=False))

    @property
    def max_count(self) -> int:
        return max(max(counts.values()) for counts in self.counts_by_arm)

    @property
    def most_common_errors(self) -> list[Cell]:
        """The incorrect cells with the highest count in either arm."""
        cells = (self.counts_by_arm[0] | self.counts_by_arm[-1]).most_common()
        return [cell for cell, _ in cells if cell not in self.correct_cells][:MAX_LISTED_ERRORS]


def build_confusion_matrix(
    rows: Sequence[ReportRow], labels: Sequence[str], pass_threshold: float, arm_count: int
) -> ConfusionMatrix | None:
    """Returns the matrix of the first `arm_count` arms of `rows`, whose targets are `labels`.

    A score of at least `pass_threshold` is correct. Returns None if no prediction is a label.
    """
    if len(labels) < 2 or not rows:
        return None
    is_numeric = None not in map(parse_number, labels)
    parse_prediction = _parse_grade if is_numeric else _build_label_parser(labels)
    counts_by_arm, net_correct = [Counter[Cell]() for _ in range(arm_count)], Counter[Cell]()
    for row in rows:
        for counts, trace in zip(counts_by_arm, row.traces[:arm_count], strict=True):
            is_correct, target = trace["value"] >= pass_threshold, row.example.target
            cell = target, parse_prediction(trace, target, is_correct)
            counts[cell] += 1
            net_correct[cell] += 1 if is_correct else -1
    targets, predictions = ({cell[axis] for cell in net_correct} for axis in (0, 1))
    if predictions <= {OTHER, NO_PREDICTION}:
        return None
    return ConfusionMatrix(
        sorted(targets, key=_get_sort_key),
        sorted(predictions if is_numeric else predictions | targets, key=_get_sort_key),
        counts_by_arm,
        set(+net_correct),
    )


def _get_sort_key(label: str) -> tuple[bool, float, str]:
    return label in (OTHER, NO_PREDICTION), parse_number(label) or 0, label


def _parse_grade(trace: TraceRecord, target: str, is_correct: bool) -> str:
    number = parse_number(trace["answer"])
    if number is None and is_correct:
        number = float(target)
    return _get_fallback_label(trace) if number is None else f"{number:.15g}"


def _build_label_parser(labels: Sequence[str]) -> Callable[[TraceRecord, str, bool], str]:
    """A prediction can be a variant of a label, an option's letter, or an entire response."""
    variants = {normalize_text(extract_option_letter(label) or label): label for label in labels}
    for normalize_label in (normalize_answer, normalize_text):
        variants |= {normalize_label(label): label for label in labels}
    extract_label = build_label_extractor(labels)

    def parse_label(trace: TraceRecord, target: str, is_correct: bool) -> str:
        prediction = trace["answer"] or ""
        if label := variants.get(normalize_answer(prediction)):
            return label
        if is_correct:
            return target
        label = variants.get(extract_label(prediction) or "")
        return label if label and label != target else _get_fallback_label(trace)

    return parse_label


def _get_fallback_label(trace: TraceRecord) -> str:
    return OTHER if trace["answer"] else NO_PREDICTION
