"""What the stable bound is true of, what it is false of, and where its stakes go."""

import functools
import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, binomtest

from riskcert import bounds
from riskcert.errors import RiskcertError

POINTS, TRIALS, DELTA = 200, 1500, 0.2


@functools.cache
def limit(picks, loss, stake=0.3):
    return bounds.stable(n=POINTS, k=picks, losses=[loss], counts=[POINTS - picks], delta=DELTA, stakes=[stake])


@pytest.fixture(scope="module")
def samples():
    return np.sort(np.random.default_rng(0).random((TRIALS, POINTS)))


def test_it_fails_for_the_widest_gaps_which_are_not_stable(samples):
    # Both ends of the 8 widest gaps are picked. The loss is 1 inside those gaps, where no row lies.
    failures = 0
    for gaps in np.diff(samples):
        widest = np.argsort(gaps)[-8:]
        failures += gaps[widest].sum() > limit(len({*widest, *(widest + 1)}), 0.0)
    assert failures > 0.99 * TRIALS


def test_it_holds_for_the_largest_points_which_are_stable(samples):
    # The 8 largest points are picked. The loss is 1 above the least of them, and 0.1 below.
    risks = 1 - 0.9 * samples[:, -8]

    def refuted(value):
        return binomtest(int((risks > value).sum()), TRIALS, DELTA, alternative="greater").pvalue < 1e-3

    assert not refuted(limit(8, 0.1))
    assert 0.01 < np.mean(risks > limit(8, 0.1)) < 0.04
    assert refuted(0.85 * limit(8, 0.1))


def test_with_no_picks_it_covers_a_rare_large_loss_at_every_rate_with_nothing_to_spare():
    n, rare = 40, np.arange(41)
    bets = {"stakes": [0.5, 1], "weights": [1 / 64, 63 / 64], "delta": DELTA}
    limits = np.array([bounds.stable(n=n, k=0, losses=[0.1, 1], counts=[n - j, j], **bets) for j in rare])
    failures = [binom.pmf(rare, n, rate)[limits < 0.1 + 0.9 * rate].sum() for rate in np.linspace(0.001, 0.999, 999)]
    assert 0.9 * DELTA < max(failures) <= DELTA


@pytest.mark.parametrize(
    ("n", "k", "errors", "delta"), [(342, 10, 0, 0.01), (342, 4, 6, 0.01), (60, 0, 0, 0.2), (150, 20, 30, 1e-9)]
)
def test_uniform_stakes_are_a_hair_above_p2l(n, k, errors, delta):
    # The wealth is a polynomial of degree n in the stake, which these nodes integrate exactly.
    nodes, weights = np.polynomial.legendre.leggauss(n // 2 + 1)
    tally = {"losses": [0, 1], "counts": [n - k - errors, errors]}
    value = bounds.stable(n=n, k=k, delta=delta, stakes=(nodes + 1) / 2, weights=weights / 2, **tally)
    total = k + errors

    def balance(rate):
        return math.log(delta * binom.sf(total, n + 1, rate) / (rate * (n + 1))) - binom.logpmf(total, n, rate)

    assert value == pytest.approx(brentq(balance, total / n + 1e-6, 0.9, xtol=1e-14), rel=1e-7)
    assert 1 < value / bounds.p2l(n=n, k=total, delta=delta) < 1 + 1 / n


def test_a_pick_counts_as_a_row_of_the_largest_loss():
    picked = bounds.stable(n=100, k=5, losses=[0.2], counts=[95], delta=0.01)
    assert picked == pytest.approx(bounds.stable(n=100, k=0, losses=[0.2, 1], counts=[95, 5], delta=0.01), rel=1e-9)


def test_the_default_is_the_stakes_of_betting_without_the_price_of_a_size():
    losses = np.random.default_rng(0).beta(1, 20, 3000)
    expected = bounds.betting(n=3000, k=0, losses=losses, delta=0.01 * math.pi**2 / 6)
    assert bounds.stable(n=3000, k=0, losses=losses, delta=0.01) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("change", "value"),
    [
        ({"n": 0, "k": 0, "losses": []}, 1),
        ({"n": 2, "losses": []}, 1),
        ({"stakes": [1]}, 1),
        ({"stakes": [0]}, 1),
        ({"stakes": [0.5], "weights": [0]}, 1),
        ({"n": 8, "k": 0, "losses": [0] * 7 + [1], "stakes": [1]}, 1),
        ({"n": 8, "k": 0, "delta": 1}, 0),
        ({"stakes": [0], "delta": 1}, 0),
    ],
)
def test_limiting_cases(change, value):
    assert bounds.stable(**{"n": 10, "k": 2, "losses": [0] * 8, "delta": 0.5, **change}) == value


