"""Tables as cells that are numbers, texts or missing. What a cell is never depends on any other row."""

import contextlib
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows, count_rows
from riskcert.errors import RiskcertError

Cell = float | str | None
_LARGEST = 1e100  # so that squared differences stay finite
_NUMBER, _UNSEEN = -1, -2
_ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Cells:
    numbers: np.ndarray  # NaN where the cell is no number
    codes: np.ndarray  # the position in `others` of a cell that is no number, else -1
    others: dict[str | None, int]

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        return cls(values, np.isnan(values).view(np.int8) - np.int8(1), {None: 0})

    def cell(self, row: int) -> Cell:
        return float(self.numbers[row]) if self.codes[row] == _NUMBER else list(self.others)[self.codes[row]]

    def code(self, cell: Cell) -> int:
        return _NUMBER if isinstance(cell, float) else self.others.get(cell, _UNSEEN)

    def matches(self, cell: Cell) -> np.ndarray:
        """The test that a cell stands for: at most this number, or else this very text, or missing like it."""
        return self.numbers <= cell if isinstance(cell, float) else self.codes == self.code(cell)


class CellTable:
    def __init__(self, X: Any) -> None:
        if scipy.sparse.issparse(X):
            raise RiskcertError("Rules and balls do not take sparse input. Pass X.toarray(), or use another learner.")
        self.X = X.reshape(len(X), math.prod(X.shape[1:])) if isinstance(X, np.ndarray) else X
        self.rows, self.width = count_rows(X), self.X.shape[1]
        self._columns: dict[int, Cells] = {}

    def column(self, feature: int) -> Cells:
        if feature not in self._columns:
            self._columns[feature] = read_column(self.X, feature)
        return self._columns[feature]

    def read_all(self) -> None:
        """Read the columns of a numeric array together, which is several times faster than one by one."""
        if isinstance(self.X, np.ndarray) and self.X.dtype.kind in "biuf":
            columns = np.empty((self.width, self.rows))
            for start in range(0, self.rows, _ROWS_AT_ONCE):
                columns[:, start : start + _ROWS_AT_ONCE] = self.X[start : start + _ROWS_AT_ONCE].T
            self._columns = dict(enumerate(map(Cells.of_numbers, columns)))

    def row(self, position: int) -> tuple[Cell, ...]:
        return tuple(self.column(feature).cell(position) for feature in range(self.width))

    def squared_distances(self, centre: tuple[Cell, ...], scales: np.ndarray) -> np.ndarray:
        """Two numbers add their squared, scaled difference; other cells add 1 if they differ."""
        point = np.array([cell if isinstance(cell, float) else np.nan for cell in centre])
        squares = self._numbers - np.clip(point, -_LARGEST, _LARGEST)
        squares /= scales
        squares *= squares
        if (other := np.isnan(squares)).any():
            codes = np.array([self.column(feature).code(cell) for feature, cell in enumerate(centre)])
            np.copyto(squares, self._codes != codes, where=other)
        return squares.sum(axis=1)

    @cached_property
    def _numbers(self) -> np.ndarray:
        stacked = np.column_stack([self.column(feature).numbers for feature in range(self.width)])
        return np.ascontiguousarray(np.clip(stacked, -_LARGEST, _LARGEST))

    @cached_property
    def _codes(self) -> np.ndarray:
        return np.column_stack([self.column(feature).codes for feature in range(self.width)])


def read_column(X: Any, feature: int) -> Cells:
    values = plain_column(X, feature)
    if values.dtype.kind == "f":
        return Cells.of_numbers(values)
    cells: list[Any] = values.tolist()
    kinds = {kind: issubclass(kind, numbers.Real | np.bool_) for kind in set(map(type, cells))}
    others: dict[str | None, int] = {None: 0}
    codes = [
        _NUMBER if kinds[type(cell)] else others.setdefault(cell if cell is None else str(cell), len(others))
        for cell in cells
    ]
    column = Cells(np.full(len(cells), np.nan), np.array(codes, dtype=np.int32), others)
    column.numbers[column.codes == _NUMBER] = values[column.codes == _NUMBER]
    return column


def distance_scales(prior: Rows, width: int) -> np.ndarray:
    """Each column's spread in the prior rows, or 1 where they give none."""
    scales = np.ones(width)
    table = CellTable(prior.X)
    for feature in range(width if len(prior) else 0):
        values = table.column(feature).numbers
        values = values[np.abs(values) < _LARGEST]
        # Three digits, so that the last bits of a sum cannot matter.
        spread = float(f"{values.std():.3g}") if len(values) and np.ptp(values) else 0.0
        scales[feature] = spread if spread > 1e-30 else 1.0
    return scales


class Wording:
    """Tests of cells in words, with columns by name and dates as dates."""

    def __init__(self, layout: Layout, reading: Mapping[str, Any] | None) -> None:
        """`reading` is the certificate's record of the file, which tells the columns that were read as dates."""
        self.columns = layout.columns
        self.formats = {entry["name"]: entry.get("dates") for entry in (reading or {}).get("columns") or ()}

    def name(self, feature: int) -> str:
        return str(self.columns[feature].name) if self.columns else f"x{feature}"

    def number(self, feature: int, value: float) -> str:
        """Dates are held as days since 1970."""
        date_format = self.formats.get(self.name(feature))
        if date_format or (self.columns and self.columns[feature].dtype.lower().startswith("date")):
            with contextlib.suppress(OverflowError):
                moment = datetime(1970, 1, 1) + timedelta(milliseconds=round(value * 86_400_000))
                return str(moment.time()) if date_format == "time" else str(moment).removesuffix(" 00:00:00")
        return repr(value).removesuffix(".0")

    def test(self, feature: int, cell: Cell, holds: bool) -> str:
        """That a column's `matches(cell)` holds, or does not."""
        if isinstance(cell, float):
            return f"{self.name(feature)} {'<=' if holds else '>'} {self.number(feature, cell)}"
        return f"{self.name(feature)} is {'' if holds else 'not '}{'missing' if cell is None else repr(cell)}"
