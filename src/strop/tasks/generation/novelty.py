"""Rejects inputs that are near duplicates of earlier ones, in constant time for each."""

import operator
from collections.abc import Sequence

from strop.base.text import normalize_text, tokenize_words
from strop.datasets.deduplication import BAND_SIZE, MIN_SIMILARITY, SLOT_COUNT, compute_signatures
from strop.datasets.examples import Example


class NoveltyFilter:
    def __init__(self) -> None:
        self._texts: set[str] = set()
        # For each band of a MinHash signature: the first signature with each value of that band.
        self._signatures_by_band = {
            start: dict[bytes, bytes]() for start in range(0, SLOT_COUNT, BAND_SIZE)
        }

    def add_examples(self, examples: Sequence[Example]) -> list[Example]:
        """Records `examples`, and returns those that are near duplicates of no earlier one."""
        signatures, novel_examples = compute_signatures(examples), []
        for example in examples:
            text = " ".join(tokenize_words(example.text)) or normalize_text(example.text)
            signature = signatures.get(example)
            if text not in self._texts and (not signature or self._add_signature(signature)):
                novel_examples.append(example)
            self._texts.add(text)
        return novel_examples

    def _add_signature(self, signature: bytes) -> bool:
        """Records `signature`, and returns whether it is novel."""
        matches = [
            match
            for start, signatures in self._signatures_by_band.items()
            if (match := signatures.get(signature[start : start + BAND_SIZE]))
        ]
        for start, signatures in self._signatures_by_band.items():
            signatures.setdefault(signature[start : start + BAND_SIZE], signature)
        equal_counts = (
            sum(map(operator.eq, signature, match, strict=True)) for match in set(matches)
        )
        return max(equal_counts, default=0) < MIN_SIMILARITY * SLOT_COUNT
