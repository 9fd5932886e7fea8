"""Attributes each block of a diff to the edits that produced it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from strop.base.text import normalize_text
from strop.reporting.diff import TOOL_PREFIX, DiffBlock, format_for_diff
from strop.reporting.run_history import RunHistory

Edit = dict[str, Any]  # an element of `RunHistory.list_edits`

_SENTENCE_END = re.compile(r"(?<=[.!?\u3002])\s|\n")


def attribute_edits(
    history: RunHistory, candidate_id: str, blocks: Sequence[DiffBlock]
) -> tuple[list[list[Edit]], list[Edit]]:
    """Returns the edits of each of `blocks`, and the edits that match no block.

    The edits are those in `history` from the original to `candidate_id`.
    """
    edits, edits_by_block = list(_iterate_lineage_edits(history, candidate_id)), []
    for block in blocks:
        changed = _find_changed_sentences(block.join_lines("-"), block.join_lines("+"))
        edits_by_block.append([edit for edit, sentences in edits if sentences & changed])
    attributed = list(itertools.chain.from_iterable(edits_by_block))
    return edits_by_block, [edit for edit, _ in edits if edit not in attributed]


def _iterate_lineage_edits(
    history: RunHistory, candidate_id: str
) -> Iterator[tuple[Edit, set[str]]]:
    """Yields each edit with the sentences that it added or removed."""
    for parent, child in itertools.pairwise(history.get_lineage(candidate_id)):
        old, new = (format_for_diff(history.get_prompt(event["id"])) for event in (parent, child))
        sentences, edits = _find_changed_sentences(old, new), history.list_edits(child)
        for edit in edits:
            change = normalize_text(edit["change"])
            yield edit, {text for text in sentences if len(edits) == 1 or text in change}


def _find_changed_sentences(old_text: str, new_text: str) -> set[str]:
    old, new = (
        Counter(map(normalize_text, _SENTENCE_END.split(TOOL_PREFIX.sub("", text))))
        for text in (old_text, new_text)
    )
    return {*(old - new), *(new - old)} - {""}
