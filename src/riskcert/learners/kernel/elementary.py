"""Elementary functions with the same bits on every processor.

NumPy's own differ in the last bit between instruction sets. These use only +, -, ×, ÷ and √, which IEEE 754 defines
exactly. They keep their argument's type, float32 or float64, and are accurate to a few units in its last place.
"""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

_LN_2 = 0.6931471805599453
_BLOCK_BYTES = 1 << 17  # the many passes over a block stay in the processor's cache
_EXP2_SERIES = tuple(accumulate(range(1, 13), lambda term, order: term * _LN_2 / order, initial=1.0))
_ATANH_SERIES = tuple(1 / (2 * order + 1) for order in range(20))


def _blockwise(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    @functools.wraps(function)
    def apply(values: np.ndarray) -> np.ndarray:
        flat, size = values.reshape(-1), _BLOCK_BYTES // values.itemsize
        if len(flat) <= size:
            return function(flat).reshape(values.shape)
        result = np.empty_like(flat)
        for start in range(0, len(flat), size):
            result[start : start + size] = function(flat[start : start + size])
        return result.reshape(values.shape)

    return apply


def _series(x: np.ndarray, coefficients: Sequence[float], *, single: int, double: int) -> np.ndarray:
    """A power series, cut at the number of terms that suits the precision of x."""
    first, *middle, last = coefficients[: single if x.itemsize == 4 else double]
    total = x * last
    for coefficient in reversed(middle):
        total += coefficient
        total *= x
    total += first
    return total


def _bits(values: np.ndarray) -> tuple[Any, int]:
    """The same memory as integers, and where the exponent begins."""
    return (values.view(np.int32), 23) if values.itemsize == 4 else (values.view(np.int64), 52)


@_blockwise
def exp(x: np.ndarray) -> np.ndarray:
    """eˣ, for x between -80 and 80; in float64, between -700 and 700."""
    fraction = x * (1 / _LN_2)
    rounder = 1.5 * (1 << _bits(x)[1])
    whole = fraction + rounder  # its lowest bits hold the nearest integer
    fraction -= whole - rounder
    result = _series(fraction, _EXP2_SERIES, single=7, double=13)
    (exponent, place), bits = _bits(whole), _bits(result)[0]
    exponent <<= place
    bits += exponent
    return result


@_blockwise
def log(x: np.ndarray) -> np.ndarray:
    """ln x, for positive x that is not subnormal."""
    (bits, place), lowest = _bits(x), _bits(np.array([math.sqrt(0.5)], x.dtype))[0]
    exponent = (bits - lowest) >> place
    mantissa = (bits - (exponent << place)).view(x.dtype)  # between √½ and √2
    ratio = (mantissa - 1) / (mantissa + 1)
    result = _series(ratio * ratio, _ATANH_SERIES, single=5, double=10)
    result *= 2 * ratio
    result += exponent.astype(x.dtype) * _LN_2
    return result


@_blockwise
def arcsinh(x: np.ndarray) -> np.ndarray:
    """Near zero its error is small absolutely, not relatively. x² must be finite."""
    return np.copysign(log(np.abs(x) + np.sqrt(x * x + 1)), x)


def power(x: np.ndarray, exponent: Any) -> np.ndarray:
    """For x ≥ 0 and exponents from 0 to 1. Zero counts as 1e-30."""
    return exp(log(np.maximum(x, 1e-30)) * exponent)


def arctan2(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The angle of (x, y), from -π to π."""
    across, up = np.abs(x), np.abs(y)
    slope = np.minimum(across, up) / np.maximum(np.maximum(across, up), 1e-30)
    half = slope / (1 + np.sqrt(1 + slope * slope))  # the tangent of half the angle
    angle = 2 * half * _series(-half * half, _ATANH_SERIES, single=8, double=20)
    # Reflections, without branches: |π/2 - a| where the line is steep, then |π - a| where it points left.
    angle = np.abs((up > across) * x.dtype.type(math.pi / 2) - angle)
    return np.copysign(np.abs((x < 0) * x.dtype.type(math.pi) - angle), y)
