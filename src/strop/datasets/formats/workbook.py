"""xlsx, with each cell as the sheet shows it."""

import io
import warnings
import zipfile
from typing import Any

import openpyxl

from strop.base import limits
from strop.base.errors import StropError
from strop.datasets.formats.cell_format import apply_number_format
from strop.datasets.formats.grid import Grid
from strop.datasets.table import Warn, check_file_size, limit_row_count


def read_longest_sheet(name: str, content: bytes, warn: Warn) -> Grid:
    """Returns the cells of the longest visible sheet in `content`, from the file `name`.

    Calls `warn` if several sheets have data. Raises `StropError` if the workbook is invalid or
    exceeds a limit.
    """
    try:
        check_file_size(
            name, sum(p.file_size for p in zipfile.ZipFile(io.BytesIO(content)).filelist)
        )
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible_sheets = (
                sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"
            )
            grids = {sheet.title: _read_sheet(name, sheet) for sheet in visible_sheets}
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise StropError(f"{name} is not a valid xlsx file.") from error
    title = max(grids, key=lambda title: len(grids[title]), default="")
    if sum(map(bool, grids.values())) > 1:
        warn(f"{name} has several sheets. Reading the longest, {title!r}.")
    return grids.get(title, [])


def _read_sheet(name: str, sheet: Any) -> Grid:
    sheet.reset_dimensions()  # the size that a file declares can be wrong
    grid: Grid = []
    for row_number, cells in enumerate(limit_row_count(name, sheet.iter_rows()), 1):
        texts = [
            "" if c.value is None else apply_number_format(c.value, c.number_format) for c in cells
        ]
        while texts and not texts[-1]:
            texts.pop()
        if len(texts) > limits.MAX_COLUMNS:
            raise StropError(f"{name} has more than {limits.MAX_COLUMNS:,} columns.")
        grid += [(row_number, texts)] if texts else []
    return grid
