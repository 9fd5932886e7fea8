"""Scores of a numeric grade against a reference grade."""

from collections.abc import Callable

from strop.metrics.score import Score
from strop.metrics.scorers.matching import TextScorer
from strop.metrics.scorers.numbers import extract_number

DifferenceScorer = Callable[[float], float]  # scores the difference between two grades


def score_agreement(difference: float) -> float:
    """Returns 1 if `difference` is at most 0.5, since a reference can be a mean of grades."""
    return float(abs(difference) <= 0.5)


def score_within_one(difference: float) -> float:
    """Returns 1 if the absolute `difference` is at most 1, and otherwise 0."""
    return float(abs(difference) <= 1)


def score_negative_error(difference: float) -> float:
    """Returns the negated absolute `difference`, so that higher is better."""
    return -abs(difference)


def build_grade_scorer(
    score_difference: DifferenceScorer, min_reference: float, max_reference: float
) -> TextScorer:
    """Returns a scorer that applies `score_difference` to a predicted and a reference grade.

    The true scale may be wider than `min_reference` to `max_reference`, so a grade is invalid only
    if it is far outside. An invalid or missing grade counts as an error of the full range.
    """
    span = max_reference - min_reference or 1
    tolerance = max(span, abs(min_reference), abs(max_reference))

    def score_grade(prediction: str, reference: str) -> Score:
        grade = extract_number(prediction, max_reference)
        if grade is None or not min_reference - tolerance <= grade <= max_reference + tolerance:
            return Score(min(0.0, score_difference(span)), "The reply holds no valid grade.")
        return Score(score_difference(grade - float(reference)), answer=f"{grade:g}")

    return score_grade
