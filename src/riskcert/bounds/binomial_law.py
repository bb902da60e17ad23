"""Balls around the logarithms of binomial probabilities, however small they are."""

import math

import numpy as np
from flint import arb

from riskcert.bounds.cost import log_choose_ball
from riskcert.bounds.exact import ROUNDOFF

# A series stops once its terms have fallen by about this many nats. What is left goes into the ball's radius.
_DEPTH = 60


class BinomialLaw:
    """The probabilities that Bin(trials, rate) is at, at most or above `count`, for count < trials and 0 < rate < 1."""

    def __init__(self, trials: int, count: int) -> None:
        self.trials, self.count = trials, count
        self._log_ways = log_choose_ball(trials, count)

    def log_at(self, rate: float) -> arb:
        return self._log_ways + self.count * arb(rate).log() + (self.trials - self.count) * arb(-rate).log1p()

    def log_at_most(self, rate: float) -> arb:
        return self._log_lower(rate) if self._lower_terms_fall(rate) else _log_complement(self._log_upper(rate))

    def log_above(self, rate: float) -> arb:
        return _log_complement(self._log_lower(rate)) if self._lower_terms_fall(rate) else self._log_upper(rate)

    def _lower_terms_fall(self, rate: float) -> bool:
        # The lower tail's terms fall if rate·(trials+1) ≥ count, the upper tail's if it is ≤ count + 2.
        # Switching midway leaves room for the rounding of this product.
        return self.count == 0 or rate * (self.trials + 1) >= self.count + 1

    def _log_lower(self, rate: float) -> arb:
        return self.log_at(rate) + _falling_series(self.trials, self.count, (1 - rate) / rate).log()

    def _log_upper(self, rate: float) -> arb:
        # More than `count` successes are at most trials - count - 1 failures.
        failures = self.trials - self.count - 1
        first_term = arb(rate) / (1 - arb(rate)) * (failures + 1) / (self.count + 1)
        return self.log_at(rate) + (first_term * _falling_series(self.trials, failures, rate / (1 - rate))).log()


def _log_complement(log_probability: arb) -> arb:
    if log_probability < -1:
        return (-log_probability.exp()).log1p()
    return (-log_probability.expm1()).log()


def _falling_series(trials: int, count: int, odds: float) -> arb:
    """P[X ≤ count] / P[X = count] for a binomial X whose odds of failure are `odds`, when the terms do not rise.

    Each term is the one before times odds·(count - j) / (trials - count + 1 + j). There can be 10⁵ that matter, so they
    are summed in floats. A term takes five roundings more than the one before (two of them in `odds`), the sum one
    more per term, and all are positive: the relative error is under 8·ROUNDOFF per term, with room for any underflow.
    Each term left out is at most the last one kept.
    """
    if count == 0:
        return arb(1)
    length = min(count, _DEPTH + 12 * math.isqrt(count * (trials - count) // trials + 1))
    first_ratio = odds * count / (trials - count + 1)
    if first_ratio < 1:
        length = min(length, 1 + int(_DEPTH / -math.log(max(first_ratio, 1e-300))))
    steps = np.arange(length, dtype=np.float64)
    terms = np.multiply.accumulate((count - steps) / (steps + (trials - count + 1)) * odds)
    total = 1 + float(terms.sum())
    return arb(total, 8 * ROUNDOFF * (length + 1) * total + 2 * (count - length) * float(terms[-1]))
