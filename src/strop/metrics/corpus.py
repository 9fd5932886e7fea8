"""Corpus-level metrics, which are not a mean of the examples' scores."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from strop.metrics.score import Array, Score


def compute_macro_f1(scores: Sequence[Score], weights: Array) -> Array:
    """Returns the mean F1 of the reference labels in `scores`, for each row of `weights`."""
    codes = {label: code for code, label in enumerate(sorted({s.truth for s in scores}))}
    references = np.array([codes[score.truth] for score in scores])
    predictions = np.array([codes.get(score.answer or "", len(codes)) for score in scores])

    def count_labels(labels: NDArray[np.int64], label_weights: Array) -> Array:
        return np.array([np.bincount(labels, row, len(codes) + 1)[:-1] for row in label_weights])

    support, true_positives = (
        count_labels(references, weights),
        count_labels(references, weights * (references == predictions)),
    )
    f1 = _compute_ratio(2 * true_positives, support + count_labels(predictions, weights))
    return _compute_ratio(f1.sum(axis=1), np.sign(support).sum(axis=1))


def compute_weighted_kappa(scores: Sequence[Score], weights: Array) -> Array:
    """Returns Cohen's quadratic-weighted kappa of `scores`, for each row of `weights`."""
    references, predictions = _parse_grades(scores)
    normalized_weights = weights / weights.sum(axis=1, keepdims=True)
    expected_disagreement = normalized_weights @ (references**2 + predictions**2) - 2 * (
        normalized_weights @ references
    ) * (normalized_weights @ predictions)
    return _compute_ratio(
        expected_disagreement - normalized_weights @ (references - predictions) ** 2,
        expected_disagreement,
    )


def compute_spearman_correlation(scores: Sequence[Score], weights: Array) -> Array:
    """Returns the rank correlation of `scores` for each row of `weights`, with ties at mid-rank.

    It is 0 if the references or the predictions are constant.
    """
    references, predictions = (
        _compute_centered_ranks(grades, weights) for grades in _parse_grades(scores)
    )
    norm_product = np.sqrt(
        (weights * references**2).sum(axis=1) * (weights * predictions**2).sum(axis=1)
    )
    return _compute_ratio((weights * references * predictions).sum(axis=1), norm_product)


def _parse_grades(scores: Sequence[Score]) -> tuple[Array, Array]:
    """Returns references and predictions. An invalid prediction becomes the farthest grade."""
    references = np.array([float(score.truth) for score in scores])
    predictions = np.array([float(score.answer or "nan") for score in scores])
    farthest_grades = np.where(
        references - references.min() > references.max() - references,
        references.min(),
        references.max(),
    )
    return references, np.where(np.isnan(predictions), farthest_grades, predictions)


def _compute_centered_ranks(grades: Array, weights: Array) -> Array:
    codes = np.unique(grades, return_inverse=True)[1]
    counts = np.array([np.bincount(codes, row) for row in weights])
    ranks = counts.cumsum(axis=1) - counts / 2 - counts.sum(axis=1, keepdims=True) / 2
    return np.asarray(ranks[:, codes])


def _compute_ratio(numerator: Array, denominator: Array) -> Array:
    return np.asarray(
        np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 1e-12)
    )
