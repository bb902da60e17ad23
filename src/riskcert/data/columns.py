"""One plain form for the columns of pandas and polars frames, so that equal values compare and hash as equal."""

import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from riskcert.data.rows import is_pandas, is_polars
from riskcert.data.spill import SpilledRows

_EXACT_INTEGERS = 2**53


def column_names(X: Any) -> list[Any]:
    return [name.item() if isinstance(name, np.generic) else name for name in X.columns]


def name_key(name: object) -> str:
    """What is left of a column name without its letter case and stray spaces."""
    return " ".join(str(name).split()).casefold()


def plain_column(X: Any, position: int) -> np.ndarray:
    """A column as float64 (NaN where missing), or else as objects (None where missing).

    Booleans are 0 and 1; dates and times are days since 1970. Whole numbers that a float would round stay objects.
    """
    if isinstance(X, SpilledRows):
        return np.concatenate([plain_column(frame, 0) for frame in X.frames([position])])
    if is_polars(X):
        return _polars_values(X.to_series(position))
    return _pandas_values(X.iloc[:, position]) if is_pandas(X) else plain_values(X[:, position])


def _polars_values(series: Any) -> np.ndarray:
    polars, dtype = sys.modules["polars"], series.dtype
    if isinstance(dtype, polars.String) and series.null_count() < len(series):
        return series.to_numpy()  # plain already, so its cells need not be looked at
    if isinstance(dtype, polars.Float64) or (isinstance(dtype, polars.Int64) and not series.null_count()):
        return plain_values(series.to_numpy())
    if dtype.is_decimal() and dtype.scale == 0:  # how databases export long identifiers
        series = series.cast(polars.Int128)
    if series.dtype.is_integer() and max(series.max() or 0, -(series.min() or 0)) > _EXACT_INTEGERS:
        return plain_values(np.array(series.to_list(), dtype=object))  # to_numpy would round them, given a null
    return plain_values(series.cast(float).to_numpy() if dtype.is_numeric() else series.to_numpy())


def _pandas_values(series: Any) -> np.ndarray:
    if getattr(series.dtype, "tz", None) is not None:
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return plain_values(series.to_numpy())
    if series.dtype.name == "category":  # a conversion of the whole column would round long integers, given a null
        return plain_values(np.append(series.dtype.categories.to_numpy(object), [None])[series.array.codes])
    cells = np.array(series.array.astype(object, copy=False), dtype=object)
    cells[sys.modules["pandas"].isna(cells)] = None
    return plain_values(cells)


def plain_values(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    if values.dtype.kind in "biuf" and not may_round(values):
        return values.astype(np.float64)
    cells = values.astype(object)
    if (pandas := sys.modules.get("pandas")) is not None:  # its own missing value cannot even be compared
        cells[pandas.isna(cells)] = None
    cells[cells != cells] = None
    if all(cell is None or isinstance(cell, numbers.Real | np.bool_) for cell in cells):
        floats = np.array([np.nan if cell is None else cell for cell in cells], dtype=np.float64)
        large = np.abs(floats) >= _EXACT_INTEGERS
        if not any(isinstance(cell, numbers.Integral) and int(cell) != float(cell) for cell in cells[large]):
            return floats
        return np.array([None if cell is None else _exact_number(cell) for cell in cells], dtype=object)
    if set(map(type, cells)) <= {str, type(None)}:
        return cells
    return np.fromiter(map(plain_cell, cells), dtype=object, count=len(cells))


def may_round(values: np.ndarray) -> bool:
    """Whether these are integers of which some are past the range where float64 holds them all."""
    wide = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size > 0
    return wide and max(int(values.max()), -int(values.min())) > _EXACT_INTEGERS


def _exact_number(cell: Any) -> int | float:
    return int(cell) if isinstance(cell, numbers.Integral) or float(cell).is_integer() else float(cell)


def plain_cell(cell: Any) -> Any:
    """Cells that only name something, such as a date or an interval, become their text."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    return cell if cell is None or isinstance(cell, str | int | float | Collection) else str(cell)
