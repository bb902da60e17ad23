"""The bound for a loss of pairs of rows, such as the share of pairs that a score ranks wrongly."""

from riskcert.bounds.cost import confidence_nats
from riskcert.bounds.divergence import kl_limit
from riskcert.bounds.domain import count, number
from riskcert.bounds.exact import VACUOUS, Exact, bound


@bound
def u_statistic(*, n: int, mean_loss: float, delta: float) -> Exact:
    """Upper limit on the mean of a loss in [0, 1] of one row from each of two samples, such as 1 - AUC."""
    n, mean, nats = count("n", n), number("mean_loss", mean_loss, 0, 1), confidence_nats(delta)
    return kl_limit(mean, nats / n) if n else VACUOUS
