"""The two betting bounds, which adapt to the variance of a loss in [0, 1]."""

import numpy as np
from flint import arb
from numpy.typing import ArrayLike

from riskcert.bounds.cost import compression_cost, confidence_nats
from riskcert.bounds.domain import count
from riskcert.bounds.exact import VACUOUS, Exact, Formula, bound
from riskcert.bounds.gambler import Gambler
from riskcert.bounds.histogram import histogram, vector
from riskcert.bounds.wealth import Floats
from riskcert.errors import RiskcertError

# The λ grid. It is part of the certificate format: changing it changes what every betting certificate means.
STAKES = (0.002, 0.004, 0.008, 0.016, 0.03, 0.05, 0.08, 0.13, 0.2, 0.3, 0.42, 0.55, 0.68, 0.8, 0.88, 0.94, 0.98, 1.0)
# Ten weights of 0.1 sum to a little over 1 in binary. Weights that are over by no more than this are scaled down.
_DECIMAL_SLACK = 1e-12


@bound
def betting(
    *, n: int, k: int, losses: ArrayLike, delta: float, message_nats: float = 0.0, counts: ArrayLike | None = None
) -> Exact:
    """Upper limit on the risk of a sample-compressed predictor, for a loss in [0, 1], from the losses themselves.

    The smallest μ at which Π [1 + λ(μ - x)/(1 - μ)] over the losses x, averaged over λ in `STAKES`, reaches exp(cost).
    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d. and that `losses` are those of the n - k unpicked rows: one each, or, with
    `counts`, each value with the number of rows that have it.

    Parameters
    ----------
    n, k, delta, message_nats
        As for `chernoff`.
    losses : array-like of float
        The losses of the n - k unpicked rows, in [0, 1].
    counts : array-like of int, optional
        How many rows have each loss. By default one each.

    Returns
    -------
    float
        The upper limit, rounded up. At most 1.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> round(betting(n=1000, k=20, losses=[0.05, 0.1], counts=[500, 480], delta=0.01), 4)
    0.1727
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    values, repeats = histogram(losses, counts, unpicked)
    if unpicked == 0 or values.min() == 1:
        return VACUOUS
    return Gambler(values, repeats, np.array(STAKES), [arb(0)] * len(STAKES)).reaches(cost + arb(len(STAKES)).log())


@bound
def stable(
    *,
    n: int,
    k: int,
    losses: ArrayLike,
    delta: float,
    counts: ArrayLike | None = None,
    stakes: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Exact:
    """Upper limit on the risk of the predictor of a stable scheme, for a loss in [0, 1].

    The smallest μ at which Σ w·(1 - λ)^k·Π [1 + λ(μ - x)/(1 - μ)], over the stakes λ with their weights w and the
    losses x, reaches 1/delta. A pick counts as one row of loss 1. With k = 0 it is a hold-out bound.
    Holds with probability 1 - delta. Rounded up. The proof is in docs/explanations/stable.md.
    The caller promises that rows are i.i.d., that `losses` are those of the n - k unpicked rows, that the stakes and
    weights were chosen without the n rows, and that the scheme is **stable**: every subset of the rows that includes
    the picks gives the same predictor. The bound is false for other schemes, such as a searched subset.

    Parameters
    ----------
    n : int
        Certified rows, the picked ones included. With none unpicked, the bound is 1.
    k : int
        Picked rows, from 0 to n.
    losses : array-like of float
        The losses of the n - k unpicked rows, in [0, 1].
    delta : float
        Probability that the bound fails, in (0, 1].
    counts : array-like of int, optional
        How many rows have each loss. By default one each.
    stakes : array-like of float, optional
        In [0, 1]. By default `STAKES`. `stakes_for` places them from a forecast.
    weights : array-like of float, optional
        One for each stake, none negative, that sum to at most 1. By default equal.

    Returns
    -------
    float
        The upper limit, rounded up. At most 1.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> round(stable(n=342, k=10, losses=[0], counts=[332], delta=0.01, stakes=[0.5]), 4)
    0.066
    """
    n = count("n", n)
    k, goal = count("k", k, 0, n), confidence_nats(delta)
    values, repeats = histogram(losses, counts, n - k)
    bets, shares = _portfolio(stakes, weights)
    if k == n:
        return VACUOUS
    # At μ = 0 no stake gains, so the goal is met there only if delta is 1 and no stake loses either.
    if goal.is_zero() and (not bets.any() or (k == 0 and values.max() == 0)) and not sum(shares) < 1:
        return Formula(arb(0))
    # A pick is a loss of 1, which ruins whoever stakes everything.
    alive = np.flatnonzero((bets < 1) | (k == 0 and values.max() < 1))
    if values.min() == 1 or not bets[alive].any():
        return VACUOUS
    capital = [shares[place].log() + (k * arb(-bets[place]).log1p() if k else 0) for place in alive]
    return Gambler(values, repeats, bets[alive], capital, picks=k).reaches(goal)


def _portfolio(stakes: ArrayLike | None, weights: ArrayLike | None) -> tuple[Floats, list[arb]]:
    """The checked stakes that have any weight, and their weights, whose exact sum is at most 1."""
    bets = vector("stakes", STAKES if stakes is None else stakes)
    if len(bets) == 0 or not np.all((bets >= 0) & (bets <= 1)):
        raise RiskcertError("stakes must be one or more numbers between 0 and 1, with no NaN.")
    if weights is None:
        return bets, [1 / arb(len(bets))] * len(bets)
    shares = vector("weights", weights)
    if len(shares) != len(bets):
        raise RiskcertError(f"weights must have one entry for each of the {len(bets)} stakes, not {len(shares)}.")
    if not np.all((shares >= 0) & (shares <= 1)) or shares.sum() > 1 + _DECIMAL_SLACK:
        raise RiskcertError("weights must be numbers, none negative, that sum to at most 1.")
    balls = [arb(share) for share in shares[shares > 0].tolist()]
    total = sum(balls, arb(0))
    return bets[shares > 0], balls if total <= 1 else [share / total.upper() for share in balls]
