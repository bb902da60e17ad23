"""Read one sheet of an xlsx or xls workbook into a grid."""

import fastexcel
import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.names import name_key
from riskcert.io.sources.native import spell_floats
from riskcert.io.sources.raw import Grid
from riskcert.io.sources.wording import listed, shown


def read_workbook(data: bytes, wanted: str | None, earlier: object) -> Grid:
    """`earlier` is the sheet that a recorded reading used, which is preferred if this workbook has it."""
    book = fastexcel.read_excel(data)
    names = book.sheet_names
    name = _named(names, wanted) if wanted is not None else str(earlier) if earlier in names else None
    sheet = _load(book, name, "string") if name is not None else _first_table(book)
    if not sheet.height or not sheet.width:
        raise RiskcertError(f"Sheet {shown(sheet.name)} is empty. Choose one of {listed(names)} with --sheet.")
    limits.check_shape(sheet.height, sheet.width)
    texts, numbers = sheet.to_polars(), _load(book, sheet.name, "float").to_polars()
    cells = pl.DataFrame([_exact(text, number) for text, number in zip(texts, numbers, strict=True)])
    notes = []
    if len(names) > 1 and wanted is None:
        notes.append(f"Read sheet {shown(sheet.name)} of {len(names)} ({listed(names)}). Choose another with --sheet.")
    lines, widths = np.arange(1, cells.height + 1), np.full(cells.height, cells.width)
    return Grid(cells, lines, widths, {"format": "workbook", "sheet": sheet.name}, notes, "row")


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _named(names: list[str], wanted: str) -> str:
    for name in names:
        if name_key(name) == name_key(wanted):
            return name
    if wanted in map(str, range(1, len(names) + 1)):
        return names[int(wanted) - 1]
    raise RiskcertError(
        f"It has no sheet {shown(wanted)}. --sheet takes one of {listed(names, 30)}, or a number from 1."
    )


def _first_table(book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
    """The first visible sheet that is more than a cover or a few notes, or else the largest."""
    small = []
    for name in book.sheet_names:
        sheet = _load(book, name, "string")
        if sheet.visible == "visible" and sheet.width >= 2 and sheet.height >= 20:
            return sheet
        small.append(sheet)
    return max(small, key=lambda sheet: (sheet.height > 0, sheet.visible == "visible", sheet.width * sheet.height))


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine places when it spells it, and gives a time of day the date 1899-12-31."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    exact = spell_floats(number).zip_with(rounded, text).alias(text.name)
    return exact.str.replace(r"^1899-12-3[01] ([0-9:.]+)$", "$1").str.replace(r"^([0-9-]{10}) 00:00:00$", "$1")
