"""The price, in nats, of naming a compression set and a message. Everything stays in logarithms."""

from flint import arb

from riskcert.bounds.domain import count, number, probability, sizes
from riskcert.bounds.exact import float_above, working_precision

# A message may choose among far more things than there are rows.
_MAX_CHOICES = 2**63


def log_choose_ball(n: int, k: int) -> arb:
    if k in (0, n):
        return arb(0)
    return arb(n + 1).lgamma() - arb(k + 1).lgamma() - arb(n - k + 1).lgamma()


def _size_nats(k: int) -> arb:
    return ((arb.pi() * (k + 1)) ** 2 / 6).log()


def confidence_nats(delta: float, name: str = "delta") -> arb:
    """ln(1/δ), after checking δ."""
    return -arb(probability(name, delta)).log()


def compression_cost(n: int, k: int, delta: float, message_nats: float) -> tuple[int, arb]:
    """The number of unpicked rows, and ln C(n,k) - ln ζ(k) + message_nats - ln δ, after checking the arguments."""
    n, k = sizes(n, k)
    message = number("message_nats", message_nats, 0)
    return n - k, log_choose_ball(n, k) + _size_nats(k) + message + confidence_nats(delta)


def log_choose(n: int, k: int) -> float:
    """ln C(n, k), rounded up.

    Parameters
    ----------
    n : int
        Things to choose among, from 0 to 2**63.
    k : int
        Things chosen, from 0 to n.

    Returns
    -------
    float
        In nats, never below the exact value.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> round(log_choose(10, 3), 4)
    4.7875
    """
    n = count("n", n, 0, _MAX_CHOICES)
    with working_precision():
        return float_above(log_choose_ball(n, count("k", k, 0, n)))


def log_zeta(k: int) -> float:
    """ln ζ(k), rounded down. The weights ζ(k) = 6 / (π² (k+1)²) sum to 1 over k = 0, 1, 2, ...

    Parameters
    ----------
    k : int
        From 0 to 2**63.

    Returns
    -------
    float
        In nats, never above the exact value.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> round(log_zeta(0), 4)
    -0.4977
    """
    with working_precision():
        return -float_above(_size_nats(count("k", k, 0, _MAX_CHOICES)))
