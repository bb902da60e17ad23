"""Losses summed in integers, so that the result is the same however the rows are cut up or ordered."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

_ONE = 1 << 60  # losses are summed as multiples of 2⁻⁶⁰, rounded up
# A histogram bin is a float with 8 bits after the point, from 2⁻³⁰ to 1; rounding up to one adds 0.14% on average.
_DROPPED_BITS = 52 - 8
_LOWEST = int(np.float64(2.0**-30).view(np.int64)) >> _DROPPED_BITS
_HIGHEST = int(np.float64(1.0).view(np.int64)) >> _DROPPED_BITS
_BIN_TOPS = np.concatenate([[0.0], (np.arange(_LOWEST, _HIGHEST + 1) << _DROPPED_BITS).view(np.float64)])
# A difference of two losses lies around 1/2, so its bins are the same ones, on both sides of that.
_CENTRED_TOPS = (1 + np.concatenate([-_BIN_TOPS[:0:-1], _BIN_TOPS])) / 2


def rounded_up(exact: Fraction) -> float:
    return float(exact) if Fraction(float(exact)) >= exact else math.nextafter(float(exact), math.inf)


@dataclass(frozen=True, eq=False)
class Tally:
    """The losses of some unpicked units. `histogram` is kept for losses in [0, 1] that are not just 0 or 1."""

    units: int = 0
    total: int = 0
    histogram: np.ndarray | None = None
    picked: int = 0  # the picked units that would have counted too
    clipped: int = 0  # units with a loss that was cut off at its range
    confusion: np.ndarray | None = None  # rows by label and by prediction

    @classmethod
    def of_errors(cls, errors: int, units: int) -> Self:
        return cls(int(units), int(errors) * _ONE)

    @classmethod
    def of_losses(cls, losses: np.ndarray, *, bounded: bool) -> Self:
        high, low = np.divmod(np.ceil(losses * _ONE), 2.0**30)
        if not bounded:
            return cls(len(losses), (sum(map(int, high)) << 30) + int(low.astype(np.int64).sum()))
        total = (int(high.astype(np.int64).sum()) << 30) + int(low.astype(np.int64).sum())
        tops = (np.ascontiguousarray(losses).view(np.int64) + ((1 << _DROPPED_BITS) - 1)) >> _DROPPED_BITS
        bins = np.where(losses > 0, np.maximum(tops, _LOWEST) - _LOWEST + 1, 0)
        return cls(len(losses), total, np.bincount(bins, minlength=len(_BIN_TOPS)))

    @classmethod
    def of_differences(cls, losses: np.ndarray) -> Self:
        histogram = np.bincount(np.searchsorted(_CENTRED_TOPS, losses), minlength=len(_CENTRED_TOPS))
        return replace(cls.of_losses(losses, bounded=True), histogram=histogram)

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(
            *(mine if theirs is None else theirs if mine is None else mine + theirs for mine, theirs in pairs)
        )

    @property
    def errors(self) -> int:
        """The count of ones, for a loss that is 0 or 1."""
        return self.total // _ONE

    @property
    def mean(self) -> float:
        """The mean loss, rounded up; 0 when there are no units."""
        return rounded_up(Fraction(self.total, self.units * _ONE)) if self.units else 0.0

    def distribution(self) -> tuple[list[float], list[int]]:
        """The distinct losses, rounded up to their bins, and how many units have each."""
        if self.histogram is None:
            pairs = [(0.0, self.units - self.errors), (1.0, self.errors)]
            return [loss for loss, count in pairs if count], [count for _, count in pairs if count]
        used = np.flatnonzero(self.histogram)
        tops = _BIN_TOPS if len(self.histogram) == len(_BIN_TOPS) else _CENTRED_TOPS
        return tops[used].tolist(), self.histogram[used].tolist()
