"""Finds terms that a text copies from the data, and that may identify a person or an account.

No list has every name, so a term is judged by how few rows contain it and by how it is written.
"""

import functools
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

lazy from spellchecker import SpellChecker

from strop.base.private_values import normalize_characters
from strop.base.text import UNSPACED_SCRIPTS, WORD_PATTERN, tokenize_words
from strop.candidates.guards.personal_details import MONTHS, find_cued_personal_details, find_dates

# A term is rare if it occurs in at most this many rows, or this fraction of them.
RARE_ROW_COUNT, RARE_ROW_FRACTION = 2, 0.02
FULL_NAME_ROW_FRACTION = 0.1  # a capitalized pair of words in more rows is a product's name
MAX_INSPECTED_ROWS = 100  # per term
COMMON_WORD_FREQUENCY = 20_000  # in the dictionary's corpus, where first names stay below it
MIN_ENGLISH_FRACTION = 0.7  # of the words in the data, for the dictionary to apply
MAX_CAPITALIZED_FRACTION = 0.2  # above it, capitals mark nouns or headlines and not names
MIN_UNKNOWN_WORD_LENGTH = 5  # shorter words outside the dictionary are mostly abbreviations
MIN_FIELD_VALUE_COUNT, MIN_FIELD_RARE_FRACTION = 8, 0.9

_WORD, _UNSPACED = re.compile(WORD_PATTERN), re.compile(f"[{UNSPACED_SCRIPTS}]")
_ACCENT = re.compile("[\u0300-\u036f]")
# Hiragana, and the commonest function words of Chinese.
_PARTICLE = re.compile("[\u3040-\u309f的了是在我你他她们这那和有不没吗呢请]")
_SENTENCE_BREAK = re.compile(r"[.!?:\n\"\u201c*|>]")
# A small or round number, a year, or a quantity such as 22nd or 45pm.
_ORDINARY_NUMBER = re.compile(r"\d{1,3}|\d+00|20\d\d|\d{1,3}[a-z]{1,4}|[a-z]{1,2}\d")
_SHORT_CODE = re.compile(r"[a-z]{1,5}\d{1,3}")  # such as an error code or a product's model
_CALENDAR_WORDS = {
    *MONTHS,
    *tokenize_words("Monday Tuesday Wednesday Thursday Friday Saturday Sunday"),
}


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    term: str  # the text without case
    continues_sentence: bool

    @property
    def is_capitalized(self) -> bool:
        return self.text[0].isupper() and not self.text.isupper()


