"""Compares independent labellings of an input, and selects its label."""

import json
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from strop.base.text import normalize_text, parse_number, to_text, tokenize_words
from strop.datasets.examples import Example, infer_labels
from strop.datasets.nested_fields import decode_cell
from strop.search.allowed_answers import contains_term

MAX_SHORT_LABEL_WORDS = 10


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    alternative: str = ""  # a different label from another labelling of the same input
    has_majority: bool = True


class LabelVocabulary:
    """Gives equivalent labels one spelling, and rejects those outside a closed set."""

    def __init__(self, labeled_examples: Sequence[Example], instructions: str) -> None:
        """`labeled_examples` have people's spelling. `instructions` may list every label."""
        targets = dict.fromkeys(example.target for example in labeled_examples)
        self._spellings = {_compute_label_key(target): target for target in targets}
        self._instructions = normalize_text(instructions)
        self._is_closed = (
            len(targets) > 1
            and bool(infer_labels(labeled_examples))
            and all(
                parse_number(target) is None and self._is_listed_label(target) for target in targets
            )
        )

    def normalize_label(self, answer: str) -> str | None:
        """Returns the spelling of the label `answer`, or None if it is empty or not allowed."""
        text = answer.strip()
        if (key := _compute_label_key(text)) not in self._spellings:
            if not text or (self._is_closed and not self._is_listed_label(text)):
                return None
            self._spellings[key] = to_text(decode_cell(text))
        return self._spellings[key]

    def _is_listed_label(self, label: str) -> bool:
        return contains_term(self._instructions, normalize_text(label))


def count_missing_votes(votes: Sequence[str], quorum: int) -> int:
    """Returns how many labellings to add to `votes`, for `quorum` to agree. One breaks a tie."""
    if len(votes) > quorum:
        return 0
    return quorum - max(Counter(votes).values(), default=0)


def select_label(votes: Sequence[str]) -> Label:
    """Returns the most frequent of `votes`, which must not be empty, with the runner-up."""
    (text, count), *others = Counter(votes).most_common(2)
    return Label(text, others[0][0] if others else "", has_majority=2 * count > len(votes))


def is_free_text(labels: Collection[str]) -> bool:
    """Returns whether `labels` are free text, whose wording differs between correct labellings."""
    word_counts = [0 if label[:1] in "[{" else len(tokenize_words(label)) for label in labels]
    return bool(word_counts) and statistics.median(word_counts) > MAX_SHORT_LABEL_WORDS


def _compute_label_key(label: str) -> str:
    """Ignores case, whitespace, a final period and the order of JSON keys."""
    if not isinstance(value := decode_cell(label), str):
        label = json.dumps(value, sort_keys=True, ensure_ascii=False)
    return normalize_text(label).removesuffix(".")
