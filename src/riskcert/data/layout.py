"""The form of the features: container, shape, column names and kinds. It counts as part of the task."""

import contextlib
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from riskcert.data.columns import column_names, name_key, plain_cell, plain_column, plain_values
from riskcert.data.rows import RowSource, count_rows, is_pandas, is_polars, is_sparse
from riskcert.errors import RiskcertError, import_extra

# Rebuilding a column of any other type may change its values. For example, it rounds times to microseconds.
_SIMPLE_TYPES = re.compile(r"(?i:(u?int|float)[0-9]+|bool(ean)?|str(ing)?|categor(y|ical)|enum)|object")


@dataclass(frozen=True)
class Column:
    name: str | int
    kind: str  # "number" or "text"
    dtype: str
    levels: tuple[Any, ...] | None = None  # the declared order of an ordered categorical


@dataclass(frozen=True)
class Layout:
    container: str  # "array", "sparse", "pandas" or "polars"
    shape: tuple[int, ...]  # of one row
    dtype: str | None = None
    columns: tuple[Column, ...] = ()
    blank: tuple[int, ...] = ()  # the positions of columns that keep their place, but whose values no model sees

    @classmethod
    def of(cls, X: Any) -> Self:
        if isinstance(X, RowSource):
            return cls.of(X.take(np.arange(1)))
        if is_pandas(X) or is_polars(X):
            names = column_names(X)
            if len(set(names)) < len(names):
                raise RiskcertError("Two columns of X have the same name. Rename one of them.")
            columns = tuple(map(_describe_pandas if is_pandas(X) else _describe_polars, names, X.dtypes))
            return cls("pandas" if is_pandas(X) else "polars", (len(names),), columns=columns)
        return cls("sparse" if is_sparse(X) else "array", tuple(X.shape[1:]), X.dtype.name)

    def conform(self, X: Any, model: str = "the model") -> Any:
        """`X` in this layout. Columns are matched by name where both sides have names, else by position."""
        if isinstance(X, RowSource):
            same = Layout.of(X) == self
            return X if same else _ConformedSource(X, self)
        framed = is_pandas(X) or is_polars(X)
        if self.columns and framed:
            return self._frame(X, self.positions_by_name(column_names(X)))
        if framed and not self.shape and X.shape[1] == 1:
            return plain_column(X, 0)
        if self.shape == (1,) and X.shape[1:] == () and X.dtype.kind == "O":
            X = X[:, None]
        self._check_shape(tuple(X.shape[1:]), model)
        if self.columns:
            return self._frame(X.toarray() if is_sparse(X) else X, list(range(len(self.columns))))
        if framed:
            X = np.column_stack([plain_column(X, position) for position in range(X.shape[1])])
        if self.container == "sparse":
            from scipy.sparse import csr_matrix

            X = csr_matrix(X)
        if self.blank:
            X = X.copy()
            X[:, list(self.blank)] = 0
        return _cast(X, np.dtype(self.dtype)) if isinstance(X, np.ndarray) else X

    def keeps_plain_columns(self, X: Any) -> bool:
        """Whether `X` is a frame of which `conform` would change no `plain_column`, so that it need not be rebuilt."""
        return self._has_simple_types and (is_pandas(X) or is_polars(X)) and Layout.of(X) == self

    @cached_property
    def _has_simple_types(self) -> bool:
        return all(_SIMPLE_TYPES.fullmatch(column.dtype) for column in self.columns)

    def without(self, positions: Collection[int], *, keep_places: bool) -> Self:
        """The layout in which these columns are hidden. An array has only their places to tell its columns by."""
        if keep_places or not self.columns:
            return replace(self, blank=tuple(sorted(positions)))
        columns = tuple(column for at, column in enumerate(self.columns) if at not in positions)
        return replace(self, shape=(len(columns),), columns=columns)

    def _check_shape(self, shape: tuple[int, ...], model: str) -> None:
        if shape == self.shape:
            return
        if not shape:
            raise RiskcertError("X has one dimension. Reshape your data to one row for each example.")
        if len(shape) == len(self.shape) == 1:
            raise RiskcertError(
                f"X has {shape[0]} features, but {model} is expecting {self.shape[0]} features as input. "
                "Pass the columns that it was fitted on."
            )
        raise RiskcertError(f"Each row of X has shape {shape}, but {model} needs {self.shape}. Reshape or resize them.")

    def positions_by_name(self, names: list[Any]) -> list[int]:
        exact = {name: position for position, name in enumerate(names)}
        loose = {name_key(name): position for position, name in enumerate(names)}
        found = [exact.get(column.name, loose.get(name_key(column.name), -1)) for column in self.columns]
        missing = [repr(column.name) for column, position in zip(self.columns, found, strict=True) if position < 0]
        if missing:
            raise RiskcertError(
                f"The data has no column {', '.join(missing)}, which the model needs. Add or rename it."
            )
        return found

    def _frame(self, X: Any, positions: list[int]) -> Any:
        # Every frame goes through the form that an archive stores, so a loaded model sees just what the fitted one did.
        return self.frame_of([self._values(X, at, column) for at, column in zip(positions, self.columns, strict=True)])

    def _values(self, X: Any, position: int, column: Column) -> Any:
        if self.blank and self.columns.index(column) in self.blank:
            return np.full(len(X), 0.0 if column.kind == "number" else np.array((column.levels or [""])[0], object))
        if self.container == "polars" and is_polars(X) and str(X.to_series(position).dtype) == column.dtype == "String":
            return X.to_series(position)  # already in that form, and slow to convert
        return _column_values(X, position, column)

    def frame_of(self, values: list[np.ndarray]) -> Any:
        """A data frame in this layout from plain columns."""
        build = _pandas_column if self.container == "pandas" else _polars_column
        columns = {column.name: build(cells, column) for cells, column in zip(values, self.columns, strict=True)}
        return import_extra(self.container, "pandas").DataFrame(columns)

    @property
    def width(self) -> int:
        return math.prod(self.shape)


