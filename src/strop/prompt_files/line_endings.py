"""Readers get LF line endings and no byte order mark. A written file gets its own back."""

import difflib
import re
from collections import Counter

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BYTE_ORDER_MARK = "\ufeff"


def normalize_line_endings(content: str) -> str:
    """Returns `content` with LF line endings, and without a byte order mark."""
    return re.sub("\r\n?", "\n", content.removeprefix(_BYTE_ORDER_MARK))


def restore_line_endings(text: str, original: str) -> str:
    """Returns `text` with the line endings of `original`. A changed line gets the commonest."""
    old_lines = _LINE.findall(original.removeprefix(_BYTE_ORDER_MARK))
    ending_counts = Counter(
        line[len(line.rstrip("\r\n")) :] for line in old_lines[:-1] or old_lines
    )
    ending = next((ending for ending, _ in ending_counts.most_common() if ending), "\n")
    new_lines = _LINE.findall(text)
    lines = [line.replace("\n", ending) for line in new_lines]
    matcher = difflib.SequenceMatcher(None, list(map(normalize_line_endings, old_lines)), new_lines)
    for old_index, new_index, size in (
        matcher.get_matching_blocks() if len(ending_counts) > 1 else ()
    ):
        lines[new_index : new_index + size] = old_lines[old_index : old_index + size]
    return _BYTE_ORDER_MARK * original.startswith(_BYTE_ORDER_MARK) + "".join(lines)
