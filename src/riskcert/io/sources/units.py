"""Keep a column on one scale: its unit against the training file's, and percentages against fractions."""

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.native import spell_floats
from riskcert.io.sources.numbers import same_unit
from riskcert.io.sources.wording import shown

_REMEDY = "Give --percent fractions if 0.05 means 5%, or --percent points if 5 does."


def on_one_scale(
    cells: pl.Series, values: pl.Series, bare: pl.Series, unit: str, trained: str | None, percent: str | None
) -> pl.Series:
    """`values`, read from `cells`, on the scale of the training file.

    `unit` is that of the cells which are not `bare`. `trained` is the training file's: "" for none, and None if this
    is the training file. `percent` is the user's word on what a plain number means.
    """
    if trained and unit and not same_unit(trained, unit):
        example = cells.filter(~bare).drop_nulls()[0]
        raise RiskcertError(
            f"Column {shown(cells.name)} has {shown(example)}, and the unit differs from training, which was "
            f"{shown(trained)}. Convert the column to {shown(trained)}."
        )
    if "%" not in (unit, trained) or percent == "points":
        return values
    if trained == "":
        if percent is None:
            example = cells.filter(~bare).drop_nulls()[0]
            raise RiskcertError(
                f"Column {shown(cells.name)} held plain numbers, and here it has {shown(example)}. {_REMEDY}"
            )
        return values.zip_with(bare, _shifted(values, -2))
    if percent == "fractions":
        return _shifted(values, 2).zip_with(bare, values)
    if _may_be_fractions(values.filter(bare), values.filter(~bare)):
        example = cells.filter(bare & (values != 0))[0]
        beside = "among percentages" if unit else "where the training file had percentages"
        raise RiskcertError(f"Column {shown(cells.name)} has {shown(example)} {beside}. {_REMEDY}")
    return values


def _may_be_fractions(plain: pl.Series, percentages: pl.Series) -> bool:
    """Whether the plain numbers are small, or would resemble the percentages more if a hundred times as large."""
    plain_size, percent_size = (_typical_size(values) for values in (plain, percentages))
    return plain_size is not None and plain_size <= max(1.0, (percent_size or 0.0) / 10)


def _typical_size(values: pl.Series) -> float | None:
    sizes = np.abs(values.drop_nulls().to_numpy())
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else None


def _shifted(values: pl.Series, places: int) -> pl.Series:
    """Times a power of ten, done on the digits: 0.07 * 100 is not 7."""
    parts = spell_floats(values).str.split_exact("e", 1).struct.unnest()
    power = parts[:, 1].cast(pl.Int64).fill_null(0) + places
    return (parts[:, 0] + "e" + power.cast(pl.String)).cast(pl.Float64).alias(values.name)