class _ConformedSource(RowSource):
    def __init__(self, source: RowSource, layout: Layout) -> None:
        self.source, self.layout, self.stays_on_disk = source, layout, source.stays_on_disk

    def __len__(self) -> int:
        return count_rows(self.source)

    def take(self, positions: np.ndarray) -> Any:
        return self.layout.conform(self.source.take(positions))


def _describe_polars(name: str, dtype: Any) -> Column:
    base = type(dtype).__name__
    numeric = base != "String" and (dtype.is_numeric() or dtype.is_temporal() or base == "Boolean")
    return Column(name, "number" if numeric else "text", base, tuple(dtype.categories) if base == "Enum" else None)


def _describe_pandas(name: Any, dtype: Any) -> Column:
    name, spelt = name if isinstance(name, int) else str(name), str(dtype)
    if spelt == "category":
        levels = tuple(map(plain_cell, dtype.categories.tolist())) if dtype.ordered else None
        return Column(name, "number" if dtype.categories.dtype.kind in "biuf" else "text", "category", levels)
    return Column(name, "number" if dtype.kind in "biufMm" else "text", spelt)


def _column_values(X: Any, position: int, column: Column) -> np.ndarray:
    values = plain_column(X, position)
    if column.kind == "number" and values.dtype.kind == "O":
        try:
            return plain_values(np.array([_number(cell) for cell in values], dtype=object))
        except (TypeError, ValueError) as error:
            raise RiskcertError(f"Column {column.name!r} must hold numbers ({error}). Correct that cell.") from None
    return values


def _number(cell: Any) -> int | float | None:
    whole = isinstance(cell, int) or (isinstance(cell, str) and re.fullmatch(r"-?[0-9]{1,38}", cell))
    return None if cell is None else int(cell) if whole else float(cell)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """To the fitted kind of float, whose printed digits read back as other float64s; to integers only if exact."""
    if values.dtype == dtype or values.dtype.kind not in "biuf" or dtype.kind not in "biuf":
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    if dtype.kind == "f" or np.array_equal(cast, values):
        return cast
    if dtype == np.uint8:  # learners scale bytes and other numbers differently, so one row would change its batch
        raise RiskcertError("The model was fitted on bytes. Give it whole numbers from 0 to 255, not scaled values.")
    return values


