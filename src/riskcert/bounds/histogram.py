"""Checks on a list of losses, which come back as the values that occur and how often each does."""

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.domain import MAX_ROWS
from riskcert.bounds.wealth import Floats
from riskcert.errors import RiskcertError


def histogram(losses: ArrayLike, counts: ArrayLike | None, rows: int | None) -> tuple[Floats, Floats]:
    """The checked losses that occur, and how often each does. There must be `rows` of them, unless that is None."""
    values = checked_losses(losses)
    if counts is None:
        if rows not in (None, len(values)):
            raise RiskcertError(f"losses must hold one value for each of the {rows} unpicked rows, not {len(values)}.")
        distinct, repeats = np.unique(values, return_counts=True)
        return distinct, repeats.astype(np.float64)
    weights = checked_counts(counts, len(values), rows)
    return values[weights > 0], weights[weights > 0]


def checked_losses(losses: ArrayLike) -> Floats:
    values = vector("losses", losses)
    if len(values) and not 0 <= values.min() <= values.max() <= 1:
        raise RiskcertError("losses must all be between 0 and 1, with no NaN. Scale them by a range fixed in advance.")
    return values


def checked_counts(counts: ArrayLike, cells: int, rows: int | None) -> Floats:
    weights = vector("counts", counts)
    if len(weights) != cells:
        raise RiskcertError(f"counts must have one entry for each of the {cells} losses, not {len(weights)}.")
    whole = np.all((weights >= 0) & (weights <= MAX_ROWS) & (weights == np.floor(weights)))
    if not whole or rows not in (None, weights.sum()):
        total = "" if rows is None else f", that sum to the {rows} unpicked rows"
        raise RiskcertError(f"counts must be whole numbers, none negative{total}.")
    return weights


def vector(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise RiskcertError(f"{name} must be a flat list of numbers.") from error
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise RiskcertError(f"{name} must be a flat list of numbers.")
    return array.astype(np.float64, copy=False)
