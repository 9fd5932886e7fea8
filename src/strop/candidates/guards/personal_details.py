"""Finds personal details by their form or by the words that introduce them."""

import re

from strop.base.text import tokenize_words

MONTHS = tuple(
    tokenize_words(
        "January February March April May June July August September October November December"
    )
)

_MONTH = rf"(?:{'|'.join(month[:3] for month in MONTHS)})[a-z]{{0,6}}\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_DATE = re.compile(
    rf"(?<!\d)(?:{_YEAR}[./\u5e74-]\d\d?[./\u6708-]\d\d?|\d\d?[./-]\d\d?[./-]{_YEAR}"
    rf"|{_DAY}[ .-]+(?:of )?{_MONTH}[ ,-]+{_YEAR}|\b{_MONTH} {_DAY},? {_YEAR})(?!\d)",
    re.IGNORECASE,
)
_NAME = r"[^\W\d_]{2,40}"
_INTRODUCED_DETAILS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?i:\b(?:my name is|my name's|surname is|name:) +)({_NAME})(?: +((?=[A-Z]){_NAME}))?",
        rf"\b(?:(?i:mr|mrs|ms|dr)\.?|I am|I'm|(?i:regards|sincerely),?)\s+((?=[A-Z][a-z]){_NAME})"
        rf"(?: +((?=[A-Z]){_NAME}))?",
        r"(?i)\b(?:password|passcode|passphrase)(?: is:?| was| ?[:=]) *[\"']?([^\s\"',;]{4,60})",
        rf"(?i)(?<![\w.:])\d{{1,5}}[a-z]? +(?:{_NAME} +)?({_NAME}) +"
        r"(?:street|st|road|rd|avenue|ave|lane|ln|drive|boulevard|blvd|terrace|crescent)\b",
        r"(?:我叫|名字是|姓名:)([\u3400-\u9fff]{2})|([\u3400-\u9fff]{2})(?:先生|女士|さん|様|と申します)",
    )
)


def find_dates(text: str) -> dict[tuple[int, ...], str]:
    """Returns the complete dates in `text`, keyed by their sorted day, month and year."""
    dates = {}
    for match in _DATE.finditer(text):
        numbers = [int(number) for number in re.findall(r"\d+", match[0])]
        names = enumerate(MONTHS, 1)
        numbers += [number for number, month in names if month[:3] in match[0].casefold()]
        dates[tuple(sorted(numbers))] = match[0]
    return dates


def find_cued_personal_details(text: str) -> list[str]:
    """Returns the names, passwords and street names that adjacent words in `text` introduce."""
    matches = (match for pattern in _INTRODUCED_DETAILS for match in pattern.finditer(text))
    return [detail for match in matches for detail in match.groups() if detail]
