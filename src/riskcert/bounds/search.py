"""A root search in floats. It only proposes values: nothing here has to be right for a bound to be valid."""

import itertools
import math
from collections.abc import Callable

TOLERANCE = 1e-11
_SECANT_STEPS = 12


def first_positive(
    function: Callable[[float], float], floor: float, guess: float, first_step: float = math.inf
) -> float:
    """The point of (floor, 1] where `function` turns positive, from above and within TOLERANCE, or 1 if it never does.

    The function is never called at either end, where the bounds' logarithms are infinite.
    """
    low, high = floor, 1.0
    proposal = max(floor, min(guess, 1.0))
    previous = None
    steps = itertools.count()
    while high - low > max(TOLERANCE * high, math.ulp(high)):
        # Staying clear of the ends makes the bracket close from both sides once the secant has converged.
        point = min(max(proposal, low * (1 + TOLERANCE / 2)), high * (1 - TOLERANCE / 2))
        step = next(steps)
        strayed = not low * (1 - TOLERANCE) <= proposal <= high * (1 + TOLERANCE)
        if strayed or not low < point < high or (step > _SECANT_STEPS and step % 2):
            point = _geometric_middle(low, high)
        value = function(point)
        if value > 0:
            high = point
        else:
            low = point
        if previous is None:
            proposal = point + (-1 if value > 0 else 1) * min(0.05 * min(point - floor, 1 - point), first_step)
        else:
            proposal = _secant(*previous, point, value)
        previous = point, value
    return high


def _geometric_middle(low: float, high: float) -> float:
    middle = math.sqrt(max(low, math.ulp(0.0))) * math.sqrt(high)
    return middle if low < middle < high else (low + high) / 2


def _secant(first: float, first_value: float, second: float, second_value: float) -> float:
    """A secant step in ln(1 - r), in which the bounds' equations are close to linear. NaN if there is none."""
    if first_value == second_value:
        return math.nan
    start, end = math.log1p(-first), math.log1p(-second)
    root = end - (end - start) * (second_value / (second_value - first_value))
    return -math.expm1(root) if root < 0 else math.nan


def rough_limit(mean: float, budget: float) -> float:
    """A first guess at kl⁻¹(mean, budget), close for small and for large budgets."""
    budget = min(max(budget, 0.0), 1e3)
    if mean >= 1:
        return 1.0
    return mean - (1 - mean) * math.expm1(-(math.sqrt(2 * mean * budget / (1 - mean)) + budget / (1 - mean)))
