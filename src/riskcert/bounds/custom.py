"""The general compression bound, for a comparator function that the caller supplies."""

import math
import sys
from collections.abc import Callable

from riskcert.bounds.cost import compression_cost
from riskcert.bounds.domain import number
from riskcert.bounds.exact import float_above, working_precision
from riskcert.errors import RiskcertError

# The caller's function runs in floats, out of reach of ball arithmetic. This allows for its rounding.
_MARGIN = 5e-8


def comparator(
    *,
    n: int,
    k: int,
    mean_loss: float,
    delta: float,
    function: Callable[[float, float], float],
    log_moment: float,
    message_nats: float = 0.0,
    upper: float = 1.0,
) -> float:
    """The largest p in [mean_loss, upper] with function(mean_loss, p) ≤ (cost + log_moment) / (n - k).

    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up. Bazinet et al. (2024),
    Theorem 3. The caller promises that rows are i.i.d., that `mean_loss` is over the m = n - k unpicked rows, that the
    risk is at most `upper` (which may be infinite), that ln E exp(m·function(mean loss, risk)) ≤ log_moment for every
    predictor, and that `function` does not fall as p rises from `mean_loss`. It is never called at either end.

    Parameters
    ----------
    n, k, delta, message_nats
        As for `chernoff`.
    mean_loss : float
        Mean loss on the n - k unpicked rows.
    function : callable
        Takes the mean loss and a risk, and returns a float.
    log_moment : float
        An upper limit on ln E exp(m·function(mean loss, risk)).
    upper : float, default=1.0
        The largest possible risk. May be infinite.

    Returns
    -------
    float
        The upper limit, raised by 5e-8 relatively. At most `upper`.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain, or `function` returns NaN.

    Examples
    --------
    >>> linear = lambda mean, risk: risk - mean
    >>> round(comparator(n=800, k=0, mean_loss=0.1, delta=0.01, function=linear, log_moment=800 / 8), 4)
    0.2314
    """
    upper = math.inf if upper == math.inf else number("upper", upper)
    mean, log_moment = number("mean_loss", mean_loss, high=upper), number("log_moment", log_moment)
    if not callable(function):
        raise RiskcertError(f"function must be a function of the mean loss and the risk, not {function!r}.")
    with working_precision():
        unpicked, cost = compression_cost(n, k, delta, message_nats)
        if unpicked == 0:
            return upper
        budget = float_above((cost + log_moment) / unpicked)

    def rejects(risk: float) -> bool:
        value = float(function(mean, risk))
        if math.isnan(value):
            raise RiskcertError(f"function({mean}, {risk}) is NaN. Define it up to upper={upper}, or lower that.")
        return value > budget

    low, high = mean, upper
    # Doubling first keeps the function away from huge arguments when there is no ceiling.
    reach = max(1.0, abs(mean))
    while mean + reach < min(high, sys.float_info.max):
        if rejects(mean + reach):
            high = mean + reach
        reach *= 2
    while low < (middle := low / 2 + high / 2) < high:
        low, high = (low, middle) if rejects(middle) else (middle, high)
    return min(high + _MARGIN * abs(high), upper)
