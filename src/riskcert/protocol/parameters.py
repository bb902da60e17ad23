"""Checks of constructor parameters, with messages that name the allowed values."""

import numbers
from collections.abc import Collection
from typing import Any

from riskcert.errors import RiskcertError


def check_whole(name: str, value: Any, least: int, *, optional: bool = False) -> None:
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        allowed = f"a whole number of at least {least}{', or None' if optional else ''}"
        raise RiskcertError(f"{name} must be {allowed}, not {value!r}.")


def check_between(name: str, value: Any, low: float, high: float, *, with_low: bool = True) -> None:
    """`value` must lie in [low, high), or in (low, high)."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= float(value) < high or (value == low and not with_low):
        allowed = f"{'at least' if with_low else 'above'} {low:g} and below {high:g}"
        raise RiskcertError(f"{name} must be a number {allowed}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(value is choice or (type(value) is type(choice) and value == choice) for choice in choices):
        raise RiskcertError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
