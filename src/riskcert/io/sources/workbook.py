"""Read one sheet of an xlsx or xls workbook into a grid."""

import datetime as dt
from decimal import Decimal

import fastexcel
import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import open_zip
from riskcert.io.sources.names import name_key
from riskcert.io.sources.native import spell_floats
from riskcert.io.sources.raw import Grid
from riskcert.io.sources.rules import ReadingRules
from riskcert.io.sources.wording import listed, shown
from riskcert.io.sources.xlsx_formats import formatted_rows


def read_workbook(data: bytes, wanted: str | None, earlier: object, rules: ReadingRules) -> Grid:
    """`earlier` is the sheet that a recorded reading used, which is preferred if this workbook has it."""
    book = fastexcel.read_excel(data)
    names = book.sheet_names
    name = _named(names, wanted) if wanted is not None else str(earlier) if earlier in names else None
    sheet = _load(book, name, "string") if name is not None else _first_table(book)
    if not sheet.height or not sheet.width:
        raise RiskcertError(f"Sheet {shown(sheet.name)} is empty. Choose one of {listed(names)} with --sheet.")
    limits.check_shape(sheet.height, sheet.width)
    texts, numbers = sheet.to_polars(), _load(book, sheet.name, "float").to_polars()
    columns = [_exact(text, number) for text, number in zip(texts, numbers, strict=True)]
    if rules.cells_as_shown:
        columns = _as_shown(columns, numbers, book, sheet, data)
    cells = pl.DataFrame(columns)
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


def _as_shown(
    columns: list[pl.Series],
    numbers: pl.DataFrame,
    book: fastexcel.ExcelReader,
    sheet: fastexcel.ExcelSheet,
    data: bytes,
) -> list[pl.Series]:
    """Percentages as 18% and durations as 30:00:00, which is how a CSV saved from the sheet has them."""
    formats = formatted_rows(open_zip(data), sheet.name) if data.startswith(b"PK") else {}
    early = any(column.str.contains(r"^(1899|190[0-4])-").any() for column in columns)
    spans = (
        _load(book, sheet.name, "duration").to_polars() if early or any(k == "duration" for k, _ in formats) else None
    )
    first_column = sheet.available_columns()[0].absolute_index
    shown_columns = []
    for at, column in enumerate(columns):
        percent, elapsed = (
            pl.int_range(len(column), eager=True).is_in(formats.get((kind, first_column + at), []))
            for kind in ("percent", "duration")
        )
        values = numbers.to_series(at)
        if (rows := (percent & values.is_not_null()).arg_true()).len():
            column = column.scatter(rows, [_percentage(value) for value in values.gather(rows)])
        if spans is not None and (span := spans.to_series(at)).count():
            # An xls file's formats are not at hand. No column of dates keeps within a year of the calendar's start.
            short = (span < dt.timedelta(days=1)) | (span < dt.timedelta(days=366)).all()
            rows = ((elapsed | short) & span.is_not_null()).arg_true()
            column = column.scatter(rows, [_hours(value) for value in span.gather(rows)]) if len(rows) else column
        shown_columns.append(column)
    return shown_columns


def _percentage(value: float) -> str:
    # A spreadsheet keeps 15 digits, and 5.21% is stored as 0.052099999999999994 by some programs.
    return f"{Decimal(f'{value:.15g}').scaleb(2):f}%"


def _hours(span: dt.timedelta) -> str:
    hours, rest = divmod(abs(span), dt.timedelta(hours=1))
    fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
    return f"{'-' * (span.days < 0)}{hours:02}:{rest.seconds // 60:02}:{rest.seconds % 60:02}{fraction}"


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine places when it spells it, and gives a time of day the date 1899-12-31."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    exact = spell_floats(number).zip_with(rounded, text).alias(text.name)
    return exact.str.replace(r"^1899-12-3[01] ([0-9:.]+)$", "$1").str.replace(r"^([0-9-]{10}) 00:00:00$", "$1")
