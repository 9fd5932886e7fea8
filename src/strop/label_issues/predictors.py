"""Leave-one-out predictors. Each scores every label of an example, without its observed label."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strop.label_issues.encoding import NO_PREDICTION, Codes, EncodedExamples

Scores = NDArray[np.floating[Any]]  # examples by labels
# Takes example indices, and returns scores on about the scale of log odds.
Predictor = Callable[[Codes], Scores]

# Pseudocounts of the priors.
WORD_PRIOR, WORD_PRIOR_PER_LABEL = 2, 0.2
STRONG_CONFUSION_PRIOR, WEAK_CONFUSION_PRIOR = 40, 2
MIN_LOG_LIKELIHOOD_GAIN = 3  # for a label to get the weak confusion prior
RIDGE_PENALTY = 1.0
WORD_SCALE, RIDGE_SCALE = 2, 5  # factors that convert the scores to about log odds


def build_naive_bayes_predictor(encoded: EncodedExamples) -> Predictor:
    """Returns a naive Bayes predictor on the words of the `encoded` examples."""
    label_count, targets, words = len(encoded.labels), encoded.targets, encoded.word_codes
    word_targets = targets[encoded.example_indices]
    counts = np.zeros((words.max(initial=0) + 1, label_count), dtype=np.float32)
    np.add.at(counts, (words, word_targets), 1)
    pseudocount = max(WORD_PRIOR, WORD_PRIOR_PER_LABEL * label_count)
    prior = (pseudocount * encoded.label_frequencies).astype(np.float32)
    leave_one_out_scores = np.log1p((counts[words, word_targets] - 1) / prior[word_targets])
    target_scores = np.bincount(encoded.example_indices, leave_one_out_scores, len(targets))
    word_scores = np.log1p(counts / prior)
    offsets = np.searchsorted(encoded.example_indices, np.arange(len(targets) + 1))

    def predict_scores(indices: Codes) -> Scores:
        scores = np.array(
            [word_scores[words[offsets[i] : offsets[i + 1]]].sum(axis=0) for i in indices]
        )
        scores[np.arange(len(indices)), targets[indices]] = target_scores[indices]
        # The words of a long text are correlated, so their sum is scaled down.
        scales = np.sqrt(offsets[indices + 1] - offsets[indices] + 1)[:, None]
        return np.asarray(WORD_SCALE * scores / scales, np.float32)

    return predict_scores


def build_embedding_predictor(encoded: EncodedExamples, vectors: Scores) -> Predictor:
    """Returns a ridge regression predictor on `vectors`, one for each `encoded` example."""
    centred = vectors - vectors.mean(axis=0)
    centred /= np.sqrt(np.square(centred).sum(axis=1).mean()) or 1
    inverse = np.linalg.inv(centred.T @ centred + RIDGE_PENALTY * np.eye(centred.shape[1]))
    label_sums = np.zeros((len(encoded.labels), centred.shape[1]))
    np.add.at(label_sums, encoded.targets, centred)
    intercepts = encoded.label_frequencies

    def predict_scores(indices: Codes) -> Scores:
        solved = centred[indices] @ inverse
        leverage = (solved * centred[indices]).sum(axis=1, keepdims=True) + 1 / len(centred)
        fitted = solved @ label_sums.T + intercepts
        fitted[np.arange(len(indices)), encoded.targets[indices]] -= leverage[:, 0]
        return np.asarray(RIDGE_SCALE * (fitted / (1 - leverage) - intercepts), np.float32)

    return predict_scores


def build_confusion_predictor(encoded: EncodedExamples, predictions: Codes) -> Predictor:
    """Returns a predictor on the confusion matrix of `predictions` for the `encoded` examples.

    If the student usually predicts A where the label is B, its prediction A is evidence for B.
    """
    label_count, has_prediction = len(encoded.labels), predictions != NO_PREDICTION
    counts = np.zeros((max(label_count, int(predictions.max()) + 1), label_count))
    np.add.at(counts, (predictions[has_prediction], encoded.targets[has_prediction]), 1)
    accuracy = (counts.trace() + 1) / (counts.sum() + 2)
    marginal = (counts.sum(axis=1, keepdims=True) + 1) / (counts.sum() + len(counts))
    prior = accuracy * np.eye(*counts.shape) + (1 - accuracy) * marginal

    def compute_log_likelihoods(pseudocount: float) -> Scores:
        """The leave-one-out log likelihood of each label's predictions."""
        numerators = np.maximum(counts - 1, 0) + pseudocount * prior
        probabilities = numerators / (np.maximum(counts.sum(axis=0) - 1, 0) + pseudocount)
        return np.asarray((counts * np.log(probabilities)).sum(axis=0))

    # A label is shrunk strongly to `prior`, unless its examples clearly differ from it.
    differs_from_prior = (
        compute_log_likelihoods(WEAK_CONFUSION_PRIOR)
        > compute_log_likelihoods(STRONG_CONFUSION_PRIOR) + MIN_LOG_LIKELIHOOD_GAIN
    )
    pseudocounts = np.where(differs_from_prior, WEAK_CONFUSION_PRIOR, STRONG_CONFUSION_PRIOR)
    smoothed = counts + prior * pseudocounts
    totals = smoothed.sum(axis=0)
    log_probabilities = np.log(smoothed / totals).astype(np.float32)

    def predict_scores(indices: Codes) -> Scores:
        scores = np.zeros((len(indices), label_count), dtype=np.float32)
        offsets = np.flatnonzero(has_prediction[indices])
        predicted, targets = predictions[indices[offsets]], encoded.targets[indices[offsets]]
        scores[offsets] = log_probabilities[predicted]
        scores[offsets, targets] = np.log(
            (smoothed[predicted, targets] - 1) / (totals[targets] - 1)
        )
        return scores

    return predict_scores
