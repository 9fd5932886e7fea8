"""Keeps the content of the data out of a candidate."""

import functools
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

lazy from rapidfuzz import fuzz, process

from strop.base.json_extraction import find_first_json_object
from strop.base.private_values import compute_fingerprints, normalize_characters
from strop.base.text import tokenize_words, truncate_middle
from strop.candidates.guards.identifiers import IdentifierIndex
from strop.candidates.guards.quotes import MAX_SCANNED_CHARS, QuoteIndex
from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt
from strop.chat.messages import format_cell

PRIVATE_VALUE_REASON = (
    "it holds a private value from the data, such as an email address, an account number, a URL "
    "or a command"
)
ROW_COPY_REASON = "it holds a row of the data, or a near copy of one"
NEAR_COPY_SIMILARITY = 80  # the percentage of words that two texts share, in any order
MAX_LISTED_IDENTIFIERS = 10
MIN_PASSAGE_WORDS = 6  # a shorter passage of instructions resembles a row by chance
MAX_PENDING_CHARS = 1_000_000  # of added values that await their scan, so that memory is bounded

_PASSAGE_SEPARATOR = re.compile(r"[\n\"\u201c\u201d\u2192]|[=-]>|: ")


class PrivacyGuard:
    """Rejects private values and quotations, and by default also rows and their identifiers."""

    def __init__(
        self,
        original: Prompt,
        rows: Sequence[Mapping[str, Any]],
        quotable: Sequence[str],
        public_text: str,
        allow_row_demos: bool,
    ) -> None:
        """`quotable` has the inputs and free-text targets of `rows`.

        Whatever `original` contains is public, as are the column names and `public_text`, which
        lists the labels. With `allow_row_demos`, rows may be demonstrations.
        """
        self._original, self._rows, self._quotable = original, rows, quotable
        self._allow_row_demos = allow_row_demos
        self._public_text = "\n".join([_collect_text(original), public_text, *rows[0]])
        self._public_fingerprints = compute_fingerprints(self._public_text)
        self._quotes = QuoteIndex(quotable, allowed=_collect_text(original))
        self._data_fingerprints = set[str]()
        self._unfingerprinted_values = [cell for row in rows for cell in row.values()]
        self._unindexed_values = list[Any]()
        self._pending_char_count = 0
        self._results: dict[tuple[str, str], str | None] = {}

    def add_values(self, values: Iterable[Any]) -> None:
        """Adds `values` that are private but not rows, such as a program's retrieved documents."""
        if new_values := [value for value in values if value]:
            self._unfingerprinted_values += new_values
            self._unindexed_values += [] if self._allow_row_demos else new_values
            self._results.clear()
            self._pending_char_count += sum(len(str(value)) for value in new_values)
        if self._pending_char_count > MAX_PENDING_CHARS:
            self._fingerprint_pending_values()
            self._index_pending_values()
            self._pending_char_count = 0

    def check_prompt(self, candidate: Prompt) -> str | None:
        """Returns the reason that `candidate` exposes the data, or None if it does not."""
        reason = self.check_text(_collect_text(candidate.replace_demos(())))
        return reason or next(filter(None, map(self.check_demo, candidate.demos)), None)

    def check_text(self, text: str) -> str | None:
        """Returns the reason that `text` may not be part of the instructions, or None."""
        if (key := ("instructions", text)) not in self._results:
            self._results[key] = next(self._check_instructions(text), None)
        return self._results[key]

    def check_demo(self, demo: Demo) -> str | None:
        """Returns the reason that `demo` may not ship, or None if it may."""
        if demo in self._original.demos:
            return None
        is_row = demo.row is not None or demo.group is not None
        if is_row and not self._allow_row_demos:
            return ROW_COPY_REASON
        if (key := ("row" if is_row else "synthetic", demo.text)) not in self._results:
            reasons = self._check_values(demo.text) if is_row else self._check_synthetic_demo(demo)
            self._results[key] = next(reasons, None)
        return self._results[key]

    def _check_instructions(self, text: str) -> Iterator[str]:
        yield from self._check_values(text)
        yield from self._check_quotes([text])
        if not self._allow_row_demos:
            yield from self._check_identifiers(text)
            for passage in _PASSAGE_SEPARATOR.split(text):
                terms = set(tokenize_words(passage))
                is_new = len(terms) >= MIN_PASSAGE_WORDS and not terms <= self._public_terms
                if is_new and self._is_near_duplicate(passage):
                    yield ROW_COPY_REASON

    def _check_synthetic_demo(self, demo: Demo) -> Iterator[str]:
        inputs = [format_cell(value) for _, value in demo.values]
        # The keys of a JSON answer are the output format, which every answer shares.
        fields = find_first_json_object(demo.answer)
        outputs = list(_iterate_strings(fields)) if fields else [demo.answer]
        yield from self._check_values(demo.text)
        yield from self._check_quotes([*inputs, *outputs])
        if not self._allow_row_demos:
            yield from self._check_identifiers(demo.text)
            if self._is_near_duplicate("\n".join(inputs)):
                yield ROW_COPY_REASON

    def _check_values(self, text: str) -> Iterator[str]:
        fingerprints = compute_fingerprints(text) - self._public_fingerprints
        if fingerprints:  # most searches never need the data's
            self._fingerprint_pending_values()
        if not fingerprints.isdisjoint(self._data_fingerprints):
            yield PRIVATE_VALUE_REASON

    def _check_quotes(self, texts: Iterable[str]) -> Iterator[str]:
        for quote in filter(None, map(self._quotes.find_first_quote, texts)):
            yield f'it quotes an example instead of stating a rule: "{quote}"'

    def _check_identifiers(self, text: str) -> Iterator[str]:
        if set(tokenize_words(text)) <= self._public_terms:
            return
        self._index_pending_values()
        if identifiers := self._index.find_identifiers(text)[:MAX_LISTED_IDENTIFIERS]:
            listed = ", ".join(f'"{identifier}"' for identifier in identifiers)
            yield f"it copies terms from the data that may be names or identifiers: {listed}"

    def _fingerprint_pending_values(self) -> None:
        while self._unfingerprinted_values:
            value = self._unfingerprinted_values.pop()
            self._data_fingerprints |= compute_fingerprints(_format_value(value))

    def _index_pending_values(self) -> None:
        if self._unindexed_values:
            self._index.add_documents(map(_format_value, self._unindexed_values))
            self._unindexed_values.clear()

    def _is_near_duplicate(self, text: str) -> bool:
        match = process.extractOne(
            _hash_words(text), self._row_words, scorer=fuzz.ratio, score_cutoff=NEAR_COPY_SIMILARITY
        )
        return match is not None

    @functools.cached_property
    def _public_terms(self) -> set[str]:
        return set(tokenize_words(self._public_text))

    @functools.cached_property
    def _row_words(self) -> list[str]:
        return [_hash_words(text) for text in set(self._quotable)]

    @functools.cached_property
    def _index(self) -> IdentifierIndex:
        texts = ("\n".join(map(_format_value, row.values())) for row in self._rows)
        return IdentifierIndex(texts, self._public_text)


def _collect_text(prompt: Prompt) -> str:
    """Returns all the text that `prompt` can send, including its components and default values."""
    defaults = (format_cell(value) for _, value in prompt.defaults)
    definitions = (component.definition for component in prompt.components)
    return "\n".join([prompt.instructions, prompt.text, *definitions, *defaults])


def _format_value(value: Any) -> str:
    return truncate_middle(format_cell(value), MAX_SCANNED_CHARS)


def _hash_words(text: str) -> str:
    """Returns one character per word, sorted, so that edit distance counts the unshared words."""
    terms = tokenize_words(normalize_characters(truncate_middle(text, MAX_SCANNED_CHARS)))
    return "".join(sorted(chr(zlib.crc32(term.encode()) % sys.maxunicode) for term in terms))


def _iterate_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
