"""How an exact bound becomes a float that is never below it.

A bound is written once, in ball arithmetic, as a `Formula` or a `Crossing`. A ball is an interval that is sure to hold
the true value, and a comparison of balls is true only if it is true of all their points. `round_up` returns only floats
that pass `is_at_most`, and `proves` runs that same test on a value from elsewhere.
"""

import functools
import inspect
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, ParamSpec, Protocol

from flint import arb, ctx

from riskcert.bounds.domain import number
from riskcert.bounds.search import TOLERANCE, first_positive
from riskcert.errors import RiskcertError

PRECISION_BITS = 128
# The largest relative error of one IEEE 754 addition, subtraction, multiplication or division.
ROUNDOFF = 2.0**-53

_precision_lock = threading.RLock()


@contextmanager
def working_precision() -> Iterator[None]:
    """Set flint's precision, which all threads share, and put it back afterwards."""
    with _precision_lock:
        before, ctx.prec = ctx.prec, PRECISION_BITS
        try:
            yield
        finally:
            ctx.prec = before


def float_above(ball: arb) -> float:
    """A float at or above every point of the ball. `float(ball.upper())` alone can round down."""
    value = float(ball.upper()) if ball.is_finite() else math.inf
    while value < math.inf and not ball <= value:
        value = math.nextafter(value, math.inf)
    return value


@dataclass(frozen=True)
class Formula:
    """The smaller of a closed form and a ceiling."""

    value: arb
    ceiling: float = 1.0

    def is_at_most(self, value: float) -> bool:
        return value >= self.ceiling or bool(self.value <= value)

    def round_up(self) -> float:
        return min(float_above(self.value), self.ceiling)


@dataclass(frozen=True)
class Crossing:
    """The point of [floor, 1] past which `excess` is positive, or 1 if there is none.

    `excess` must not be positive between `floor` and that point. The other fields only steer the search: a poor one
    costs time or tightness, never validity. `estimate` is a cheap stand-in for `excess`, `step` is about how far off
    `guess` may be, and `slack` is how far off the estimate's crossing may be.
    """

    excess: Callable[[float], arb]
    floor: float
    guess: float
    estimate: Callable[[float], float] | None = None
    step: float = math.inf
    slack: float = 0.0

    def is_at_most(self, value: float) -> bool:
        # Rounding is monotone, so a float above a rounded floor is above the exact floor too.
        return value >= 1 or (value > self.floor and bool(self.excess(value) > 0))

    def round_up(self) -> float:
        steer = self.estimate or (lambda value: float(self.excess(value).lower()))
        found = first_positive(steer, self.floor, self.guess, self.step)
        # The margin lets a machine that sums in another order prove the same value.
        margin = max(4 * TOLERANCE * found, math.ulp(found), self.slack)
        while not self.is_at_most(found + margin):
            margin *= 4
        return min(found + margin, 1.0)


class Exact(Protocol):
    """An exact bound, such as a `Formula` or a `Crossing`."""

    def is_at_most(self, value: float) -> bool: ...

    def round_up(self) -> float: ...


VACUOUS = Formula(arb(1))

_P = ParamSpec("_P")
_definitions: dict[str, Callable[..., Exact]] = {}
_rounded: dict[str, Callable[..., float]] = {}
BOUNDS: Mapping[str, Callable[..., float]] = _rounded


def bound(definition: Callable[_P, Exact]) -> Callable[_P, float]:
    """Turn an exact definition into a function that returns it rounded up, and list it for `BOUNDS` and `proves`."""

    @functools.wraps(definition)
    def rounded(*args: _P.args, **kwargs: _P.kwargs) -> float:
        with working_precision():
            return definition(*args, **kwargs).round_up()

    rounded.__dict__["__signature__"] = inspect.signature(definition).replace(return_annotation=float)
    _definitions[definition.__name__] = definition
    _rounded[definition.__name__] = rounded
    return rounded


def proves(method: str, value: float, arguments: Mapping[str, Any]) -> bool:
    """Whether ball arithmetic proves that `value` is at or above the exact bound `method` at these arguments.

    False means "not proved": the value is too low, or too close to the exact bound to tell. It takes one evaluation and
    no search, so it is also the quick way to test many candidates against a limit.

    Parameters
    ----------
    method : str
        A name in `BOUNDS`.
    value : float
        The limit that is claimed.
    arguments : mapping of str to object
        The bound's keyword arguments.

    Returns
    -------
    bool
        Whether it is proved.

    Raises
    ------
    RiskcertError
        If there is no such bound, the arguments are not its own or are outside its domain, or `value` is NaN.

    Examples
    --------
    >>> arguments = {"n": 1000, "errors": 0, "delta": 0.01}
    >>> proves("holdout", 0.0046, arguments), proves("holdout", 0.0045, arguments)
    (True, False)
    """
    if not isinstance(method, str) or method not in _definitions:
        raise RiskcertError(f"There is no bound named {method!r}. Choose one of: {', '.join(sorted(_definitions))}.")
    definition = _definitions[method]
    try:
        inspect.signature(definition).bind(**arguments)
    except TypeError as error:
        raise RiskcertError(f"These are not the arguments of the {method} bound: {error}.") from error
    claim = math.inf if isinstance(value, Real) and value == math.inf else number("value", value)
    with working_precision():
        return definition(**arguments).is_at_most(claim)
