"""A scan test for a loss at the start of an ordered sequence."""

from collections.abc import Sequence

import numpy as np

from strop.metrics.score import Array
from strop.statistics.bootstrap import get_batch_sizes


def find_worst_prefix(gains: Sequence[float], lengths: Sequence[int]) -> tuple[int, float]:
    """Finds the prefix of `gains`, among `lengths`, with the largest standardized loss.

    Returns its length and a one-sided p-value, which allows for the choice of the length: the null
    distribution flips the signs of `gains` at random, and repeats the whole scan.
    """
    values, ends = np.array(gains[: max(lengths)]), np.array(lengths) - 1
    scales = np.sqrt(np.cumsum(values**2)[ends]).clip(min=1e-12)

    def compute_losses(samples: Array) -> Array:
        return np.asarray(-np.cumsum(samples, axis=-1)[..., ends] / scales)

    observed = compute_losses(values)
    if observed.max() <= 0:
        return lengths[0], 1.0
    rng = np.random.default_rng(0)
    null_maxima = np.concatenate(
        [
            compute_losses(values * rng.choice([-1, 1], (size, len(values)))).max(axis=1)
            for size in get_batch_sizes(len(values))
        ]
    )
    extreme_count = int((null_maxima >= observed.max() - 1e-9).sum())
    return lengths[int(observed.argmax())], (1 + extreme_count) / (1 + len(null_maxima))
