"""The upper inverse of the Kullback-Leibler divergence between two coins."""

from flint import arb

from riskcert.bounds.domain import number
from riskcert.bounds.exact import VACUOUS, Crossing, Exact, Formula, working_precision
from riskcert.bounds.search import rough_limit


def kl_limit(mean: float, budget: arb, scale: int = 1) -> Exact:
    """min(1, scale·p) for the largest p with kl(mean, p) ≤ budget. `scale` is a power of two, so it scales exactly."""
    if scale * mean >= 1:
        return VACUOUS
    if budget.is_zero():
        return Formula(arb(scale * mean))
    ones, zeros = arb(mean), 1 - arb(mean)
    constant = (ones * ones.log() if mean else 0) + zeros * (-ones).log1p() - budget

    def excess(value: float) -> arb:
        risk = arb(value) / scale
        return constant - ones * risk.log() - zeros * (-risk).log1p()

    return Crossing(excess, scale * mean, scale * rough_limit(mean, float(budget)))


def kl_inverse(*, mean: float, budget: float) -> float:
    """The largest p in [mean, 1] with kl(mean, p) ≤ budget. Rounded up.

    Parameters
    ----------
    mean : float
        In [0, 1].
    budget : float
        The divergence allowed, in nats. At least 0.

    Returns
    -------
    float
        That p, rounded up.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> round(kl_inverse(mean=0.1, budget=0.01), 4)
    0.1477
    """
    with working_precision():
        return kl_limit(number("mean", mean, 0, 1), arb(number("budget", budget, 0))).round_up()
