"""Cells are read as a spreadsheet displays them."""

import datetime as dt

import openpyxl
import pytest

from strop.datasets.formats.cell_format import apply_number_format
from tests.fakes.data_files import (
    evaluate_scripted_outputs,
)


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (2134, "00000", "02134"),
        (0.15, "0%", "15%"),
        (0.1565, "0.0%", "15.7%"),
        (dt.time(9, 30), "h:mm", "9:30"),
        (dt.time(21, 5, 7), "h:mm:ss AM/PM", "9:05:07 PM"),
        (dt.timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
        (1e-10, "General", "1e-10"),
        (1e-10, "0.00E+00", "1.00E-10"),
        (0.1 + 0.2, "General", "0.3"),
        (4111111111111111, "General", "4111111111111111"),
        (2.5, "0", "3"),
        (1.5, "0.00", "1.50"),
        (0.5, "#.##", ".5"),
        (-1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "($1,234.50)"),
        (-1234.5, "[$€-407]#,##0.00", "-€1,234.50"),
        (0, '0;-0;"-"', "-"),
        (1_500_000, '0.0,,"M"', "1.5M"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (1.5, "# ?/?", "1 1/2"),
        (dt.datetime(2024, 1, 5), "mm-dd-yy", "2024-01-05"),
        (dt.datetime(2024, 1, 5), "d-mmm-yy", "5-Jan-24"),
        (dt.datetime(2024, 1, 5, 8, 3), "dd/mm/yyyy hh:mm", "05/01/2024 08:03"),
    ],
)
def test_number_format_is_applied(value, number_format, expected):
    assert apply_number_format(value, number_format) == expected


def test_visible_sheet_is_read_with_number_formats():
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "label"])
    cells = {"00000": 2134, "h:mm": dt.time(9, 30), "[h]:mm": dt.timedelta(hours=30, minutes=5)}
    for number_format, value in cells.items():
        workbook.active.append([value, "a"])
        workbook.active.cell(workbook.active.max_row, 1).number_format = number_format
    hidden_sheet = workbook.create_sheet("old")
    hidden_sheet.sheet_state = "hidden"
    for row in [["text", "label"], *[["stale", "b"]] * 5]:
        hidden_sheet.append(row)
    workbook.save("rows.xlsx")
    assert evaluate_scripted_outputs("rows.xlsx", "aaa") == (1, ["02134", "9:30", "30:05"])
