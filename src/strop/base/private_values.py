"""Finds private values: email addresses, telephone and account numbers, keys, URLs and commands."""

import re
import unicodedata
from collections.abc import Iterator

lazy import phonenumbers

from strop.base.text import UNSPACED_SCRIPTS

MIN_NUMBER_DIGITS = 6  # a short account number, or the local part of a telephone number

_WORD_CHARACTER = rf"(?:[^\W{UNSPACED_SCRIPTS}]|[\u0300-\u036f\u0900-\u0dff])"
_DOMAIN_LABEL = r"[\w\u0900-\u0dff-]{1,63}"
_LAST_DOMAIN_LABEL = rf"(?:(?:{_WORD_CHARACTER}|-){{2,63}}|[{UNSPACED_SCRIPTS}]{{2}})"
_EMAIL = (
    rf"(?:(?<![a-z\d.+_-])(?:{_WORD_CHARACTER}|[.+-]){{1,64}}|[{UNSPACED_SCRIPTS}]{{1,2}})"
    rf"@(?:{_DOMAIN_LABEL}\.){{1,8}}{_LAST_DOMAIN_LABEL}"
)
_KEY = (
    r"(?a:\b(?:sk|pk|rk|ghp|gho|hf|xox[abp])[_-][\w-]{12,}|\bAKIA[A-Z]{16})"
    r"|(?<![a-z\d])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16,}"
)
_DATE_OR_DECIMAL = (
    r"(?<!\d)(?:(?:19|20)\d\d-[01]\d-[0-3]\d|[0-3]?\d[./-][0-3]?\d[./-](?:19|20)\d\d)(?!-?\d)"
    r"|(?<![\d.])\d{1,6}\.\d+(?!\.?\d)"
)
_LONG_NUMBER = rf"\d(?:(?: *+[()._/-]){{0,2}} *+\d){{{MIN_NUMBER_DIGITS - 1},}}"
_NAMED_NUMBER = (
    r"\b(?:ending|last (?:four|4)|pin|cvv|cvc|account|acct)"
    r"(?: (?:in|with|digits|are|is|no|number)){0,3}[ .:#]{0,3}(?P<tail>\d{3,5})\b(?![ .-]?\d)"
)
_URL_PATH = rf"[^\s<>\"'`)\]}}{UNSPACED_SCRIPTS}\u3001\u3002]*"
_URL = (
    rf"(?:(?:https?|ftp|wss?|s3)://|(?<![a-z\d.])www\.)(?P<url>[\w.:@-]{{1,255}}{_URL_PATH})"
    r"|(?<![a-z\d.@-])(?P<bare_url>(?:[a-z\d-]{1,63}\.){1,8}"
    rf"(?:[a-z]{{2,12}}/{_URL_PATH}"
    r"|(?:com|org|net|io|dev|app|info|biz|xyz|ai|co|uk|de|fr|ru|cn|example|test|invalid)"
    r"(?![a-z\d@])))"
)
# `re` compiles these two on first use, which saves 20 ms in a command that needs neither.
_PRIVATE_VALUE = (
    f"(?i){_URL}|(?P<email>{_EMAIL})|{_KEY}|(?P<public>{_DATE_OR_DECIMAL})"
    f"|{_LONG_NUMBER}|{_NAMED_NUMBER}"
)
_ARGUMENT = r"[^\s`\"',;]{1,200}"
_COMMAND = (
    r"(?i)(?<![\w-])(?:(?:sudo|curl|wget|chmod|chown|ssh|scp|nc|rm|mkfs|dd|iex|npx|uvx|kubectl"
    r"|(?:pip3?|npm|apt|apt-get|brew|gem|cargo) install|git (?:clone|push)|docker (?:run|exec))"
    r"(?: +-[\w-]{1,40}){0,8}"
    r"|(?:bash|sh|zsh|python3?|node|perl|powershell|cmd)(?: +[-/][\w-]{1,40}){1,8})"
    rf" +[\"']?{_ARGUMENT}"
)
_NON_ASCII = re.compile(r"[^\x00-\x7f]")


def normalize_characters(text: str) -> str:
    """Returns `text` in NFKC, with ASCII digits, dashes and spaces, and no invisible character."""
    text = _NON_ASCII.sub(_normalize_character, unicodedata.normalize("NFKC", text))
    return text.replace("\t", " ")


def compute_fingerprints(text: str) -> set[str]:
    """Returns fingerprints of the private values in `text`, which survive partial copying.

    They are each value without its punctuation, every run of six digits in it, each URL's host, and
    each command with its first argument.
    """
    text, fingerprints = normalize_characters(text), set[str]()
    for match in re.finditer(_PRIVATE_VALUE, text):
        if url := match["url"] or match["bare_url"]:
            host = re.split(r"[/?#]", url.casefold())[0].removeprefix("www.")
            fingerprints |= {_remove_punctuation(host), _remove_punctuation(url)}
        elif match["email"]:
            fingerprints.add(_remove_punctuation(match[0]))
        elif not match["public"]:
            fingerprints.update(_fingerprint_number(match["tail"] or match[0]))
    for telephone_match in _match_telephone_numbers(text):
        number = phonenumbers.national_significant_number(telephone_match.number)
        fingerprints.update(_fingerprint_number(number))
    commands = (_remove_punctuation(match[0]) for match in re.finditer(_COMMAND, text))
    return {*fingerprints, *commands} - {""}


def mask_private_values(text: str) -> str:
    """Returns `text` with its private values masked. Text without any is returned unchanged."""
    normalized = result = normalize_characters(text)
    for match in _match_telephone_numbers(normalized):
        result = result.replace(match.raw_string, "[private]")
    result = re.sub(
        _PRIVATE_VALUE, lambda match: match[0] if match["public"] else "[private]", result
    )
    return text if result == normalized else result


def _match_telephone_numbers(text: str) -> Iterator[phonenumbers.PhoneNumberMatch]:
    """Yields numbers with a country code, whose separators may resemble a date's or a decimal's."""
    if re.search(r"\+ ?\(?\d", text):
        yield from phonenumbers.PhoneNumberMatcher(text, None, phonenumbers.Leniency.POSSIBLE)


def _fingerprint_number(value: str) -> Iterator[str]:
    yield _remove_punctuation(value)
    digits = re.sub(r"\D", "", value)
    for start in range(len(digits) - MIN_NUMBER_DIGITS + 1):
        yield digits[start : start + MIN_NUMBER_DIGITS]


def _remove_punctuation(value: str) -> str:
    return re.sub(r"[\W_]", "", value.casefold())


def _normalize_character(match: re.Match[str]) -> str:
    character = match[0]
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd" or character in "\N{MINUS SIGN}\N{MIDDLE DOT}\N{KATAKANA MIDDLE DOT}":
        return "-"
    # Japanese writes the prolonged sound mark as a dash between digits.
    if character == "\u30fc" and match.string[match.start() - 1 : match.start()].isdecimal():
        return "-"
    return {"Zs": " ", "Cf": ""}.get(category, character)
