"""Describes the differences between two prompts."""

import difflib
import re
from collections.abc import Collection, Iterator

lazy from rapidfuzz.distance import Levenshtein

from strop.base.text import extract_vocabulary, format_count, normalize_text
from strop.candidates.components import COMPONENTS
from strop.candidates.deletions import split_sentences
from strop.candidates.layouts import LAYOUTS
from strop.candidates.prompt import Prompt

# A sentence counts as reworded if one line contains this fraction of its long words.
MIN_REWORDED_OVERLAP = 0.6


def find_deleted_sentences(original: Prompt, shorter: Prompt) -> list[dict[str, object]]:
    """Returns each sentence of `original` that `shorter` lacks, and whether it is reworded."""
    text = normalize_text(shorter.instructions)
    lines = [_extract_long_words(line) for line in shorter.instructions.splitlines()]

    def is_reworded(sentence: str) -> bool:
        words = _extract_long_words(sentence)
        return any(len(words & line) >= MIN_REWORDED_OVERLAP * len(words) > 0 for line in lines)

    return [
        {
            "section": section.name,
            "text": " ".join(sentence.split()),
            "reworded": is_reworded(sentence),
        }
        for section in original.all_sections
        for sentence in dict.fromkeys(split_sentences(section.body))
        if not section.example and normalize_text(sentence) not in text
    ]


def _extract_long_words(text: str) -> set[str]:
    return {word for word in extract_vocabulary(text) if len(word) > 3 or not word.isascii()}


_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[\n\u3002])")


def count_changed_words(baseline: Prompt, candidate: Prompt) -> int:
    """Returns the word-level edit distance between `baseline` and `candidate`."""
    return Levenshtein.distance(baseline.text.split(), candidate.text.split())


def describe_change(parent: Prompt, candidate: Prompt) -> str:
    """Returns sentences that describe how `candidate` differs from `parent`."""
    descriptions: list[str] = []
    parent_bodies = {section.name: section.body.strip() for section in parent.all_sections}
    for section in candidate.all_sections:
        section_name = (
            section.name if len(candidate.editable) > 1 or section.role in COMPONENTS else ""
        )
        descriptions += _describe_text_changes(
            parent_bodies.get(section.name, ""), section.body.strip(), section_name
        )
    candidate_names = {section.name for section in candidate.sections}
    if deleted_names := [
        s.name for s in parent.sections if s.name not in candidate_names and not s.example
    ]:
        descriptions.append(f"Drop {', '.join(deleted_names)}.")
    if example_count := sum(
        s.role == "assistant" and s.name not in candidate_names for s in parent.sections
    ):
        descriptions.append(f"Remove {format_count(example_count, 'example')}.")
    if _list_positions(parent, candidate_names) != _list_positions(candidate, parent_bodies):
        layouts = (
            text
            for name, text in LAYOUTS.items()
            if candidate.apply_layout(name).id == candidate.id
        )
        descriptions.append(f"Put the instructions {next(layouts, 'elsewhere')}.")
    for verb, prompt, other in (("Add", candidate, parent), ("Remove", parent, candidate)):
        if count := sum(demo not in other.demos for demo in prompt.demos):
            descriptions.append(f"{verb} {format_count(count, 'demonstration')}.")
    return " ".join(descriptions)


def _describe_text_changes(old_text: str, new_text: str, section_name: str) -> Iterator[str]:
    """Yields a description of each run of added, deleted or replaced sentences."""
    old, new = (
        [sentence for sentence in _SENTENCE_END.split(text) if sentence]
        for text in (old_text, new_text)
    )
    matcher = difflib.SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        deleted, added = (
            "".join(old[old_start:old_end]).strip(),
            "".join(new[new_start:new_end]).strip(),
        )
        if tag == "equal" or deleted == added:
            continue
        if deleted and added:
            yield f'Replace{section_name and " in " + section_name}: "{deleted}" with "{added}"'
        elif added:
            yield f'Add{section_name and " to " + section_name}: "{added}"'
        else:
            yield f'Delete{section_name and " from " + section_name}: "{deleted}"'


def _list_positions(prompt: Prompt, names: Collection[str]) -> list[tuple[str, str]]:
    return [(section.name, section.role) for section in prompt.sections if section.name in names]
