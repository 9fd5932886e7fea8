"""Extracts the answer from a model's output. An extractor returns None if there is none."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from strop.base import limits
from strop.base.errors import StropError
from strop.base.json_extraction import find_first_json_object
from strop.base.reasoning import strip_reasoning
from strop.base.text import UNSPACED_SCRIPTS, normalize_text, to_text

AnswerExtractor = Callable[[str], str | None]

_ANSWER_MARKER = re.compile(
    r"(?:\banswer|\b(?:correct|right|best|final) (?:option|choice|label))"
    r"[*_\"]{0,3}(?: (?:is|would be|should be)\b[*_]{0,3}:?|\s?[:\uff1a])"
    r"|\\boxed|<answer>|####(?= ?-?\d)|\u7b54\u6848(?:\u662f|\u4e3a|[:\uff1a])",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"[\s*_]*(.*?)(?:[.!?]\s|\n|\Z)")
# An option in brackets, after the word "option", or alone. "A cat" and "I think" name none.
_OPTION = re.compile(
    r"(?P<denied>(?:\bnot|n't|\bcannot)\s+(?:be\s+)?)?"
    r"(?:\((?P<bracketed>[A-Za-z])\)|\b(?i:option|choice) \**(?P<named>[A-Z])\b"
    r"|(?<![\w'(])(?P<bare>[B-HJ-Z](?![\w'])|[AI](?![\w']| (?!(?:because|since|is|or|and)\b)\w)))"
    r"(?P<refuted>\** (?:is|seems) (?:wrong|incorrect|false|not\b))?"
)
# Words that make a bare letter a choice, as in "I think it is C", unlike in "vitamin C".
_CUE_BEFORE = re.compile(
    r"(?:\b(?:is|be|choose|pick|select|say|guess|think|probably|so|(?:go|going) (?:with|for))|'s)"
    r":? \**\Z",
    re.IGNORECASE,
)
_CUE_AFTER = re.compile(r"\** (?:is|seems) (?:correct|right|(?:the )?best|the answer)\b")
# An output that joins two options with one of these has not chosen.
_CONJUNCTIONS = ("or", "and", ",", "/", "")
_LONE_OPTION = re.compile(r"\W*([A-Za-z])(?:[).:](?!\w)|\W*\Z)")


def build_answer_extractor(spec: str | None, labels: Sequence[str]) -> AnswerExtractor:
    """Returns the extractor for `spec`: `label` (one of `labels`), a JSON path or a regex.

    With no `spec`, it only strips reasoning. Raises `StropError` if `spec` is invalid.
    """
    if spec is None:
        return lambda output: strip_reasoning(output, include_prompted=True).strip() or None
    if spec == "label":
        return build_label_extractor(labels)
    if spec.startswith("$."):
        return lambda output: _get_json_path(
            find_first_json_object(output), re.findall(r"[^.\[\]]+", spec[1:])
        )
    try:
        pattern = re.compile(spec)
    except re.error as error:
        raise StropError(f"--extract {spec!r} is not a regular expression: {error}.") from error
    return lambda output: m[min(1, pattern.groups)] if (m := pattern.search(output)) else None


def extract_stated_answer(text: str) -> str | None:
    """Returns the sentence after the last marker in `text`, such as "Answer:", or None."""
    offset = max((match.end() for match in _ANSWER_MARKER.finditer(text)), default=None)
    sentence = None if offset is None else _SENTENCE.match(text, offset)
    return sentence[1] if sentence else None


def build_label_extractor(labels: Sequence[str]) -> AnswerExtractor:
    """Returns an extractor of the stated one of `labels`, or else the first that is not negated.

    Raises `StropError` if `labels` is empty.
    """
    if not labels:
        raise StropError(f"'label' needs targets of at most {limits.MAX_LABEL_CHARS} characters.")
    longest_first = sorted(map(normalize_text, labels), key=len, reverse=True)
    letter = rf"[^\W{UNSPACED_SCRIPTS}]"  # a label cannot be part of a longer word
    start, end = (rf"(?:(?<!{letter})|(?!{letter}))", rf"(?:(?!{letter})|(?<!{letter}))")
    names = "|".join(map(re.escape, longest_first))
    pattern = re.compile(rf"{start}({names}){end}|(?:\bnot|n't|\u4e0d\u662f) ?(?:{names}){end}")

    def extract_label(output: str) -> str | None:
        output = strip_reasoning(output, include_prompted=True)
        matches = (
            pattern.findall(normalize_text(text))
            for text in (extract_stated_answer(output) or "", output)
        )
        return next((label for segment in matches for label in segment if label), None)

    return extract_label


def extract_option_letter(text: str) -> str | None:
    """Returns the option that `text` states or starts with, or else the only one it accepts."""
    stated_answer = extract_stated_answer(text)
    for segment in filter(None, (stated_answer, text)):
        accepted = [m for m in _OPTION.finditer(segment) if not (m["denied"] or m["refuted"])]
        chosen = [m for m in accepted if segment is stated_answer or not m["bare"]]
        if not chosen and len({m["bare"] for m in accepted}) == 1:
            chosen = [m for m in accepted if _has_answer_cue(m)][:1]
        letters = [(m["bracketed"] or m["named"] or m["bare"]).upper() for m in chosen]
        is_hedged = (
            len(chosen) > 1
            and segment[chosen[0].end() : chosen[1].start()].strip() in _CONJUNCTIONS
        )
        if is_hedged:
            return None
        if (lone_match := _LONE_OPTION.match(segment)) and not _is_first_option_refuted(segment):
            return lone_match[1].upper()
        if letters and (segment is stated_answer or len(set(letters)) == 1):
            return letters[0]
    return None


def _has_answer_cue(option: re.Match[str]) -> bool:
    preceding = option.string[max(0, option.start() - 20) : option.start()]
    return bool(_CUE_BEFORE.search(preceding) or _CUE_AFTER.match(option.string, option.end()))


def _is_first_option_refuted(text: str) -> bool:
    first = _OPTION.search(text)
    return bool(first and first["refuted"])


def _get_json_path(value: Any, path: list[str]) -> str | None:
    try:
        for key in path:
            value = value[int(key) if isinstance(value, list) else key]
        return to_text(value) or None
    except LookupError, TypeError, ValueError, RecursionError:
        return None
