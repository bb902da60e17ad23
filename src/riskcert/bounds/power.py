"""Planning for chance: the sample at the edge of the luckiest `power` of samples, which a plan must still certify."""

import bisect
import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from riskcert.bounds.planning import first_meeting
from riskcert.bounds.wealth import Floats

_BINS = 200


def size_for_rate(meets: Callable[[int, int], bool], rate: float, power: float) -> int:
    """The size from which `meets(size, errors)` holds with probability `power`, when each row errs at `rate`.

    The chance rises each time that one more error can be afforded, and sinks in between. So the first size that reaches
    it is of little use to someone who collects a few rows more, and this is the size after the last dip.
    """
    # SciPy takes longer to import than the rest of the package, and only plans need it.
    from scipy.special import betainc

    def errors(size: int) -> int:
        # P[Bin(size, rate) > count] is an incomplete beta function.
        return bisect.bisect_left(range(size), power, key=lambda count: 1 - betainc(count + 1, size - count, rate))

    def first_with_same_errors(size: int) -> int:
        return bisect.bisect_left(range(size), errors(size), lo=1, key=errors)

    if not rate:
        return first_meeting(lambda size: meets(size, 0))
    safe = first_meeting(lambda size: meets(first_with_same_errors(size), errors(size)))
    start = first_with_same_errors(max(safe - 1, 1))
    return start + bisect.bisect_left(range(start, safe), True, key=lambda size: meets(size, errors(size)))


def unlucky_rate(rate: float, size: float, power: float | None) -> float:
    """The rate that a mean of `size` rows stays below with probability `power`, by the normal approximation."""
    return min(max(rate + _deviations(power) * math.sqrt(rate * (1 - rate) / size), 0), 1)


def beta_law(mean: float, variance: float) -> tuple[Floats, Floats]:
    """Rising losses, with their chances, that follow the beta distribution of this mean and variance."""
    from scipy.special import betainc

    if variance < 1e-12 * mean * (1 - mean) or not variance:
        return np.array([mean]), np.ones(1)
    concentration = max(mean * (1 - mean) / variance - 1, 1e-6)
    a, b, spread = mean * concentration, (1 - mean) * concentration, 12 * math.sqrt(variance)
    edges = np.linspace(max(mean - spread, 0), min(mean + spread, 1), _BINS)
    edges[0], edges[-1] = 0, 1
    chances = np.diff(betainc(a, b, edges))
    kept = chances > 1e-12
    return np.clip(mean * np.diff(betainc(a + 1, b, edges))[kept] / chances[kept], 0, 1), chances[kept]


def unlucky_sample(losses: Floats, chances: Floats, size: int, power: float | None) -> tuple[Floats, Floats]:
    """The losses and counts of a typical sample whose mean is exceeded with probability 1 - `power`."""
    deviations = losses - losses @ chances
    if spread := math.sqrt(size * (deviations**2 @ chances)):
        # Leaning the chances, rather than moving the losses, also gives the variance that goes with such a mean.
        chances = chances * np.maximum(1 + _deviations(power) * deviations / spread, 0)
    rows = size * chances / chances.sum()
    ends, totals = np.append(0, np.cumsum(rows)), np.append(0, np.cumsum(rows * losses))
    # A row that straddles two losses takes their average, so that whole counts keep the mean exactly.
    cuts = np.unique(np.minimum([np.floor(ends), np.ceil(ends)], size))
    return np.clip(np.diff(np.interp(cuts, ends, totals)) / np.diff(cuts), 0, 1), np.diff(cuts)


def _deviations(power: float | None) -> float:
    return 0.0 if power is None else NormalDist().inv_cdf(power)
