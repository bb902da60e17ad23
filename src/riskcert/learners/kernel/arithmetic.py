"""The operations whose last bits could depend on the processor, in the two forms that archives were trained with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.learners.kernel import elementary
from riskcert.protocol.rules import Rules

_NEAR_TIE = 1e-6  # far above the rounding error of an eigendecomposition, far below what matters to a choice


@dataclass(frozen=True)
class Native:
    """NumPy's and BLAS's own arithmetic, which format 1 used. Its results are the same on one kind of processor."""

    portable = False

    def exp(self, x: np.ndarray) -> np.ndarray:
        return np.exp(x)

    def arcsinh(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh(x)

    def arctan2(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.arctan2(y, x)

    def power(self, x: np.ndarray, exponent: Any) -> np.ndarray:
        return x**exponent

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """A product of matrices, or of stacks of them. No matrix of a stack affects the result for another."""
        return left @ right

    def settled(self, values: Any) -> Any:
        """Numbers from a routine that is not portable, less the bits in which processors differ."""
        return values

    def least(self, errors: Sequence[float]) -> int:
        """Where the least is, among errors from a routine that is not portable."""
        return min(range(len(errors)), key=errors.__getitem__)


@dataclass(frozen=True)
class Portable(Native):
    """The same results under any BLAS and any instruction set."""

    portable = True

    def exp(self, x: np.ndarray) -> np.ndarray:
        return elementary.exp(x)

    def arcsinh(self, x: np.ndarray) -> np.ndarray:
        return elementary.arcsinh(x)

    def arctan2(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return elementary.arctan2(y, x)

    def power(self, x: np.ndarray, exponent: Any) -> np.ndarray:
        return elementary.power(x, exponent)

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        bits = (53 - left.shape[-1].bit_length()) // 2
        # A lone matrix may hold columns of any scale. Those of a stack are images, with one scale each.
        short_left = _shortened(left, bits, axis=-1 if left.ndim == 2 else (-2, -1))
        short_right = _shortened(right, bits, axis=-2 if right.ndim == 2 else (-2, -1))
        return (short_left @ short_right).astype(np.result_type(left, right), copy=False)

    def settled(self, values: Any) -> Any:
        return _shortened(np.asarray(values), 16, axis=None)

    def least(self, errors: Sequence[float]) -> int:
        enough = min(errors) * (1 + _NEAR_TIE)
        return next((index for index, error in enumerate(errors) if error <= enough), 0)


Arithmetic = Native
NATIVE, PORTABLE = Native(), Portable()


def arithmetic_of(rules: Rules) -> Arithmetic:
    return PORTABLE if rules.portable_arithmetic else NATIVE


def _shortened(values: np.ndarray, bits: int, axis: int | tuple[int, ...] | None) -> np.ndarray:
    """As float64, rounded to whole multiples of a power of two, of at most `bits` bits along the axis."""
    rounder = np.ldexp(np.float64(1.5), np.frexp(np.abs(values).max(axis=axis, keepdims=True))[1] + 52 - bits)
    short = values.astype(np.float64)
    short += rounder
    short -= rounder
    return short
