"""Selects individuals by fitness. Each selection returns indices."""

import math
import random
from collections.abc import Sequence

SURVIVAL_TEMPERATURE = 0.1


def compute_roulette_weights(fitness: Sequence[float]) -> list[float]:
    """Returns positive weights proportional to `fitness`, which is shifted if negative."""
    offset = min(0.0, *fitness)
    return [value - offset + 1e-9 for value in fitness]


def compute_softmax_weights(fitness: Sequence[float], temperature: float) -> list[float]:
    """Returns the unnormalized, positive softmax of `fitness` at `temperature`."""
    return [math.exp((value - max(fitness)) / temperature) + 1e-300 for value in fitness]


def sample_indices(weights: Sequence[float], count: int, rng: random.Random) -> list[int]:
    """Returns up to `count` indices, sampled by `weights` without replacement."""
    remaining, indices = dict(enumerate(weights)), list[int]()
    while remaining and len(indices) < count:
        indices += rng.choices(list(remaining), list(remaining.values()))
        del remaining[indices[-1]]
    return indices


def select_parent_pair(fitness: Sequence[float], rng: random.Random) -> tuple[int, int] | None:
    """Returns a better and a worse parent by roulette, or None if `fitness` is constant."""
    weights = compute_roulette_weights(fitness)
    pairs = [(i, j) for i, a in enumerate(fitness) for j, b in enumerate(fitness) if a > b]
    return rng.choices(pairs, [weights[i] * weights[j] for i, j in pairs])[0] if pairs else None


def select_survivors(fitness: Sequence[float], count: int, rng: random.Random) -> list[int]:
    """Returns up to `count` indices, sampled by the softmax of `fitness`."""
    return sample_indices(compute_softmax_weights(fitness, SURVIVAL_TEMPERATURE), count, rng)


def run_tournament(fitness: Sequence[float], size: int, rng: random.Random) -> int:
    """Returns the index with the highest `fitness` among `size` random ones."""
    return max(rng.sample(range(len(fitness)), min(size, len(fitness))), key=fitness.__getitem__)
