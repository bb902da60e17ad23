"""A prior and a posterior over sample-compressed voters, and the bounds of Laviolette and Marchand (2005)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from flint import arb

from riskcert import bounds
from riskcert.bounds.domain import count, positive, probability
from riskcert.bounds.exact import float_above, working_precision
from riskcert.errors import RiskcertError
from riskcert.methods.gibbs.figures import PosteriorFigures
from riskcert.methods.gibbs.weights import catoni_weights, tightest_weights
from riskcert.protocol.budget import Budget


class Posterior(PosteriorFigures):
    """Weights Q over voters, each a (compression set, message) pair with prior probability P.

    Every figure is worked out in ball arithmetic and rounded up, and every bound holds for all weights at once. The
    paper's four bounds follow from one event of probability 1 - delta (its Lemma 6). `catoni` is another event, so
    taking the better of the two costs a share of delta for each.

    The methods `catoni`, `theorem_4`, `theorem_12`, `corollary_11` and `theorem_10` each take `delta`, the probability
    in (0, 1] that the bound fails, and return an upper limit on an error rate.

    Parameters
    ----------
    n : int
        The number of i.i.d. rows.
    sizes : array-like of int
        The size of each voter's compression set.
    errors : array-like of int
        Each voter's errors on the rows outside its own set.
    log_prior : array-like of float
        ln P of each voter, fixed before the rows were seen. Voters that are not listed hold the rest of P.
    weights : array-like of float
        Q, up to a factor. It may depend on the rows in any way.

    Raises
    ------
    RiskcertError
        If the lists differ in length, a count is impossible, or the prior sums to more than 1.

    Examples
    --------
    >>> posterior = Posterior(n=500, sizes=[20, 40], errors=[3, 1], log_prior=[-1.0, -1.0], weights=[1, 1])
    >>> posterior.catoni(0.05, c=1.5) < posterior.theorem_4(0.05)
    True
    >>> voters = {"n": 500, "sizes": [20, 20], "errors": [0, 30], "log_prior": [-1.0, -1.0]}
    >>> best = Posterior.version_space(**voters)
    >>> best.q.tolist(), round(best.corollary_11(0.05), 4), round(best.catoni(0.05, c=4), 4)
    ([1.0, 0.0], 0.0211, 0.0084)
    """

    @classmethod
    def optimal(
        cls, *, n: int, sizes: Any, errors: Any, log_prior: Any, delta: float, c: float | Sequence[float] | None = None
    ) -> Self:
        """The posterior over these voters that minimises `theorem_4`, or that minimises `catoni` if `c` is given."""
        voters = cls(n=n, sizes=sizes, errors=errors, log_prior=log_prior, weights=np.ones(np.size(sizes)))
        figures, nats = (voters.n - voters.sizes, voters.errors, voters.log_prior), -np.log(probability("delta", delta))
        if c is None:
            return voters.reweighted(tightest_weights(*figures, nats + np.log(voters.n + 1)))
        slopes = np.array(_slopes(c))
        return voters.reweighted(catoni_weights(*figures, nats + np.log(len(slopes)), slopes))

    @classmethod
    def version_space(cls, *, n: int, sizes: Any, errors: Any, log_prior: Any) -> Self:
        """The posterior of Corollary 11: its Q̄ is the prior, restricted to the voters that make no error.

        It raises a RiskcertError if there is no such voter.
        """
        voters = cls(n=n, sizes=sizes, errors=errors, log_prior=log_prior, weights=np.ones(np.size(sizes)))
        if voters.errors.min():
            raise RiskcertError(
                f"The version space is empty: the best voter makes {voters.errors.min()} error(s). "
                "Use the optimal posterior, which allows errors."
            )
        log_mass = np.where(voters.errors == 0, voters.log_prior, -np.inf)
        return voters.reweighted((voters.n - voters.sizes) * np.exp(log_mass - log_mass.max()))

    def reweighted(self, weights: Any) -> Self:
        """The same voters and prior with other `weights`."""
        return type(self)(n=self.n, sizes=self.sizes, errors=self.errors, log_prior=self.log_prior, weights=weights)

    def catoni(self, delta: float, c: float | Sequence[float]) -> float:
        """Upper limit on the Gibbs classifier's error rate, without the ln(n + 1) of `theorem_4`.

        `c` is a number above 0, or a list of them that share delta equally. It must be chosen without the n rows. A
        larger value suits a smaller risk.
        """
        slopes = _slopes(c)
        share = Budget.of(probability("delta", delta)).one_of(len(slopes)).delta
        return min(bounds.gibbs_catoni(**self._evidence(share), c=slope) for slope in slopes)

    def theorem_4(self, delta: float) -> float:
        """Upper limit on the Gibbs classifier's error rate, by the paper's Theorem 4."""
        return bounds.gibbs(**self._evidence(delta))

    def _evidence(self, delta: float) -> dict[str, Any]:
        evidence = {"gibbs_risk": self.gibbs_risk, "kl_divergence": self.rescaled_kl, "mean_size": self.mean_size}
        return {"n": self.n, **evidence, "delta": delta}

    def theorem_12(self, delta: float) -> float:
        """`theorem_4` without Q̄, charging every voter the largest size."""
        return bounds.gibbs(
            n=self.n, gibbs_risk=self.gibbs_risk, kl_divergence=self.kl, mean_size=self.largest_size, delta=delta
        )

    def corollary_11(self, delta: float) -> float:
        """`theorem_4` in closed form, when no voter with weight makes an error."""
        if self.errors[self.weights > 0].any():
            raise RiskcertError("Corollary 11 needs voters that make no error. Use theorem_4, or version_space.")
        # For `version_space`, -KL(Q̄‖P) is ln P(U). For other weights it is lower, which is what keeps them covered.
        return bounds.gibbs_consistent(
            n=self.n, log_prior_mass=-self.rescaled_kl, mean_size=self.mean_size, delta=delta
        )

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


def _slopes(c: Any) -> list[float]:
    listed = list(c) if isinstance(c, list | tuple | np.ndarray) else [c]
    if not listed:
        raise RiskcertError("c must be a number above 0, or a list of at least one.")
    return [positive("c", slope) for slope in listed]
