"""Bounds on the risk of randomised predictors and majority votes."""

from flint import arb

from riskcert.bounds.cost import confidence_nats
from riskcert.bounds.divergence import kl_limit
from riskcert.bounds.domain import count, number, positive
from riskcert.bounds.exact import VACUOUS, Exact, Formula, bound
from riskcert.bounds.mean_loss import catoni_limit


def _maurer_budget(n: int, divergence: arb, delta: float) -> arb:
    """[divergence + ln(2√n / δ)] / n."""
    n = count("n", n, 1)
    return (divergence + (2 * arb(n).sqrt()).log() + confidence_nats(delta)) / n


def _gibbs_budget(n: int, divergence: float, mean_size: float, delta: float) -> arb | None:
    """[divergence + ln((n + 1) / δ)] / (n - mean_size), or None when no rows are left."""
    n = count("n", n, 1)
    size = number("mean_size", mean_size, 0, n)
    nats = divergence + arb(n + 1).log() + confidence_nats(delta)
    return nats / (n - arb(size)) if size < n else None


@bound
def gibbs(*, n: int, gibbs_risk: float, kl_divergence: float, mean_size: float, delta: float) -> Exact:
    """Upper limit on the risk of a Gibbs classifier over sample-compressed voters.

    Holds for all posteriors at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d., that the prior does not depend on them, and that each voter is scored on
    the rows it did not pick. Laviolette and Marchand (2005): Theorem 4 with the rescaled posterior's divergence and
    mean size, Theorem 12 with the posterior's own divergence and the largest size, or Theorem 1 with size 0.

    Parameters
    ----------
    n : int
        Certified rows.
    gibbs_risk : float
        The posterior's mean of the voters' losses, each on its own unpicked rows, in [0, 1].
    kl_divergence : float
        Divergence of the posterior from the prior, in nats.
    mean_size : float
        Mean size of the voters' compression sets, from 0 to n.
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
    >>> round(gibbs(n=2000, gibbs_risk=0.05, kl_divergence=3, mean_size=500, delta=0.01), 4)
    0.0872
    """
    risk = number("gibbs_risk", gibbs_risk, 0, 1)
    budget = _gibbs_budget(n, number("kl_divergence", kl_divergence, 0), mean_size, delta)
    return VACUOUS if budget is None else kl_limit(risk, budget)


@bound
def gibbs_catoni(*, n: int, gibbs_risk: float, kl_divergence: float, mean_size: float, delta: float, c: float) -> Exact:
    """`gibbs` without its ln(n + 1), for a c that is fixed in advance.

    Holds for all posteriors at once, with probability 1 - delta. Rounded up. The proof is in
    docs/explanations/bounds.md.
    The caller promises what `gibbs` asks, that c was chosen without the n rows, and that `kl_divergence` and
    `mean_size` are those of the rescaled posterior, while `gibbs_risk` is that of the posterior itself.

    Parameters
    ----------
    n, gibbs_risk, delta
        As for `gibbs`.
    kl_divergence : float
        Divergence of the rescaled posterior from the prior, in nats.
    mean_size : float
        The rescaled posterior's mean size of a compression set, from 0 to n.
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
    >>> round(gibbs_catoni(n=2000, gibbs_risk=0.05, kl_divergence=3, mean_size=500, delta=0.01, c=0.5), 4)
    0.0753
    """
    n = count("n", n)
    risk, size = number("gibbs_risk", gibbs_risk, 0, 1), number("mean_size", mean_size, 0, n)
    nats, slope = number("kl_divergence", kl_divergence, 0) + confidence_nats(delta), arb(positive("c", c))
    return catoni_limit(risk, nats / (n - arb(size)), slope) if size < n else VACUOUS


@bound
def gibbs_consistent(*, n: int, log_prior_mass: float, mean_size: float, delta: float) -> Exact:
    """`gibbs` for a set of voters that make no errors, whose prior mass is exp(log_prior_mass).

    Holds for all such sets at once, with probability 1 - delta. Rounded up.
    The caller promises what `gibbs` asks. Laviolette and Marchand (2005), Corollary 11.

    Parameters
    ----------
    n, mean_size, delta
        As for `gibbs`.
    log_prior_mass : float
        Logarithm of the voters' prior mass, at most 0.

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
    >>> round(gibbs_consistent(n=2000, log_prior_mass=-3, mean_size=500, delta=0.01), 4)
    0.0101
    """
    budget = _gibbs_budget(n, -number("log_prior_mass", log_prior_mass, high=0), mean_size, delta)
    return VACUOUS if budget is None else Formula(-(-budget).expm1())


@bound
def pac_bayes_monte_carlo(
    *, n: int, mean_loss: float, kl_divergence: float, draws: int, delta: float, delta_draws: float
) -> Exact:
    """Upper limit on the risk of a randomised predictor whose loss in [0, 1] is averaged over `draws` samples of it.

    Holds with probability 1 - delta - delta_draws. Rounded up. Bazinet et al. (2024), Theorem 7.
    The caller promises that rows are i.i.d., that n excludes any row the prior was trained on, and that the draws are
    independent and made after the posterior was fixed.

    Parameters
    ----------
    n : int
        Certified rows.
    mean_loss : float
        Mean loss over the rows and the draws, in [0, 1].
    kl_divergence : float
        Divergence of the posterior from the prior, in nats.
    draws : int
        Predictors drawn from the posterior.
    delta : float
        Probability that the PAC-Bayes step fails, in (0, 1].
    delta_draws : float
        Probability that the estimate from the draws fails, in (0, 1].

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
    >>> limit = pac_bayes_monte_carlo(
    ...     n=5000, mean_loss=0.02, kl_divergence=9, draws=999, delta=0.01, delta_draws=0.01
    ... )
    >>> round(limit, 4)
    0.0567
    """
    sampling = (arb(2).log() + confidence_nats(delta_draws, "delta_draws")) / count("draws", draws, 1)
    # kl⁻¹ grows with its first argument, so rounding the inner limit up keeps the outer one valid.
    empirical_risk = kl_limit(number("mean_loss", mean_loss, 0, 1), sampling).round_up()
    return kl_limit(empirical_risk, _maurer_budget(n, arb(number("kl_divergence", kl_divergence, 0)), delta))


@bound
def tandem(*, n: int, tandem_loss: float, kl_divergence: float, delta: float) -> Exact:
    """Upper limit on the error rate of a weighted majority vote, from how often two voters err together.

    Holds for all weights at once, with probability 1 - delta. Rounded up. Masegosa et al. (2020).
    The caller promises that rows are i.i.d., that the voters' rows were drawn independently of the data, and that n is
    the smallest number of rows that any two voters both left out.

    Parameters
    ----------
    n : int
        The fewest rows that any two voters both left out.
    tandem_loss : float
        How often two voters, drawn by weight, err on the same row, in [0, 1].
    kl_divergence : float
        Divergence of the weights from the prior, in nats.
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
    >>> round(tandem(n=2000, tandem_loss=0.02, kl_divergence=1, delta=0.01), 4)
    0.1538
    """
    budget = _maurer_budget(n, 2 * arb(number("kl_divergence", kl_divergence, 0)), delta)
    return kl_limit(number("tandem_loss", tandem_loss, 0, 1), budget, scale=4)
