"""Dates and times as days since 1970. A time with an offset is moved to UTC, and a time alone is part of a day."""

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.rules import CURRENT, ReadingRules

SPREADSHEET_EPOCH = 25_569  # 1 January 1970 as a spreadsheet's serial number
ORDERS = ("day-first", "month-first", "year-first")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = "(?:" + "|".join(_MONTHS) + ")[a-z]{0,6}"
_TIME = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone_sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
_STAMP = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:(?P<a>[0-9]{{1,4}}|{_NAME})(?P<mark>[-/.]|\.? )"
    rf"(?P<b>[0-9]{{1,2}}|{_NAME})(?:[-/.]|[.,]? )(?P<c>[0-9]{{4}}|[0-9]{{1,2}})(?:$|t|,? +))?(?:{_TIME})?$"
)
_DURATION = (
    r"^(?P<sign>-)?(?P<hour>[0-9]{1,6}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,9}))?)?$"
)
_MICROSECONDS_A_DAY = 86_400_000_000


def read_dates(cells: pl.Series, date_format: str | None, rules: ReadingRules = CURRENT) -> dict[str, pl.Series]:
    """The column under each order of day, month and year that reads the most cells. Other cells are null.

    More than one entry means that the column is ambiguous; none, that it holds no dates.
    """
    if date_format and "%" in date_format:
        try:
            stamps = cells.str.to_datetime(date_format, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            raise RiskcertError(f"--date-format {date_format!r} is not a pattern such as %d/%m/%Y.") from error
        if 2 * stamps.count() > cells.count():
            return {date_format: days_of(stamps.dt.epoch("us"))}
    parts = cells.str.to_lowercase().str.extract_groups(_STAMP).struct.unnest()
    if not parts["a"].count():
        times = parts.select(_time_of_day().alias("time"))["time"].set(parts["hour"].is_null(), None)
        if rules.durations and times.count() < cells.count():
            times = times.fill_null(cells.str.extract_groups(_DURATION).struct.unnest().select(_duration()).to_series())
        return {"time": days_of(times)} if times.count() else {}
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    long_year, month_named = a.str.contains("^[0-9]{4}$"), b.str.contains("^[a-z]")
    dotted = pl.col("mark") == "."  # no country writes the month first with points, and 1.2.10 is a version
    padded = (a.str.len_bytes() == 2) & (b.str.len_bytes() == 2)
    layouts = {
        "day-first": (c, b, a, ~long_year & (~dotted | padded | (c.str.len_bytes() == 4))),
        "month-first": (c, a, b, ~long_year & ~month_named & (~dotted | (date_format == "month-first"))),
        "year-first": (a, b, c, (pl.col("mark") == "-") & padded | (date_format == "year-first")),
    }
    iso = _midnight(parts, a, b, c, long_year)
    readings = {"year-first": iso}
    if iso.count() < parts["a"].count():
        readings = {order: iso.fill_null(_midnight(parts, *layout)) for order, layout in layouts.items()}
    time = parts.select(_time_of_day()).to_series()
    most = max(midnight.count() for midnight in readings.values())
    best: dict[str, pl.Series] = {}
    for order in sorted(readings, key=lambda order: order != date_format):
        days = days_of(readings[order] + time)
        if most and readings[order].count() == most and not any(days.equals(other) for other in best.values()):
            best[order] = days
    return best


def _midnight(parts: pl.DataFrame, year: pl.Expr, month: pl.Expr, day: pl.Expr, allowed: pl.Expr) -> pl.Series:
    """Microseconds from 1970 to the start of each day."""
    century = pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < "69").then(pl.lit("20"))
    month_number = month.str.head(3).replace(_MONTHS, [str(number) for number in range(1, 13)])
    text = pl.concat_str(century.otherwise(pl.lit("19")) + year, month_number, day, separator="-")
    valid = allowed & year.str.contains("^([0-9]{2}){1,2}$")
    date = pl.when(valid).then(text).str.to_date("%Y-%m-%d", strict=False)
    return parts.select(date.cast(pl.Int64) * _MICROSECONDS_A_DAY).to_series()


def _time_of_day() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    afternoon = (pl.col("half") == "pm").cast(pl.Int64)
    hour = pl.when(pl.col("half").is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * afternoon)
    offset = (60 * number("zone_hour") + number("zone_minute")) * pl.when(zone_sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - offset) + number("second")
    return 1_000_000 * seconds + _microseconds()


def _duration() -> pl.Expr:
    """Such as 130:15 or -1:30:00, which is no time of day."""
    hour, minute, second = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "second"))
    size = 1_000_000 * (60 * (60 * hour + minute) + second.fill_null(0)) + _microseconds()
    return pl.when(sign="-").then(-size).otherwise(size)


def _microseconds() -> pl.Expr:
    return pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)


def days_of(microseconds: pl.Series) -> pl.Series:
    # numpy divides exactly, where polars may multiply by a reciprocal.
    return pl.Series(np.divide(microseconds.cast(pl.Float64).to_numpy(), _MICROSECONDS_A_DAY), nan_to_null=True)
