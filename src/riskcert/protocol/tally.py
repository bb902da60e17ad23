"""Losses summed in integers, so that a bound is the same however the rows are cut into chunks or ordered."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np

_ONE = 1 << 60  # losses are summed as multiples of 2⁻⁶⁰, rounded up

# A histogram rounds each number to a float with few binary digits. The leading bits of such a float, read as an
# integer, are its key. Keys keep the order of the numbers, so rounding a key up rounds its number up.
_FINEST_DIGITS = 12
_SHIFT = 52 - _FINEST_DIGITS
_LEAST_KEY = int(np.float64(2.0**-30).view(np.int64)) >> _SHIFT
_BETTING_DIGITS = 8  # rounding up to these adds 0.14% to a loss on average
_MOST_KEPT, _MOST_STATED = 16_384, 2_048  # cells while adding up, and cells in a claim


def rounded_up(exact: Fraction) -> float:
    return float(exact) if Fraction(float(exact)) >= exact else math.nextafter(float(exact), math.inf)


@dataclass(frozen=True, eq=False)
class Histogram:
    """How many units have each pair of a loss and a weight.

    Every bound rises with each loss, so losses are rounded up. A weight has no safe direction: a heavier unit lowers
    the bound if its loss is small, and raises it if its loss is large. So a weight is kept as an interval.
    """

    cells: np.ndarray  # loss key × 2³² + weight key × 2 + (1 if the weight lies above its key)
    counts: np.ndarray
    centred: bool  # the keys are of 2 × loss - 1, which is finest around a difference of zero
    digits: int = _FINEST_DIGITS

    @classmethod
    def of(cls, losses: np.ndarray, weights: np.ndarray | None, *, centred: bool) -> "Histogram":
        signed = 2 * losses - 1 if centred else losses
        down, above = _keys(np.abs(signed))
        keys = np.where(signed > 0, np.maximum(down + above, _LEAST_KEY), -down * (down >= _LEAST_KEY)) << 32
        if weights is not None:
            down, above = _keys(weights)
            keys += 2 * down + above
        cells, counts = np.unique(keys, return_counts=True)
        return cls(cells, counts, centred).within(_MOST_KEPT)

    def __add__(self, other: "Histogram") -> "Histogram":
        cells, counts = np.concatenate([self.cells, other.cells]), np.concatenate([self.counts, other.counts])
        return Histogram(cells, counts, self.centred).at(min(self.digits, other.digits)).within(_MOST_KEPT)

    def at(self, digits: int) -> "Histogram":
        """With fewer digits. Rounding in two steps gives the same as in one, so the chunks make no difference."""
        step = 1 << (_FINEST_DIGITS - digits)
        losses, weights, above = self._fields()
        rounded = (-(-losses // step) * step << 32) + weights // step * step * 2 + (above | (weights % step > 0))
        cells, where = np.unique(rounded, return_inverse=True)
        return Histogram(cells, np.bincount(where, self.counts).astype(np.int64), self.centred, digits)

    def within(self, most_cells: float, least_digits: int = 0) -> "Histogram":
        coarser = self
        while len(coarser.cells) > most_cells and coarser.digits > least_digits:
            coarser = coarser.at(coarser.digits - 1)
        return coarser

    def _fields(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.cells >> 32, (self.cells & 0xFFFFFFFF) >> 1, self.cells & 1

    def losses(self) -> list[float]:
        keys = self._fields()[0]
        signed = np.sign(keys) * (np.abs(keys) << _SHIFT).view(np.float64)
        return list(((1 + signed) / 2 if self.centred else signed).tolist())

    def weights(self, most: float) -> list[list[float]]:
        """The least and the greatest weight that each cell's units can have."""
        _, keys, above = self._fields()
        ends = np.column_stack([keys, keys + (above << (_FINEST_DIGITS - self.digits))])
        return list(np.minimum((ends << _SHIFT).view(np.float64), most).tolist())


def _keys(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The key of each number rounded down, and whether that lost anything."""
    bits = np.ascontiguousarray(numbers, dtype=np.float64).view(np.int64)
    return bits >> _SHIFT, (bits & ((1 << _SHIFT) - 1)) > 0


@dataclass(frozen=True, eq=False)
class Tally:
    """The losses of the unpicked units that count for one metric. Tallies of chunks add up to that of the table."""

    units: int = 0
    total: int = 0
    histogram: Histogram | None = None  # None where every loss is 0 or 1, or where losses have no range
    picked: int = 0  # the picked units that would have counted too
    drawn: int = 0  # in a stratum: all of its units, whether or not they count
    parts: tuple["Tally", ...] = ()  # one for each stratum, or for each part of the metric
    figures: Mapping[str, Any] = field(default_factory=dict)  # sums for the reader; no bound uses them

    @classmethod
    def of_errors(cls, errors: int, units: int) -> Self:
        return cls(int(units), int(errors) * _ONE)

    @classmethod
    def of_losses(
        cls, losses: np.ndarray, weights: np.ndarray | None = None, *, bounded: bool = True, centred: bool = False
    ) -> Self:
        high, low = np.divmod(np.ceil(losses * float(_ONE)), 2.0**30)
        if not bounded:
            return cls(len(losses), (sum(map(int, high)) << 30) + int(low.astype(np.int64).sum()))
        total = (int(high.astype(np.int64).sum()) << 30) + int(low.astype(np.int64).sum())
        return cls(len(losses), total, Histogram.of(losses, weights, centred=centred))

    def __add__(self, other: "Tally") -> "Tally":
        histograms = [one for one in (self.histogram, other.histogram) if one is not None]
        parts = self.parts or other.parts
        if self.parts and other.parts:
            parts = tuple(mine + theirs for mine, theirs in zip(self.parts, other.parts, strict=True))
        return Tally(
            self.units + other.units,
            self.total + other.total,
            sum(histograms[1:], histograms[0]) if histograms else None,
            self.picked + other.picked,
            self.drawn + other.drawn,
            parts,
            {
                name: self.figures.get(name, 0) + other.figures.get(name, 0)
                for name in {**self.figures, **other.figures}
            },
        )

    @property
    def errors(self) -> int:
        """The count of ones, for a loss that is 0 or 1."""
        return self.total // _ONE

    @property
    def mean(self) -> float:
        """The unweighted mean loss, rounded up; 0 when there are no units."""
        return rounded_up(Fraction(self.total, self.units * _ONE)) if self.units else 0.0

    def distribution(self) -> tuple[list[float], list[int]]:
        """The distinct losses and how many units have each, for the betting bounds."""
        if self.histogram is None:
            pairs = [(0.0, self.units - self.errors), (1.0, self.errors)]
            return [loss for loss, count in pairs if count], [count for _, count in pairs if count]
        coarse = self.histogram.at(_BETTING_DIGITS)
        return coarse.losses(), coarse.counts.tolist()

    def arguments(self, max_weight: float | None = None) -> dict[str, Any]:
        """The units, as `bounds.gaffke` takes them. They are finer than `distribution`, since its margin is narrower.

        A certificate lists them. So losses that hardly repeat, and would each tell of one row, are rounded more.
        """
        if self.histogram is None:
            return dict(zip(("losses", "counts"), self.distribution(), strict=True))
        stated = self.histogram.within(self.units / 4, least_digits=9).within(_MOST_STATED)
        weights = {} if max_weight is None else {"row_weights": stated.weights(max_weight), "max_weight": max_weight}
        return {"losses": stated.losses(), "counts": stated.counts.tolist(), **weights}
