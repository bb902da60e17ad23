"""`Posterior` against the paper's definitions, computed the long way."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.special import rel_entr, softmax
from scipy.stats import binom

from riskcert import Posterior, RiskcertError, bounds


def kl_inverse(risk, budget):
    def excess(p):
        return rel_entr(risk, p) + rel_entr(1 - risk, 1 - p) - budget

    return 1.0 if risk >= 1 or excess(1 - 1e-15) < 0 else brentq(excess, max(risk, 1e-300), 1 - 1e-15, xtol=1e-14)


def nearest_neighbour_voters(x, y):
    """Every set of at most three rows, as a nearest-neighbour rule scored on the other rows."""
    n, sets = len(y), [s for k in range(4) for s in itertools.combinations(range(len(y)), k)]

    def predict(own, row):
        return y[min(own, key=lambda pick: abs(x[pick] - x[row]))] if own else 0

    return {
        "n": n,
        "sizes": np.array([len(own) for own in sets]),
        "errors": np.array([sum(predict(own, row) != y[row] for row in range(n) if row not in own) for own in sets]),
        "log_prior": np.array([bounds.log_zeta(len(own)) - math.log(math.comb(n, len(own))) for own in sets]),
    }


TINY = nearest_neighbour_voters([0, 1, 2.1, 3.3, 7, 8.2, 9.5, 11, 12.7], [0, 0, 0, 0, 1, 1, 1, 1, 1])
MIXED = {"n": 400, "sizes": [0, 20, 20, 90, 200], "errors": [40, 9, 11, 4, 1], "log_prior": np.log([0.2] * 5)}


def test_every_quantity_matches_enumeration_on_a_tiny_sample():
    n, delta, prior = TINY["n"], 0.3, np.exp(TINY["log_prior"])
    q = np.random.default_rng(0).dirichlet(np.ones(len(prior)))
    left = n - TINY["sizes"]
    q_bar = q / (left * (q @ (1 / left)))
    risk, size = q @ (TINY["errors"] / left), q_bar @ TINY["sizes"]
    posterior, nats = Posterior(**TINY, weights=7 * q), math.log((n + 1) / delta)
    np.testing.assert_allclose(posterior.q_bar, q_bar)
    found = [posterior.gibbs_risk, posterior.mean_size, posterior.rescaled_kl, posterior.kl]
    np.testing.assert_allclose(found, [risk, size, rel_entr(q_bar, prior).sum(), rel_entr(q, prior).sum()], rtol=1e-12)
    assert 1 / (n - posterior.mean_size) == pytest.approx(q @ (1 / left))  # the paper's equation 3
    assert posterior.theorem_4(delta) == pytest.approx(kl_inverse(risk, (found[2] + nats) / (n - size)))
    assert posterior.theorem_12(delta) == pytest.approx(kl_inverse(risk, (found[3] + nats) / (n - 3)))


def test_the_version_space_gives_corollary_11():
    posterior, consistent = Posterior.version_space(**TINY), TINY["errors"] == 0
    prior = np.exp(TINY["log_prior"]) * consistent
    assert len(set(TINY["sizes"][consistent])) == 2
    np.testing.assert_allclose(posterior.q_bar, prior / prior.sum())
    expected = 1 - math.exp(-math.log(10 / (prior.sum() * 0.3)) / (9 - prior @ TINY["sizes"] / prior.sum()))
    assert posterior.corollary_11(0.3) == pytest.approx(expected) == pytest.approx(posterior.theorem_4(0.3))
    assert Posterior.optimal(**TINY, delta=0.3).theorem_4(0.3) <= expected


def test_empty_sets_give_theorem_1():
    q, prior, errors = np.array([0.7, 0.3]), np.array([0.25, 0.5]), np.array([10, 30])
    posterior = Posterior(n=500, sizes=[0, 0], errors=errors, log_prior=np.log(prior), weights=q)
    expected = kl_inverse(q @ errors / 500, (rel_entr(q, prior).sum() + math.log(501 / 0.05)) / 500)
    np.testing.assert_allclose(posterior.q_bar, q)
    assert posterior.theorem_4(0.05) == pytest.approx(expected) == pytest.approx(posterior.theorem_12(0.05))


@pytest.mark.parametrize("errors", [0, 7])
def test_a_point_mass_gives_the_single_classifier_case(errors):
    log_prior = bounds.log_zeta(5) - bounds.log_choose(300, 5) - 2
    posterior = Posterior(n=300, sizes=[5, 40], errors=[errors, 0], log_prior=[log_prior, -1], weights=[1, 0])
    single = {"n": 300, "k": 5, "delta": 0.05, "message_nats": 2}
    assert posterior.theorem_10(0, 0.05) == pytest.approx(bounds.binomial_point(errors=errors, **single))
    chernoff = bounds.chernoff(mean_loss=errors / 295, **{**single, "delta": 0.05 / 301})
    assert posterior.theorem_4(0.05) == pytest.approx(chernoff) == pytest.approx(posterior.theorem_12(0.05))
    assert posterior.theorem_10(0, 0.05) <= posterior.theorem_4(0.05) * (1 + 1e-7)


@pytest.mark.parametrize(("prior", "delta"), [(1.0, 0.05), (0.9, 0.5), (0.01, 0.05)])
def test_theorem_10_inverts_the_binomial_at_the_voters_own_prior(prior, delta):
    limit = Posterior(n=100, sizes=[2], errors=[3], log_prior=[math.log(prior)], weights=[1]).theorem_10(0, delta)
    assert binom.pmf(3, 98, limit) <= prior * delta / 101
    assert binom.pmf(3, 98, limit) == pytest.approx(prior * delta / 101, rel=1e-4)


def test_the_optimal_posterior_matches_a_general_optimiser():
    optimal = Posterior.optimal(**MIXED, delta=0.05)
    general = minimize(lambda z: optimal.reweighted(softmax(z)).theorem_4(0.05), np.zeros(5), method="Powell")
    assert optimal.theorem_4(0.05) <= general.fun * (1 + 1e-6)
    assert optimal.theorem_4(0.05) == pytest.approx(general.fun, rel=1e-3)


def test_catoni_matches_its_formula_and_its_optimum_a_general_optimiser():
    optimal, values = Posterior.optimal(**MIXED, delta=0.05, c=[4, 1, 0.25]), np.array([4, 1, 0.25])
    budget = (optimal.rescaled_kl + math.log(3 / 0.05)) / (400 - optimal.mean_size)
    expected = np.expm1(-values * optimal.gibbs_risk - budget) / np.expm1(-values)
    assert optimal.catoni(0.05, values) == pytest.approx(expected.min())
    general = minimize(lambda z: optimal.reweighted(softmax(z)).catoni(0.05, 1), np.zeros(5), method="Powell")
    least = Posterior.optimal(**MIXED, delta=0.05, c=1).catoni(0.05, 1)
    assert general.fun * (1 - 1e-3) <= least <= general.fun * (1 + 1e-6)
    for c in ([], 0, [1, math.nan]):
        with pytest.raises(RiskcertError, match="c must"):
            optimal.catoni(0.05, c)


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5).filter(any))
def test_no_weights_beat_the_optimal_posterior(weights):
    other, least = Posterior(**MIXED, weights=weights), Posterior.optimal(**MIXED, delta=0.05).theorem_4(0.05)
    assert least <= other.theorem_4(0.05) * (1 + 1e-6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"log_prior": np.log([0.3] * 5)}, "more than 1"),
        ({"sizes": [0, 0, 0, 0, 400]}, "sizes"),
        ({"errors": [0, 0, 0, 0, 201]}, "errors"),
        ({"errors": [0.5, 0, 0, 0, 0]}, "errors"),
        ({"errors": [0, 0]}, "each voter"),
        ({"weights": [1, 1, 1, 1, -1]}, "weights"),
        ({"weights": [0] * 5}, "weights"),
        ({"weights": [np.nan] * 5}, "finite"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises(RiskcertError, match=words):
        Posterior(**{**MIXED, "weights": [1] * 5, **change})


def test_corollary_11_is_refused_with_errors():
    with pytest.raises(RiskcertError, match="no error"):
        Posterior(**MIXED, weights=[1] * 5).corollary_11(0.05)
    with pytest.raises(RiskcertError, match="version space is empty"):
        Posterior.version_space(**MIXED)


@pytest.mark.parametrize("delta", [0, 1.5, math.nan])
def test_theorem_10_checks_delta(delta):
    with pytest.raises(RiskcertError, match="delta"):
        Posterior(n=100, sizes=[0], errors=[3], log_prior=[0.0], weights=[1]).theorem_10(0, delta)
