"""Spell a typed column as a CSV would, so that every format is then read by the same rules."""

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.wording import shown, typed


def as_text(column: pl.Series, table: RawTable) -> pl.Series:
    dtype = column.dtype
    if dtype == pl.String and "header_line" in table.dialect:  # cut from a grid, so already tidy
        return column
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise RiskcertError(
            f"Column {shown(column.name)} holds lists or bytes, not numbers or text. "
            f"Leave it out with --drop {typed(column.name)}, or save its items as columns."
        )
    if dtype.is_float():
        return spell_floats(column)
    if isinstance(dtype, pl.Duration):
        return spell_floats(pl.Series(column.name, column.dt.total_microseconds().to_numpy() / 86_400e6))
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype == pl.Time:
        column = column.dt.to_string("%H:%M:%S%.f")
    text = column.cast(pl.String)
    sizes = text.str.len_bytes()
    if (longest := sizes.arg_max()) is not None:
        limits.check_cell(sizes[longest], table.place(longest))
    text = text.str.strip_chars()
    return text.set((text == "").fill_null(False), None)


def spell_floats(column: pl.Series) -> pl.Series:
    """The shortest text that reads back as the same number, and 3 for 3.0."""
    return column.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
