"""The diff of two prompts, with changed words highlighted and unchanged lines collapsed."""

import difflib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

lazy from rapidfuzz.distance import Levenshtein

from strop.base.text import WORD_PATTERN, format_count, truncate_middle
from strop.candidates.prompt import Prompt

CONTEXT_LINES = 2
MAX_CONTEXT_CHARS = 300  # of one unchanged span
MIN_UNCHANGED_SHARE = 0.15  # of a line, for its changed words to be highlighted

TOOL_PREFIX = re.compile(r"^\[tool [^\]\n]+\] ", re.MULTILINE)

_ROLE_PREFIX = re.compile(r"^(\[(?:system|developer|user|assistant)\]) ", re.MULTILINE)
_TOKEN = re.compile(rf"{WORD_PATTERN}|[^\S\n]+|\S")

Span = tuple[str, bool]  # the text, and whether it is highlighted
Hunk = tuple[list[str], list[str]]  # old lines, and the new lines that replace them


@dataclass(frozen=True)
class DiffLine:
    marker: str  # " ", "-" or "+"
    spans: Sequence[Span]

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.spans)

    @property
    def truncated_spans(self) -> Sequence[Span]:
        """The spans, with long unchanged ones truncated so that the change stays visible."""
        if self.marker != " " and not any(is_highlighted for _, is_highlighted in self.spans):
            return self.spans  # the entire line is the change
        return [
            (text if is_highlighted else truncate_middle(text, MAX_CONTEXT_CHARS), is_highlighted)
            for text, is_highlighted in self.spans
        ]


@dataclass(frozen=True)
class DiffBlock:
    kind: Literal["changed", "context", "collapsed"]
    lines: Sequence[DiffLine]

    @property
    def label(self) -> str:
        return format_count(len(self.lines), "unchanged line")

    def join_lines(self, marker: str) -> str:
        """Returns the text of the lines that have `marker`."""
        return "\n".join(line.text for line in self.lines if line.marker == marker)


def format_for_diff(prompt: Prompt) -> str:
    """Returns the text of `prompt` without demonstrations, with each role on a separate line."""
    return _ROLE_PREFIX.sub(r"\1\n", prompt.replace_demos(()).text)


def diff_prompts(old_prompt: Prompt, new_prompt: Prompt) -> list[DiffBlock]:
    """Returns the diff from `old_prompt` to `new_prompt`. It is empty if their texts are equal."""
    old, new = (format_for_diff(prompt).split("\n") for prompt in (old_prompt, new_prompt))
    if old == new:
        return []
    runs = itertools.groupby(_align_lines(old, new), key=lambda hunk: hunk[0] == hunk[1])
    groups, blocks = [(is_equal, list(hunks)) for is_equal, hunks in runs], list[DiffBlock]()
    for index, (is_equal, hunks) in enumerate(groups):
        if is_equal:
            texts = [text for lines, _ in hunks for text in lines]
            blocks += _collapse_context(texts, index == 0, index == len(groups) - 1)
        else:
            blocks += [DiffBlock("changed", _diff_words(*hunk)) for hunk in hunks]
    return blocks


def iterate_visible_lines(blocks: Sequence[DiffBlock]) -> Iterator[DiffLine]:
    """Yields the lines of `blocks`, with one "@" line for each collapsed block."""
    for block in blocks:
        if block.kind == "collapsed":
            yield DiffLine("@", [(f"@ {block.label} @@", False)])
        else:
            yield from block.lines


def _align_lines(old: list[str], new: list[str]) -> Iterator[Hunk]:
    keys = [list(map(_get_alignment_key, lines)) for lines in (old, new)]
    opcodes = difflib.SequenceMatcher(None, keys[0], keys[1]).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in opcodes:
        old_lines, new_lines = old[old_start:old_end], new[new_start:new_end]
        if tag == "equal":
            for old_line, new_line in zip(old_lines, new_lines, strict=True):
                yield [old_line], [new_line]
        else:
            yield from _split_hunk(old_lines, new_lines)


def _get_alignment_key(line: str) -> str:
    """A tool's line is aligned by the tool's name."""
    return match[0] if (match := TOOL_PREFIX.match(line)) else line


def _split_hunk(old: list[str], new: list[str]) -> Iterator[Hunk]:
    """Splits where an old and a new line share their first two words, as list items do."""
    prefixes = [[" ".join(line.split()[:2]) for line in lines] for lines in (old, new)]
    matches = difflib.SequenceMatcher(None, prefixes[0], prefixes[1]).get_matching_blocks()
    split_points = [
        (old_start + offset, new_start + offset)
        for old_start, new_start, size in matches
        for offset in range(size)
        if old[old_start + offset].strip()
    ]
    boundaries = dict.fromkeys([(0, 0), *split_points, (len(old), len(new))])
    for (old_start, new_start), (old_end, new_end) in itertools.pairwise(boundaries):
        yield old[old_start:old_end], new[new_start:new_end]


def _collapse_context(texts: list[str], is_first: bool, is_last: bool) -> list[DiffBlock]:
    lines = [DiffLine(" ", [(text, False)]) for text in texts]
    start, end = 0 if is_first else CONTEXT_LINES, len(lines) - (0 if is_last else CONTEXT_LINES)
    if end - start <= CONTEXT_LINES:
        start = end = len(lines)
    blocks = (
        DiffBlock("context", lines[:start]),
        DiffBlock("collapsed", lines[start:end]),
        DiffBlock("context", lines[end:]),
    )
    return [block for block in blocks if block.lines]


def _diff_words(old: list[str], new: list[str]) -> list[DiffLine]:
    """Words are matched across lines, so that rewrapping a paragraph highlights nothing."""
    old_tokens, new_tokens = ([_TOKEN.findall(line) for line in lines] for lines in (old, new))
    old_words, new_words = (
        [token for line in lines for token in line if token.strip()]
        for lines in (old_tokens, new_tokens)
    )
    old_mask, new_mask = [True] * len(old_words), [True] * len(new_words)
    for old_start, new_start, size in Levenshtein.opcodes(
        old_words, new_words
    ).as_matching_blocks():
        if size > 1 or old_start in (0, len(old_words) - 1):  # one inner word is a spurious match
            old_mask[old_start : old_start + size] = [False] * size
            new_mask[new_start : new_start + size] = [False] * size
    versions = ("-", old_tokens, iter(old_mask)), ("+", new_tokens, iter(new_mask))
    return [
        DiffLine(marker, _build_spans(tokens, word_mask))
        for marker, lines, word_mask in versions
        for tokens in lines
    ]


def _build_spans(tokens: list[str], word_mask: Iterator[bool]) -> list[Span]:
    """`word_mask` yields whether each word changed. A mostly changed line has no highlights."""
    mask = [bool(token.strip()) and next(word_mask) for token in tokens]
    lengths = [len(token.strip()) for token in tokens]
    unchanged_length = sum(lengths) - sum(itertools.compress(lengths, mask))
    if unchanged_length < MIN_UNCHANGED_SHARE * sum(lengths):
        return [("".join(tokens), False)]
    for index in range(1, len(tokens) - 1):
        mask[index] |= tokens[index].isspace() and mask[index - 1] and mask[index + 1]
    runs = itertools.groupby(zip(tokens, mask, strict=True), key=lambda pair: pair[1])
    return [("".join(token for token, _ in run), is_highlighted) for is_highlighted, run in runs]
