"""Domains, limiting cases, coverage and planning."""

import math

import flint
import numpy as np
import pytest
from scipy.special import rel_entr
from scipy.stats import binom

from riskcert import bounds
from riskcert.errors import RiskcertError

COMPRESSED = {"n": 100, "k": 5, "delta": 0.01}


@pytest.mark.parametrize(
    "change",
    [
        {"n": 0},
        {"k": 101},
        {"k": -1},
        {"k": True},
        {"errors": 1.5},
        {"errors": 96},
        {"errors": "1"},
        {"delta": 0},
        {"delta": 1.1},
        {"delta": math.nan},
        {"message_nats": -1},
        {"message_nats": math.inf},
        {"n": 10**400},
    ],
)
def test_arguments_outside_the_domain_are_refused(change):
    arguments = {**COMPRESSED, "errors": 1, **change}
    with pytest.raises(RiskcertError, match=f"^{next(iter(change))} must"):
        bounds.binomial_tail(**arguments)
    with pytest.raises(RiskcertError):
        bounds.proves("binomial_tail", 1.0, arguments)


@pytest.mark.parametrize(
    ("losses", "counts"),
    [
        ([0], None),
        ([0, 1.1], None),
        ([0, math.nan], None),
        ([[0, 0]], None),
        (["a", "b"], None),
        ([0, 1], [1, 2]),
        ([0, 1], [3, -1]),
        ([0, 1], [0.5, 1.5]),
        ([0, 1], [2]),
    ],
)
def test_bad_losses_are_refused(losses, counts):
    with pytest.raises(RiskcertError):
        bounds.betting(n=2, k=0, losses=losses, counts=counts, delta=0.01)


@pytest.mark.parametrize(
    "claim", [("best", 1.0, COMPRESSED), ("p2l", math.nan, COMPRESSED), ("kl", 1.0, COMPRESSED), ("p2l", 1.0, None)]
)
def test_proves_refuses_malformed_claims(claim):
    with pytest.raises(RiskcertError):
        bounds.proves(*claim)


def test_numpy_scalars_are_accepted_and_flint_is_left_as_it_was(monkeypatch):
    monkeypatch.setattr(flint.ctx, "prec", 20)
    assert bounds.p2l(n=np.int32(100), k=np.uint8(5), delta=np.float32(0.5)) == bounds.p2l(n=100, k=5, delta=0.5)
    assert flint.ctx.prec == 20


def test_limiting_cases():
    everything = {"n": 5, "k": 5, "delta": 0.01}
    assert bounds.p2l(**everything) == bounds.betting(**everything, losses=[]) == 1
    assert bounds.kl(**everything, mean_loss=0) == bounds.binomial_tail(**everything, errors=0) == 1
    assert bounds.sub_gaussian(**everything, mean_loss=0, sigma=1, lam=1) == math.inf
    assert not bounds.proves("sub_gaussian", 1e300, {**everything, "mean_loss": 0, "sigma": 1, "lam": 1})
    assert bounds.holdout(n=5, errors=2, delta=1) == bounds.p2l(n=5, k=0, delta=1) == 0
    assert bounds.u_statistic(n=0, mean_loss=0, delta=0.01) == 1
    assert bounds.gibbs_catoni(n=5, gibbs_risk=0, kl_divergence=0, mean_size=5, delta=0.01, c=1) == 1
    assert bounds.kl_inverse(mean=0.3, budget=0) == 0.3


def test_comparator_gives_the_bounds_it_generalises():
    def kl(q, p):
        return rel_entr(q, p) + rel_entr(1 - q, 1 - p)

    general = bounds.comparator(**COMPRESSED, mean_loss=0.1, function=kl, log_moment=math.log(2 * math.sqrt(95)))
    assert 1 <= general / bounds.kl(**COMPRESSED, mean_loss=0.1) <= 1 + 1e-7
    general = bounds.comparator(
        **COMPRESSED, mean_loss=-3, function=lambda q, p: (p - q) / 10, log_moment=95 * 8, upper=math.inf
    )
    assert 1 <= general / bounds.sub_gaussian(**COMPRESSED, mean_loss=-3, sigma=40, lam=0.1) <= 1 + 1e-7
    with pytest.raises(RiskcertError, match="NaN"):
        bounds.comparator(**COMPRESSED, mean_loss=0, function=lambda q, p: math.nan, log_moment=0)


