"""Combines the predictors into a posterior over each example's true label.

A softmax of the predictors' weighted scores predicts the true label. The observed label equals it,
except on a share of the examples, the noise rate, where it is another label at random. The weights
and the noise rate are maximum a posteriori estimates.
"""

from collections.abc import Sequence

import numpy as np

from strop.label_issues.encoding import Codes, EncodedExamples
from strop.label_issues.predictors import Predictor, Scores

# The search grid. Predictor errors and label noise are not identifiable, so the minimum is not
# zero but a typical rate of labelled datasets.
NOISE_RATES = np.geomspace(0.04, 0.25, 20)
# A student's random errors resemble label noise. So a higher rate must improve the log likelihood
# by this much for each additional example that it counts as noise.
NOISE_PENALTY = 0.3
LOG_WEIGHT_DEVIATION = 1.2  # of the normal prior on a weight's logarithm
STEP_FACTORS = (2, 1.4, 1.15)  # of the coordinate search, from coarse to fine


class LabelNoiseModel:
    """Fits a weight for each of `predictors`, and the noise rate, on `sample_indices`."""

    def __init__(
        self, encoded: EncodedExamples, predictors: Sequence[Predictor], sample_indices: Codes
    ) -> None:
        self._encoded, self._predictors = encoded, predictors
        # Noise can produce any label, and more often produces a frequent one.
        self._noise_distribution = (encoded.label_frequencies + 1 / len(encoded.labels)) / 2
        self._sample_indices = sample_indices
        self._sample_scores = [predict(sample_indices) for predict in predictors]
        self._weights, self._noise_rate = self._fit_parameters()

    def compute_posteriors(self, indices: Codes) -> Scores:
        """Returns P(true label | observed label, predictors) for the examples at `indices`."""
        targets, offsets = self._encoded.targets[indices], np.arange(len(indices))
        scores = [predict(indices) for predict in self._predictors]
        joint = self._predict_probabilities(indices, scores, self._weights)
        p_correct = (1 - self._noise_rate) * joint[offsets, targets]
        joint *= self._compute_flip_probabilities(targets)[:, None] * self._noise_rate
        joint[offsets, targets] = p_correct
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))

    def _fit_parameters(self) -> tuple[Scores, float]:
        """The weights and the noise rate, by a search that scales one weight or all of them."""
        weights: Scores = np.ones(len(self._predictors))
        best, noise_rate = self._fit_noise_rate(weights)
        directions = [*np.eye(len(weights)), np.ones(len(weights))]
        for factor in STEP_FACTORS:
            steps = [factor ** (sign * direction) for direction in directions for sign in (1, -1)]
            previous_best = -np.inf
            while best > previous_best + 0.01:
                previous_best = best
                for step in steps:
                    log_posterior, rate = self._fit_noise_rate(weights * step)
                    if log_posterior > best:
                        best, noise_rate, weights = log_posterior, rate, weights * step
        return weights, noise_rate

    def _fit_noise_rate(self, weights: Scores) -> tuple[float, float]:
        """The log posterior of `weights` at their best noise rate, and that rate."""
        indices = self._sample_indices
        targets = self._encoded.targets[indices]
        probabilities = self._predict_probabilities(indices, self._sample_scores, weights)
        p_correct = probabilities[np.arange(len(indices)), targets]
        p_flipped = np.maximum(1 - p_correct, 1e-6) * self._compute_flip_probabilities(targets)
        likelihoods = np.outer(1 - NOISE_RATES, p_correct) + np.outer(NOISE_RATES, p_flipped)
        log_posteriors = np.log(likelihoods).sum(axis=1)
        log_posteriors -= NOISE_PENALTY * len(indices) * NOISE_RATES
        log_posteriors -= np.square(np.log(weights) / LOG_WEIGHT_DEVIATION).sum() / 2
        return float(log_posteriors.max()), float(NOISE_RATES[log_posteriors.argmax()])

    def _compute_flip_probabilities(self, targets: Codes) -> Scores:
        """The probability that noise produces each of `targets`."""
        distribution = self._noise_distribution
        return np.asarray(distribution[targets] / (1 - 1 / len(distribution)))

    def _predict_probabilities(
        self, indices: Codes, scores: Sequence[Scores], weights: Scores
    ) -> Scores:
        """P(true label | predictors), with the leave-one-out label frequencies as the prior."""
        counts, targets = self._encoded.label_counts, self._encoded.targets[indices]
        logits = np.tile(np.log(counts + 0.5, dtype=np.float32), (len(indices), 1))
        logits[np.arange(len(indices)), targets] = np.log(counts[targets] - 0.5)
        for weight, predictor_scores in zip(weights.tolist(), scores, strict=True):
            logits += weight * predictor_scores
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))
