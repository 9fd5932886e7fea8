"""Deletions: the text that can be removed to shorten a prompt."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from strop.candidates.parts import Demo, Section
from strop.candidates.prompt import Prompt

# A line that starts in lower case is a continuation, unless it is a key such as `billing:`.
_WRAPPED = r"(?<![.!?:])\n(?=[ \t]*[a-z]+\b(?!:))"
_FULL_STOP = r"[.!?\u3002](?=[ \t]+[^a-z\s])(?<!\d\.)"
_SENTENCE = re.compile(rf"\s*\S(?:.|{_WRAPPED})*?(?:{_FULL_STOP}|(?!{_WRAPPED})$)", re.MULTILINE)


@dataclass(frozen=True)
class Deletion:
    """A demonstration, a pair of example turns, a section, or one sentence of a section."""

    text: str
    sections: tuple[str, ...] = ()
    is_sentence: bool = False
    demo: Demo | None = None


def list_block_deletions(prompt: Prompt) -> list[Deletion]:
    """Returns each deletion of `prompt` that exceeds a sentence and has no template code."""
    deletions = [Deletion(demo.text, demo=demo) for demo in prompt.demos]
    for index, section in enumerate(prompt.sections):
        request = [
            s
            for s in prompt.sections[:index]
            if (s.stage, s.turn + 1) == (section.stage, section.turn)
        ]
        response = [
            s for s in prompt.sections if (s.stage, s.turn) == (section.stage, section.turn)
        ]
        if section.role == "assistant" and section is response[0] and request:
            if all(s.example and not _has_code(prompt, s.text) for s in request + response):
                deletions.append(
                    Deletion(
                        "".join(s.text for s in request + response),
                        tuple(s.name for s in request + response),
                    )
                )
        elif not section.frozen and section.body.strip() and not _has_code(prompt, section.text):
            deletions.append(Deletion(section.text, (section.name,)))
    return deletions


def list_sentence_deletions(prompt: Prompt) -> list[Deletion]:
    """Returns a deletion for each unfrozen sentence of `prompt` that has no template code."""
    unfrozen = (section for section in prompt.all_sections if not section.frozen)
    return [
        Deletion(sentence, (section.name,), is_sentence=True)
        for section in unfrozen
        for sentence in dict.fromkeys(split_sentences(section.body))
        if not _has_code(prompt, sentence) and sentence != section.body.strip()
    ]


def split_sentences(text: str) -> list[str]:
    """Returns the sentences of `text`, without surrounding whitespace."""
    return [sentence.strip() for sentence in _SENTENCE.findall(text)]


def apply_deletions(prompt: Prompt, deletions: Collection[Deletion]) -> Prompt:
    """Returns `prompt` without the sentences, sections and demonstrations in `deletions`."""
    deleted_names = {
        name for deletion in deletions if not deletion.is_sentence for name in deletion.sections
    }
    demos = [demo for demo in prompt.demos if all(demo != deletion.demo for deletion in deletions)]
    for section in prompt.all_sections:
        if deleted_sentences := {
            deletion.text
            for deletion in deletions
            if deletion.is_sentence and section.name in deletion.sections
        }:
            prompt = prompt.rewrite(
                section.name, _remove_sentences(section.body, deleted_sentences)
            )
    sections: list[Section] = []
    for _, group in itertools.groupby(prompt.sections, key=lambda s: (s.stage, s.turn)):
        turn = tuple(group)
        if remaining := list(
            _remove_sections(turn, deleted_names)
        ):  # preserve the message's trailing whitespace
            whitespace = turn[-1].text[len(turn[-1].text.rstrip()) :]
            sections += (
                remaining
                if remaining[-1] is turn[-1]
                else [*remaining[:-1], remaining[-1].replace_trailing_whitespace(whitespace)]
            )
    return replace(prompt, sections=tuple(sections), demos=tuple(demos))


def _remove_sentences(text: str, deleted_sentences: set[str]) -> str:
    """The next sentence on the same line inherits a deleted sentence's leading whitespace."""
    remaining, space = list[str](), None
    for sentence in _SENTENCE.findall(text):
        leading_space = sentence[: -len(sentence.lstrip())]
        space = (
            leading_space
            if space is None or leading_space.count("\n") > space.count("\n")
            else space
        )
        if sentence.strip() not in deleted_sentences:
            remaining, space = [*remaining, space + sentence.lstrip()], None
    return "".join(remaining)


def _remove_sections(sections: tuple[Section, ...], deleted_names: set[str]) -> Iterator[Section]:
    """Yields the remaining sections. A deleted one retains a tag whose pair is elsewhere."""
    for section in sections:
        opening_count = int(section.heading.lstrip().startswith("<"))
        if section.name not in deleted_names:
            yield section
        elif opening_count != section.closing.count("</"):
            yield replace(section, body="", heading=section.heading * opening_count)


def _has_code(prompt: Prompt, text: str) -> bool:
    return bool(prompt.engine.find_template_code(text, prompt.inputs))
