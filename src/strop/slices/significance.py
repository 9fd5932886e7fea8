"""Tests whether a slice's error rate is above that of the other examples."""

import math

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import hypergeom, norm, t

from strop.slices.table import Mask


def compute_holdout_p_value(members: Mask, errors: Mask, groups: NDArray[np.int64]) -> float:
    """Returns the one-sided p-value of the `errors` in `members`, on held-out examples.

    It is the larger of Fisher's and, if `groups` repeat, that of a cluster-robust score test.
    """
    if members.all() or not members.any():
        return 1.0
    p = _compute_fisher_p_value(members, errors)
    group_indices = np.unique(groups, return_inverse=True)[1]
    if group_indices.max() + 1 == len(groups):
        return p
    sums = np.bincount(group_indices, _compute_scores(members, errors))
    return max(p, float(t.sf(sums.sum() / (np.linalg.norm(sums) or 1), max(1, len(sums) - 1))))


def compute_tail_p_value(members: Mask, errors: Mask, groups: NDArray[np.int64]) -> float:
    """Returns Fisher's one-sided p-value of the `errors` in `members`, adjusted for `groups`.

    The adjustment is the design effect. The statistic of the cluster-robust test is bounded, so it
    cannot reach the small p-values that a correction for thousands of features requires.
    """
    if members.all() or not members.any():
        return 1.0
    p = max(_compute_fisher_p_value(members, errors), np.finfo(float).tiny)
    residuals = (scores := _compute_scores(members, errors)) - scores.mean()
    group_indices = np.unique(groups, return_inverse=True)[1]
    design_effect = len(groups) / (group_indices.max() + 1)  # the mean group size
    if residuals.any():
        design_effect = np.sum(np.bincount(group_indices, residuals) ** 2) / np.sum(residuals**2)
    return float(norm.sf(norm.isf(p) / math.sqrt(max(1, design_effect))))


def _compute_fisher_p_value(members: Mask, errors: Mask) -> float:
    error_count = (members & errors).sum()
    return float(hypergeom.sf(error_count - 1, len(errors), errors.sum(), members.sum()))


def _compute_scores(members: Mask, errors: Mask) -> NDArray[np.float64]:
    return np.asarray((members - members.mean()) * (errors - errors.mean()))
