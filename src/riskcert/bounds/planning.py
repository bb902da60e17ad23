"""How many rows a bound needs to reach a target."""

import bisect
import math
from collections.abc import Callable
from fractions import Fraction

from riskcert.bounds.bets import stable
from riskcert.bounds.domain import count, number, probability
from riskcert.bounds.mean_loss import chernoff, kl
from riskcert.bounds.zero_one import binomial_tail, holdout, p2l
from riskcert.errors import RiskcertError

PLANNING_METHODS = ("holdout", "p2l", "binomial_tail", "chernoff", "kl", "stable")
_MOST_ROWS = 10**10


def rows_needed(*, target: float, delta: float, error_rate: float = 0.0, k: int = 0, method: str = "holdout") -> int:
    """The number of certified rows, the k picked ones included, at which `method` first certifies `target`.

    It supposes that the unpicked rows will show `error_rate`, rounded up to a whole number of errors for the bounds
    that count them. This is a plan, not a guarantee: the rate you observe may be higher.

    Parameters
    ----------
    target : float
        The upper limit to reach, in [0, 1].
    delta : float
        Probability that the bound fails, in (0, 1].
    error_rate : float, default=0.0
        The error rate that you expect to measure. Below `target`.
    k : int, default=0
        Picks that you expect.
    method : str, default="holdout"
        One of `PLANNING_METHODS`.

    Returns
    -------
    int
        The number of rows.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain, a hold-out has picks, or 1e10 rows do not reach the target.

    Examples
    --------
    >>> rows_needed(target=0.02, delta=0.01)
    228
    """
    target, rate = number("target", target, 0, 1), number("error_rate", error_rate, 0, 1)
    delta, k = probability("delta", delta), count("k", k, 0, _MOST_ROWS)
    check_method(method, k)
    if target <= rate:
        raise RiskcertError(
            f"No number of rows certifies {target:g} at an error rate of {rate:g}. Set the target above the error rate."
        )
    typed = as_typed(rate)
    return k + first_size(lambda unpicked: error_limit(method, unpicked, k, typed, delta) <= target, typed)


def as_typed(value: float) -> Fraction:
    """The decimal that was typed, so that 7% of 100 rows is 7 errors and not 8."""
    return Fraction(str(value))


def check_method(method: str, k: int) -> None:
    if method not in PLANNING_METHODS:
        raise RiskcertError(f"Cannot plan for {method!r}. Choose one of: {', '.join(PLANNING_METHODS)}.")
    if method == "holdout" and k:
        raise RiskcertError("A hold-out picks no rows. Leave k at 0, or plan for p2l, stable or binomial_tail.")


def error_limit(method: str, unpicked: int, k: int, rate: Fraction, delta: float) -> float:
    """What `method` would certify if the unpicked rows showed `rate`, rounded up to whole errors."""
    n, errors = unpicked + k, math.ceil(rate * unpicked)
    if method == "holdout":
        return holdout(n=n, errors=errors, delta=delta)
    if method == "p2l":
        return p2l(n=n, k=k + errors, delta=delta)
    if method == "stable":
        return stable(n=n, k=k, losses=[0, 1], counts=[unpicked - errors, errors], delta=delta)
    if method == "binomial_tail":
        return binomial_tail(n=n, k=k, errors=errors, delta=delta)
    return (kl if method == "kl" else chernoff)(n=n, k=k, mean_loss=float(rate), delta=delta)


def first_size(meets: Callable[[int], bool], rate: Fraction) -> int:
    """The fewest unpicked rows that meet a target, when the share `rate` of them are errors."""

    def last_with_same_errors(unpicked: int) -> int:
        return min(math.floor(math.ceil(rate * unpicked) / rate), _MOST_ROWS) if rate else unpicked

    # The bound jumps up at each new error, so find the first run of equal errors that gets there, then the row in it.
    start = first_meeting(lambda unpicked: meets(last_with_same_errors(unpicked)))
    return start + bisect.bisect_left(range(start, last_with_same_errors(start)), True, key=meets)


def first_meeting(meets: Callable[[int], bool]) -> int:
    """The least size that meets a target, if all larger ones do too."""
    low, high = 1, 1
    while not meets(high):
        if high == _MOST_ROWS:
            raise RiskcertError(
                f"That target needs more than {_MOST_ROWS:,} rows. Move it further from the value that you expect."
            )
        low, high = high + 1, min(2 * high, _MOST_ROWS)
    return low + bisect.bisect_left(range(low, high), True, key=meets)