def test_weights_that_sum_to_one_in_decimal_are_accepted():
    arguments = {"n": 50, "k": 2, "losses": [0] * 48, "delta": 0.01, "stakes": np.arange(10) / 10}
    assert bounds.stable(**arguments, weights=[0.1] * 10) == pytest.approx(bounds.stable(**arguments), rel=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        {"stakes": []},
        {"stakes": 0.5},
        {"stakes": [0.5, 1.1]},
        {"stakes": [-0.1, 0.5]},
        {"stakes": [math.nan, 0.5]},
        {"weights": [1]},
        {"weights": [0.5, 0.500001]},
        {"weights": [-0.5, 1]},
        {"weights": [math.nan, 0.5]},
        {"losses": [0]},
        {"k": 4},
        {"delta": 0},
    ],
)
def test_arguments_outside_the_domain_are_refused(change):
    with pytest.raises(RiskcertError, match=f"^{next(iter(change))} must"):
        bounds.stable(**{"n": 3, "k": 1, "losses": [0, 0], "delta": 0.01, "stakes": [0.2, 0.5], **change})


@pytest.mark.parametrize(
    ("n", "k", "losses", "counts"),
    [
        (342, 10, [0], [332]),
        (1000, 0, [0], [1000]),
        (1030, 20, [1 / 32, 1 / 8, 1 / 2], [600, 390, 20]),
        (10**9, 0, [0, 1], [9 * 10**8, 10**8]),
    ],
)
def test_a_true_forecast_comes_close_to_the_best_stake(n, k, losses, counts):
    arguments = {"n": n, "k": k, "losses": losses, "counts": counts, "delta": 0.01}
    stakes, weights = bounds.stakes_for(**arguments)
    assert all(type(stake) is float and stake == float(f"{stake:.2g}") for stake in stakes)
    assert all((64 * weight).is_integer() for weight in weights)
    assert sum(weights) == 1
    mean = (np.dot(losses, counts) + k) / n
    best = min(bounds.stable(**arguments, stakes=[stake]) for stake in -np.expm1(-np.geomspace(1e-5, 10, 60)))
    placed = bounds.stable(**arguments, stakes=stakes, weights=weights)
    assert placed - mean < 1.07 * (best - mean)
    assert placed < bounds.stable(**arguments)


def test_a_false_forecast_costs_little():
    stakes, weights = bounds.stakes_for(n=10**4, k=0, losses=[0] * 50, delta=0.01)
    arguments = {"n": 10**4, "k": 0, "losses": [0, 1], "counts": [7000, 3000], "delta": 0.01}
    assert bounds.stable(**arguments, stakes=stakes, weights=weights) - 0.3 < 1.3 * (bounds.stable(**arguments) - 0.3)


@pytest.mark.parametrize("change", [{"losses": []}, {"losses": [1]}, {"n": 0}, {"k": 250.5}])
def test_a_forecast_that_promises_nothing_spreads_the_weight_evenly(change):
    stakes, weights = bounds.stakes_for(**{"n": 100, "k": 2.5, "losses": [0.1], "delta": 0.01, **change})
    assert weights == [1 / len(stakes)] * 16


@pytest.mark.parametrize("change", [{"losses": [2]}, {"counts": [0.5]}, {"k": -1}, {"n": 1.5}, {"delta": 0}])
def test_a_bad_forecast_is_refused(change):
    with pytest.raises(RiskcertError, match=f"^{next(iter(change))} must"):
        bounds.stakes_for(**{"n": 100, "k": 2, "losses": [0.1], "delta": 0.01, **change})
