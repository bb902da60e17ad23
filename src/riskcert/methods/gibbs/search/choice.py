"""Chooses the weights, and the best single voter, that make the claims of a Gibbs certificate least."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betainccinv

from riskcert import bounds
from riskcert.methods.gibbs.families import SmallFamily
from riskcert.methods.gibbs.method import Choice, Gibbs
from riskcert.methods.gibbs.pool import VoterPool
from riskcert.methods.gibbs.posterior import Posterior
from riskcert.methods.gibbs.search.candidates import Candidates
from riskcert.methods.gibbs.search.families import family_candidates
from riskcert.methods.gibbs.search.pool import pool_candidates
from riskcert.methods.gibbs.weights import tandem_weights, whole_weights
from riskcert.methods.method import Step
from riskcert.methods.sample import Sample


def choose_posterior(method: Gibbs, sample: Sample, progress: Callable[[Step], None]) -> Choice:
    family = method.family
    assert isinstance(family, VoterPool | SmallFamily)
    found = (
        pool_candidates(family, sample, progress)
        if isinstance(family, VoterPool)
        else family_candidates(family, sample)
    )
    weights, best = whole_weights(_weights(method, sample, found)), _best(method, sample, found)
    weights[best] = max(weights[best], 1)
    used = np.flatnonzero(weights)
    units, names = found.name(used)
    message = {
        "voters": [list(name) for name in names],
        "weights": weights[used].tolist(),
        "best": int(np.searchsorted(used, best)),
    }
    return Choice(units, message, found.errors[used])


def _weights(method: Gibbs, sample: Sample, found: Candidates) -> np.ndarray:
    voters: dict[str, Any] = {"sizes": found.sizes, "errors": found.errors, "log_prior": found.log_prior}
    if method.version_space:
        return Posterior.version_space(n=sample.n, **voters).weights
    shares, c = method.shares(sample.setup), method.catoni(sample.setup) or None
    delta = shares["twice_gibbs" if method.prediction == "vote" else "gibbs"].delta
    optimal = Posterior.optimal(n=sample.n, delta=delta, c=c, **voters)
    if method.prediction != "vote" or found.tandem_losses is None:
        return optimal.weights
    rows, share = max(1, method.family.rows_left_by_two(sample)), shares["tandem"].delta
    spread = optimal.reweighted(tandem_weights(found.tandem_losses, found.log_prior, rows, share))
    loss = min(1.0, spread.q @ found.tandem_losses @ spread.q)
    tandem = bounds.tandem(n=rows, tandem_loss=loss, kl_divergence=spread.kl, delta=share)
    return (spread if tandem < 2 * (optimal.catoni(delta, c) if c else optimal.theorem_4(delta)) else optimal).weights


def _best(method: Gibbs, sample: Sample, found: Candidates) -> int:
    """The voter whose exact binomial bound is least."""
    right = sample.n - found.sizes - found.errors
    levels = method.shares(sample.setup)["best"].delta * np.exp(found.log_prior)
    limits = np.where(right > 0, betainccinv(found.errors + 1, np.maximum(right, 1), levels), 1.0)
    return int(np.argmin(np.where(method.version_space & (found.errors > 0), np.inf, limits)))
