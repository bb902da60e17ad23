"""The bound for a loss of pairs of rows, such as the share of pairs that a score ranks wrongly."""

from riskcert.bounds.cost import confidence_nats
from riskcert.bounds.divergence import kl_limit
from riskcert.bounds.domain import count, number
from riskcert.bounds.exact import VACUOUS, Exact, bound


@bound
def u_statistic(*, n: int, mean_loss: float, delta: float) -> Exact:
    """Upper limit on the mean of a loss in [0, 1] of one row from each of two samples, such as 1 - AUC.

    It is kl⁻¹(mean_loss, ln(1/delta) / n), and holds with probability 1 - delta. Rounded up. Hoeffding (1963).
    The caller promises that the rows of each sample are i.i.d., that the samples are independent, and that the score
    was fixed before they were seen. It does not hold after picks.

    Parameters
    ----------
    n : int
        Rows in the smaller sample: for the AUC, the rarer class. With none, the bound is 1.
    mean_loss : float
        Mean loss over all the pairs, in [0, 1]: one minus the measured AUC.
    delta : float
        Probability that the bound fails, in (0, 1].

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
    >>> round(u_statistic(n=500, mean_loss=0.1, delta=0.01), 4)
    0.1456
    """
    n, mean, nats = count("n", n), number("mean_loss", mean_loss, 0, 1), confidence_nats(delta)
    return kl_limit(mean, nats / n) if n else VACUOUS
