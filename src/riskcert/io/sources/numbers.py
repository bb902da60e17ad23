"""Numbers as people write them: decimal commas, thousands marks, units and accountants' minus signs."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from riskcert.data.text_columns import MISSING_TEXT
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.rules import CURRENT, ReadingRules

# How a missing number is written. Among words, some of these may be real categories.
MISSING_NUMBER = MISSING_TEXT | {
    *("None", "none", "na", "n.a.", "NAN", "-nan", "Null", "missing", "-", "--", "–", "—", "."),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
}
_UNIT_WORDS = (
    "% $ € £ ¥ USD EUR GBP JPY CNY CHF mg g kg t lb lbs oz mm cm m km in ft mi ml l L ms s sec min h hr "
    "days years °C °F ° K Pa hPa kPa MPa bar W kW MW kWh V A Hz kHz dB m² m³ m2 m3 km/h m/s mph ppm pcs kB MB GB"
)
UNITS = frozenset(_UNIT_WORDS.split())

_ODD_CHARACTERS = {chr(0xFEE0 + ord(plain)): plain for plain in "0123456789.,+-%"} | {
    "−": "-",
    "\u00a0": " ",
    "\u202f": " ",
    "\u2009": " ",
    "’": "'",
}
_PARTS = (
    r"^(?P<open>\()?(?P<sign>[-+])?(?:(?P<prefix>[$€£¥₹]|USD|EUR|GBP|CHF) ?)?(?P<late_sign>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?(?:[eE][-+]?[0-9]+)?)"
    r"(?P<trailing_sign>-)?(?P<suffix> ?[^0-9 ().,:/-][^ ()]{0,11})?(?P<close>\))?$"
)
_CURRENCY = r"[$€£¥₹]|USD|EUR|GBP|CHF"
# Accountants set the currency apart from the brackets, and write a dash for nothing.
_ACCOUNTING = {
    " {2,}": " ",
    rf"^({_CURRENCY}) ?\( ?(.*?) ?\)$": "(${1}${2})",
    rf"^\((.*)\) ?({_CURRENCY}|%)$": "(${1} ${2})",
    rf"^-? ?({_CURRENCY}) ?[-–—]+[ ?]*$": "${1}0",
    rf"^[-–—]+[ ?]*({_CURRENCY})$": "0 ${1}",
    rf"^(-) ({_CURRENCY})|^({_CURRENCY}) ?(-) ": "${1}${2}${3}${4}",
}
_POWERS = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_POWERS_OF_MONEY = _POWERS | {"m": 6, "mn": 6, "MM": 6, "b": 9, "Bn": 9, "T": 12, "tn": 12}
_SAME_UNITS = {"EUR": "€", "GBP": "£", "USD": "$", "lbs": "lb", "sec": "s", "hr": "h", "L": "l", "m²": "m2", "m³": "m3"}
_MAYBE_GROUPED = re.compile(r"^[-+]?([0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$")
_SPELLINGS = {
    ".": r"^([0-9]*|[1-9][0-9]{0,2}([, '][0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?([eE].*)?$",
    ",": r"^([0-9]*|[1-9][0-9]{0,2}([. '][0-9]{3})+)(,[0-9]*)?([eE].*)?$",
}


@dataclass(frozen=True)
class WrittenNumbers:
    """A column read with each decimal mark. Cells that are no number with that mark are null."""

    by_mark: dict[str, pl.Series]
    unit: str
    bare: pl.Series  # the cells that have no unit
    abbreviated: bool  # whether some are written as 1.2M

    @property
    def mark(self) -> str | None:
        """The decimal mark that reads more cells, if one does."""
        point, comma = self.by_mark["."].count(), self.by_mark[","].count()
        return None if point == comma else "." if point > comma else ","

    @property
    def ambiguous(self) -> pl.Series:
        return (self.by_mark["."] != self.by_mark[","]).fill_null(False)


def same_unit(first: str, second: str) -> bool:
    return _SAME_UNITS.get(first, first) == _SAME_UNITS.get(second, second)


def plain_spelling(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_many(_ODD_CHARACTERS)
    if cells.str.contains(rf"{_CURRENCY}|\) ?%").any():
        for pattern, plain in _ACCOUNTING.items():
            cells = cells.str.replace_all(pattern, plain)
    return cells


def _with_powers(parts: pl.DataFrame, *, expected: bool) -> pl.DataFrame:
    """$1.2M as $1.2e6. Without a currency a letter may be a unit or part of a code, unless K and M both appear."""
    suffix = pl.col("suffix")
    found = set(parts["suffix"].drop_nulls().unique())
    counts = found <= set(_POWERS) and (expected or ("M" in found and bool(found & {"k", "K"})))
    of_money = suffix.str.strip_chars().replace_strict(_POWERS_OF_MONEY, default=None, return_dtype=pl.Int64)
    power = pl.when(pl.col("prefix").is_not_null() | counts).then(of_money)
    return parts.with_columns(
        digits=pl.when(power.is_null()).then("digits").otherwise(pl.col("digits") + "e" + power.cast(pl.String)),
        suffix=pl.when(power.is_null()).then(suffix),
    )


def read_written_numbers(cells: pl.Series, rules: ReadingRules = CURRENT, *, expected: bool = False) -> WrittenNumbers:
    """A unit is set aside only if it is the commonest one; a cell with another unit is not read.

    `expected` says that the column is known to hold numbers.
    """
    plain = plain_spelling(cells) if rules.accounting_numbers else cells.str.replace_many(_ODD_CHARACTERS)
    parts = plain.str.extract_groups(_PARTS).struct.unnest()
    suffixes = parts["suffix"].count()
    if rules.accounting_numbers and suffixes:
        parts = _with_powers(parts, expected=expected)
    suffix = pl.col("suffix")
    parts = parts.with_columns(
        unit=pl.concat_str("prefix", suffix.str.strip_chars(), ignore_nulls=True),
        # Without a space, letters are as likely part of a code ("4B", "3rd") as a unit.
        whole=(suffix.is_null() | suffix.str.starts_with(" ") | suffix.is_in(sorted(UNITS - {"A", "K", "L", "s"})))
        & (pl.col("open").is_null() == pl.col("close").is_null()),
        negative=pl.any_horizontal(
            pl.col("sign").eq_missing("-"), pl.col("open", "late_sign", "trailing_sign").is_not_null()
        ),
    )
    units = parts.filter(pl.col("whole") & (pl.col("unit") != ""))["unit"]
    unit = units.mode().sort()[0] if len(units) else ""
    if unit not in UNITS and 2 * (units == unit).sum() <= cells.count():
        unit = ""
    by_mark = {}
    for mark, spelling in _SPELLINGS.items():
        digits = pl.col("digits")
        size = digits.str.replace_all("[, ']" if mark == "." else "[. ']", "").str.replace(",", ".", literal=True)
        value = size.cast(pl.Float64, strict=False)
        readable = pl.col("whole") & pl.col("unit").is_in(["", unit]) & digits.str.contains(spelling)
        by_mark[mark] = parts.select(pl.when(readable).then(pl.when("negative").then(-value).otherwise(value)))[:, 0]
    return WrittenNumbers(by_mark, unit, (parts["unit"] == "").fill_null(False), parts["suffix"].count() < suffixes)


class DecimalMark:
    """Settles what 1.234 and 1,234 mean, from the user's flag, the rest of the file, or the training file."""

    def __init__(self, table: RawTable, options: ReadOptions, earlier_dialect: dict[str, Any]) -> None:
        self.table, self.given, self.rules = table, options.decimal, options.rules
        self.delimiter = table.dialect.get("delimiter")
        same_program = self.delimiter is not None and earlier_dialect.get("delimiter") == self.delimiter
        self.earlier = earlier_dialect.get("decimal") if same_program else None

    def may_group(self, cells: pl.Series) -> bool:
        """Whether the points in a column of plain numbers might not be decimal points."""
        if self.given == "." or (self.given == "," and self.delimiter):
            return self.given == ","
        return bool(
            all(cell is None or _MAYBE_GROUPED.match(cell) for cell in cells.head(50))
            and cells.str.contains(".", literal=True).any()
            and cells.str.contains(_MAYBE_GROUPED.pattern).all()
            and (self.given or self.settle(".")) != "."
        )

    def with_plain_commas(self, cells: pl.Series) -> pl.Series | None:
        """The quick way to read a column such as 0,25 and 12,5. None if it is anything less plain."""
        first = cells.drop_nulls().head(50).to_list()
        if self.given == "." or all("," not in cell or _MAYBE_GROUPED.match(cell.replace(",", ".")) for cell in first):
            return None
        values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        return values if values.count() == cells.count() and not cells.str.contains(".", literal=True).any() else None

    def settle(self, example: str) -> str | None:
        """The decimal mark for a column that reads either way, or None if nothing tells."""
        if self._elsewhere:
            # A workbook can hold real numbers beside text with decimal commas.
            unsure = len(self._elsewhere) > 1 or (self._elsewhere == {","} and not self.delimiter and "." in example)
            return None if unsure else next(iter(self._elsewhere))
        if self.earlier in (".", ","):
            return self.earlier
        return "." if self.delimiter == "," or (self.delimiter != ";" and "," not in example) else None

    @cached_property
    def _elsewhere(self) -> set[str]:
        marks = set()
        for column in self.table.columns:
            if column.dtype != pl.String:
                continue
            sample = column.drop_nulls().head(2000)
            if sample.str.contains("[0-9]," if "." in marks else "[0-9][.,]").any():
                written = read_written_numbers(sample, self.rules)
                if written.mark and written.by_mark[written.mark].count() > 0.8 * len(sample):
                    marks.add(written.mark)
        return marks
