"""One plain form for the columns of pandas and polars frames, so that equal values compare and hash as equal."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from riskcert.data.rows import is_pandas, is_polars


def column_names(X: Any) -> list[Any]:
    return [name.item() if isinstance(name, np.generic) else name for name in X.columns]


def name_key(name: object) -> str:
    """What is left of a column name without its letter case and stray spaces."""
    return " ".join(str(name).split()).casefold()


def plain_column(X: Any, position: int) -> np.ndarray:
    """A column as numbers (NaN where missing), or else as objects (None where missing).

    Booleans are 0 and 1; dates and times are days since 1970.
    """
    if is_polars(X):
        series = X.to_series(position)
        return plain_values(series.cast(float).to_numpy() if series.dtype.is_decimal() else series.to_numpy())
    if not is_pandas(X):
        return plain_values(X[:, position])
    series = X.iloc[:, position]
    if getattr(series.dtype, "tz", None) is not None:
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return plain_values(series.to_numpy())
    return plain_values(series.astype(object).where(series.notna(), None).to_numpy())


def plain_values(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    if values.dtype.kind in "biuf":
        return values.astype(np.float64)
    cells = values.astype(object)
    cells[cells != cells] = None
    if all(cell is None or isinstance(cell, numbers.Real | np.bool_) for cell in cells):
        return np.array([np.nan if cell is None else cell for cell in cells], dtype=np.float64)
    if set(map(type, cells)) <= {str, type(None)}:
        return cells
    return np.fromiter(map(plain_cell, cells), dtype=object, count=len(cells))


def plain_cell(cell: Any) -> Any:
    """Cells that only name something, such as a date or an interval, become their text."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    return cell if cell is None or isinstance(cell, str | int | float | Collection) else str(cell)
