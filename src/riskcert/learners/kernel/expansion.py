"""Weighted sums of radial kernels, with the same bits for a row in any batch.

BLAS adds in an order that depends on the shape of the batch, and a last bit can reorder two picks. So points, kernel
values and weights all lie on binary grids coarse enough that every sum of their products is exact in any order.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from riskcert.learners.kernel.arithmetic import PORTABLE, Arithmetic

SHAPES = ("rbf", "matern")
_VALUE_STEP = 2.0**-22  # the grid of kernel values
_WEIGHT_BITS = 30  # with the 22 above, within a float64's 53
_BLOCK_CELLS = 1 << 15  # kernel values handled at once, so that they stay in the processor's cache
_BLOCK_CENTRES = 256
_MOST_EXTENDED_COLUMNS = 128  # on wider points, extending saves little time and takes much memory
_LARGEST_EXACT_SQUARE = 2.0**19  # the terms of a distance then add up to less than 2^21, on a grid of 2^-32


def snap(points: np.ndarray) -> np.ndarray:
    """Points on a grid where inner products are exact. float32 points must have norms below 2."""
    if points.dtype == np.float32:
        return np.rint(points * 2.0**11) * 2.0**-11
    largest = math.floor(1024 / math.sqrt(points.shape[1]) * 2.0**16)
    return np.rint(np.clip(points * 2.0**16, -largest, largest)) * 2.0**-16


def snap_weights(weights: np.ndarray) -> np.ndarray:
    """Weights on a grid where their sums of products with kernel values are exact."""
    total = float(np.abs(weights).sum(axis=0).max(initial=0.0))
    step = 2.0 ** max(math.frexp(total)[1] - _WEIGHT_BITS, -900)
    return np.rint(weights / step) * step


@dataclass(frozen=True, eq=False)
class Points:
    """Snapped points, with their squared norms."""

    coordinates: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, coordinates: np.ndarray) -> Self:
        return cls(coordinates, np.einsum("ij,ij->i", coordinates, coordinates))

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        return type(self)(self.coordinates[which], self.squares[which])

    def __add__(self, other: Self) -> Self:
        if not len(self):
            return other
        return type(self)(np.vstack([self.coordinates, other.coordinates]), np.append(self.squares, other.squares))

    def squared_distances(self, other: Self, dtype: type | None = None) -> np.ndarray:
        if self._extends and other._extends:
            return self._extended @ other._dual
        distances = np.asarray(self.coordinates @ other.coordinates.T, dtype=dtype)
        distances *= -2
        # The norms are added to each other first, so that rounding is the same whichever side a point is on.
        distances += np.add(self.squares[:, None], other.squares, dtype=distances.dtype)
        return np.maximum(distances, 0, out=distances)

    @cached_property
    def pieces(self) -> list[tuple[slice, Self]]:
        """These points in a few equal parts, each with its place among them."""
        size = math.ceil(len(self) / math.ceil(len(self) / _BLOCK_CENTRES))
        return [(span := slice(start, start + size), self[span]) for start in range(0, len(self), size)]

    @cached_property
    def _extends(self) -> bool:
        """Whether one exact product, of (x, |x|², 1) with (-2y, 1, |y|²), gives the same distances."""
        narrow = self.coordinates.dtype == np.float64 and self.coordinates.shape[1] <= _MOST_EXTENDED_COLUMNS
        return narrow and self.squares.max(initial=0.0) < _LARGEST_EXACT_SQUARE

    @cached_property
    def _extended(self) -> np.ndarray:
        return np.column_stack([self.coordinates, self.squares, np.ones(len(self))])

    @cached_property
    def _dual(self) -> np.ndarray:
        return np.vstack([-2 * self.coordinates.T, np.ones(len(self)), self.squares])


@dataclass(frozen=True)
class Kernel:
    """exp(-γd²) for "rbf"; (1 + r) exp(-r) with r = √(2γ) d for "matern", whose functions may be rougher."""

    shape: str
    gamma: float
    arithmetic: Arithmetic = PORTABLE

    def of_distances(self, squared: np.ndarray) -> np.ndarray:
        # Beyond e^-60 lie subnormal numbers, which are slow and count for nothing.
        if self.shape == "rbf":
            exponent = squared * -self.gamma
            return self.arithmetic.exp(exponent.clip(-60, 0, out=exponent))
        radius = np.sqrt(squared * (2 * self.gamma)).clip(0, 60)
        values = self.arithmetic.exp(-radius)
        values *= radius + 1
        return values

    def gram(self, first: Points, second: Points) -> np.ndarray:
        """Kernel values in full precision, for solving."""
        return self.of_distances(first.squared_distances(second, np.float64))

    def values(self, first: Points, second: Points) -> np.ndarray:
        """Kernel values as float32 on their grid, for predicting."""
        values = self.of_distances(first.squared_distances(second).astype(np.float32, copy=False))
        values *= 1 / _VALUE_STEP
        np.rint(values, out=values)
        values *= _VALUE_STEP
        return values

    def blocks(self, first: Points, second: Points) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """`values` in pieces that stay in the processor's cache, each with its rows and columns."""
        if not len(second):
            return
        height = _BLOCK_CELLS // len(second.pieces[0][1])
        for start in range(0, len(first), height):
            rows = slice(start, start + height)
            some = first[rows]
            for columns, others in second.pieces:
                yield rows, columns, self.values(some, others)


@dataclass(frozen=True, eq=False)
class Expansion:
    """x ↦ Σ kernel(x, centre) · weight, with a column of snapped weights for each output."""

    kernel: Kernel
    centres: Points
    weights: np.ndarray

    def __call__(self, points: Points) -> np.ndarray:
        sums = np.zeros((len(points), self.weights.shape[1]))
        for rows, columns, values in self.kernel.blocks(points, self.centres):
            sums[rows] += values.astype(np.float64) @ self.weights[columns]
        return sums

    @property
    def nbytes(self) -> int:
        return self.centres.coordinates.nbytes + self.weights.nbytes


class ColumnCache:
    """The kernel columns of some fixed points, each computed once, for at most `capacity` centres."""

    def __init__(self, points: Points, kernel: Kernel, capacity: int) -> None:
        self.points, self.kernel, self.capacity = points, kernel, capacity
        self._centres = points.coordinates[:0]
        self._columns = np.empty((0, len(points)), dtype=np.float32)

    def evaluate(self, expansion: Expansion) -> np.ndarray:
        """The same numbers as `expansion(self.points)`."""
        count = min(len(expansion.centres), self.capacity)
        self._hold(expansion.centres[:count])
        sums = Expansion(self.kernel, expansion.centres[count:], expansion.weights[count:])(self.points)
        weights, rows = np.ascontiguousarray(expansion.weights[:count].T), max(64, _BLOCK_CELLS // max(1, count))
        for start in range(0, len(self.points), rows):
            sums[start : start + rows] += (weights @ self._columns[:count, start : start + rows].astype(np.float64)).T
        return sums

    def _hold(self, centres: Points) -> None:
        known = min(len(self._centres), len(centres))
        if not np.array_equal(self._centres[:known], centres.coordinates[:known]):
            known = 0
        if known == len(centres):
            return
        if len(centres) > len(self._columns):
            larger = np.empty((min(2 * len(centres), self.capacity), len(self.points)), dtype=np.float32)
            larger[:known] = self._columns[:known]
            self._columns = larger
        self._columns[known : len(centres)] = self.kernel.values(centres[known:], self.points)
        self._centres = centres.coordinates
