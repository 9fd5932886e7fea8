"""Orders examples so that a short prefix covers the labels and the kinds of input."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from strop.base.text import extract_vocabulary
from strop.datasets.examples import Example

WINDOW_SIZE = 4  # each example is selected as the most novel of this many


def order_by_coverage(examples: Sequence[Example], by_label: bool) -> Iterator[Example]:
    """Yields `examples`, preferring new vocabulary, and round-robin over labels if `by_label`."""
    groups = defaultdict(list)
    for example in examples:
        groups[example.target if by_label else ""].append(example)
    return interleave_groups(map(_order_by_novelty, groups.values()))


def interleave_groups(groups: Iterable[Iterable[Example]]) -> Iterator[Example]:
    """Yields the examples of `groups` round-robin."""
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*groups)))


def _order_by_novelty(examples: list[Example]) -> Iterator[Example]:
    covered_words: set[str] = set()
    window, queue = dict[Example, set[str]](), iter(examples)

    def compute_novelty(example: Example) -> float:
        return len(window[example] - covered_words) / (len(window[example]) + 1)

    for _ in examples:
        for example in itertools.islice(queue, WINDOW_SIZE - len(window)):
            window[example] = extract_vocabulary(example.text)
        selected = max(window, key=compute_novelty)
        covered_words |= window.pop(selected)
        yield selected