def test_betting_covers_a_rare_large_loss_at_every_rate():
    n, delta = 60, 0.2
    rare = np.arange(n + 1)
    limits = np.array([bounds.betting(n=n, k=0, losses=[0.1, 1], counts=[n - j, j], delta=delta) for j in rare])
    for rate in np.linspace(0.01, 0.99, 99):
        assert binom.pmf(rare, n, rate)[limits < 0.1 + 0.9 * rate].sum() <= delta * 6 / math.pi**2


@pytest.mark.parametrize(
    ("k", "delta", "value"),
    [(0, 0.01, 0.08645917369222066), (7, 0.01, 0.1265676968191519), (100, 1e-30, 0.3901919957987159)],
)
def test_betting_keeps_the_values_that_certificates_record(k, delta, value):
    found = bounds.betting(n=1010 + k, k=k, losses=[1 / 32, 1 / 8, 1 / 2], counts=[600, 390, 20], delta=delta)
    assert found == pytest.approx(value, rel=1e-13)


def test_u_statistic_covers_the_auc_of_a_score_that_is_noisy_for_the_rare_class_only():
    # Each positive row ranks below all the negative rows or above them all, so more negative rows tell nothing.
    positives, delta = 40, 0.1
    wrong = np.arange(positives + 1)
    limits = np.array([bounds.u_statistic(n=positives, mean_loss=j / positives, delta=delta) for j in wrong])
    failures = [binom.pmf(wrong, positives, rate)[limits < rate].sum() for rate in np.linspace(0.001, 0.999, 999)]
    assert 0.9 * delta < max(failures) <= delta


def test_betting_adapts_to_a_low_variance_and_adds_up_long_inputs():
    losses = np.random.default_rng(0).beta(60, 240, 3000)
    value = bounds.betting(n=3000, k=0, losses=losses, delta=0.01)
    assert 0 < value - losses.mean() < (bounds.chernoff(n=3000, k=0, mean_loss=losses.mean(), delta=0.01) - 0.2) / 5
    logs = np.log1p(np.outer(bounds.STAKES, (value - losses) / (1 - value))).sum(axis=1)
    assert np.exp(logs).mean() == pytest.approx(math.pi**2 / 6 / 0.01, rel=1e-6)


@pytest.mark.parametrize(("method", "k"), [("holdout", 0), ("p2l", 3), ("binomial_tail", 3), ("kl", 3), ("stable", 3)])
@pytest.mark.parametrize("percent", [0, 7])
def test_rows_needed_is_the_first_size_that_meets_the_target(method, k, percent):
    def limit(n):
        errors = -(-percent * (n - k) // 100)
        arguments = {
            "holdout": {"errors": errors},
            "p2l": {"k": k + errors},
            "binomial_tail": {"k": k, "errors": errors},
            "kl": {"k": k, "mean_loss": percent / 100},
            "stable": {"k": k, "losses": [0, 1], "counts": [n - k - errors, errors]},
        }
        return bounds.BOUNDS[method](n=n, delta=0.05, **arguments[method])

    first = next(n for n in range(k + 1, 2000) if limit(n) <= 0.25)
    assert bounds.rows_needed(target=0.25, delta=0.05, error_rate=percent / 100, k=k, method=method) == first


@pytest.mark.parametrize("change", [{"error_rate": 0.1}, {"k": 1}, {"method": "betting"}, {"target": 1e-14}])
def test_rows_needed_refuses_what_cannot_be_planned(change):
    with pytest.raises(RiskcertError):
        bounds.rows_needed(**{"target": 0.1, "delta": 0.01, **change})
