"""Read a column of labels. It has few distinct values, so the rules for cells are applied to those alone."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from riskcert.data.coded import Coded, slices
from riskcert.errors import RiskcertError
from riskcert.io.sources.cells import CellReader, Typed
from riskcert.io.sources.labels import label_array, rename_labels
from riskcert.io.sources.native import as_text
from riskcert.io.sources.numbers import read_written_numbers
from riskcert.io.sources.wording import shown

_MOST_DISTINCT = 10_000
_BLOCK = 1 << 16
_MOST_SPELLINGS = 1_000


@dataclass(frozen=True)
class Labels:
    """`written` and `typed` hold each row's cell or, where there are `codes`, each distinct cell once."""

    written: pl.Series
    typed: Typed
    codes: np.ndarray | None

    @property
    def kind(self) -> str:
        return self.typed.kind

    def series(self, *, narrow: bool = False) -> pl.Series:
        values = self.typed.values.alias(self.written.name)
        if self.codes is None:
            return values
        if narrow and (self.kind == "text" or values.drop_nulls().is_in([*map(float, range(-127, 128))]).all()):
            values = values.cast(pl.Enum(values.drop_nulls().unique().sort()) if self.kind == "text" else pl.Int8)
            if self.kind == "number" and self.codes.itemsize == 1 and values.to_list() == list(range(len(values))):
                return pl.Series(values.name, self.codes.view(np.int8))
            return pl.concat([values.gather(self.codes[at]) for at in slices(len(self.codes))], rechunk=True)
        if self.kind == "number":  # numpy spreads them several times faster
            return pl.Series(values.name, _spread(values.to_numpy(), self.codes), nan_to_null=bool(values.null_count()))
        return values.gather(self.codes)

    def array(self, *, narrow: bool = False) -> Any:
        values = label_array(self.typed.values.alias(self.written.name))
        if narrow and self.codes is not None:
            return Coded(values, self.codes)
        if self.codes is None or (values.dtype.kind == "U" and values.itemsize > 800):
            return values if self.codes is None else label_array(self.series())  # which refuses too many long texts
        return _spread(values, self.codes)

    def missing_rows(self) -> np.ndarray:
        values = self.typed.values if self.codes is None or not self.typed.values.null_count() else self.series()
        return values.is_null().arg_true().to_numpy()

    def cell(self, row: int) -> Any:
        return self.written[row if self.codes is None else int(self.codes[row])]

    def kept(self, mask: np.ndarray) -> Self:
        used, codes = (np.flatnonzero(mask), None) if self.codes is None else _renumbered(self.codes[mask])
        typed = replace(self.typed, values=self.typed.values.gather(used))
        return type(self)(self.written.gather(used), typed, codes)

    def spellings(self) -> list[str]:
        """How each class was typed, if numbers are not just that: TRUE, 007 or +1."""
        if self.kind == "text" or self.codes is None or self.written.dtype not in (pl.String, pl.Boolean):
            return []
        values = label_array(self.typed.values).tolist()
        spelled = dict(zip(values[::-1], self.written.cast(pl.String).to_list()[::-1], strict=True))
        most = min(_MOST_SPELLINGS if isinstance(values[0], int) else 20, max(2, len(self.codes) // 2))
        plain = all(str(value) == text for value, text in spelled.items())
        return [] if plain or len(spelled) > most else [spelled[value] for value in sorted(spelled)]


def read_labels(
    reader: CellReader, column: pl.Series, kind: str | None, earlier: Mapping[str, Any], *, renamed: bool
) -> Labels:
    """Values may be missing. `earlier` is the column's entry in a record, and `renamed` applies --label-map."""

    def read(cells: pl.Series, codes: np.ndarray | None) -> Labels:
        if cells.dtype == pl.String:
            cells = as_text(cells, reader.table)
        if renamed and reader.options.label_map:
            cells = rename_labels(as_text(cells, reader.table), reader.options.label_map, reader.options.rules)
        if kind != "text" and cells.dtype == pl.String:
            cells = _with_one_kind_of_truth(cells)
        if codes is not None and kind is None and _mixes_numbers_and_words(cells, reader):
            return read(column, None)  # which of them prevails depends on their counts
        typed = reader.read(cells, kind, earlier, label=True)
        if kind is None and not earlier and _are_codes(cells, typed, len(column), reader):
            typed = reader.read(cells, "text")
        return Labels(cells, typed, codes)

    if encoded := _encoded(column):
        with suppress(RiskcertError):  # the whole column is read again, to name the line
            return read(*encoded)
    return read(column, None)


def read_predictions(reader: CellReader, column: pl.Series, kind: str | None, earlier: Mapping[str, Any]) -> Labels:
    """Among predictions that are numbers, a word such as "timeout" is a missing answer and no fault of the file."""
    if kind != "text" and column.dtype in (pl.String, pl.Enum, pl.Categorical):
        is_coded = isinstance(column.dtype, pl.Enum)
        cells = as_text(column.dtype.categories if is_coded else column, reader.table)  # type: ignore[attr-defined]
        renamed = [old for old, _ in reader.options.label_map]
        distinct = cells.drop_nulls().unique()
        is_word = ~distinct.str.contains(r"(?i)^(true|false)$|^[^\p{L}]*\d|^\p{L}{0,3}\W*\d[\d.,]*$") & ~distinct.is_in(
            renamed
        )
        if 0 < is_word.sum() < len(distinct):
            cells = as_text(column, reader.table) if is_coded else cells
            column = cells.set(cells.is_in(distinct.filter(is_word).implode()).fill_null(False), None)
    return read_labels(reader, column, kind, earlier, renamed=True)


def _with_one_kind_of_truth(cells: pl.Series) -> pl.Series:
    """Files that several programs wrote may spell the same two labels as 1, 1.0 and True."""
    is_truth = cells.str.contains("(?i)^(true|false)$")
    if not is_truth.any() or not (numbers := cells.cast(pl.Float64, strict=False)).is_in([0.0, 1.0]).any():
        return cells
    if (~is_truth & ~numbers.is_in([0.0, 1.0]).fill_null(False)).any():
        return cells
    return cells.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")


def _spread(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`values[codes]`, without the widened copy of all the codes that numpy would make first."""
    if values.dtype.kind in "if" and np.array_equal(values, np.arange(len(values))):
        return codes.astype(values.dtype)
    spread = np.empty(len(codes), values.dtype)
    for start in range(0, len(codes), _BLOCK):
        values.take(codes[start : start + _BLOCK], out=spread[start : start + _BLOCK], mode="clip")
    return spread


def _encoded(column: pl.Series) -> tuple[pl.Series, np.ndarray] | None:
    """The distinct cells and each row's place among them, if they are few."""
    if column.dtype == pl.String:
        if column.head(4 * _MOST_DISTINCT).n_unique() > _MOST_DISTINCT:
            return None
        column = column.cast(pl.Enum(column.drop_nulls().unique(maintain_order=True)))
    if isinstance(column.dtype, pl.Enum):
        cells, numbers = column.dtype.categories, column.to_physical()
    elif column.dtype == pl.Boolean:
        cells, numbers = (
            pl.Series([False, True]),
            column.cast(pl.UInt8) if column.null_count() else pl.Series(column.to_numpy().view(np.uint8)),
        )
    elif column.dtype.is_integer() and column.count():
        low, high = (int(end) for end in (column.min(), column.max()))  # type: ignore[arg-type]
        if max(-low, high) > _MOST_DISTINCT:
            return None
        cells, numbers = pl.Series(range(low, high + 1)), column.cast(pl.Int16) - low if low else column
    else:
        return None
    if numbers.null_count():
        cells, numbers = cells.extend_constant(None, 1), numbers.cast(pl.UInt32).fill_null(len(cells))
    used, codes = _renumbered(numbers.to_numpy())
    return cells.gather(used).alias(column.name), codes


def _renumbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and the codes numbered from 0 without a break."""
    top = int(codes.max(initial=0))
    used = (
        np.array([code for code in range(top + 1) if (codes == code).any()], int)
        if top < 8
        else pl.Series(codes).unique().sort().to_numpy()
    )
    if len(used) == top + 1:
        return used, codes
    places = np.zeros(top + 1, codes.dtype)
    places[used] = np.arange(len(used))
    return used, places[codes]


def _mixes_numbers_and_words(cells: pl.Series, reader: CellReader) -> bool:
    if cells.dtype != pl.String or not cells.str.contains(r"\d").any():
        return False
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.count() == cells.count():
        return False
    written = read_written_numbers(cells, reader.options.rules)
    return 0 < max(values.count() for values in (numbers, *written.by_mark.values())) < cells.count()


def _are_codes(cells: pl.Series, typed: Typed, rows: int, reader: CellReader) -> bool:
    """Whether labels such as 1.1 and 1.10, or two long identifiers, would merge as numbers."""
    if (
        not reader.options.rules.keeps_codes
        or typed.kind == "text"
        or cells.dtype.is_float()
        or cells.dtype == pl.Boolean
    ):
        return False
    pairs = pl.DataFrame({"cell": cells.cast(pl.String), "value": typed.values}).drop_nulls()
    if (
        pairs.head(4 * _MOST_DISTINCT)["value"].n_unique() > _MOST_DISTINCT
        and not (pairs["value"].abs() >= 2**53).any()
    ):
        return False
    pairs = pairs.unique(maintain_order=True)
    merged = pairs.filter(pl.col("value").is_duplicated()).sort("value", maintain_order=True)
    long = (pairs["value"].abs() >= 2**53).any() and pairs["cell"].str.contains("^-?[0-9]+$").all()
    if long:
        reader.explain_text(cells.name, "Read {} as text, because of very many digits. --number COL overrides this.")
        return True
    if not merged.height or not merged["cell"].str.contains("^[-+]?[0-9.]+$").all():
        return False
    both = f"{shown(merged['cell'][0])} and {shown(merged['cell'][1])}"
    # Among whole numbers, 1 and 1.0 are one label written by two programs. Many values are measurements.
    respelt = (pairs["value"] == pairs["value"].round()).all() and not merged["cell"].str.contains("^0[0-9]").any()
    if respelt or pairs.height > max(10, rows / 4):
        reader.remark(cells.name, f"In {{}}, {both} count as one number. If they differ, give --text COL.")
        return False
    reader.explain_text(
        cells.name, f"Read {{}} as text, because {both} would be one number. --number COL overrides this."
    )
    return True
