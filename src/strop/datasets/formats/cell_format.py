"""Applies a spreadsheet's number formats (ECMA-376, part 1, 18.8.31), with English separators."""

import datetime as dt
import functools
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|y+|m+|d+|h+|s+|e[+-]0+|[0#?]+(?:[,.]+[0#?]+)*,*|\.[0#?]+|.',
    re.IGNORECASE,
)
# These two formats mean "the reader's local date", so they are written with the year first.
_LOCALE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}
_DATE_PARTS = {
    "yyyy": "%Y",
    "yy": "%y",
    "mmmm": "%B",
    "mmm": "%b",
    "dddd": "%A",
    "ddd": "%a",
    "am/pm": "%p",
}
_DECIMAL_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)


def apply_number_format(value: object, number_format: str | None) -> str:
    """Returns `value` as a spreadsheet displays it in `number_format`."""
    if isinstance(value, bool):
        return str(value).lower()
    sections = _split_sections(_LOCALE_FORMATS.get(number_format or "", number_format or "General"))
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _format_datetime(value, sections[0])
    if not isinstance(value, int | float):
        return str(value)
    # The sections are for positive numbers, negative ones and zero.
    section_index = 1 if value < 0 else 2 if value == 0 else 0
    if section_index < len(sections):
        return _format_number(abs(value), sections[section_index]).strip()
    return "-" * (value < 0) + _format_number(abs(value), sections[0]).strip()


@functools.lru_cache(maxsize=1024)
def _split_sections(number_format: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        sections.append([]) if token == ";" else sections[-1].append(token)
    return sections


def _format_literal(token: str) -> str:
    """Padding and colours render as nothing, and `[$€-407]` as its currency symbol."""
    if token[0] in "_*[" and len(token) > 1:
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _format_number(value: float, tokens: list[str]) -> str:
    general = str(value) if isinstance(value, int) else f"{value:.15g}"
    digit_indices = [index for index, token in enumerate(tokens) if re.match(r"\.?[0#?]", token)]
    parts = [general if t.lower() in ("general", "@") else _format_literal(t) for t in tokens]
    if "/" in tokens and len(digit_indices) > 1:
        return _format_fraction(value, tokens[digit_indices[-1]], is_mixed=len(digit_indices) > 2)
    number = Decimal(general) * 100 ** tokens.count("%")
    for index, token in enumerate(tokens):
        if re.fullmatch(r"[eE][+-]0+", token):
            exponent = number.adjusted() if number else 0
            number, sign = number.scaleb(-exponent), "-" if exponent < 0 else token[1].strip("-")
            parts[index] = f"{token[0]}{sign}{abs(exponent):0{len(token) - 2}}"
    if digit_indices:
        digits = _format_digits(number, "".join(tokens[index] for index in digit_indices))
        for index in reversed(
            digit_indices[1:]
        ):  # as in 000-0000, where text stands between the digits
            digits, parts[index] = digits[: -len(tokens[index])], digits[-len(tokens[index]) :]
        parts[digit_indices[0]] = digits
    return "".join(parts)


def _format_digits(number: Decimal, pattern: str) -> str:
    number /= 1000 ** (len(pattern) - len(pattern.rstrip(",")))
    integer_part, _, decimal_pattern = pattern.rstrip(",").partition(".")
    rounded = number.quantize(Decimal(1).scaleb(-len(decimal_pattern)), context=_DECIMAL_CONTEXT)
    integer_digits, _, decimal_digits = f"{rounded:{',' * (',' in integer_part)}f}".partition(".")
    decimal_digits = decimal_digits.rstrip("0").ljust(decimal_pattern.count("0"), "0")
    return integer_digits.lstrip("0").zfill(integer_part.count("0")) + (
        f".{decimal_digits}" if decimal_pattern else ""
    )


def _format_fraction(value: float, denominator: str, is_mixed: bool) -> str:
    nearest = Fraction(value).limit_denominator(10 ** len(denominator) - 1)
    integer_part, remainder = divmod(nearest, 1) if is_mixed else (0, nearest)
    return " ".join(str(part) for part in (integer_part, remainder) if part) or "0"


def _format_datetime(value: dt.date | dt.time | dt.timedelta, tokens: list[str]) -> str:
    epoch = dt.datetime(1899, 12, 30)
    if isinstance(value, dt.timedelta):
        timestamp = epoch + value
    elif isinstance(value, dt.time):
        timestamp = dt.datetime.combine(epoch, value)
    else:
        timestamp = (
            value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        )
    keys, seconds = [token.lower() for token in tokens], int((timestamp - epoch).total_seconds())
    units = "".join(key.strip("[")[0] if re.match(r"\[?[ymdhs]+\]?$", key) else " " for key in keys)
    hour = (timestamp.hour - 1) % 12 + 1 if "am/pm" in keys else timestamp.hour
    numbers = {"m": timestamp.month, "d": timestamp.day, "h": hour, "s": timestamp.second}
    elapsed = {"h": seconds // 3600, "m": seconds // 60, "s": seconds}

    def format_token(index: int, key: str) -> str:
        # An m next to hours or seconds is for minutes.
        is_minute = units[:index].strip().endswith("h") or units[index + 1 :].strip().startswith(
            "s"
        )
        if key[0] == "[" and units[index] in elapsed:
            return f"{elapsed[units[index]]:0{len(key) - 2}}"
        if key in ("m", "mm") and is_minute:
            return f"{timestamp.minute:0{len(key)}}"
        if key in _DATE_PARTS:
            return timestamp.strftime(_DATE_PARTS[key])
        if re.fullmatch(r"\.0+", key):
            return f".{timestamp.microsecond:06}"[: len(key)]
        return (
            f"{numbers[units[index]]:0{len(key)}}"
            if units[index] in numbers
            else _format_literal(tokens[index])
        )

    return "".join(format_token(index, key) for index, key in enumerate(keys))
