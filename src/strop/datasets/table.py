"""The table that every data format is read into."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base import limits
from strop.base.errors import StropError
from strop.base.text import normalize_text

Warn = Callable[[str], None]

IN_MEMORY_NAME = "The data"  # the name of a table that was passed in Python, and so has no file
LOGGED_OUTPUT = "logged_output"  # what the application answered, which may be wrong
TARGET_NAMES = (
    *("label", "target", "answer", "expected", "expected_output", "output", "gold", "category"),
    *("class", "reference", "ground_truth", "sentiment", "intent", "grade", "summary"),
    *("ideal", "completion", "expectedOutput", "outputs"),
)
INPUT_NAMES = (
    *("text", "input", "question", "message", "messages", "query", "review", "sentence"),
    *("ticket", "body", "dialogue", "document", "prompt", "inputs", "content", "contents"),
    *("conversation", "conversations", "request", "utterance"),
)


@functools.lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Returns `name` casefolded, with spaces for underscores, as a key for comparison."""
    return normalize_text(name.replace("_", " "))


class Row(dict[str, Any]):
    """A row whose columns can be looked up in any letter case."""

    __slots__ = ()

    def __missing__(self, name: str) -> Any:
        for column, value in self.items():
            if normalize_column_name(column) == normalize_column_name(name):
                return value
        raise KeyError(name)

    def get_cell(self, name: str) -> Any:
        """Returns the cell in the column `name`, or None if there is no such column."""
        try:
            return self[name]
        except KeyError:
            return None


@dataclass(frozen=True)
class DataTable:
    name: str
    columns: list[str]
    rows: list[tuple[int, Row]]  # each with its row number in the source

    @property
    def inline_name(self) -> str:
        """The table's name, for the middle of a sentence."""
        return self.name.lower() if self.name == IN_MEMORY_NAME else self.name

    def find_column(self, name: str) -> str | None:
        """Returns the column that matches `name` after normalization, or None."""
        return next(
            (c for c in self.columns if normalize_column_name(c) == normalize_column_name(name)),
            None,
        )

    def require_column(self, name: str) -> str:
        """Returns the column that matches `name`. Raises `StropError` if there is none."""
        if column := self.find_column(name):
            return column
        raise StropError(f"{self.name} has no column {name!r}. {self.describe_columns()}")

    def map_rows(self, transform: Callable[[int, Row], Mapping[str, Any]]) -> DataTable:
        """Returns a table in which each row is replaced by `transform(row_number, row)`."""
        transformed = [(number, transform(number, row)) for number, row in self.rows]
        columns = list(dict.fromkeys(name for _, row in transformed for name in row))
        rows = [(n, Row({name: row.get(name) for name in columns})) for n, row in transformed]
        return DataTable(self.name, columns, rows)

    def describe_columns(self) -> str:
        """Returns a sentence that lists the columns, for an error message."""
        return f"Its columns are: {', '.join(self.columns)}."


def limit_row_count(name: str, rows: Iterable[Any]) -> Iterator[Any]:
    """Yields `rows`, from the source `name`. Raises `StropError` beyond `limits.MAX_ROWS`."""
    for index, row in enumerate(rows):
        if index > limits.MAX_ROWS:
            raise StropError(f"{name} has more than {limits.MAX_ROWS:,} rows. Use a sample.")
        yield row


def check_file_size(name: str, size: int) -> None:
    """Raises `StropError` if the `size` of the file `name` exceeds `limits.MAX_FILE_BYTES`."""
    if size > limits.MAX_FILE_BYTES:
        raise StropError(
            f"{name} contains more than {limits.MAX_FILE_BYTES:,} bytes. Use a sample."
        )


def format_row_numbers(row_numbers: Sequence[int]) -> str:
    """Returns the first ten `row_numbers` as text, with a count of the others."""
    overflow = f" and {len(row_numbers) - 10} more" if len(row_numbers) > 10 else ""
    return f"row{'s' * (len(row_numbers) > 1)} {', '.join(map(str, row_numbers[:10]))}{overflow}"
