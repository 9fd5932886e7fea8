"""Text sanitization, normalization, tokenization and conversion."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Set
from typing import Any

# Thai, Lao, Burmese, Khmer, kana and Chinese are written without spaces between words.
UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
)
# Vowel signs of Indic scripts do not match \w, but are part of a word.
_COMBINING_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
WORD_PATTERN = rf"[{UNSPACED_SCRIPTS}]|(?:[^\W{UNSPACED_SCRIPTS}]|[{_COMBINING_MARKS}])+"

MAX_VOCABULARY_CHARS = 4000

_WORD, _ASCII_WORD = re.compile(WORD_PATTERN), re.compile(r"\w+", re.ASCII)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def replace_surrogates(text: str) -> str:
    """Returns `text` with `?` for each unpaired surrogate, which UTF-8 cannot encode.

    Call it where text enters Strop: from a data file, a model's response or the user's code.
    """
    return text if text.isascii() else text.encode(errors="replace").decode()


def sanitize_json(value: Any, source: str) -> Any:
    """Returns `value`, which was decoded from the JSON text `source`, without unpaired surrogates.

    JSON can express one as an escape, also in a `source` that is valid Unicode.
    """
    if not _SURROGATE_ESCAPE.search(source):
        return value
    return json.loads(replace_surrogates(json.dumps(value, ensure_ascii=False)))


def decode_json(text: str) -> Any:
    """Returns the value of the JSON in `text`, sanitized. Raises what `json.loads` raises."""
    return sanitize_json(json.loads(text), text)


def normalize_text(text: str) -> str:
    """Returns `text` casefolded, in NFC, and with its whitespace collapsed."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def tokenize_words(text: str) -> list[str]:
    """Returns the casefolded words of `text`. In an unspaced script, each character is a word."""
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text.casefold())


def extract_vocabulary(text: str) -> set[str]:
    """Returns the distinct words of `text`, truncated to `MAX_VOCABULARY_CHARS`."""
    return set(tokenize_words(truncate_middle(text, MAX_VOCABULARY_CHARS)))


def compute_jaccard_similarity(first: Set[str], second: Set[str]) -> float:
    """Returns the Jaccard similarity of `first` and `second`, or 0 if both are empty."""
    intersection_size = len(first & second)
    return intersection_size / max(1, len(first) + len(second) - intersection_size)


def count_tokens(text: str) -> int:
    """Returns an estimate of the tokens in `text`, at four UTF-8 bytes each."""
    return (len(text.encode(errors="replace")) + 3) // 4


def truncate_middle(text: str, max_chars: int) -> str:
    """Returns `text` truncated to about `max_chars`, with an ellipsis in place of its middle."""
    half = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half]} … {text[len(text) - half :]}"


def escape_control_characters(text: str) -> str:
    """Returns `text` with control codes and direction overrides escaped, for a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_count(count: int, noun: str) -> str:
    """Returns `count` followed by `noun`, pluralized with an s."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def to_text(value: object) -> str:
    """Returns a string `value` unchanged, "" for None, and the JSON of any other."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def parse_number(value: object) -> float | None:
    """Returns `value` as a finite float, or None if it is not one."""
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if abs(number) < float("inf") else None


def compute_hash(value: object) -> str:
    """Returns the hexadecimal SHA-256 of the JSON of `value`."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
