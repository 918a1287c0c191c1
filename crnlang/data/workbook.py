"""Spreadsheets. A sheet is turned into text, and so is read by the same rules as a CSV file."""

import csv
import io
import zipfile
from collections.abc import Collection
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from crnlang.data.fields import WORD, split_fields
from crnlang.data.files import check_text_size, with_line_feeds
from crnlang.data.table import Table, listing
from crnlang.data.text import row_naming, table_from_grid
from crnlang.errors import DataError


def read_workbook(path: Path, expected: Collection[str] = ()) -> Table:
    """The one visible sheet that holds a table with an expected name, or else with numbers."""
    grids = {title: split_fields(text, ",", str(path)) for title, text in _sheets(path).items()}
    grids = {title: grid for title, grid in grids.items() if (grid.kinds > WORD).any()}
    if len(grids) > 1:
        grids = {t: g for t, g in grids.items() if row_naming(g, expected) is not None} or grids
    if len(grids) > 1:
        message = f"several sheets hold data: {listing(grids)}"
        raise DataError(message, str(path), "save the one to fit in a file of its own")
    if not grids:
        raise DataError("no sheet holds any numbers", str(path))
    return table_from_grid(next(iter(grids.values())), str(path), expected)


def _sheets(path: Path) -> dict[str, str]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_text_size(sum(member.file_size for member in archive.infolist()), path)
        with CalamineWorkbook.from_path(path) as book:
            return {
                sheet.name: _as_text(book.get_sheet_by_name(sheet.name, load_merged_cells=False))
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise DataError(f"this is not a readable .xlsx workbook: {error}", str(path)) from None


def _as_text(sheet: CalamineSheet) -> str:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    csv.writer(text := io.StringIO()).writerows(map(_as_shown, row) for row in rows)
    return with_line_feeds(text.getvalue()) + "\n"


def _as_shown(cell: object) -> object:
    """Every number is stored as a float, but a cell or a group numbered 7 is not `7.0`."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell.value if isinstance(cell, CellError) else cell
