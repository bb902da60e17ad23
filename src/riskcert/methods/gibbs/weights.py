"""Finds posterior weights with a low bound. No certificate rests on this file: the bounds hold for all weights."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from riskcert import bounds
from riskcert.methods.gibbs.voters import LARGEST_WEIGHT

_NEGLIGIBLE_MASS = 1e-4
_SLOPES = np.geomspace(1e-5, 60.0, 64)


def tightest_weights(unpicked: np.ndarray, errors: np.ndarray, log_prior: np.ndarray, nats: float) -> np.ndarray:
    """The Q that minimises Theorem 4, where `nats` is ln((n + 1) / δ).

    kl(r, p) is the largest γ - λr over slopes λ, with γ = -ln(1 - p + p·exp(-λ)). So some posterior certifies p just
    when, for some λ, the prior mean of exp(γ·unpicked - λ·errors) reaches exp(nats), and Q̄ is then the prior tilted
    by that factor. What is left is a search over one number.
    """
    kinds, slopes = _kinds(unpicked, errors, log_prior), _SLOPES
    for _ in range(3):
        best, gamma = _best_slope(kinds, nats, slopes)
        slope, slopes = slopes[best], np.geomspace(slopes[max(best - 1, 0)], slopes[min(best + 1, len(slopes) - 1)], 17)
    return unpicked * softmax(log_prior + gamma * unpicked - slope * errors)


def catoni_weights(
    unpicked: np.ndarray, errors: np.ndarray, log_prior: np.ndarray, nats: float, slopes: np.ndarray
) -> np.ndarray:
    """The Q that minimises Catoni's bound: as above, with λ one of the given c, and `nats` ln(1/δ) for each."""
    best, gamma = _best_slope(_kinds(unpicked, errors, log_prior), nats, slopes)
    return unpicked * softmax(log_prior + gamma * unpicked - slopes[best] * errors)


def _kinds(unpicked: np.ndarray, errors: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """Voters with the same three figures, taken as one with their joint prior."""
    kinds, counts = np.unique(np.column_stack([unpicked, errors, log_prior]), axis=0, return_counts=True)
    kinds[:, 2] += np.log(counts)
    return kinds


def _best_slope(kinds: np.ndarray, nats: float, slopes: np.ndarray) -> tuple[int, float]:
    gammas = _roots(kinds[:, 2] - slopes[:, None] * kinds[:, 1], kinds[:, 0], nats)
    best = int(np.argmin(np.expm1(-gammas) / np.expm1(-slopes)))
    return best, gammas[best]


def _roots(tilted: np.ndarray, unpicked: np.ndarray, nats: float) -> np.ndarray:
    """For each row, the γ with ln Σ exp(tilted + γ·unpicked) = nats. Newton's method converges, by convexity."""
    gammas = ((nats - tilted) / unpicked).min(axis=1)
    for _ in range(8):
        exponents = tilted + gammas[:, None] * unpicked - nats
        terms = np.exp(exponents)
        gammas = gammas - np.log(terms.sum(axis=1)) * terms.sum(axis=1) / (terms @ unpicked)
    return gammas


def tandem_weights(losses: np.ndarray, log_prior: np.ndarray, rows: int, delta: float) -> np.ndarray:
    """Weights at a minimum of the tandem bound, where `losses` holds how often each two voters err together."""
    nats = np.log(2 * np.sqrt(rows) / delta)

    def limit(logits: np.ndarray) -> tuple[float, np.ndarray]:
        log_q = log_softmax(logits)
        q = np.exp(log_q)
        loss = float(np.clip(q @ losses @ q, 1e-12, 1 - 1e-6))
        risk = min(bounds.kl_inverse(mean=loss, budget=(2 * q @ (log_q - log_prior) + nats) / rows), 1 - 1e-9)
        # Differentiating kl(loss, risk) = budget gives the risk's slope in each of the two.
        by_budget = risk * (1 - risk) / (risk - loss)
        by_loss = by_budget * np.log(risk * (1 - loss) / (loss * (1 - risk)))
        gradient = 2 * by_loss * losses @ q + 2 * by_budget * (log_q - log_prior) / rows
        return np.log(risk), q * (gradient - q @ gradient) / risk

    return softmax(minimize(limit, log_prior, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x)


def whole_weights(weights: np.ndarray) -> np.ndarray:
    """Integers in proportion, so that drawing and voting are exact. Voters that would hardly ever be drawn get 0."""
    ascending = np.sort(weights)
    least = ascending[np.searchsorted(np.cumsum(ascending), _NEGLIGIBLE_MASS * weights.sum())]
    return np.where(weights >= least, np.round(weights / weights.max() * LARGEST_WEIGHT), 0).astype(np.int64)
