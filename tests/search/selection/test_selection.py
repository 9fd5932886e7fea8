"""Selection by fitness."""

import math
import random
from collections import Counter

from strop.search.evolution.selection import select_parent_pair, select_survivors
from tests.fakes.distributions import SAMPLE_COUNT, is_goodness_of_fit

FITNESS = [0.1, 0.2, 0.2, 0.5]


def test_parent_pairs_follow_roulette_distribution():
    rng = random.Random(0)
    counts = Counter(select_parent_pair(FITNESS, rng) for _ in range(SAMPLE_COUNT))
    assert is_goodness_of_fit(
        counts, {(3, 0): 0.05, (3, 1): 0.1, (3, 2): 0.1, (1, 0): 0.02, (2, 0): 0.02}
    )


def test_survivors_follow_softmax_without_replacement():
    rng = random.Random(0)
    counts = Counter(select_survivors(FITNESS, 2, rng)[0] for _ in range(SAMPLE_COUNT))
    assert is_goodness_of_fit(counts, {i: math.exp(value / 0.1) for i, value in enumerate(FITNESS)})
    assert sorted(select_survivors([0, -1000, 1000], 5, rng)) == [0, 1, 2]


def test_parent_selection_handles_constant_and_negative_fitness():
    rng = random.Random(0)
    assert select_parent_pair([0, 0, 0], rng) is None
    assert select_parent_pair([0, 0.4], rng) == select_parent_pair([-3, -1], rng) == (1, 0)
