"""Logged responses with human ratings: finds their columns, and parses each rating."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from strop.base.errors import StropError
from strop.base.text import normalize_text, parse_number, to_text
from strop.datasets.exports.turns import (
    find_chat_columns,
    format_assistant_turn,
    has_final_assistant_turns,
    locate_format_error,
)
from strop.datasets.messages.conversation import parse_conversation
from strop.datasets.table import DataTable, Row, normalize_column_name

RESPONSE_COLUMN = "reply"

_RESPONSE_WORDS = (
    RESPONSE_COLUMN,
    "response",
    "completion",
    "output",
    "answer",
    "assistant",
    "generation",
)
_RATING_WORDS = (
    *("rating", "thumbs", "thumb", "vote", "stars", "grade", "score", "csat", "helpful"),
    *("liked", "reaction", "feedback", "label"),
)
_NON_RESPONSE_WORDS = {
    "expected",
    "reference",
    "ideal",
    "gold",
    "correct",
    "id",
    "time",
    "tokens",
    "ms",
}
_POSITIVE_RATINGS = {
    "up",
    "good",
    "like",
    "liked",
    "yes",
    "true",
    "positive",
    "helpful",
    "pass",
    "\U0001f44d",
}
_NEGATIVE_RATINGS = {
    "down",
    "bad",
    "dislike",
    "disliked",
    "no",
    "false",
    "negative",
    "fail",
    "\U0001f44e",
}
_NEGATIVE_RATINGS |= {"unhelpful", "nothelpful"}
_UNRATED = {"", "none", "null", "nan", "n/a", "na", "unrated"}
# Characters and words that do not change a thumb rating, including an emoji's skin tone.
_THUMB_DECORATION = re.compile(r"thumbs?|voted?|[\s_:.!\ufe0f\U0001f3fb-\U0001f3ff-]")
_NUMERIC_RATING = re.compile(r"([-+]?\d+(?:[.,]\d+)?)(?: ?/ ?\d+| stars?)?")


def find_response_column(columns: Iterable[str]) -> str | None:
    """Returns the one of `columns` that is named like a logged response, or None."""
    return _find_column_by_keyword(
        [c for c in columns if _NON_RESPONSE_WORDS.isdisjoint(normalize_column_name(c).split())],
        _RESPONSE_WORDS,
    )


def find_rating_column(table: DataTable, columns: Iterable[str]) -> str | None:
    """Returns the one of `columns` that is named like a rating or alone has thumbs, or None."""
    rating_columns = [column for column in columns if _is_rating_column(table, column)]
    thumb_columns = [
        c
        for c in rating_columns
        if all(parse_number(row[c]) is None for _, row in table.rows[:200])
    ]
    return _find_column_by_keyword(rating_columns, _RATING_WORDS) or (
        thumb_columns[0] if len(thumb_columns) == 1 else None
    )


def _is_rating_column(table: DataTable, column: str) -> bool:
    """A few invalid values do not disqualify `column`: `parse_ratings` reports them."""
    ratings = (_parse_rating(row[column]) for _, row in table.rows)
    sample = list(itertools.islice((rating for rating in ratings if rating is not None), 200))
    return 2 * sample.count("") < len(sample)


def _find_column_by_keyword(columns: Sequence[str], keywords: Sequence[str]) -> str | None:
    return next(
        (c for word in keywords for c in columns if word in normalize_column_name(c).split()), None
    )


def split_response_column(table: DataTable) -> DataTable:
    """Returns `table` with each log's last assistant turn as a column, and no system message.

    Raises `StropError` if a log is in an unsupported format.
    """
    chat_columns = [
        column for column in find_chat_columns(table) if has_final_assistant_turns(table, column)
    ]
    if len(chat_columns) != 1 or find_response_column(set(table.columns) - {*chat_columns}):
        return table

    def split_row(row_number: int, row: Row) -> dict[str, Any]:
        with locate_format_error(table, row_number, chat_columns[0]):
            turns = parse_conversation(row[chat_columns[0]]) or []
        turns = [turn for turn in turns if turn["role"] != "system"]
        response = (
            format_assistant_turn(turns.pop())
            if turns and turns[-1]["role"] == "assistant"
            else None
        )
        is_text = len(turns) == 1 and isinstance(turns[0]["content"], str)
        return row | {
            chat_columns[0]: turns[0]["content"] if is_text else turns,
            RESPONSE_COLUMN: response,
        }

    return table.map_rows(split_row)


def parse_ratings(table: DataTable, column: str) -> DataTable:
    """Returns `table` with each rating in `column` as a number. A thumb down, or -1, is 0.

    Raises `StropError` for a cell that is not a rating.
    """
    ratings = {number: _parse_rating(row[column]) for number, row in table.rows}
    for number, row in table.rows:
        if ratings[number] == "":
            raise StropError(
                f"{table.name}, row {number}: the {column} {to_text(row[column])[:40]!r} is no "
                "rating. Write a number, or up or down, or name another column with --target."
            )
    if {*ratings.values()} <= {-1, 1, None}:
        ratings = {number: 0 if rating == -1 else rating for number, rating in ratings.items()}
    return table.map_rows(lambda number, row: row | {column: ratings[number]})


def infer_rating_scale(tables: Sequence[DataTable], column: str) -> tuple[int, int]:
    """Returns the integer bounds of `column` in `tables`. Raises `StropError` if it is constant."""
    ratings = {row[column] for table in tables for _, row in table.rows} - {None}
    if len(ratings) < 2:
        raise StropError(f"A judge needs good and bad outputs, and every {column} is the same.")
    return math.floor(min(ratings)), math.ceil(max(ratings))


def _parse_rating(cell: Any) -> float | str | None:
    """Returns the rating in `cell`, None if it is unrated, or "" if it is invalid."""
    text = normalize_text(to_text(cell))
    if match := _NUMERIC_RATING.fullmatch(text):
        number = float(match[1].replace(",", "."))
        return int(number) if number.is_integer() else number
    word = _THUMB_DECORATION.sub("", text)
    return (
        1
        if word in _POSITIVE_RATINGS
        else 0
        if word in _NEGATIVE_RATINGS
        else None
        if word in _UNRATED
        else ""
    )
