"""A scale for thresholds that needs no data, so that a prior can be uniform on it.

It has 2³² evenly spaced places between each two powers of two from 2⁻²⁰ to 2⁴⁴, for either sign. So the prior is close
to log-uniform, and places are integers that every machine computes alike.
"""

import numpy as np

_DROPPED_BITS = 52 - 32
_LEAST = int(np.float64(2.0**-20).view(np.int64)) >> _DROPPED_BITS
_PER_SIGN = 64 << 32
PLACES = 2 * _PER_SIGN


def place(values: np.ndarray) -> np.ndarray:
    """Each value's place, which never falls as the value grows. NaN lies past the last one."""
    size = np.clip((np.abs(values).view(np.int64) >> _DROPPED_BITS) - _LEAST, 0, _PER_SIGN - 1)
    return np.where(np.isnan(values), PLACES, np.where(values < 0, _PER_SIGN - 1 - size, _PER_SIGN + size))


def value(at: int) -> float:
    """A value at this place."""
    size = at - _PER_SIGN if at >= _PER_SIGN else _PER_SIGN - 1 - at
    magnitude = float(np.int64((size + _LEAST) << _DROPPED_BITS).view(np.float64)) if size else 0.0
    return magnitude if at >= _PER_SIGN else -magnitude


def chance(places: np.ndarray, low: int, high: int) -> np.ndarray:
    """The probability that a threshold drawn evenly from low to high, both included, is at or above each place."""
    return np.clip((high + 1 - places) / (high + 1 - low), 0.0, 1.0)
