"""Extracts the number that an output states as its answer."""

import math
import re

from strop.metrics.extract import extract_stated_answer

_DIGITS = r"(?:\d{1,3}(?:[,_\u00a0\u2009\u202f]\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?"
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "\u4e07": 1e4, "\u4ebf": 1e8}
_NUMBER = re.compile(
    rf"(?P<denied>\bnot\s+)?(?P<sign>(?<![a-z\d)])-|\b(?:minus|negative)\s+)?(?P<digits>{_DIGITS})"
    r"(?:(?:e|\s?[x*]\s?10\^)(?P<power>[-+]?\d{1,3}))?"
    rf"(?:\s?(?P<scale>{'|'.join(_SCALES)}))?"
    rf"(?:\s?(?P<bar>/|out of)\s?(?P<whole>{_DIGITS})|(?P<either>(?:-|\sor\s-?){_DIGITS}))?"
)
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
)
_VALUES_BY_WORD = {word: float(value) for value, word in enumerate(_NUMBER_WORDS.split())}
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u2212\u2012\u2013\uff0d]", "-"),
        (r"\{,\}|\\,", ","),
        (r"\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}", r"\1/\2"),
        (r"\\times|\\cdot|\u00d7", "x"),
        (r"\\?[$\u20ac\u00a3\u00a5]|\*\*|[{}]", ""),
        (r"(?<=[a-z])\^\d", ""),  # the power of a unit, as in cm^2
        (r"\b(?:on a scale (?:of|from)|scale of) \d+ ?(?:to|-) ?\d+", ""),
    )
]
_PARENTHETICAL = re.compile(r"\([^()]{0,200}\)")


def extract_number(text: str, max_reference: float | None = None) -> float | None:
    """Returns the number after the last answer marker in `text`, or else the last one, or None.

    Depending on `max_reference`, the largest target, "4/5" is a grade of 4 and not a fraction.
    """
    text = text.casefold()
    stated_matches = _find_numbers(extract_stated_answer(text) or "")
    matches = (
        stated_matches[:1]
        or _find_numbers(_PARENTHETICAL.sub("", text))[-1:]
        or _find_numbers(text)[-1:]
    )
    if not matches:
        return _parse_number_word(text)
    return None if matches[0]["either"] else _parse_match(matches[0], max_reference)


def _find_numbers(text: str) -> list[re.Match[str]]:
    """Returns the numbers in `text` that are not negated, from after its last `=` if any."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    results = (list(_NUMBER.finditer(part)) for part in reversed(text.rsplit("=", 1)))
    return [match for match in next(filter(None, results), []) if not match["denied"]]


def _parse_match(match: re.Match[str], max_reference: float | None) -> float | None:
    digits, denominator_digits = (
        re.sub(r"[^\d.]", "", match[part] or "1") for part in ("digits", "whole")
    )
    value = float(f"{digits}e{match['power'] or 0}") * _SCALES.get(match["scale"], 1)
    denominator = float(denominator_digits)
    is_grade = (
        max_reference is not None
        and 1 < max_reference <= denominator
        and denominator in (max_reference, 5, 10, 100)
    )
    if match["bar"] == "/" and not (is_grade and value <= denominator):
        value = value / denominator if denominator else float("inf")
    return (-value if match["sign"] else value) if math.isfinite(value) else None


def _parse_number_word(text: str) -> float | None:
    """Returns the number if `text` is, or states, one word from zero to twenty."""
    word = (extract_stated_answer(text) or text).strip(" .!*\n")
    return _VALUES_BY_WORD.get(word)
