"""Finds the column that says when each row was created, and parses it."""

import contextlib
import email.utils
import functools
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from strop.datasets.examples import Example

MIN_PARSED_SHARE = 0.8  # of a column's non-empty cells
SAMPLE_SIZE = 200  # cells on which a format is chosen

# In order of preference, where several columns contain dates.
_DATE_WORDS = (
    *("created", "timestamp", "date", "datetime", "received", "submitted", "opened", "sent"),
    *("logged", "time", "ts", "dt", "day", "month", "quarter", "updated", "at"),
    *("datum", "fecha", "data", "日付", "日時", "日期", "时间"),
)
# Dates that are an attribute of the row's subject, and do not order the rows.
_EXCLUDED_WORDS = {"birth", "dob", "due", "expiry", "expiration", "expires", "deadline"}
_DATE_FORMATS = (
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d"),
    *("%d.%m.%Y", "%m-%d-%Y", "%d-%m-%Y", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%Y年%m月%d日", "%Y-%m", "%b %Y", "%B %Y"),
)
_TIME_OF_DAY = re.compile(r"[ T]+\d{1,2}:\d{2}.*")


def find_example_dates(examples: Sequence[Example]) -> tuple[str, dict[Example, datetime]] | None:
    """Returns the date column of `examples` and each one's date, or None if they have none.

    A date column has a name such as `date` or `createdAt`, and one format that parses its cells.
    """
    names = dict.fromkeys(name for example in examples for name in example.row)
    ranks = {name: rank for name in names if (rank := _rank_column_name(name)) is not None}
    for name in sorted(ranks, key=ranks.__getitem__):
        cells = {e: text for e in examples if (text := str(e.row.get(name) or "").strip())}
        sample = list(cells.values())[:: 1 + len(cells) // SAMPLE_SIZE]
        parser = _choose_parser(sample)
        dates = {e: date for e, text in cells.items() if (date := _parse_date(parser, text))}
        if dates and len(dates) >= MIN_PARSED_SHARE * len(cells):
            return name, dates
    return None


def _rank_column_name(name: str) -> int | None:
    words = set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    ranks = (rank for rank, word in enumerate(_DATE_WORDS) if word in words)
    return None if words & _EXCLUDED_WORDS else min(ranks, default=None)


def _choose_parser(sample: Sequence[str]) -> Callable[[str], datetime]:
    """The first parser that accepts all of `sample`, or else the one that accepts most of it."""
    counts = {}
    for parser in _PARSERS:
        counts[parser] = sum(bool(_parse_date(parser, text)) for text in sample)
        if counts[parser] == len(sample):
            break
    return max(counts, key=counts.__getitem__)


def _parse_date(parser: Callable[[str], datetime], text: str) -> datetime | None:
    with contextlib.suppress(ValueError):
        date = parser(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None


def _parse_unix_time(text: str) -> datetime:
    """Seconds, milliseconds, microseconds or nanoseconds, from 2001 on."""
    if not re.fullmatch(r"1\d{9}(\d{3}){0,3}(\.\d+)?", text):
        raise ValueError(f"{text!r} is not a Unix time.")
    return datetime.fromtimestamp(int(text[:10]), UTC)


def _parse_quarter(text: str) -> datetime:
    year, quarter = re.search(r"\d{4}", text), re.search(r"Q([1-4])(?!\d)", text.upper())
    if not (year and quarter):
        raise ValueError(f"{text!r} is not a quarter of a year.")
    return datetime(int(year[0]), 3 * int(quarter[1]) - 2, 1, tzinfo=UTC)


def _parse_formatted_date(date_format: str, text: str) -> datetime:
    return datetime.strptime(_TIME_OF_DAY.sub("", text.replace(",", "")), date_format)


_PARSERS: tuple[Callable[[str], datetime], ...] = (
    _parse_unix_time,
    datetime.fromisoformat,
    *(functools.partial(_parse_formatted_date, date_format) for date_format in _DATE_FORMATS),
    email.utils.parsedate_to_datetime,
    _parse_quarter,
)
