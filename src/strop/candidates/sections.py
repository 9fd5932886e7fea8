"""Splits a message into sections: at Markdown headings and XML tags, then around the inputs."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from strop.base import limits

_HEADING = re.compile(r"(#{1,6})[ \t]+\S.*\n?")
_OPENING_TAG = re.compile(r"[ \t]*<([A-Za-z_][\w.:-]*)(?:[ \t][^<>\n]*)?(?<!/)>(?:[ \t]*\n)?")
_CLOSING_TAG = re.compile(r"</([A-Za-z_][\w.:-]*)>[ \t]*$", re.MULTILINE)
_INPUT_PREFIX = re.compile(r"\s*(\w[\w ]{0,24}:|<[\w -]+>|```\w*|\"\"\"|---)\s*")
_INPUT_SUFFIX = re.compile(r"\s*(\w[\w ]{0,24}:|</[\w -]+>|```|\"\"\"|---)\s*")


@dataclass
class Fragment:
    name: str = ""
    heading: str = ""  # a Markdown heading, or an opening tag
    lines: list[str] = field(default_factory=list)
    closing: str = ""  # a closing tag, with the empty lines after it
    tags: tuple[str, ...] = ()  # the enclosing tags, including the one in `heading`


def split_message(text: str, contains_input: Callable[[str], bool]) -> Iterator[Fragment]:
    """Yields fragments whose concatenation is `text`. `contains_input` tests one line."""
    for fragment in _split_at_markup(text):
        lines, title = fragment.lines, fragment.name
        input_indexes = [i for i, line in enumerate(lines) if contains_input(line)]
        if not input_indexes:
            yield replace(fragment, name=title or "instructions")
            continue
        start, end = input_indexes[0], input_indexes[-1] + 1
        while start and _INPUT_PREFIX.fullmatch(lines[start - 1]):
            start -= 1
        while end < len(lines) and (not lines[end].strip() or _INPUT_SUFFIX.fullmatch(lines[end])):
            end += 1
        splits = [Fragment(title or "input", lines=lines[:end])]
        if "".join(lines[:start]).strip():
            splits = [
                Fragment(title or "instructions", lines=lines[:start]),
                Fragment("input", lines=lines[start:end]),
            ]
        splits += [Fragment("instructions", lines=lines[end:])] if lines[end:] else []
        splits[0].heading, splits[-1].closing = fragment.heading, fragment.closing
        yield from (replace(split, tags=fragment.tags) for split in splits)


def _split_at_markup(text: str) -> list[Fragment]:
    """Returns `text` split at its headings and tags.

    A tag counts if it starts a line, and a later line ends with its closing tag.
    """
    fragments, is_fenced = [Fragment()], False
    tags: tuple[str, ...] = ()
    closing_counts = Counter(_CLOSING_TAG.findall(text))
    for line in re.findall(r".*\n|.+", text):  # splitlines could split inside a placeholder
        is_fenced ^= line.lstrip().startswith("```") and line.count("```") == 1
        opening_match = (
            not is_fenced and len(tags) < limits.MAX_NESTING_DEPTH and _OPENING_TAG.match(line)
        )
        closing_match = _CLOSING_TAG.search(line)
        if (
            opening_match
            and closing_counts[opening_match[1]]
            and _is_block_tag(opening_match[1], line, closing_match)
        ):
            tags += (opening_match[1],)
            fragments.append(Fragment(opening_match[1], opening_match[0], tags=tags))
            line = line[opening_match.end() :]
        elif not is_fenced and _HEADING.fullmatch(line):
            fragments.append(Fragment(line.lstrip("#").strip(), line, tags=tags))
            line = ""
        elif fragments[-1].closing and line.strip() in ("", *(f"</{tag}>" for tag in tags[-1:])):
            fragments[-1].closing += line
            tags, line = tags[:-1] if line.strip() else tags, ""
        elif fragments[-1].closing:
            fragments.append(Fragment(tags[-1] if tags else "", tags=tags))
        closing_counts.subtract([closing_match[1]] if closing_match else [])
        if line and closing_match and tags[-1:] == (closing_match[1],):
            offset = line.rindex(f"</{closing_match[1]}>")
            line, fragments[-1].closing, tags = line[:offset], line[offset:], tags[:-1]
        fragments[-1].lines += [line] if line else []
    return fragments if fragments[0].lines or len(fragments) == 1 else fragments[1:]


def _is_block_tag(tag: str, line: str, closing_match: re.Match[str] | None) -> bool:
    """Returns False if `tag` closes in the middle of `line`, as in `<b>Note</b> this`."""
    return f"</{tag}>" not in line or bool(closing_match and closing_match[1] == tag)
