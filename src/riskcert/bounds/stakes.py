"""Where to put the stakes of `stable`, from a forecast. Only tightness rests on this: any stakes are valid."""

import math
from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.bets import STAKES
from riskcert.bounds.domain import count, number, probability
from riskcert.bounds.histogram import histogram
from riskcert.bounds.search import first_positive
from riskcert.bounds.wealth import Floats

# A stake λ is handled by its price, -ln(1 - λ): the nats that one pick, or one loss of 1, costs.
_PRICES = 4 * 2 ** (-np.arange(80) / 4)
# Multiples of the best price, with their weights.
_NEAR = {0.5: 1 / 16, 0.7: 1 / 8, 1.0: 1 / 2, 1.4: 1 / 8, 2.0: 1 / 16}
_WIDE = dict.fromkeys((0.004, 0.016, 0.05, 0.13, 0.3, 0.55, 0.8, 0.98), 1 / 64)
_BINS = 256


def stakes_for(
    *, n: int, k: float, losses: ArrayLike, delta: float, counts: ArrayLike | None = None
) -> tuple[list[float], list[float]]:
    """Stakes and weights for `stable`, placed where a forecast of the losses and the picks says that they do best.

    Seven eighths of the weight lie around the best stake, and the rest is spread widely in case the forecast misleads.
    A forecast that is empty, or that promises no bound below 1, gives an even spread.
    A wrong forecast costs tightness only, but the caller promises that it was made without the certified rows.

    Parameters
    ----------
    n : int
        Rows that will be certified, the picked ones included.
    k : float
        Picks that are expected.
    losses : array-like of float
        A sample, of any size, that stands for the losses of the unpicked rows. In [0, 1].
    delta : float
        The delta that `stable` will be given.
    counts : array-like of int, optional
        How often each loss occurs in the sample. By default once.

    Returns
    -------
    stakes : list of float
        Rising, and rounded to two significant digits.
    weights : list of float
        Multiples of 1/64 that sum to 1.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> stakes, weights = stakes_for(n=342, k=10, losses=[0], delta=0.01)
    >>> stakes[weights.index(max(weights))], sum(weights)
    (0.57, 1.0)
    """
    n = count("n", n)
    picks, nats = min(number("k", k, 0), n), -math.log(probability("delta", delta))
    values, repeats = histogram(losses, counts, None)
    price = _best_price(*_coarse(values, repeats), n - picks, picks, nats) if len(values) else None
    if price is None:
        return list(STAKES[1:-1]), [1 / 16] * 16
    # One pick ruins the stake 1.
    highest = 0.99 if picks else 1.0
    placed = Counter(_WIDE)
    for multiple, weight in _NEAR.items():
        placed.update({min(float(f"{-math.expm1(-multiple * price):.2g}"), highest): weight})
    return sorted(placed), [placed[stake] for stake in sorted(placed)]


def _coarse(losses: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The mean loss and the share of the rows in each of a few bins, which are narrowest near 0."""
    bins = (np.sqrt(losses) * _BINS).astype(np.intp)
    rows, totals = np.bincount(bins, counts), np.bincount(bins, counts * losses)
    return np.minimum(totals[rows > 0] / rows[rows > 0], 1), rows[rows > 0] / rows.sum()


def _best_price(losses: Floats, shares: Floats, unpicked: float, picks: float, nats: float) -> float | None:
    """The price whose stake alone would give the lowest bound if the forecast came true. None if all would give 1."""
    stakes = -np.expm1(-_PRICES)

    def log_wealth(mean: float) -> Floats:
        return unpicked * (np.log1p(np.outer(stakes / (1 - mean), mean - losses)) @ shares) - picks * _PRICES

    limit = first_positive(lambda mean: float(log_wealth(mean).max()) - nats, 0.0, float(losses @ shares))
    return float(_PRICES[log_wealth(limit).argmax()]) if limit < 1 else None
