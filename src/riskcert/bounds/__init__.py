"""Risk bounds: numbers in, a safely rounded number out.

A result is never below the exact value. It is within 1e-7 of it relatively, with the few exceptions that
docs/explanations/bounds.md lists.

Arguments outside a bound's domain raise `RiskcertError`. To audit the package, start with `exact.py`.

Attributes
----------
BOUNDS : Mapping[str, Callable[..., float]]
    Each bound that `proves` knows, by name: all but `comparator`.
PLANNING_METHODS : tuple of str
    The bounds that `rows_needed` plans for.
STAKES : tuple of float
    The stakes of `betting`, which `stable` uses by default.

Examples
--------
>>> round(BOUNDS["holdout"](n=1000, errors=0, delta=0.01), 4)
0.0046
"""

from riskcert.bounds.bets import STAKES, betting, stable
from riskcert.bounds.claim_planning import ClaimRows, rows_for_claim
from riskcert.bounds.cost import log_choose, log_zeta
from riskcert.bounds.custom import comparator
from riskcert.bounds.divergence import kl_inverse
from riskcert.bounds.exact import BOUNDS, proves
from riskcert.bounds.fixed_target import target, target_budget
from riskcert.bounds.mean_loss import catoni, chernoff, kl, sub_gaussian
from riskcert.bounds.pac_bayes import gibbs, gibbs_catoni, gibbs_consistent, pac_bayes_monte_carlo, tandem
from riskcert.bounds.pairs import u_statistic
from riskcert.bounds.planning import PLANNING_METHODS, rows_needed
from riskcert.bounds.stakes import stakes_for
from riskcert.bounds.weighted_mean import gaffke, gaffke_p_value, stratified
from riskcert.bounds.zero_one import binomial_approximation, binomial_point, binomial_tail, holdout, p2l

__all__ = [
    "BOUNDS",
    "PLANNING_METHODS",
    "STAKES",
    "ClaimRows",
    "betting",
    "binomial_approximation",
    "binomial_point",
    "binomial_tail",
    "catoni",
    "chernoff",
    "comparator",
    "gaffke",
    "gaffke_p_value",
    "gibbs",
    "gibbs_catoni",
    "gibbs_consistent",
    "holdout",
    "kl",
    "kl_inverse",
    "log_choose",
    "log_zeta",
    "p2l",
    "pac_bayes_monte_carlo",
    "proves",
    "rows_for_claim",
    "rows_needed",
    "stable",
    "stakes_for",
    "stratified",
    "sub_gaussian",
    "tandem",
    "target",
    "target_budget",
    "u_statistic",
]
