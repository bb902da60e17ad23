"""The test of a target that was fixed beforehand, for Pick-to-Learn: a pick costs what an error costs a hold-out."""

import bisect
from fractions import Fraction

from flint import arb

from riskcert.bounds.binomial_law import BinomialLaw
from riskcert.bounds.domain import count, number, probability
from riskcert.bounds.exact import VACUOUS, Exact, Formula, bound, working_precision

# Where balls cannot tell a probability from delta, whole numbers decide, up to this many rows. Beyond, the test fails.
_MOST_EXACT_ROWS = 5000


@bound
def target(*, n: int, found: int, delta: float, risk: float) -> Exact:
    """`risk` if P[Bin(n, risk) ≤ found] ≤ delta, and otherwise 1: a limit on the error rate after Pick-to-Learn.

    Holds with probability 1 - delta.
    The caller promises that rows are i.i.d., that `risk` was fixed before they were seen, that the picks can be
    replayed, and that the run stopped by a rule that read only the picks and the prior rows, or because no row was
    inappropriate. A limit that is worked out from `found` afterwards is not valid.

    Parameters
    ----------
    n : int
        Certified rows, the picked ones included.
    found : int
        Picked rows plus the errors left on the others, from 0 to n.
    delta : float
        Probability that the bound fails, in (0, 1].
    risk : float
        The target, in [0, 1].

    Returns
    -------
    float
        `risk` or 1.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> target(n=1000, found=11, delta=0.01, risk=0.0214), target(n=1000, found=12, delta=0.01, risk=0.0214)
    (0.0214, 1.0)
    """
    n, risk = count("n", n), number("risk", risk, 0, 1)
    return Formula(arb(risk)) if _passes(n, count("found", found, 0, n), risk, probability("delta", delta)) else VACUOUS


def target_budget(*, n: int, risk: float, delta: float) -> int:
    """The most picks plus errors with which `target` passes: the largest d with P[Bin(n, risk) ≤ d] ≤ delta.

    Parameters
    ----------
    n, risk, delta
        As for `target`.

    Returns
    -------
    int
        That count, or -1 if the rows are too few for any.

    Raises
    ------
    RiskcertError
        If an argument is outside its domain.

    Examples
    --------
    >>> target_budget(n=1000, risk=0.0214, delta=0.01), target_budget(n=100, risk=0.0214, delta=0.01)
    (11, -1)
    """
    n, risk, delta = count("n", n), number("risk", risk, 0, 1), probability("delta", delta)
    with working_precision():
        return bisect.bisect_left(range(n + 1), True, key=lambda found: not _passes(n, found, risk, delta)) - 1


def _passes(n: int, found: int, risk: float, delta: float) -> bool:
    """Whether P[Bin(n, risk) ≤ found] ≤ delta."""
    if delta == 1 or found == n or risk == 0:
        return delta == 1
    if risk == 1:
        return True
    excess = BinomialLaw(n, found).log_at_most(risk) - arb(delta).log()
    if excess < 0 or excess > 0 or n > _MOST_EXACT_ROWS:
        return bool(excess < 0)
    hits, scale = risk.as_integer_ratio()
    term = total = (scale - hits) ** n
    for errors in range(found):
        term = term * (n - errors) * hits // ((errors + 1) * (scale - hits))
        total += term
    return bool(total <= Fraction(delta) * scale**n)
