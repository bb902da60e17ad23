"""Give a column its kind: numbers (with truth values and dates) or text. Only plain cases go without a note."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl

from riskcert.data.text_columns import MISSING_TEXT
from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.dates import SPREADSHEET_EPOCH, read_dates
from riskcert.io.sources.names import name_key
from riskcert.io.sources.native import as_text
from riskcert.io.sources.numbers import MISSING_NUMBER, DecimalMark, read_written_numbers
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading
from riskcert.io.sources.units import on_one_scale
from riskcert.io.sources.wording import listed, shown, typed

_EXACT_INTEGERS = 2**53
_NO_ENTRY: Mapping[str, Any] = {}
_DIGIT_OR_NIL = r"\d|[$€£¥₹]\s*[-–—]+$|^[-–—]+\s*[$€£¥₹]$"
_NUMERIC_LOOK = r"^(?:[A-Z]{1,2}\$|[A-Z]{3} |[a-z]{2}\.? )?[^\w]{0,4}\d[\d.,' ]*[^\d]{0,12}$"
TRUTH = {spell(word): float(word == "true") for word in ("true", "false") for spell in (str, str.upper, str.title)}


@dataclass(frozen=True)
class Typed:
    """A Float64 or String column, with the order in which its dates were written, or its unit."""

    values: pl.Series
    dates: str | None = None
    unit: str = ""

    @property
    def kind(self) -> str:
        return "text" if self.values.dtype == pl.String else "number"


class CellReader:
    """Types the columns of one table, and gathers what it did into a few notes."""

    def __init__(self, table: RawTable, options: ReadOptions, earlier: Reading | None = None) -> None:
        self.table, self.options = table, options
        text_markers = earlier and earlier.get("missing_text")
        self._follows = earlier is not None and options.rules.keeps_scales
        self._earlier_dialect = earlier["dialect"] if earlier else {}
        self.decimal = DecimalMark(table, options, self._earlier_dialect)
        given = None if options.missing is None else {"", *(marker.strip() for marker in options.missing)}
        self.text_markers = sorted(given or (MISSING_TEXT if text_markers is None else {"", *text_markers}))
        self.number_markers = sorted(MISSING_NUMBER | (given or set()))
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._explained: set[str] = set()  # the columns of which a remark says why they are text

    def notes(self) -> list[str]:
        return [remark.replace("{}", listed(dict.fromkeys(names)), 1) for remark, names in self._remarks.items()]

    def remark(self, column: str, sentence: str) -> None:
        """The columns that share a sentence take the place of its {}."""
        self._remarks[sentence].append(column)

    def explain_text(self, column: str, sentence: str) -> None:
        """A remark on why the column is text."""
        self._explained.add(column)
        self.remark(column, sentence)

    def read(
        self, column: pl.Series, kind: str | None, earlier: Mapping[str, Any] = _NO_ENTRY, *, label: bool = False
    ) -> Typed:
        """`kind` is required if given, and `earlier` is the column's entry in a record. A label is no date."""
        result = self._read(column, kind, earlier, label)
        if result.kind == "number" and earlier.get("float32") and column.dtype != pl.Float32:
            return replace(result, values=self._numbers(column, result.values.cast(pl.Float32).cast(pl.Float64)).values)
        return result

    def _read(self, column: pl.Series, kind: str | None, earlier: Mapping[str, Any], label: bool) -> Typed:
        if kind == "text":
            return self._text(as_text(column, self.table))
        # A model fitted from Python has no dialect. Its layout reads long codes from their digits, exactly.
        keeps_codes = self.options.rules.keeps_codes
        keeps_digits = kind is None or (keeps_codes and bool(earlier) and not self._earlier_dialect)
        if column.dtype == pl.Boolean or column.dtype.is_numeric():
            values = self._widened(column, earlier)
            whole = column.dtype.is_integer() or (column.dtype.is_decimal() and keeps_codes)
            if not keeps_digits or not whole or not (values.abs() >= _EXACT_INTEGERS).any():
                return self._plain_numbers(column, values, earlier)
        cells = as_text(column, self.table)
        values = cells.cast(pl.Float64, strict=False)
        present, plain = cells, values.null_count() == cells.null_count()
        if not plain:
            present = without(cells, self.number_markers)
            plain = (values.is_not_null() | present.is_null()).all()
        if not present.count() and kind is None and without(cells, self.text_markers).count():
            return self._text(cells)
        if plain:
            if keeps_digits and not label and self._holds_codes(present, values, zeros=kind is None):
                return self._text(cells)
            if not self.decimal.may_group(present):
                if "decimal" not in self.table.dialect and present.str.contains(".", literal=True).any():
                    self.table.dialect["decimal"] = "."
                return self._plain_numbers(cells, values, earlier)
        if result := self._spelled(cells, present, kind, earlier, label):
            return result
        if not label:
            self._note_if_numeric(present)
        return self._text(cells)

    def _widened(self, column: pl.Series, earlier: Mapping[str, Any]) -> pl.Series:
        """32-bit numbers stand for their printed digits where the training file had those."""
        if column.dtype == pl.Float32 and self._trained_unit(earlier) is not None and not earlier.get("float32"):
            column = column.cast(pl.String)
        return column.cast(pl.Float64)

    def _trained_unit(self, earlier: Mapping[str, Any]) -> str | None:
        """None if there was no training file, or its record is too old to tell."""
        return (
            earlier.get("unit", "") if earlier and self._earlier_dialect and self.options.rules.keeps_scales else None
        )

    def _plain_numbers(self, cells: pl.Series, values: pl.Series, earlier: Mapping[str, Any]) -> Typed:
        result = self._numbers(cells, values, earlier.get("dates"))
        if trained := self._trained_unit(earlier):
            return self._with_unit(cells, result, pl.repeat(True, len(cells), eager=True), "", trained)
        return result

    def _with_unit(self, cells: pl.Series, read: Typed, bare: pl.Series, unit: str, trained: str | None) -> Typed:
        percent = self.options.percent
        if self._follows and not trained and unit == "%" and self.table.dialect.get("format") == "workbook":
            trained, percent = "", percent or "fractions"  # what such a cell holds, and what pandas reads
        if trained == "" and unit == "%" and percent == "fractions":
            self.remark(cells.name, "Read the percentages in {} as fractions, 5% as 0.05. --percent overrides this.")
        elif unit:
            self.remark(cells.name, f"Read {{}} as numbers, without the unit {shown(unit)}.")
        elif trained and read.values.count() and not (trained == "%" and percent):
            self.remark(cells.name, f"Took the plain numbers in {{}} to be in {shown(trained)}, as in training.")
        if not self.options.rules.keeps_scales:
            return read
        return replace(read, values=on_one_scale(cells, read.values, bare, unit, trained, percent), unit=unit)

    def _note_if_numeric(self, cells: pl.Series) -> None:
        sample = cells.head(2000).drop_nulls().unique(maintain_order=True)
        said = cells.name in self._explained
        if not said and len(sample) > 5 and 2 * (numeric := sample.str.contains(_NUMERIC_LOOK)).sum() > len(sample):
            self.explain_text(
                cells.name,
                f"Read {{}} as text, though cells such as {shown(sample.filter(numeric)[0])} look like numbers. "
                "If they are, write them plainly and in one unit.",
            )

    def _text(self, written: pl.Series) -> Typed:
        cells = without(written, self.text_markers)
        if cells.null_count() > written.null_count():
            self._note_missing(written.filter(cells.is_null()))
        if cells.str.contains(r"[^\x00-\x0c\x0e-\x7f]").any():
            cells = cells.str.normalize("NFC").str.replace_all("\r\n?", "\n").str.replace_all("\u00a0", " ")
        if pair := _lookalikes(cells):
            self.remark(cells.name, f"In {{}}, {shown(pair[0])} and {shown(pair[1])} count as two values.")
        return Typed(cells)

    def _note_missing(self, markers: pl.Series) -> None:
        for marker in markers.unique().sort().head(3):
            if marker:
                self.remark(markers.name, f"In {{}}, {shown(marker)} was read as a missing value.")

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

    def _holds_codes(self, cells: pl.Series, values: pl.Series, *, zeros: bool) -> bool:
        """Whole numbers that would lose digits as numbers, such as postcodes and long identifiers."""
        sizes = np.abs(values.to_numpy())
        if (sizes > np.floor(sizes)).any():
            return False
        if not ((sizes >= _EXACT_INTEGERS).any() or (zeros and cells.str.contains("^0[0-9]{2}").any())):
            return False
        if not cells.str.contains("^-?[0-9]+$").all():
            return False
        if zeros:
            self.explain_text(
                cells.name,
                "Read {} as text, because of leading zeros or very many digits. --number COL overrides this.",
            )
        return True

    def _spelled(
        self, cells: pl.Series, present: pl.Series, kind: str | None, earlier: Mapping[str, Any], label: bool
    ) -> Typed | None:
        """Truth values, dates, or numbers written for people. None if the column is text."""
        dates, rules = earlier.get("dates"), self.options.rules
        if (values := self.decimal.with_plain_commas(present)) is not None:
            self._note_comma(cells, ",")
            return self._plain_numbers(cells, values, earlier)
        if present.is_in(list(TRUTH)).all():
            self.remark(cells.name, "In {}, true and false were read as 1 and 0.")
            return self._numbers(cells, present.replace_strict(TRUTH, default=None, return_dtype=pl.Float64))
        with_digits = (
            (present.str.len_bytes() < 64) & present.str.contains(_DIGIT_OR_NIL if rules.accounting_numbers else r"\d")
        ).sum()
        if kind is None and 2 * with_digits < present.count():
            return None
        distinct = present.drop_nulls().unique(maintain_order=True)

        def spread(values: pl.Series) -> pl.Series:
            return present.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)

        orders = {} if label else read_dates(distinct, self.options.date_format, rules)
        if orders and 2 * next(iter(orders.values())).count() > len(distinct):
            order = self._date_order(present, distinct, orders, kind, dates)
            if order is None or not self._is_whole(present, days := spread(orders[order]), kind, "dates"):
                return None
            if self._earlier_dialect and not dates:  # a model fitted from Python has no dialect, and takes days
                return self._as_serials(cells, days, order)
            unit = "fractions of a day" if order == "time" else f"days since 1970 ({order})"
            self.remark(cells.name, f"Read the dates or times in {{}} as {unit}.")
            return Typed(self._numbers(cells, days).values, order)
        written = read_written_numbers(distinct, rules, expected=kind == "number" and earlier.get("unit") != "K")
        mark = self.options.decimal or written.mark
        if not self._is_whole(present, values := spread(written.by_mark[mark or "."]), kind, "numbers"):
            return None
        if mark is None and written.ambiguous.any():
            example = distinct.filter(written.ambiguous)[0]
            if (mark := self.decimal.settle(example)) is None:
                why = "whose mark may set off decimals or thousands. Give --decimal . or --decimal ,"
                self._refuse(present, example, why)
            values = spread(written.by_mark[mark])
        if mark == "," or distinct.str.contains(",", literal=True).any():
            self._note_comma(cells, mark or ".")
        if written.abbreviated:
            self.remark(cells.name, "In {}, K, M and B were read as thousands, millions and billions.")
        bare = present.is_in(distinct.filter(written.bare).implode()).fill_null(False)
        return self._with_unit(
            cells, self._numbers(cells, values, dates), bare, written.unit, self._trained_unit(earlier)
        )

    def _note_comma(self, cells: pl.Series, mark: str) -> None:
        self.table.dialect["decimal"] = mark
        role = "the decimal mark" if mark == "," else "a thousands mark"
        self.remark(cells.name, f"In {{}}, the comma was read as {role}. --decimal overrides this.")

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
            self.explain_text(cells.name, f"Read {{}} as text. If {shown(example)} is a date, give {remedy}.")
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
            remedy = (
                f"Correct it, or {retype}read it as a missing value with --missing {typed(stray)}, or leave the row "
                f"out with --skip-lines {line}.{header}"
            )
            if not values.count() and strays.n_unique() > 1:  # no one cell is at fault
                remedy = f"None of its cells is one. Check that it is the right column, or rewrite its cells as {what}."
            self._refuse(cells, stray, f"where {what} are expected. {remedy}")
        if values.count() >= len(strays):
            self.explain_text(cells.name, f"Read {{}} as text, because {what} are mixed with {shown(strays[0])}.")
        return False

    def _refuse(self, cells: pl.Series, value: str, why: str) -> NoReturn:
        place = self.table.place((cells == value).arg_true()[0])
        raise RiskcertError(f"Column {shown(cells.name)} has {shown(value)} on {place}, {why}")


def without(cells: pl.Series, markers: list[str]) -> pl.Series:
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
