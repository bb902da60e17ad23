"""Checks that an argument lies in a bound's domain. Each returns it as a plain Python number."""

import math
from numbers import Integral, Real
from typing import Any

from riskcert.errors import RiskcertError

# Far below 2**53, so that counts and their sums are exact as floats.
MAX_ROWS = 10**12


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise RiskcertError(f"{name} must be a number, not {value!r}.")
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    if not math.isfinite(result):
        raise RiskcertError(f"{name} must be a finite number, not {result}.")
    if not low <= result <= high:
        wanted = f"at least {low:.15g}" if high == math.inf else f"between {low:.15g} and {high:.15g}"
        if low == -math.inf:
            wanted = f"at most {high:.15g}"
        raise RiskcertError(f"{name} must be {wanted}, not {value}.")
    return result


def positive(name: str, value: Any) -> float:
    """A finite number above 0."""
    result = number(name, value)
    if result <= 0:
        raise RiskcertError(f"{name} must be above 0, not {value}.")
    return result


def count(name: str, value: Any, low: int = 0, high: int = MAX_ROWS) -> int:
    """A whole number in [low, high]. A float such as 1e9 counts as one."""
    if not number(name, value).is_integer():
        raise RiskcertError(f"{name} must be a whole number, not {value}.")
    result = int(value) if isinstance(value, Integral) else int(float(value))
    if not low <= result <= high:
        raise RiskcertError(f"{name} must be between {low} and {high}, not {value}.")
    return result


def probability(name: str, value: Any) -> float:
    """A failure probability, in (0, 1]."""
    result = number(name, value)
    if not 0 < result <= 1:
        raise RiskcertError(f"{name} must be above 0 and at most 1, not {value}. For 99% confidence, give 0.01.")
    return result


def sizes(n: Any, k: Any) -> tuple[int, int]:
    """The numbers of certified rows and of picked rows."""
    n = count("n", n, 1)
    return n, count("k", k, 0, n)
