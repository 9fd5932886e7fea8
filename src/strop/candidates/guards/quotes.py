"""Finds passages that a text copies from the examples."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from strop.base.text import tokenize_words, truncate_middle

QUOTE_WORDS = 8
MIN_QUOTE_WORDS = 5
MAX_SCANNED_CHARS = 8000  # the maximum length of one text in a teacher's request


class QuoteIndex:
    """A quote is eight consecutive words, or an entire example of five to seven words."""

    def __init__(self, examples: Sequence[str], allowed: str) -> None:
        self._examples, self._allowed = examples, f" {' '.join(tokenize_words(allowed))} "

    def find_first_quote(self, text: str) -> str | None:
        """Returns a quote in `text` that is absent from the allowed text, or None."""
        words, quote_hashes = tokenize_words(text), self._quote_hashes
        for length in range(QUOTE_WORDS, MIN_QUOTE_WORDS - 1, -1):
            ngrams = _hash_ngrams(words, length)
            nearest = quote_hashes[np.searchsorted(quote_hashes, ngrams) % len(quote_hashes)]
            for start in np.flatnonzero(nearest == ngrams).tolist():
                if f" {(quote := ' '.join(words[start : start + length]))} " not in self._allowed:
                    return quote
        return None

    @functools.cached_property
    def _quote_hashes(self) -> NDArray[np.int64]:
        """The hashes of every possible quote, sorted for binary search."""
        examples = (
            words
            for words in (
                tokenize_words(truncate_middle(text, MAX_SCANNED_CHARS)) for text in self._examples
            )
            if len(words) >= MIN_QUOTE_WORDS
        )
        ngrams = [_hash_ngrams(words, min(len(words), QUOTE_WORDS)) for words in examples]
        return np.sort(np.concatenate([np.zeros(1, np.int64), *ngrams]))


def _hash_ngrams(words: list[str], length: int) -> NDArray[np.int64]:
    """Returns a hash for each n-gram of `length` words."""
    ngrams = zip(*(words[offset:] for offset in range(length)), strict=False)
    return np.fromiter(map(hash, ngrams), np.int64)
