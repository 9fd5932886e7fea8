"""The answers that a prompt allows, which may include some that no example has."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

lazy from rapidfuzz.distance import DamerauLevenshtein

from strop.base.text import UNSPACED_SCRIPTS, normalize_text

MIN_VERIFIABLE_COUNT = 5  # with fewer examples, scores cannot show that an answer was dropped
TYPO_FREQUENCY_RATIO = 10  # a label is at least this many times as frequent as its misspelling
MIN_TYPO_LENGTH = 4

_QUOTES = "\"'`*\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_CLAUSE_END = re.compile(r"[.:;!?](?:\s|\Z)|[\n()\[\]{}\u3002\uff1a]")
_ITEM_SEPARATOR = re.compile(r"\s*(?:, (?:or|and) |[,/|\u3001\uff0c]| or | and )\s*")
_LIST_ITEM = re.compile(rf"\s*(?:[-*\u2022]|\d+[.)])\s+[{_QUOTES}]*([^:({_QUOTES}]+)")
_CLOSED_LIST = re.compile(r"\b(?:only|exactly|one of|either|must|labels|answers)\b")
_ORDERED_ANSWER = re.compile(
    r"\b(?:reply|answer|respond|output|return|say|write|use|label it)(?: with| as)?:? "
    rf"(?:[{_QUOTES}]+([^{_QUOTES}\n]{{1,40}})[{_QUOTES}]"
    r"|(?!(?:only|alone|exactly|json|it|them|both|briefly)\b)([\w-]+)(?=\.|$| if | when | for ))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class AllowedAnswers:
    """The answer set of a classification task. All text is normalized by `normalize_text`."""

    labels: frozenset[str] = frozenset()  # of the data, without `typos`
    typos: frozenset[str] = frozenset()  # of the data, which misspell another label
    unverifiable: tuple[str, ...] = ()  # named by the prompt, with too few examples to score

    @classmethod
    def from_prompt(cls, prompt_text: str, label_counts: Counter[str]) -> AllowedAnswers:
        """Returns the answers that `prompt_text` allows, given the data's `label_counts`."""
        text, counts = _normalize_lines(prompt_text), Counter[str]()
        for label, count in label_counts.items():
            counts[normalize_text(label)] += count
        typos = {label for label in _find_typos(counts) if not contains_term(text, label)}
        labels = frozenset(counts.keys() - typos)
        named = [label for label in sorted(labels) if contains_term(text, label)]
        named += [item for items in _find_enumerations(text, labels) for item in items]
        if labels:
            named += [quoted or bare for quoted, bare in _ORDERED_ANSWER.findall(text)]
        rare = (answer for answer in dict.fromkeys(named) if counts[answer] < MIN_VERIFIABLE_COUNT)
        return cls(labels, frozenset(typos), tuple(rare))

    def find_violation(self, original_text: str, candidate_text: str) -> str | None:
        """Returns how `candidate_text` corrupts the answer set of `original_text`, or None."""
        original, candidate = map(_normalize_lines, (original_text, candidate_text))
        for answer in self.unverifiable:
            if not contains_term(candidate, answer):
                return f'it drops the answer "{answer}", which the original allows'
        for typo in sorted(self.typos):
            if contains_term(candidate, typo):
                return f'it names "{typo}", which misspells another label'
        unchanged = list(_find_enumerations(original, self.labels))
        closed_lines = "\n".join(filter(_CLOSED_LIST.search, candidate.splitlines()))
        for items in _find_enumerations(closed_lines, self.labels):
            omitted = [answer for answer in self.unverifiable if answer not in items]
            is_complete = self.labels.difference(self.unverifiable).issubset(items)
            if omitted and is_complete and items not in unchanged:
                return f'it lists the answers without "{omitted[0]}", which the original allows'
        return None


def contains_term(text: str, term: str) -> bool:
    """Whether `term` occurs in `text` other than inside a longer word. Both must be normalized."""
    letter = rf"[^\W{UNSPACED_SCRIPTS}]"
    return term in text and bool(re.search(rf"(?<!{letter}){re.escape(term)}(?!{letter})", text))


def _normalize_lines(text: str) -> str:
    return "\n".join(map(normalize_text, text.splitlines()))


def _find_typos(counts: Counter[str]) -> Iterator[str]:
    """Yields each rare label that is one edit from a frequent one, other than in a number."""
    for label, count in counts.items():
        if len(label) < MIN_TYPO_LENGTH or re.search(r"\d", label):
            continue
        frequent = (other for other, n in counts.items() if n >= TYPO_FREQUENCY_RATIO * count)
        if any(DamerauLevenshtein.distance(label, other) == 1 for other in frequent):
            yield label


def _find_enumerations(text: str, labels: Collection[str]) -> Iterator[list[str]]:
    """Yields the items of each inline or bulleted list that has two or more of `labels`."""
    max_words = max((len(label.split()) for label in labels), default=0)
    lists = [_split_clause(clause, labels, max_words) for clause in _CLAUSE_END.split(text)]
    for block in re.split(r"\n(?![-*\u2022\d])", text):
        matches = filter(None, map(_LIST_ITEM.match, block.splitlines()))
        lists.append(
            [re.split(r" [-\u2013\u2014=] ", match[1])[0].strip(" .") for match in matches]
        )
    for items in lists:
        if sum(item in labels for item in items) >= 2:
            yield [item for item in items if 0 < len(item.split()) <= max_words + 1]


def _split_clause(clause: str, labels: Collection[str], max_words: int) -> Sequence[str]:
    """Splits an inline list, without the words before its first item and after its last."""
    items = [item.strip(_QUOTES + " ") for item in _ITEM_SEPARATOR.split(clause)]

    def choose_phrase(phrases: list[str]) -> str:
        phrases = [phrase.strip(_QUOTES) for phrase in phrases]
        return next((phrase for phrase in phrases if phrase in labels), phrases[-1])

    def trim_item(index: int, item: str) -> str:
        words, sizes = item.split(), range(max(1, max_words), 0, -1)
        if item in labels or len(words) <= max_words:
            return item
        suffix = choose_phrase([" ".join(words[-size:]) for size in sizes])
        prefix = choose_phrase([" ".join(words[:size]) for size in sizes])
        if suffix in labels or prefix in labels:
            return suffix if suffix in labels else prefix
        is_last_alternative = index == len(items) - 1 and f" or {item}" in clause
        return prefix if is_last_alternative else item

    return [trim_item(index, item) for index, item in enumerate(items)]
