"""Finds unexpected labels that follow a pattern, and so are probably correct.

Label noise is independent between examples. If the student makes the same error on many examples
that share a word, it is more likely that the prompt lacks a rule.
"""

import numpy as np
from numpy.typing import NDArray

from strop.label_issues.encoding import NO_PREDICTION, Codes, EncodedExamples

MIN_SUPPORT = 2  # other examples that follow the pattern
PATTERN_ALPHA = 0.02  # the significance level for each example
# Minimum shares of the other examples with the word that must follow the pattern.
MAJORITY, SUPERMAJORITY = 0.5, 0.8


def compute_pattern_mask(
    encoded: EncodedExamples, predictions: Codes, is_fully_evaluated: bool
) -> NDArray[np.bool_]:
    """Returns a mask of the `encoded` examples with a word on which `predictions` repeat an error.

    Unless `is_fully_evaluated`, a word that predicts the example's label is also a pattern.
    """
    targets, has_prediction = encoded.targets, predictions != NO_PREDICTION
    is_error = (predictions != targets) & has_prediction
    missed_labels = np.where(is_error, targets + 1, 0)
    repeats_confusion = _mark_predictable_outcomes(
        encoded, targets, predictions - NO_PREDICTION, SUPERMAJORITY
    )
    repeats_missed_label = _mark_predictable_outcomes(
        encoded, missed_labels, has_prediction.astype(np.intp), MAJORITY
    )
    mask = is_error & (repeats_confusion | repeats_missed_label)
    if not is_fully_evaluated:
        mask |= _mark_predictable_outcomes(encoded, targets, np.zeros_like(targets), SUPERMAJORITY)
    return np.asarray(mask)


def _mark_predictable_outcomes(
    encoded: EncodedExamples, outcomes: Codes, strata: Codes, min_share: float
) -> NDArray[np.bool_]:
    """Marks each example with a word that predicts its entry of `outcomes` within its stratum.

    Of the stratum's other examples with the word, at least `min_share` must have the same outcome,
    and their count must be significant at PATTERN_ALPHA.
    """
    outcome_count, indices = outcomes.max() + 1, encoded.example_indices
    same_outcome_counts = _count_duplicates(strata * outcome_count + outcomes)
    base_rates = (same_outcome_counts + 0.5) / (_count_duplicates(strata) + 1)
    keys = encoded.word_codes * (strata.max() + 1) + strata[indices]
    trials = _count_duplicates(keys)
    matches = _count_duplicates(keys * outcome_count + outcomes[indices])
    is_supported = (matches >= MIN_SUPPORT) & (matches >= min_share * trials)
    test_counts = np.bincount(indices, trials >= MIN_SUPPORT, len(strata))
    indices, trials, matches = indices[is_supported], trials[is_supported], matches[is_supported]
    share, base = np.minimum(matches / trials, 1 - 1e-9), base_rates[indices]
    # Chernoff's bound on the binomial tail, with Bonferroni's correction for the words tested.
    divergence = share * np.log(share / base) + (1 - share) * np.log((1 - share) / (1 - base))
    threshold = np.log(test_counts[indices] / PATTERN_ALPHA)
    is_significant = (share > base) & (trials * divergence > threshold)
    return np.bincount(indices[is_significant], minlength=len(strata)) > 0


def _count_duplicates(keys: Codes) -> Codes:
    """For each of `keys`, the number of other keys that equal it."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] - 1)
