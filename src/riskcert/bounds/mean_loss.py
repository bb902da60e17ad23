"""Compression bounds that need only the mean of a real-valued loss."""

import math

from flint import arb

from riskcert.bounds.cost import compression_cost
from riskcert.bounds.divergence import kl_limit
from riskcert.bounds.domain import number, positive
from riskcert.bounds.exact import VACUOUS, Exact, Formula, bound


def catoni_limit(mean: float, budget: arb, slope: arb) -> Exact:
    """[1 - exp(-slope·mean - budget)] / [1 - exp(-slope)], or 1 if that is less."""
    return Formula((-slope * mean - budget).expm1() / (-slope).expm1())


@bound
def kl(*, n: int, k: int, mean_loss: float, delta: float, message_nats: float = 0.0) -> Exact:
    """Upper limit on the risk of a sample-compressed predictor, for a loss in [0, 1]. `chernoff` is always tighter.

    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d. and that `mean_loss` is over the n - k unpicked rows.
    Bazinet et al. (2024), Corollary 4.

    Parameters
    ----------
    n, k, mean_loss, delta, message_nats
        As for `chernoff`.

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
    >>> round(kl(n=1000, k=20, mean_loss=0.05, delta=0.01), 4)
    0.22
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    mean = number("mean_loss", mean_loss, 0, 1)
    if unpicked == 0:
        return VACUOUS
    return kl_limit(mean, (cost + (2 * arb(unpicked).sqrt()).log()) / unpicked)


@bound
def chernoff(*, n: int, k: int, mean_loss: float, delta: float, message_nats: float = 0.0) -> Exact:
    """Upper limit on the risk of a sample-compressed predictor, for a loss in [0, 1].

    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d. and that `mean_loss` is over the n - k unpicked rows.
    Hoeffding (1963), Theorem 1, for each compression set and message.

    Parameters
    ----------
    n : int
        Certified rows, the picked ones included.
    k : int
        Picked rows, from 0 to n.
    mean_loss : float
        Mean loss on the n - k unpicked rows, in [0, 1].
    delta : float
        Probability that the bound fails, in (0, 1].
    message_nats : float, default=0.0
        Minus the logarithm of the prior probability of the message.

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
    >>> round(chernoff(n=1000, k=20, mean_loss=0.05, delta=0.01), 4)
    0.2157
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    mean = number("mean_loss", mean_loss, 0, 1)
    return kl_limit(mean, cost / unpicked) if unpicked else VACUOUS


@bound
def catoni(*, n: int, k: int, mean_loss: float, delta: float, c: float, message_nats: float = 0.0) -> Exact:
    """Catoni's closed form for a sample-compressed predictor and a loss in [0, 1]. At the best c it equals `chernoff`.

    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises what `chernoff` asks, and that c was fixed before the data were seen.

    Parameters
    ----------
    n, k, mean_loss, delta, message_nats
        As for `chernoff`.
    c : float
        Above 0. A larger value suits a smaller risk.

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
    >>> round(catoni(n=1000, k=20, mean_loss=0.05, delta=0.01, c=2), 4)
    0.2181
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    mean, slope = number("mean_loss", mean_loss, 0, 1), arb(positive("c", c))
    if unpicked == 0:
        return VACUOUS
    return catoni_limit(mean, cost / unpicked, slope)


@bound
def sub_gaussian(
    *, n: int, k: int, mean_loss: float, delta: float, sigma: float, lam: float, message_nats: float = 0.0
) -> Exact:
    """Upper limit on the risk of a sample-compressed predictor, for a sigma-sub-Gaussian loss. Infinite when k = n.

    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d., that `mean_loss` is over the n - k unpicked rows, that every predictor's
    loss is sigma-sub-Gaussian, and that lam was fixed before the data were seen. Bazinet et al. (2024), Corollary 5.

    Parameters
    ----------
    n, k, delta, message_nats
        As for `chernoff`.
    mean_loss : float
        Mean loss on the n - k unpicked rows.
    sigma : float
        Sub-Gaussian scale of the loss.
    lam : float
        Above 0. Trades the variance term against the cost.

    Returns
    -------
    float
        The upper limit, rounded up.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> round(sub_gaussian(n=1000, k=20, mean_loss=3, delta=0.01, sigma=1, lam=0.5), 4)
    3.468
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    mean, spread, slope = number("mean_loss", mean_loss), arb(number("sigma", sigma, 0)), arb(positive("lam", lam))
    if unpicked == 0:
        return Formula(arb.pos_inf(), math.inf)
    return Formula(mean + slope * spread * spread / 2 + cost / (slope * unpicked), math.inf)
