"""Updates label posteriors with the teacher's annotations, made without the observed labels."""

import itertools
from dataclasses import dataclass

import numpy as np

from strop.label_issues.encoding import NO_PREDICTION, Codes
from strop.label_issues.predictors import Scores

CONFIDENCE_RANGE = (0.5, 0.98)  # the teacher's stated confidence is clipped to it
# The search grid for the two parameters of `update_posteriors`.
OVERCONFIDENCE_FACTORS = np.geomspace(0.3, 3000, 30)
COPY_RATES = np.linspace(0.05, 0.95, 10)
MIN_INFORMED_RATE = 0.5  # below this mean probability of being informed, the teacher is ignored


@dataclass(frozen=True)
class Annotation:
    label: int
    confidence: float


def update_posteriors(
    posteriors: Scores, annotations: list[Annotation], predictions: Codes
) -> Scores | None:
    """Returns `posteriors` conditioned on `annotations`, or None if those are uninformative.

    On each example the teacher is informed of the true label, copies the student's entry of
    `predictions`, or guesses. Two parameters are fitted by maximum likelihood: the factor by which
    its stated odds are too high, and how often it copies when it is uninformed. So a teacher that
    shares the student's errors confirms nothing.
    """
    indices, label_count = np.arange(len(annotations)), posteriors.shape[1]
    labels = np.array([annotation.label for annotation in annotations])
    confidence = np.clip([annotation.confidence for annotation in annotations], *CONFIDENCE_RANGE)
    frequencies = (np.bincount(labels, minlength=label_count) + 1) / (len(labels) + label_count)
    p_guess = frequencies[labels]
    names_no_label = (predictions == NO_PREDICTION) | (predictions >= label_count)
    p_copy = np.where(names_no_label, p_guess, predictions == labels)

    def compute_likelihoods(overconfidence: float, copy_rate: float) -> tuple[Scores, Scores]:
        """P(informed) and P(uninformed, this annotation), for each example."""
        p_informed = confidence / (confidence + overconfidence * (1 - confidence))
        return p_informed, (1 - p_informed) * (copy_rate * p_copy + (1 - copy_rate) * p_guess)

    grid = itertools.product(OVERCONFIDENCE_FACTORS, COPY_RATES)
    p_informed, p_uninformed = max(
        itertools.starmap(compute_likelihoods, grid),
        key=lambda fit: np.log(fit[0] * posteriors[indices, labels] + fit[1]).sum(),
    )
    if p_informed.mean() < MIN_INFORMED_RATE:
        return None
    joint = posteriors * p_uninformed[:, None]
    joint[indices, labels] += posteriors[indices, labels] * p_informed
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))
