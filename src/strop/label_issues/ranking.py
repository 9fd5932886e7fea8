"""Ranks examples by the probability that their label is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from strop.base.events import LabelIssueRecord
from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.label_issues.annotations import Annotation, update_posteriors
from strop.label_issues.encoding import NO_PREDICTION, Codes, EncodedExamples
from strop.label_issues.patterns import compute_pattern_mask
from strop.label_issues.predictors import Predictor, Scores, build_confusion_predictor
from strop.label_issues.weighting import LabelNoiseModel
from strop.metrics.score import Metric

MAX_BATCH_CELLS = 500_000  # examples times labels in memory at once
MAX_FIT_EXAMPLES = 4000
MIN_LABEL_COUNT = 5  # a rarer label is exempt wherever the student predicts it


@dataclass(frozen=True)
class LabelIssue:
    example: Example
    proposed_label: str
    reason: str

    def to_json(self, inputs: Sequence[str]) -> LabelIssueRecord:
        """Returns the documented fields, with the values of the columns named in `inputs`."""
        return {
            "row": self.example.number,
            "inputs": {name: self.example.row[name] for name in inputs},
            "label": self.example.target,
            "proposed": self.proposed_label,
            "reason": self.reason,
        }


class LabelIssueRanking:
    """Ranks the `encoded` examples by their odds of having a wrong label.

    `input_predictors` depend on the inputs alone. The student's predictions come from `traces`,
    which may cover only some of the examples.
    """

    def __init__(
        self,
        encoded: EncodedExamples,
        input_predictors: Sequence[Predictor],
        traces: Sequence[Trace],
        metric: Metric,
    ) -> None:
        self.encoded = encoded
        self._input_predictors = input_predictors
        self._predictions = predictions = encoded.encode_predictions(traces, metric)
        self._annotations: Mapping[int, Annotation] = {}
        count = len(predictions)
        batch_size = min(MAX_FIT_EXAMPLES, MAX_BATCH_CELLS // len(encoded.labels))
        shuffled = np.random.default_rng(0).permutation(count)
        # Examples with a prediction are sampled first.
        order = shuffled[np.argsort(predictions[shuffled] == NO_PREDICTION, kind="stable")]
        predictors = [*input_predictors, build_confusion_predictor(encoded, predictions)]
        self._model = LabelNoiseModel(encoded, predictors, order[:batch_size])
        is_fully_evaluated = {trace.example for trace in traces} >= {*encoded.examples}
        is_rare = encoded.label_counts[encoded.targets] < MIN_LABEL_COUNT
        self._is_exempt = compute_pattern_mask(encoded, predictions, is_fully_evaluated)
        self._is_exempt |= (predictions == encoded.targets) & is_rare
        self._odds, self._proposed = np.zeros(count), np.zeros(count, dtype=np.intp)
        for indices in np.split(np.arange(count), range(batch_size, count, batch_size)):
            self._update_odds(indices, self._model.compute_posteriors(indices))

    def find_indices_above_threshold(self, probability: float) -> list[int]:
        """Returns the example indices with at least `probability` of a wrong label, by rank."""
        order = np.argsort(-self._odds, kind="stable")
        return list(order[self._odds[order] >= probability / (1 - probability)].tolist())

    def add_annotations(self, annotations: Mapping[int, Annotation]) -> None:
        """Updates the odds with the teacher's `annotations`, which are keyed by example index."""
        indices, self._annotations = np.array(list(annotations)), annotations
        posteriors = update_posteriors(
            self._model.compute_posteriors(indices),
            list(annotations.values()),
            self._predictions[indices],
        )
        if posteriors is not None:
            self._update_odds(indices, posteriors)

    def find_label_issues(self, probability: float) -> list[LabelIssue]:
        """Returns the examples with at least `probability` of a wrong label, by rank."""
        examples, labels = self.encoded.examples, self.encoded.labels
        return [
            LabelIssue(
                examples[index], labels[self._proposed.item(index)], self._format_reason(index)
            )
            for index in self.find_indices_above_threshold(probability)
        ]

    def _update_odds(self, indices: Codes, posteriors: Scores) -> None:
        """Stores the odds of a wrong label at `indices`, and the most probable other label."""
        observed = np.arange(len(indices)), self.encoded.targets[indices]
        p_correct, posteriors[observed] = posteriors[observed].astype(float), 0
        odds = posteriors.sum(axis=1) / (p_correct + 1e-30)
        self._odds[indices] = np.where(self._is_exempt[indices], 0, odds)
        self._proposed[indices] = posteriors.argmax(axis=1)

    def _format_reason(self, index: int) -> str:
        proposed, annotation = self._proposed[index], self._annotations.get(index)
        indices = np.array([index])
        scores = np.sum([predict(indices)[0] for predict in self._input_predictors], axis=0)
        agreement = {
            "the student": self._predictions[index] == proposed,
            "the teacher": annotation and annotation.label == proposed,
            "similar rows": scores.argmax() == proposed
            and scores.max() > scores[self.encoded.targets[index]],
        }
        sources = [source for source, agrees in agreement.items() if agrees]
        if not sources:
            return "Rows with such an input and such a reply seldom have this label."
        subject = " and ".join(filter(None, [", ".join(sources[:-1]), sources[-1]]))
        verb = "point" if sources[1:] or agreement["similar rows"] else "points"
        return f'{subject.capitalize()} {verb} to "{self.encoded.labels[int(proposed)]}".'
