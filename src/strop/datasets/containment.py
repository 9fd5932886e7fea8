"""Finds the examples that a prompt contains, as demonstrations or in its instructions.

Texts are compared as word sequences, so case, whitespace, quoting and escaping do not matter.
"""

import html
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from strop.base.text import to_text, tokenize_words
from strop.candidates.prompt import Prompt
from strop.chat.messages import format_cell
from strop.datasets.examples import Example

type Words = tuple[str, ...]

MIN_DISTINCTIVE_WORDS = 4  # a shorter input can occur in instructions by chance
MAX_GAP_WORDS = 4  # of field names and roles, between two values of one example
MAX_OCCURRENCES = 200  # that are checked for one example, which keeps the time linear
MIN_PREFIX_CHARS = 12

_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\+[nrt]")
_ROLE = re.compile(r"^(?:\[\w+\] |(?:system|user|assistant|tool): )", re.MULTILINE)


def find_contained_groups(
    examples: Sequence[Example], prompts: Iterable[Prompt], input_columns: Sequence[str]
) -> set[int]:
    """Return the group of each of `examples` that one of `prompts` contains.

    An input that is long and belongs to one group identifies its example. Other inputs count only
    if they fill a line, or occur together with the example's other inputs and its target.
    """
    texts = [text for prompt in prompts for text in (prompt.text, to_text(dict(prompt.defaults)))]
    index = _TextIndex("\n".join(texts))
    matches: dict[Example, list[Words]] = {}
    groups_by_value = defaultdict[Words, set[int]](set)
    for example in examples:
        cells = [format_cell(example.row[name]) for name in input_columns]
        if not any(map(index.contains_prefix, cells)):
            continue
        values = list(map(split_words, cells))
        if contained_values := [value for value in values if value and index.contains_text(value)]:
            matches[example] = [value for value in values if value]
        for value in contained_values:
            groups_by_value[value].add(example.group)

    def is_contained(example: Example, values: list[Words]) -> bool:
        long_values = [value for value in values if len(value) >= MIN_DISTINCTIVE_WORDS]
        if any(len(groups_by_value.get(value, ())) == 1 for value in long_values):
            return True
        if not all(value in groups_by_value for value in values):
            return False
        if len(values) == 1 and (long_values or values[0] in index.lines):
            return True
        target = [] if long_values else [split_words(example.target)]
        return index.contains_adjacent_texts([*values, *filter(None, target)])

    contained = [example for example, values in matches.items() if is_contained(example, values)]
    # An input of symbols alone has no words, and is compared without its whitespace.
    symbols = {"".join(line.split()) for text in texts for line in _ROLE.sub("", text).splitlines()}
    contained += [example for example in examples if "".join(example.text.split()) in symbols]
    return {example.group for example in contained}


def split_words(text: str) -> Words:
    """Return the words of `text`, without role prefixes and with JSON and HTML escapes decoded."""
    decoded = _ESCAPE.sub(_decode_escape, html.unescape(_ROLE.sub("", text)))
    return tuple(tokenize_words(unicodedata.normalize("NFKC", decoded)))


def _decode_escape(match: re.Match[str]) -> str:
    return str(json.loads(f'"{match[0]}"')) if match[0][1] == "u" else " "


class _TextIndex:
    """The offsets of each word sequence of up to `MIN_DISTINCTIVE_WORDS` words in a text."""

    def __init__(self, text: str) -> None:
        self.lines = set(map(split_words, text.splitlines()))
        self._words = split_words(text)
        self._offsets: dict[Words, list[int]] = {}
        for size in range(1, MIN_DISTINCTIVE_WORDS + 1):
            for offset in range(len(self._words) - size + 1):
                self._offsets.setdefault(self._words[offset : offset + size], []).append(offset)

    def contains_text(self, value: Words) -> bool:
        """Returns whether the word sequence `value` occurs in the text."""
        return bool(self._find_offsets(value))

    def contains_prefix(self, cell: str) -> bool:
        """Whether the first words of `cell` occur. This rejects most cells without parsing them."""
        # No word, escape or role prefix continues past a space.
        prefix = cell[: cell.find(" ", MIN_PREFIX_CHARS) + 1] or cell
        words = split_words(prefix)[:MIN_DISTINCTIVE_WORDS]
        return not words or words in self._offsets

    def contains_adjacent_texts(self, values: list[Words]) -> bool:
        """Whether all of `values` occur in a window that is little longer than they are."""
        radius = sum(map(len, values)) + MAX_GAP_WORDS * (len(values) - 1)
        anchors = min(map(self._find_offsets, values), key=len)
        phrases = [f" {' '.join(value)} " for value in values]
        for anchor in anchors:
            window = f" {' '.join(self._words[max(0, anchor - radius) : anchor + radius])} "
            if all(phrase in window for phrase in phrases):
                return True
        return False

    def _find_offsets(self, value: Words) -> list[int]:
        """Looks up the rarest n-gram of `value`, and checks the text around each occurrence."""
        size = min(len(value), MIN_DISTINCTIVE_WORDS)
        ngram_offsets = []
        for start in range(len(value) - size + 1):
            if not (offsets := self._offsets.get(value[start : start + size])):
                return []
            ngram_offsets.append((start, offsets))
        start, offsets = min(ngram_offsets, key=lambda entry: len(entry[1]))
        starts = (offset - start for offset in offsets[:MAX_OCCURRENCES] if offset >= start)
        return [offset for offset in starts if self._words[offset : offset + len(value)] == value]
