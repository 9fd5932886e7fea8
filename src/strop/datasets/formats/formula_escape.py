"""A reversible escape for CSV cells that a spreadsheet would evaluate as formulas."""

import re

from strop.datasets.provenance import INPUT_SOURCE, LABEL_SOURCE
from strop.datasets.table import DataTable, Row

# A plain number such as -3 is no formula. Leading apostrophes match, so the escape is injective.
_FORMULA = re.compile(r"'*+(?![+-]\d+(?:\.\d+)?\Z)(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def escape_formula(text: str) -> str:
    """Returns `text`, after an apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Returns the text for which `escape_formula` returns `text`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def unescape_written_table(table: DataTable) -> DataTable:
    """Returns `table`, from a CSV file, unescaped if it has the columns that `label` writes."""
    if LABEL_SOURCE not in table.columns or INPUT_SOURCE not in table.columns:
        return table
    columns = list(map(unescape_formula, table.columns))
    rows = [
        (number, Row(zip(columns, map(unescape_formula, row.values()), strict=True)))
        for number, row in table.rows
    ]
    return DataTable(table.name, columns, rows)