class IdentifierIndex:
    """An inverted index of the data. The terms of `public_text` are never identifiers."""

    def __init__(self, row_texts: Iterable[str], public_text: str) -> None:
        public_text = _normalize_text(public_text)
        self._public_terms = {*tokenize_words(public_text), *_CALENDAR_WORDS}
        self._public_dates = find_dates(public_text).keys()
        self._documents: dict[str, None] = {}
        self._postings: defaultdict[str, list[str]] = defaultdict(list)
        self._add_documents(row_texts, frozenset())
        self._row_texts, self._row_terms = list(self._documents), frozenset(self._postings)
        self._max_rare_count = max(RARE_ROW_COUNT, RARE_ROW_FRACTION * len(self._row_texts))
        self._max_name_count = max(RARE_ROW_COUNT, FULL_NAME_ROW_FRACTION * len(self._row_texts))

    def add_documents(self, texts: Iterable[str]) -> None:
        """Indexes `texts` that are not rows. They never make a row's term more frequent."""
        self._add_documents(texts, self._row_terms)

    def find_identifiers(self, text: str) -> list[str]:
        """Returns the distinct identifiers that `text` shares with the data."""
        return list(dict.fromkeys(self._iterate_identifiers(_normalize_text(text))))

    def _add_documents(self, texts: Iterable[str], excluded_terms: frozenset[str]) -> None:
        for text in map(_normalize_text, texts):
            if text not in self._documents:
                self._documents[text] = None
                for term in set(tokenize_words(text)) - excluded_terms:
                    self._postings[term].append(text)

    def _iterate_identifiers(self, text: str) -> Iterator[str]:
        for key, date in find_dates(text).items():
            documents = self._postings.get(str(max(key)), ())
            if key not in self._public_dates and any(key in find_dates(d) for d in documents):
                yield date
        tokens = _tokenize_text(text)
        for token in dict.fromkeys(tokens):
            if self._is_potential_identifier(token.term) and self._is_identifier(token):
                yield token.text
        for first, second in itertools.pairwise(tokens):
            if self._is_full_name(first.term, second.term):
                yield f"{first.text} {second.text}"
        for run in re.findall(f"[{UNSPACED_SCRIPTS}]{{3,}}", text):
            trigrams = (run[start : start + 3] for start in range(len(run) - 2))
            yield from filter(self._is_unspaced_name, trigrams)

    def _is_potential_identifier(self, term: str) -> bool:
        is_public = not {term, f"{term}s", term.removesuffix("s")}.isdisjoint(self._public_terms)
        if is_public or term not in self._postings or _PARTICLE.match(term):
            return False
        return _load_dictionary().get(term, 0) < COMMON_WORD_FREQUENCY

    def _is_identifier(self, token: Token) -> bool:
        term = token.term
        if _UNSPACED.match(term) or _ORDINARY_NUMBER.fullmatch(term) or len(term) < 3:
            return False
        if self._follows_name_cue(term):
            return True
        if not self._is_rare_term(term):
            return False
        if any(map(str.isdigit, term)) or (self._is_english and _is_unknown_word(term)):
            return True
        return self._is_proper_noun(token) or self._is_field_value(term)

    def _is_proper_noun(self, token: Token) -> bool:
        """Whether every row capitalizes the term, and not only because it starts a sentence."""
        if not (self._has_capitalized_names and self._is_always_capitalized(token.term)):
            return False
        return (token.is_capitalized and token.continues_sentence) or any(
            occurrence.is_capitalized and occurrence.continues_sentence
            for tokens, index in self._find_occurrences(token.term)
            for occurrence in tokens[index : index + 2]
        )

    def _is_always_capitalized(self, term: str) -> bool:
        """Whether each row with `term` capitalizes it. The row's target may be in lower case."""
        return all(
            any(token.term == term and token.is_capitalized for token in _tokenize_text(document))
            for document in self._postings[term][:MAX_INSPECTED_ROWS]
        )

    def _follows_name_cue(self, term: str) -> bool:
        """Whether most rows with `term` introduce it as a name, a password or a street."""
        documents = self._postings[term][:MAX_INSPECTED_ROWS]
        count = sum(
            term in tokenize_words(" ".join(find_cued_personal_details(d))) for d in documents
        )
        # "My password is expired" introduces no password.
        is_predicate = term in _load_dictionary() and term.endswith(("ed", "ing", "valid", "rect"))
        return 2 * count > len(documents) and not is_predicate

    def _is_field_value(self, term: str) -> bool:
        """Whether `term` follows two words that almost only rare terms follow, in any language."""
        contexts = {
            (tokens[index - 2].term, tokens[index - 1].term)
            for tokens, index in self._find_occurrences(term)
            if index >= 2
        }
        for first, second in contexts:
            values = [
                tokens[index + 1].term
                for tokens, index in self._find_occurrences(second)
                if 0 < index < len(tokens) - 1 and tokens[index - 1].term == first
            ]
            rare_values = [
                v for v in values if self._is_rare_term(v) and self._is_potential_identifier(v)
            ]
            is_varied = len(set(rare_values)) >= MIN_FIELD_VALUE_COUNT
            if is_varied and len(rare_values) >= MIN_FIELD_RARE_FRACTION * len(values):
                return True
        return False

    def _is_full_name(self, first: str, second: str) -> bool:
        """Whether two adjacent terms are capitalized in every row, or rare and never apart."""
        if first == second or not (
            self._is_potential_identifier(first) and self._is_potential_identifier(second)
        ):
            return False
        if _ORDINARY_NUMBER.fullmatch(first) or _ORDINARY_NUMBER.fullmatch(second):
            return False
        if _UNSPACED.match(first):  # most words of such a script are two characters
            documents = self._postings[first][:MAX_INSPECTED_ROWS]
            details = (detail for text in documents for detail in find_cued_personal_details(text))
            return first + second in details or (
                self._is_rare_term(first)
                and any(first + second in document for document in documents)
                and self._is_field_value(first)
            )
        rarer, other = sorted((first, second), key=lambda term: len(self._postings[term]))
        pair_count = sum(
            neighbor.term == other
            for tokens, index in self._find_occurrences(rarer)
            for neighbor in tokens[max(0, index - 1) : index + 2]
        )
        if not 0 < min(pair_count, len(self._postings[rarer])) <= self._max_name_count:
            return False
        is_capitalized = all(map(self._is_always_capitalized, (first, second)))
        return is_capitalized or (
            self._is_rare_term(other) and pair_count >= len(self._postings[other])
        )

    def _is_unspaced_name(self, trigram: str) -> bool:
        """Whether three characters occur in the data, and both of their bigrams are rare there."""
        if _PARTICLE.search(trigram) or self._public_terms >= {*trigram}:
            return False
        documents = self._postings.get(trigram[1], ())
        counts = [sum(part in d for d in documents) for part in (trigram, trigram[:2], trigram[1:])]
        return counts[0] > 0 and max(counts) <= self._max_rare_count

    def _is_rare_term(self, term: str) -> bool:
        max_count = RARE_ROW_COUNT if _SHORT_CODE.fullmatch(term) else self._max_rare_count
        return len(self._postings.get(term, ())) <= max_count

    def _find_occurrences(self, term: str) -> Iterator[tuple[Sequence[Token], int]]:
        for tokens in map(_tokenize_text, self._postings.get(term, [])[:MAX_INSPECTED_ROWS]):
            yield from ((tokens, i) for i, token in enumerate(tokens) if token.term == term)

    @functools.cached_property
    def _sample_tokens(self) -> list[Token]:
        tokens = (t for text in self._row_texts[:MAX_INSPECTED_ROWS] for t in _tokenize_text(text))
        return [token for token in tokens if token.text.isalpha()]

    @functools.cached_property
    def _is_english(self) -> bool:
        # Capitalized words are excluded, or data that is full of names would not count as English.
        terms = (token.term for token in self._sample_tokens if not token.is_capitalized)
        counts = Counter(term in _load_dictionary() for term in terms)
        return counts[True] >= MIN_ENGLISH_FRACTION * counts.total()

    @functools.cached_property
    def _has_capitalized_names(self) -> bool:
        counts = Counter(t.is_capitalized for t in self._sample_tokens if t.continues_sentence)
        return self._is_english or counts[True] <= MAX_CAPITALIZED_FRACTION * counts.total()