def _cells(values: np.ndarray) -> list[Any]:
    """Plain values as Python objects, with None where missing and whole numbers as integers."""
    if values.dtype.kind == "O":
        return list(values)
    return [None if math.isnan(cell) else int(cell) if cell.is_integer() else cell for cell in values.tolist()]


def _among_levels(cells: list[Any], column: Column) -> list[Any]:
    if column.levels is not None and (unknown := set(cells) - {None, *column.levels}):
        raise RiskcertError(
            f"Column {column.name!r} holds {unknown.pop()!r:.60}, which is not one of its ordered levels. "
            "Use those levels, or a missing value."
        )
    return cells


def _pandas_column(values: np.ndarray, column: Column) -> Any:
    pandas = import_extra("pandas", "pandas")
    if column.dtype == "category":
        cells = _among_levels(_cells(values), column)
        return pandas.Series(pandas.Categorical(cells, categories=column.levels, ordered=column.levels is not None))
    if column.kind == "text":
        series = pandas.Series([np.nan if cell is None else cell for cell in _cells(values)], dtype=object)
        return series.astype(column.dtype) if column.dtype in ("str", "string") else series
    if column.dtype.startswith("timedelta64"):
        return pandas.Series(pandas.to_timedelta(np.round(values * 86_400e6), unit="us"))
    if column.dtype.startswith("datetime64"):
        zone = getattr(pandas.api.types.pandas_dtype(column.dtype), "tz", None)
        times = pandas.Series(pandas.to_datetime(np.round(values * 86_400e6), unit="us", utc=zone is not None))
        return times.astype(column.dtype)
    series = pandas.Series(values)
    if values.dtype.kind == "O" and "int" in column.dtype.lower():  # whole numbers that a float would round
        for dtype in (column.dtype, "Int64"):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if (cast := series.astype(dtype)).dropna().tolist() == series.dropna().tolist():
                    return cast
    values = values.astype(np.float64)
    series = pandas.Series(values)
    with contextlib.suppress(TypeError, ValueError):
        cast = series.astype(column.dtype)
        if cast.dtype.kind == "f" or np.array_equal(
            cast.to_numpy(dtype=float, na_value=np.nan), values, equal_nan=True
        ):
            return cast
    return series


def _polars_column(values: np.ndarray, column: Column) -> Any:
    import polars

    if isinstance(values, polars.Series):
        return values
    if column.kind == "text":
        cells = _among_levels([cell if cell is None else str(cell) for cell in _cells(values)], column)
        series = polars.Series(cells, dtype=polars.String)
        if column.levels is not None:
            return series.cast(polars.Enum(column.levels))
        return series.cast(polars.Categorical) if column.dtype == "Categorical" else series
    if values.dtype.kind == "O" and "Float" not in column.dtype:  # whole numbers that a float would round
        for wide in (polars.UInt64 if column.dtype == "UInt64" else polars.Int64, polars.Int128):
            with contextlib.suppress(TypeError, OverflowError):
                return polars.Series(values.tolist(), dtype=wide)
    series = polars.Series(values.astype(np.float64, copy=False), nan_to_null=True)
    if column.dtype in ("Date", "Datetime"):
        times = (series * 86_400e6).round().cast(polars.Int64).cast(polars.Datetime("us"))
        return times.cast(polars.Date) if column.dtype == "Date" else times
    plain = (polars.Boolean, polars.Float32, polars.Int8, polars.Int16, polars.Int32, polars.Int64)
    for dtype in (*plain, polars.UInt8, polars.UInt16, polars.UInt32, polars.UInt64):
        if str(dtype) == column.dtype:
            cast = series.cast(dtype, strict=False)
            return cast if dtype == polars.Float32 or cast.cast(polars.Float64).equals(series) else series
    return series
