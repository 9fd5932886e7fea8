"""Decides which training examples are scored next, and which the teacher may read."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from strop.datasets.examples import Example


class ExampleStream:
    """A held-out example tests a candidate before the teacher may read it."""

    def __init__(self, train: Sequence[Example]) -> None:
        self._examples = list(train)
        self._held_out: set[Example] = set()
        self._released_groups: set[int] = set()
        self._sample_counts: Counter[Example] = Counter()

    @property
    def readable_examples(self) -> list[Example]:
        """The examples that the teacher may read."""
        return [example for example in self._examples if example not in self._held_out]

    def is_held_out(self, example: Example) -> bool:
        """Whether the teacher can have read neither `example` nor another of its group."""
        return example in self._held_out and example.group not in self._released_groups

    def reserve_holdout_examples(self, max_count: int) -> None:
        """Holds out the last unreleased groups, up to `max_count` examples in all."""
        sizes, groups = Counter(example.group for example in self._examples), set()
        for group in reversed(sizes):
            if sizes[group] <= max_count and group not in self._released_groups:
                groups.add(group)
                max_count -= sizes[group]
        self._held_out = {example for example in self._examples if example.group in groups}

    def release_examples(self, examples: Iterable[Example]) -> None:
        """Makes the training `examples` readable."""
        for example in examples:
            self._held_out.discard(example)
            self._released_groups.add(example.group)

    def release_all_examples(self, additional_examples: Sequence[Example] = ()) -> None:
        """Makes every training example readable, and `additional_examples` too."""
        self._examples += additional_examples
        self.release_examples(self._examples)

    def withhold_groups(self, examples: Iterable[Example]) -> None:
        """Makes the groups of `examples` unreadable again."""
        groups = {example.group for example in examples}
        self._held_out |= {example for example in self._examples if example.group in groups}

    def sample_examples(
        self, count: int, is_eligible: Callable[[Example], bool], *, prefer_held_out: bool
    ) -> list[Example]:
        """Returns up to `count` examples that satisfy `is_eligible`, the least drawn first.

        Held-out examples precede all others if `prefer_held_out`, and otherwise follow them.
        """

        def get_sort_key(example: Example) -> tuple[bool, int]:
            return self.is_held_out(example) != prefer_held_out, self._sample_counts[example]

        ordered = sorted(self._examples, key=get_sort_key)
        examples = list(itertools.islice(filter(is_eligible, ordered), max(0, count)))
        self._sample_counts.update(examples)
        return examples
