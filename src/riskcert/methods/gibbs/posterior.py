"""A prior and a posterior over sample-compressed voters, and the bounds of Laviolette and Marchand (2005)."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from flint import arb
from scipy.special import logsumexp

from riskcert import bounds
from riskcert.bounds.domain import count, probability
from riskcert.bounds.exact import float_above, working_precision
from riskcert.errors import RiskcertError
from riskcert.methods.gibbs.weights import tightest_weights


class Posterior:
    """Weights Q over voters, each a (compression set, message) pair with prior probability P.

    Parameters
    ----------
    n : the number of i.i.d. rows
    sizes : the size of each voter's compression set
    errors : each voter's errors on the rows outside its own set
    log_prior : ln P of each voter, fixed before the rows were seen. Voters that are not listed hold the rest of P
    weights : Q, up to a factor. It may depend on the rows in any way

    Every figure is worked out in ball arithmetic and rounded up. The four bounds follow from one event of probability
    1 - delta (the paper's Lemma 6), on which they hold for all weights at once.
    """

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

    @classmethod
    def optimal(cls, *, n: int, sizes: Any, errors: Any, log_prior: Any, delta: float) -> Self:
        """The posterior over these voters that minimises `theorem_4`."""
        voters = cls(n=n, sizes=sizes, errors=errors, log_prior=log_prior, weights=np.ones(np.size(sizes)))
        nats = np.log(voters.n + 1) - np.log(probability("delta", delta))
        return voters.reweighted(tightest_weights(voters.n - voters.sizes, voters.errors, voters.log_prior, nats))

    @classmethod
    def version_space(cls, *, n: int, sizes: Any, errors: Any, log_prior: Any) -> Self:
        """The posterior of Corollary 11: its Q̄ is the prior, restricted to the voters that make no error."""
        voters = cls(n=n, sizes=sizes, errors=errors, log_prior=log_prior, weights=np.ones(np.size(sizes)))
        if voters.errors.min():
            raise RiskcertError(
                f"The version space is empty: the best voter makes {voters.errors.min()} error(s). "
                "Use the optimal posterior, which allows errors."
            )
        log_mass = np.where(voters.errors == 0, voters.log_prior, -np.inf)
        return voters.reweighted((voters.n - voters.sizes) * np.exp(log_mass - log_mass.max()))

    def reweighted(self, weights: Any) -> Self:
        return type(self)(n=self.n, sizes=self.sizes, errors=self.errors, log_prior=self.log_prior, weights=weights)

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

    def theorem_4(self, delta: float) -> float:
        """Upper limit on the Gibbs classifier's error rate."""
        return bounds.gibbs(**self.theorem_4_arguments(delta))

    def theorem_4_arguments(self, delta: float) -> dict[str, Any]:
        evidence = {"gibbs_risk": self.gibbs_risk, "kl_divergence": self.rescaled_kl, "mean_size": self.mean_size}
        return {"n": self.n, **evidence, "delta": delta}

    def theorem_12(self, delta: float) -> float:
        """The same limit without Q̄, charging every voter the largest size."""
        return bounds.gibbs(
            n=self.n, gibbs_risk=self.gibbs_risk, kl_divergence=self.kl, mean_size=self.largest_size, delta=delta
        )

    def corollary_11(self, delta: float) -> float:
        """`theorem_4` in closed form, when no voter with weight makes an error."""
        return bounds.gibbs_consistent(**self.corollary_11_arguments(delta))

    def corollary_11_arguments(self, delta: float) -> dict[str, Any]:
        if self.errors[self.weights > 0].any():
            raise RiskcertError("Corollary 11 needs voters that make no error. Use theorem_4, or version_space.")
        # For `version_space`, -KL(Q̄‖P) is ln P(U). For other weights it is lower, which is what keeps them covered.
        return {"n": self.n, "log_prior_mass": -self.rescaled_kl, "mean_size": self.mean_size, "delta": delta}

    def theorem_10(self, voter: int, delta: float) -> float:
        """Upper limit on the error rate of the one voter at this position."""
        voter, delta = count("voter", voter, 0, len(self.sizes) - 1), probability("delta", delta)
        unpicked = self.n - int(self.sizes[voter])
        with working_precision():
            # `binomial_point` on the unpicked rows alone charges ζ(0) / (unpicked + 1), where P / (n + 1) is due.
            # The two differ by a factor, which goes into the message if it is a cost, and else into delta.
            extra = (arb(self.n + 1) / (unpicked + 1) * 6 / arb.pi() ** 2).log() - float(self.log_prior[voter])
            nats = max(0.0, float_above(extra))
            level = delta if nats else min(1.0, -float_above(-(-extra).exp() * delta))
        return bounds.binomial_point(n=unpicked, k=0, errors=int(self.errors[voter]), delta=level, message_nats=nats)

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
