"""Give a column its kind: numbers (with truth values and dates) or text. Only plain cases go without a note."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.dates import SPREADSHEET_EPOCH, read_dates
from riskcert.io.sources.missing import MISSING_NUMBER, MISSING_TEXT
from riskcert.io.sources.names import name_key
from riskcert.io.sources.native import as_text
from riskcert.io.sources.numbers import DecimalMark, read_written_numbers
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading
from riskcert.io.sources.wording import listed, shown, typed

_EXACT_INTEGERS = 2**53
_TRUTH = {spell(word): float(word == "true") for word in ("true", "false") for spell in (str, str.upper, str.title)}


@dataclass(frozen=True)
class Typed:
    """A Float64 or String column, and the order in which its dates were written if it held dates."""

    values: pl.Series
    dates: str | None = None

    @property
    def kind(self) -> str:
        return "text" if self.values.dtype == pl.String else "number"


class CellReader:
    """Types the columns of one table, and gathers what it did into a few notes."""

    def __init__(self, table: RawTable, options: ReadOptions, earlier: Reading | None = None) -> None:
        self.table, self.options = table, options
        text_markers = earlier and earlier.get("missing_text")
        self._earlier_dialect = earlier["dialect"] if earlier else {}
        self._decimal = DecimalMark(table, options.decimal, self._earlier_dialect)
        given = None if options.missing is None else {"", *(marker.strip() for marker in options.missing)}
        self.text_markers = sorted(given or (MISSING_TEXT if text_markers is None else {"", *text_markers}))
        self.number_markers = sorted(MISSING_NUMBER | (given or set()))
        self._remarks: dict[str, list[str]] = defaultdict(list)

    def notes(self) -> list[str]:
        return [remark.replace("{}", listed(dict.fromkeys(names)), 1) for remark, names in self._remarks.items()]

    def read(self, column: pl.Series, kind: str | None, *, dates: str | None = None, label: bool = False) -> Typed:
        """`kind` is required if given, and `dates` is how an earlier file wrote this column. A label is no date."""
        if kind == "text":
            return self._text(as_text(column, self.table))
        if column.dtype == pl.Boolean or column.dtype.is_numeric():
            values = column.cast(pl.Float64)
            if kind or not column.dtype.is_integer() or not (values.abs() >= _EXACT_INTEGERS).any():
                return self._numbers(column, values, dates)
        cells = as_text(column, self.table)
        values = cells.cast(pl.Float64, strict=False)
        present, plain = cells, values.null_count() == cells.null_count()
        if not plain:
            present = _without(cells, self.number_markers)
            plain = (values.is_not_null() | present.is_null()).all()
        if not present.count() and kind is None and _without(cells, self.text_markers).count():
            return self._text(cells)
        if plain:
            if kind is None and not label and self._holds_codes(present, values):
                return self._text(cells)
            if not self._decimal.may_group(present):
                if "decimal" not in self.table.dialect and present.str.contains(".", literal=True).any():
                    self.table.dialect["decimal"] = "."
                return self._numbers(cells, values, dates)
        return self._spelled(cells, present, kind, dates, label) or self._text(cells)

    def _text(self, written: pl.Series) -> Typed:
        cells = _without(written, self.text_markers)
        if cells.null_count() > written.null_count():
            self._note_missing(written.filter(cells.is_null()))
        if cells.str.contains(r"[^\x00-\x0c\x0e-\x7f]").any():
            cells = cells.str.normalize("NFC").str.replace_all("\r\n?", "\n").str.replace_all("\u00a0", " ")
        if pair := _lookalikes(cells):
            self._remarks[f"In {{}}, {shown(pair[0])} and {shown(pair[1])} count as two values."].append(cells.name)
        return Typed(cells)

    def _note_missing(self, markers: pl.Series) -> None:
        for marker in markers.unique().sort().head(3):
            if marker:
                self._remarks[f"In {{}}, {shown(marker)} was read as a missing value."].append(markers.name)

    def _numbers(self, cells: pl.Series, values: pl.Series, dates: str | None = None) -> Typed:
        numbers = values.to_numpy() + 0.0  # -0.0 becomes 0.0, and null becomes NaN
        if self.options.missing:
            markers = pl.Series(list(self.options.missing), dtype=pl.String).cast(pl.Float64, strict=False)
            numbers[np.isin(numbers, markers.to_numpy())] = np.nan
        if np.isinf(numbers).any():
            row = int(np.isinf(numbers).argmax())
            raise RiskcertError(
                f"Column {shown(cells.name)} is infinite on {self.table.place(row)}. Correct it, or read it as a "
                f"missing value with --missing={numbers[row]}."
            )
        result = pl.Series(cells.name, numbers, nan_to_null=True)
        if result.null_count() > cells.null_count() and cells.dtype == pl.String:
            self._note_missing(cells.filter(result.is_null()))
        if dates and result.count():
            if self.options.date_format != "serial":
                raise RiskcertError(
                    f"Column {shown(cells.name)} held dates, and here it holds plain numbers. "
                    "If they are a spreadsheet's serial numbers, give --date-format serial."
                )
            result = result if dates == "time" else result - SPREADSHEET_EPOCH
        return Typed(result, dates)

    def _holds_codes(self, cells: pl.Series, values: pl.Series) -> bool:
        """Whole numbers that would lose digits as numbers, such as postcodes and long identifiers."""
        sizes = np.abs(values.to_numpy())
        if (sizes > np.floor(sizes)).any():
            return False
        if not ((sizes >= _EXACT_INTEGERS).any() or cells.str.contains("^0[0-9]{2}").any()):
            return False
        if not cells.str.contains("^-?[0-9]+$").all():
            return False
        self._remarks[
            "Read {} as text, because of leading zeros or very many digits. --number COL overrides this."
        ].append(cells.name)
        return True

    def _spelled(
        self, cells: pl.Series, present: pl.Series, kind: str | None, dates: str | None, label: bool
    ) -> Typed | None:
        """Truth values, dates, or numbers written for people. None if the column is text."""
        if (values := self._decimal.with_plain_commas(present)) is not None:
            self._note_comma(cells, ",")
            return self._numbers(cells, values, dates)
        if present.is_in(list(_TRUTH)).all():
            self._remarks["In {}, true and false were read as 1 and 0."].append(cells.name)
            return self._numbers(cells, present.replace_strict(_TRUTH, default=None, return_dtype=pl.Float64))
        with_digits = ((present.str.len_bytes() < 64) & present.str.contains(r"\d")).sum()
        if kind is None and 2 * with_digits < present.count():
            return None
        distinct = present.drop_nulls().unique(maintain_order=True)

        def spread(values: pl.Series) -> pl.Series:
            return present.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)

        orders = {} if label else read_dates(distinct, self.options.date_format)
        if orders and 2 * next(iter(orders.values())).count() > len(distinct):
            order = self._date_order(present, distinct, orders, kind, dates)
            if order is None or not self._is_whole(present, days := spread(orders[order]), kind, "dates"):
                return None
            if self._earlier_dialect and not dates:  # a model fitted from Python has no dialect, and takes days
                return self._as_serials(cells, days, order)
            unit = "fractions of a day" if order == "time" else f"days since 1970 ({order})"
            self._remarks[f"Read the dates or times in {{}} as {unit}."].append(cells.name)
            return Typed(self._numbers(cells, days).values, order)
        written = read_written_numbers(distinct)
        mark = self.options.decimal or written.mark
        if not self._is_whole(present, values := spread(written.by_mark[mark or "."]), kind, "numbers"):
            return None
        if mark is None and written.ambiguous.any():
            example = distinct.filter(written.ambiguous)[0]
            if (mark := self._decimal.settle(example)) is None:
                why = "whose mark may set off decimals or thousands. Give --decimal . or --decimal ,"
                self._refuse(present, example, why)
            values = spread(written.by_mark[mark])
        if mark == "," or distinct.str.contains(",", literal=True).any():
            self._note_comma(cells, mark or ".")
        if written.unit:
            self._remarks[f"Read {{}} as numbers, without the unit {shown(written.unit)}."].append(cells.name)
        return self._numbers(cells, values, dates)

    def _note_comma(self, cells: pl.Series, mark: str) -> None:
        self.table.dialect["decimal"] = mark
        role = "the decimal mark" if mark == "," else "a thousands mark"
        self._remarks[f"In {{}}, the comma was read as {role}. --decimal overrides this."].append(cells.name)

    def _as_serials(self, cells: pl.Series, days: pl.Series, order: str) -> Typed:
        if self.options.date_format != "serial":
            raise RiskcertError(
                f"Column {shown(cells.name)} held plain numbers, and here it holds dates. "
                "If those were a spreadsheet's serial numbers, give --date-format serial."
            )
        return self._numbers(cells, days if order == "time" else days + SPREADSHEET_EPOCH)

    def _date_order(
        self, cells: pl.Series, distinct: pl.Series, orders: dict[str, pl.Series], kind: str | None, earlier: str | None
    ) -> str | None:
        for order in (self.options.date_format, earlier):
            if order in orders:
                return order
        first, *others = orders
        if not others:
            return first
        example = distinct.filter(orders[first].ne_missing(orders[others[0]]))[0]
        remedy = " or ".join(f"--date-format {order}" for order in orders)
        if kind is None and not distinct.str.contains("[0-9]{4}").any():  # with a short year it may be no date at all
            self._remarks[f"Read {{}} as text. If {shown(example)} is a date, give {remedy}."].append(cells.name)
            return None
        self._refuse(cells, example, f"which could be more than one date. Give {remedy}.")

    def _is_whole(self, cells: pl.Series, values: pl.Series, kind: str | None, what: str) -> bool:
        """Whether every cell was read. A few strays are a fault; many make the column text."""
        strays = cells.filter(values.is_null()).drop_nulls()
        if not len(strays):
            return True
        few = len(strays) <= max(1, cells.count() // 10) < values.count()
        if kind is not None or (few and (len(strays) == 1 or values.n_unique() > 12)):
            stray, line = strays[0], self.table.lines[(cells == strays[0]).arg_true()[0]]
            retype = "" if kind else f"read the column as text with --text {typed(cells.name)}, "
            header = " If that is the header, give --header." if line == self.table.lines[0] else ""
            self._refuse(
                cells,
                stray,
                f"where {what} are expected. Correct it, or {retype}read it as a missing value with "
                f"--missing {typed(stray)}, or leave the row out with --skip-lines {line}.{header}",
            )
        if values.count() >= len(strays):
            self._remarks[f"Read {{}} as text, because {what} are mixed with {shown(strays[0])}."].append(cells.name)
        return False

    def _refuse(self, cells: pl.Series, value: str, why: str) -> NoReturn:
        place = self.table.place((cells == value).arg_true()[0])
        raise RiskcertError(f"Column {shown(cells.name)} has {shown(value)} on {place}, {why}")


def _without(cells: pl.Series, markers: list[str]) -> pl.Series:
    marked = cells.is_in(markers)
    return cells.set(marked.fill_null(False), None) if marked.any() else cells


def _lookalikes(cells: pl.Series) -> list[str] | None:
    """Two categories that differ only in letter case or a closing full stop, and so may be one."""
    if cells.head(1000).n_unique() > 200 or len(distinct := cells.drop_nulls().unique(maintain_order=True)) > 1000:
        return None
    seen: dict[str, str] = {}
    for cell in distinct:
        if len(cell) > 2 and (first := seen.setdefault(name_key(cell).rstrip("."), cell)) != cell:
            return [first, cell]
    return None
