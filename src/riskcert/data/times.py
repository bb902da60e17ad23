"""When each row was collected: numbers, or dates as microseconds since 1970, and the cut between early and late."""

import contextlib
import datetime
import numbers
import re
import warnings
from typing import Any

import numpy as np

from riskcert.data.columns import plain_values
from riskcert.data.inputs import as_array
from riskcert.errors import RiskcertError

LATEST_SHARE = 0.2
_REMEDY = "Use numbers, or dates with their year, such as 2026-07-01, Jul 2026, 2026-Q3 or 2026-W27."
_MONTHS = ("%b-%Y", "%B-%Y", "%Y-%b", "%Y-%B", "%m-%Y", "%Y-%m")


def as_times(given: Any, rows: int) -> tuple[np.ndarray, bool]:
    """Each row's time as a float, and whether these stand for dates."""
    values = as_array(given)
    if values.shape != (rows,):
        raise RiskcertError(f"time must have one value for each of the {rows:,} rows, but has shape {values.shape}.")
    values = values if values.dtype.kind == "M" else plain_values(values)
    dated = values.dtype.kind != "f" and not all(isinstance(cell, numbers.Real) for cell in values[:100])
    times = _microseconds(values, "The times") if dated else values.astype(np.float64)
    if len(missing := np.flatnonzero(~np.isfinite(times))):
        raise RiskcertError(f"Row {missing[0]} (counting from 0) has no time. Fill it in, or remove such rows.")
    return times, dated


def _microseconds(values: np.ndarray, what: str) -> np.ndarray:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # NumPy moves a time with an offset to UTC, and says so
            try:
                stamps = values.astype("datetime64[us]")
            except ValueError:
                starts = {cell: _first_day(cell) for cell in set(values.tolist())}
                stamps = np.array([starts[cell] for cell in values.tolist()], dtype=object).astype("datetime64[us]")
    except (ValueError, TypeError) as error:
        raise RiskcertError(f"{what} cannot be put in order ({error!s:.100}). {_REMEDY}") from None
    return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64))


def _first_day(cell: Any) -> Any:
    """The day on which a month, a quarter or an ISO week begins. Anything else is returned as it is."""
    text = re.sub(r"[ /.]+", "-", str(cell).strip().upper())
    if found := re.fullmatch(r"(\d{4})-?Q([1-4])|Q([1-4])-?(\d{4})", text):
        return datetime.date(int(found[1] or found[4]), 3 * int(found[2] or found[3]) - 2, 1)
    if found := re.fullmatch(r"(\d{4})-?W(\d\d?)", text):
        return datetime.date.fromisocalendar(int(found[1]), int(found[2]), 1)
    for pattern in _MONTHS:
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(text, pattern).date()
    return cell


def as_time(value: Any, *, dated: bool) -> float:
    """One time, as `since` gives it or a certificate records it."""
    if dated:
        if not isinstance(value, str | datetime.date | np.datetime64):
            raise RiskcertError(f"The times are dates, so since must be one too, such as '2026-07-01', not {value!r}.")
        return float(_microseconds(np.array([str(value)], dtype=object), "The time to certify from")[0])
    try:
        return float(value)
    except (TypeError, ValueError):
        raise RiskcertError(f"The times are numbers, so since must be one too, not {value!r:.60}.") from None


def stated(time: float, *, dated: bool) -> float | str:
    """A time as a certificate records it."""
    if dated:
        return str(np.datetime_as_string(np.datetime64(int(time), "us"), unit="auto"))
    return int(time) if float(time).is_integer() else float(time)


def default_cut(times: np.ndarray) -> float:
    """The latest time from which there are a fifth of the rows, unless that leaves no earlier row."""
    cut, later = np.quantile(times, 1 - LATEST_SHARE, method="higher"), times[times > times.min()]
    return float(max(cut, later.min()) if len(later) else cut)
