"""Hold-out bounds for a weighted mean of losses: Gaffke's exact bound, and a betting bound for strata."""

import math

import numpy as np
from flint import arb
from numpy.typing import ArrayLike

from riskcert.bounds.bets import STAKES
from riskcert.bounds.cost import confidence_nats
from riskcert.bounds.domain import number
from riskcert.bounds.exact import ROUNDOFF, VACUOUS, Exact, Formula, bound, float_above, working_precision
from riskcert.bounds.exponential_sum import log_tail
from riskcert.bounds.units import Rejection, Units, checked_units
from riskcert.bounds.wealth import NEGLIGIBLE_NATS, Floats, log_product
from riskcert.bounds.zero_one import tail_inversion


@bound
def gaffke(
    *,
    losses: ArrayLike,
    delta: float,
    counts: ArrayLike | None = None,
    row_weights: ArrayLike | None = None,
    max_weight: float = 1.0,
) -> Exact:
    """Upper limit on the weighted mean E[w·x] / E[w] of a loss x in [0, 1], from held-out units.

    It is the 1 - delta quantile of (W·E₀ + Σ w·x·E) / (W·E₀ + Σ w·E), for independent standard exponentials E and
    W = `max_weight`. On losses of 0 or 1 with full weights it is `holdout`. Holds with probability 1 - delta. Rounded
    up. Gaffke (2005) conjectured it, and Vlassis and Thomas proved it in a preprint (arXiv 2607.08415).
    The caller promises that the units are i.i.d., and that their number, the predictor and `max_weight` were fixed
    before they were seen. It does not hold after picks, after stopping early, or for strata of fixed sizes.

    Parameters
    ----------
    losses : array-like of float
        The loss of each unit (a row, or a group of rows), in [0, 1]. With no unit, the bound is 1.
    delta : float
        Probability that the bound fails, in (0, 1].
    counts : array-like of int, optional
        How many units have each loss and weight. By default one each.
    row_weights : array-like of float, optional
        A weight in [0, max_weight] for each loss, by default 1. A unit of weight 0 drops out. Pairs [low, high] say
        that each weight lies between the two, and the bound then holds for all such weights.
    max_weight : float, default=1.0
        The largest weight that any unit could have, seen or not.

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
    >>> round(gaffke(losses=[0, 0.25, 0.5, 0.75, 1], counts=[55, 25, 10, 6, 4], delta=0.01), 4)
    0.2766
    """
    units, nats = checked_units(losses, counts, row_weights, max_weight), confidence_nats(delta)
    if counted := units.errors_among():
        return tail_inversion(*counted, nats)
    return Formula(arb(0)) if nats.is_zero() else Rejection(units, log_tail, nats)


def gaffke_p_value(
    *,
    mean: float,
    losses: ArrayLike,
    counts: ArrayLike | None = None,
    row_weights: ArrayLike | None = None,
    max_weight: float = 1.0,
) -> float:
    """A p-value for the hypothesis that the weighted mean loss is at least `mean`. Rounded up.

    It is the least delta at which `gaffke` gives `mean` or less, and the caller makes the same promises.

    Parameters
    ----------
    mean : float
        In [0, 1].
    losses, counts, row_weights, max_weight
        As for `gaffke`.

    Returns
    -------
    float
        The p-value, above 0 and at most 1.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    On a paired difference of errors, it is the sign test. Here the new model wins 9 times, and loses once.

    >>> round(gaffke_p_value(mean=0.5, losses=[0, 0.5, 1], counts=[9, 90, 1]), 4)
    0.0107
    """
    units = checked_units(losses, counts, row_weights, max_weight)
    # The p-value falls as the mean rises, so the float just below 1 can stand for 1.
    mean = min(number("mean", mean, 0, 1), 1 - ROUNDOFF)
    if not len(units.losses):
        return 1.0
    with working_precision():
        return min(float_above(log_tail(units, units.summary(mean), mean).upper().exp()), 1.0)


@bound
def stratified(
    *,
    losses: ArrayLike,
    delta: float,
    counts: ArrayLike | None = None,
    row_weights: ArrayLike | None = None,
    max_weight: float = 1.0,
) -> Exact:
    """Upper limit on the population's mean of a loss in [0, 1], from a fixed number of held-out rows of each stratum.

    The smallest μ at which Π [1 + λ·w(μ - x) / (W(1 - μ))] over the rows, averaged over λ in `STAKES`, reaches 1/delta.
    Holds with probability 1 - delta. Rounded up. The proof is in docs/explanations/bounds.md.
    The caller promises that the rows are independent and i.i.d. within each stratum, that every stratum has a row, and
    that the predictor, the strata's shares and sizes and `max_weight` were fixed before the rows were seen.

    Parameters
    ----------
    losses : array-like of float
        The loss of each row, in [0, 1]. With no row, the bound is 1.
    delta : float
        Probability that the bound fails, in (0, 1].
    counts : array-like of int, optional
        How many rows have each loss and weight. By default one each.
    row_weights : array-like of float, optional
        For each loss, its stratum's share of the population divided by that stratum's number of rows, or 0 for a row
        outside the claim's condition. By default 1. Pairs [low, high] say that each weight lies between the two.
    max_weight : float, default=1.0
        The largest weight in any stratum that could meet the condition, whether or not one of its rows did.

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
    A model flags 480 of 600 frauds and 8 of 10,000 other rows, and 0.3% of the population are frauds. Its precision is
    at least:

    >>> weights = [0.003 / 600, 0.997 / 10_000]
    >>> limit = stratified(losses=[0, 1], counts=[480, 8], row_weights=weights, max_weight=weights[1], delta=0.01)
    >>> round(1 - limit, 3)
    0.507
    """
    units, nats = checked_units(losses, counts, row_weights, max_weight), confidence_nats(delta)
    return Rejection(units, _log_inverse_wealth, nats, _rough_log_inverse_wealth) if len(units.losses) else VACUOUS


def _rough_log_wealth(summary: Units, mean: float) -> Floats:
    """The log-wealth at each of `STAKES`, in floats."""
    gains, counts = summary.rough_gains(mean)
    with np.errstate(divide="ignore"):
        return np.log1p(np.outer(STAKES, gains[counts > 0])) @ counts[counts > 0]


def _rough_log_inverse_wealth(summary: Units, mean: float) -> float:
    return math.log(len(STAKES)) - float(np.logaddexp.reduce(_rough_log_wealth(summary, mean)))


def _log_inverse_wealth(units: Units, summary: Units, mean: float) -> arb:
    """A ball whose upper end is at or above minus the logarithm of the mean wealth over `STAKES`."""
    stakes, rough = np.array(STAKES), _rough_log_wealth(summary, mean)
    # One gain of -1 ruins the stake 1.
    if any(counts @ (gains == -1) for gains, counts in units.gains(mean)):
        stakes, rough = stakes[stakes < 1], rough[stakes < 1]
    stakes = stakes[rough >= rough.max() - NEGLIGIBLE_NATS]
    blocks = ((np.outer(stakes, np.where(counts > 0, gains, 0)), counts) for gains, counts in units.gains(mean))
    # A stake times a gain is rounded once, and not at all for the stake 1.
    logs = log_product(blocks, 2 * ROUNDOFF / np.where(stakes < 1, 1 - stakes, 1))
    return -(sum((log.lower().exp() for log in logs), arb(0)) / len(STAKES)).log()
