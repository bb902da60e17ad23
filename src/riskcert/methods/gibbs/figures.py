"""What the PAC-Bayes bounds need to know of a posterior over sample-compressed voters, rounded up."""

from functools import cached_property
from typing import Any

import numpy as np
from flint import arb
from scipy.special import logsumexp

from riskcert.bounds.domain import count
from riskcert.bounds.exact import float_above, working_precision
from riskcert.errors import RiskcertError


class PosteriorFigures:
    """The arguments are those of `Posterior`."""

    def __init__(self, *, n: int, sizes: Any, errors: Any, log_prior: Any, weights: Any) -> None:
        self.n = count("n", n, 1)
        self.weights = _column("weights", weights)
        self.sizes, self.errors, self.log_prior = (
            _column(name, values, len(self.weights))
            for name, values in (("sizes", sizes), ("errors", errors), ("log_prior", log_prior))
        )
        if (self.sizes % 1).any() or self.sizes.min() < 0 or self.sizes.max() >= self.n:
            raise RiskcertError(f"sizes must be whole numbers from 0 to {self.n - 1}, so that a row is left to score.")
        if (self.errors % 1).any() or self.errors.min() < 0 or (self.errors > self.n - self.sizes).any():
            raise RiskcertError("errors must be whole numbers, counted on the n - size rows that a voter left out.")
        if self.log_prior.max() > 0 or logsumexp(self.log_prior) > 1e-12:
            raise RiskcertError("The prior sums to more than 1. Give log_prior as logarithms of probabilities.")
        if self.weights.min() < 0 or not self.weights.any():
            raise RiskcertError("weights must be at least 0, and one of them above 0.")
        self.sizes, self.errors = self.sizes.astype(np.int64), self.errors.astype(np.int64)

    @property
    def q(self) -> np.ndarray:
        """The probability with which the Gibbs classifier draws each voter."""
        return self.weights / self.weights.sum()

    @property
    def q_bar(self) -> np.ndarray:
        """Q̄ of Definition 3: Q divided by the number of rows that each voter left out, and normalised again."""
        rescaled = self.q / (self.n - self.sizes)
        return rescaled / rescaled.sum()

    @cached_property
    def gibbs_risk(self) -> float:
        """The mean under Q of each voter's error rate on the rows that it left out."""
        with working_precision():
            return min(1.0, float_above(self._mean(self._masses(rescaled=True), self.errors, self._total())))

    @cached_property
    def mean_size(self) -> float:
        """d_Q̄, the mean size of the compression set under Q̄."""
        with working_precision():
            masses = self._masses(rescaled=True)
            return min(float(self.largest_size), float_above(self._mean(masses, self.sizes, sum(masses, arb(0)))))

    @property
    def largest_size(self) -> int:
        return int(self.sizes[self.weights > 0].max())

    @cached_property
    def rescaled_kl(self) -> float:
        """KL(Q̄‖P)."""
        return self._divergence(rescaled=True)

    @cached_property
    def kl(self) -> float:
        """KL(Q‖P)."""
        return self._divergence(rescaled=False)

    def _masses(self, *, rescaled: bool) -> list[arb]:
        """The weights above 0, as they are or divided by each voter's number of unpicked rows."""
        used = self.weights > 0
        pairs = zip(self.weights[used].tolist(), (self.n - self.sizes[used]).tolist(), strict=True)
        return [arb(weight) / unpicked if rescaled else arb(weight) for weight, unpicked in pairs]

    def _total(self) -> arb:
        return sum(self._masses(rescaled=False), arb(0))

    def _mean(self, masses: list[arb], values: np.ndarray, total: arb) -> arb:
        pairs = zip(masses, values[self.weights > 0].tolist(), strict=True)
        return sum((mass * value for mass, value in pairs), arb(0)) / total

    def _divergence(self, *, rescaled: bool) -> float:
        with working_precision():
            masses = self._masses(rescaled=rescaled)
            total = sum(masses, arb(0))
            mean_log = sum((mass * mass.log() for mass in masses), arb(0)) / total - total.log()
            return max(0.0, float_above(mean_log - self._mean(masses, self.log_prior, total)))


def _column(name: str, values: Any, length: int | None = None) -> np.ndarray:
    try:
        column = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        column = np.empty(0)
    if column.ndim != 1 or not len(column) or length not in (None, len(column)) or not np.isfinite(column).all():
        raise RiskcertError(f"{name} must hold one finite number for each voter, and there must be a voter.")
    column.flags.writeable = False
    return column
