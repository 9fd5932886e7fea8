"""A string literal in a file, and edits to it that preserve its quoting and layout."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

lazy from rapidfuzz.distance import Indel

from strop.prompt_files.source import (
    Messages,
    PromptSource,
    Splice,
    UnrepresentableEditError,
    apply_splices,
)

_WORD = re.compile(r"\w+|\S")
_WORD_OR_SPACE = re.compile(r"\w+|\s+|\S")
_ENCODED_WORD = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|\w+|\S", re.DOTALL)


@dataclass(frozen=True)
class Literal:
    value: str
    start: int
    raw: str  # the source text, including quotes
    decode: Callable[[str], object]  # parses source text, including quotes
    escape: Callable[[str], str]  # encodes a fragment for use inside these quotes
    # Returns source texts for an entire value, the most similar to `raw` first.
    list_encodings: Callable[[str], Sequence[str]]
    margins: tuple[int, int] = (0, 0)  # the lengths of the opening and the closing quote
    # The spans of `raw` between adjacent literals, with quotes and comments, to preserve.
    gaps: Sequence[tuple[int, int]] = ()
    clean_up: Callable[[str], str] = str  # post-processes source text that was edited in place
    is_shared: bool = False  # whether a YAML alias gives the same text to another key

    def compute_splices(self, new: str) -> list[Splice]:
        """Returns the splices that set the value to `new`.

        Raises `UnrepresentableEditError` if the literal is shared or cannot encode `new`.
        """
        if new == self.value:
            return []
        if self.is_shared:
            raise UnrepresentableEditError
        for raw in itertools.chain(self._encode_changed_words(new), self.list_encodings(new)):
            if self.decode(raw) == new:
                return [(self.start, self.start + len(self.raw), raw)]
        raise UnrepresentableEditError

    def _encode_changed_words(self, new: str) -> Iterator[str]:
        """Yields `raw` with only the changed words re-encoded."""
        old_words, new_words = (_WORD_OR_SPACE.findall(text) for text in (self.value, new))
        old_offsets, new_offsets = (
            [0, *itertools.accumulate(map(len, w))] for w in (old_words, new_words)
        )
        raw_offsets, changes = self._map_offsets(), list[Splice]()
        equal_blocks = [
            (
                old_offsets[first_index],
                new_offsets[second_index],
                old_offsets[first_index + size] - old_offsets[first_index],
            )
            for first_index, second_index, size in _find_matching_blocks(old_words, new_words)
        ]
        old_from = new_from = 0
        for start, new_start, size in [*equal_blocks, (len(self.value), len(new), 0)]:
            mapped_offsets = [
                offset for offset in range(start, start + size + 1) if offset in raw_offsets
            ]
            if not mapped_offsets:
                continue
            old_to, new_to = mapped_offsets[0], mapped_offsets[0] - start + new_start
            if self.value[old_from:old_to] != (text := new[new_from:new_to]):
                left, right = raw_offsets[old_from], raw_offsets[old_to]
                gaps = (self.raw[a:b] for a, b in self.gaps if left <= a and b <= right)
                changes.append((left, right, self.escape(text) + "".join(gaps)))
            old_from, new_from = mapped_offsets[-1], mapped_offsets[-1] - start + new_start
        yield self.clean_up(apply_splices(self.raw, changes))

    def _map_offsets(self) -> dict[int, int]:
        """Returns the offset in `raw` for each boundary of an unescaped word in `value`."""
        first, last = self.margins[0], len(self.raw) - self.margins[1]
        words = list(_WORD.finditer(self.value))
        pattern = _WORD if self.escape("\\") == "\\" else _ENCODED_WORD
        bounds = [first, *itertools.chain(*self.gaps), last]
        spans = itertools.batched(bounds, 2, strict=True)
        raw_words = [word for span in spans for word in pattern.finditer(self.raw, *span)]
        raw_offsets = {0: first, len(self.value): last}
        for first_index, second_index, size in _find_matching_blocks(
            [m[0] for m in words], [m[0] for m in raw_words]
        ):
            for word, raw_word in zip(
                words[first_index : first_index + size],
                raw_words[second_index : second_index + size],
                strict=True,
            ):
                raw_offsets |= {word.start(): raw_word.start(), word.end(): raw_word.end()}
        return raw_offsets


def _find_matching_blocks(first: list[str], second: list[str]) -> list[tuple[int, int, int]]:
    """Returns each common run's start in `first`, its start in `second`, and its length."""
    equal_blocks = (op for op in Indel.opcodes(first, second) if op.tag == "equal")
    return [(op.src_start, op.dest_start, op.src_end - op.src_start) for op in equal_blocks]


def build_literal_source(
    literals: Sequence[tuple[str, Literal]], **source_fields: Any
) -> PromptSource:
    """Returns the source of a file that has one literal per message and cannot take more.

    `literals` pairs each role with its literal. `source_fields` are passed to `PromptSource`.
    """

    def compute_splices(messages: Messages) -> list[Splice]:
        if [message["role"] for message in messages] != [role for role, _ in literals]:
            raise UnrepresentableEditError
        pairs = zip(literals, messages, strict=True)
        return [
            splice
            for (_, literal), new in pairs
            for splice in literal.compute_splices(new["content"])
        ]

    messages = [{"role": role, "content": literal.value} for role, literal in literals]
    is_shared = is_longest_common_match([literal for _, literal in literals])
    return PromptSource(
        messages,
        splices=compute_splices,
        supports_turns=False,
        is_shared=is_shared,
        **source_fields,
    )


def is_longest_common_match(literals: Sequence[Literal]) -> bool:
    """Returns whether an alias shares the longest of `literals`, which has the instructions."""
    return bool(literals) and max(literals, key=lambda literal: len(literal.value)).is_shared


def build_unquoted_literal(text: str, start: int, end: int) -> Literal:
    """Returns the literal for `text[start:end]`, which has no quotes or escapes."""
    return Literal(text[start:end], start, text[start:end], str, str, lambda new: [new])