def _normalize_text(text: str) -> str:
    """Returns `text` without accents, and with the words of a snake_case name separated."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFD", normalize_characters(text))
        text = unicodedata.normalize("NFC", _ACCENT.sub("", decomposed))
    return text.replace("_", " ")


@functools.lru_cache(maxsize=4 * MAX_INSPECTED_ROWS)
def _tokenize_text(text: str) -> Sequence[Token]:
    tokens, previous_end = list[Token](), 0
    for match in _WORD.finditer(text):
        continues_sentence = bool(tokens) and not _SENTENCE_BREAK.search(
            text, previous_end, match.start()
        )
        tokens.append(Token(match[0], match[0].casefold(), continues_sentence))
        previous_end = match.end()
    return tokens


@functools.cache
def _load_dictionary() -> dict[str, int]:
    """Returns the frequency of each English word."""
    return dict(SpellChecker(language="en").word_frequency.dictionary)


def _is_unknown_word(term: str) -> bool:
    """Whether `term` is neither an English word, in either spelling, nor a compound of two."""
    dictionary = _load_dictionary()
    american = re.sub(r"is(?=e|ing|ation)", "iz", term).replace("our", "or")
    is_compound = any(
        term[:index] in dictionary and term[index:] in dictionary
        for index in range(4, min(len(term) - 3, 20))
    )
    is_in_dictionary = term in dictionary or american in dictionary or is_compound
    return not is_in_dictionary and (len(term) >= MIN_UNKNOWN_WORD_LENGTH or not term.isascii())
