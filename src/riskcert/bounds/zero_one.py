"""Bounds for a loss that is 0 or 1, from an exact count of errors."""

from flint import arb

from riskcert.bounds.binomial_law import BinomialLaw
from riskcert.bounds.cost import compression_cost, confidence_nats, log_choose_ball
from riskcert.bounds.domain import count, sizes
from riskcert.bounds.exact import VACUOUS, Crossing, Exact, Formula, bound
from riskcert.bounds.search import rough_limit
from riskcert.errors import RiskcertError


def tail_inversion(trials: int, errors: int, cost: arb) -> Exact:
    """The largest r with P[Bin(trials, r) ≤ errors] ≥ exp(-cost)."""
    errors = count("errors", errors, 0, trials)
    if errors == trials:
        return VACUOUS
    if cost.is_zero():
        return Formula(arb(0))
    law = BinomialLaw(trials, errors)
    guess = rough_limit(errors / trials, float(cost) / trials)
    return Crossing(lambda rate: -cost - law.log_at_most(rate), 0.0, guess)


@bound
def holdout(*, n: int, errors: int, delta: float) -> Exact:
    """Upper limit on the error rate of a predictor that made `errors` errors on n held-out rows (Clopper-Pearson).

    Holds with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d. and that the predictor was fixed before they were seen.

    Parameters
    ----------
    n : int
        Held-out rows, at least 1.
    errors : int
        Errors on them.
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
    >>> round(holdout(n=1000, errors=5, delta=0.01), 4)
    0.0131
    """
    return tail_inversion(count("n", n, 1), errors, confidence_nats(delta))


@bound
def binomial_tail(*, n: int, k: int, errors: int, delta: float, message_nats: float = 0.0) -> Exact:
    """Upper limit on the error rate of a sample-compressed predictor, by exact inversion of the binomial tail.

    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d. and that `errors` is counted on the n - k unpicked rows.
    Bazinet et al. (2024), Theorem 1, with n - k trials.

    Parameters
    ----------
    n : int
        Certified rows, the picked ones included.
    k : int
        Picked rows, from 0 to n.
    errors : int
        Errors on the n - k unpicked rows.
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
    >>> round(binomial_tail(n=1000, k=20, errors=5, delta=0.01), 4)
    0.1212
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    return tail_inversion(unpicked, errors, cost)


@bound
def binomial_approximation(*, n: int, k: int, errors: int, delta: float, message_nats: float = 0.0) -> Exact:
    """A closed form above `binomial_tail`, equal to it when there are no errors.

    Same guarantee and promises. Rounded up. Bazinet et al. (2024), Corollary 6.

    Parameters
    ----------
    n, k, errors, delta, message_nats
        As for `binomial_tail`.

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
    >>> round(binomial_approximation(n=1000, k=20, errors=5, delta=0.01), 4)
    0.1306
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    errors = count("errors", errors, 0, unpicked)
    if errors == unpicked:
        return VACUOUS
    return Formula(-(-(log_choose_ball(unpicked, errors) + cost) / (unpicked - errors)).expm1())


@bound
def binomial_point(*, n: int, k: int, errors: int, delta: float, message_nats: float = 0.0) -> Exact:
    """Like `binomial_tail`, but inverts the probability of exactly `errors` errors and pays ln(n + 1) for it.

    Same guarantee and promises. Rounded up. Laviolette and Marchand (2005), Theorem 10.

    Parameters
    ----------
    n, k, errors, delta, message_nats
        As for `binomial_tail`.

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
    >>> round(binomial_point(n=1000, k=20, errors=5, delta=0.01), 4)
    0.1276
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    errors = count("errors", errors, 0, unpicked)
    if errors == unpicked:
        return VACUOUS
    law = BinomialLaw(unpicked, errors)
    cost += arb(count("n", n) + 1).log()
    # The probability peaks at the observed rate, where it is at least 1 / (n + 1), and falls from there.
    observed = errors / unpicked
    return Crossing(lambda rate: -cost - law.log_at(rate), observed, rough_limit(observed, float(cost) / unpicked))


@bound
def p2l(*, n: int, k: int, delta: float, two_sided: bool = False) -> Exact:
    """Upper limit on the error rate of the predictor that Pick-to-Learn returns.

    Holds with probability 1 - delta. Rounded up. Campi and Garatti (2023), Theorem 4. `two_sided` gives the slightly
    looser form that Bazinet et al. (2024) print as Theorem 2.
    The caller promises that rows are i.i.d., that the picks have the preference property and rebuild the predictor,
    and that k counts the picked rows **plus the errors left** on the others.

    Parameters
    ----------
    n : int
        Certified rows, the picked ones included.
    k : int
        Picked rows plus the errors left, from 0 to n.
    delta : float
        Probability that the bound fails, in (0, 1].
    two_sided : bool, default=False
        Whether to give the looser form.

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
    >>> round(p2l(n=10597, k=92, delta=0.01), 4)
    0.0123
    """
    n, k = sizes(n, k)
    confidence = confidence_nats(delta)
    if two_sided not in (False, True):
        raise RiskcertError(f"two_sided must be True or False, not {two_sided!r}.")
    if k == n:
        return VACUOUS
    if k == 0 and confidence.is_zero() and not two_sided:
        return Formula(arb(0))
    law = BinomialLaw(n, k)
    later_laws = (BinomialLaw(n + 1, k), BinomialLaw(4 * n + 1, k)) if two_sided else None

    def log_psi(rate: float) -> arb:
        # Ψ sums C(j,k)/C(n,k)·(1 - rate)^(j-n) over j. Times rate·P[Bin(n, rate) = k], term j is the chance of success
        # k + 1 at trial j + 1, so each sum is a difference of binomial tails. Ψ is convex and at most δ at k/n.
        log_sums = law.log_above(rate)
        if later_laws:
            from_trial, to_trial = (later.log_at_most(rate).exp() for later in later_laws)
            log_sums = (log_sums.exp() / 2 + (from_trial - to_trial) / 6).log()
        return log_sums - confidence - (arb(rate) * n).log() - law.log_at(rate)

    return Crossing(log_psi, k / n, rough_limit(k / n, (float(confidence) + 2) / n))
