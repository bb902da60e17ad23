"""Prediction intervals, of one width and of widths that vary."""

import numpy as np
import pandas as pd
import pytest
from claims.world import PICKS, Shifting
from scipy.stats import binom, norm
from sklearn.linear_model import Ridge
from soundness import assert_round_trip, assert_tight_coverage, assert_unpicked_rows_do_not_matter, sorted_by_target

from riskcert import KernelLearner, P2LRegressor, certify_predictions, load, save
from riskcert.errors import RiskcertError, TargetNotMetError

GRID = np.array([(x, noise) for x in np.linspace(-1, 1, 10) for noise in (0.1, 0.2, 1.0)])


def draw(rows, seed):
    generator = np.random.default_rng(seed)
    X = GRID[generator.integers(len(GRID), size=rows)]
    return sorted_by_target(X, generator.normal(*X.T))


def uncovered(low, high):
    return 1 - np.mean(norm.cdf(high, *GRID.T) - norm.cdf(low, *GRID.T))


@pytest.mark.parametrize("settings", [{"prior_fraction": 0.1}, PICKS], ids=["hold-out", "picks"])
def test_intervals_cover(settings):
    model = P2LRegressor(Shifting(), interval=0.8, claims=["coverage"], delta=0.1, **settings)
    risks = [uncovered(*model.fit(*draw(4000, seed)).predict_interval(GRID).T) for seed in range(8)]
    assert bool(model.certificate_.picks) == (settings is PICKS)
    assert_tight_coverage(risks, [0.2] * 8, 0.1)


def test_varying_widths_cover_and_are_narrower():
    asked = {"interval": 0.9, "claims": ["coverage"], "delta": 0.1, "prior_fraction": 0.05}
    varying = P2LRegressor(Shifting(), interval_width="varying", **asked)
    limits = np.array([varying.fit(*draw(6000, seed)).predict_interval(GRID).T for seed in range(6)])
    assert_tight_coverage([uncovered(*pair) for pair in limits], [0.1] * 6, 0.1)
    constant = np.ptp(P2LRegressor(Shifting(), **asked).fit(*draw(6000, 0)).predict_interval(GRID), axis=1)
    assert np.ptp(limits, axis=1).mean() < 0.8 * constant.mean()


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_width_is_the_order_statistic(decimals):
    y = np.random.default_rng(0).normal(scale=3, size=300).round(decimals)
    (claim,) = certify_predictions(y, np.zeros(300), interval=0.9, delta=0.05).claims
    rank = int(binom.ppf(0.95, 300, 0.9)) + 1
    assert claim.decision["half_width"] == pytest.approx(np.sort(np.abs(y))[rank - 1], rel=1e-9)
    assert claim.measured == pytest.approx(np.mean(np.abs(y) <= claim.decision["half_width"]))


def test_too_few_rows_are_refused():
    y = np.linspace(0, 1, 90)
    assert certify_predictions(y, y + 1, interval=0.95).bound == 0.95
    with pytest.raises(TargetNotMetError, match="89 such rows are too few"):
        certify_predictions(y[1:], y[1:] + 1, interval=0.95)
    with pytest.raises(RiskcertError, match="learnt from the prior rows"):
        P2LRegressor(Shifting(), interval=0.5, interval_width="varying", target_range=(0, 1), **PICKS).fit(
            y[:, None], y
        )


def test_the_spread_knows_no_certified_row():
    model = P2LRegressor(Ridge(), interval=0.8, interval_width="varying", **PICKS | {"prior_fraction": 0.3})
    assert_unpicked_rows_do_not_matter(model, *draw(200, 0))


def test_the_spread_is_stored_without_rows(tmp_path):
    rows, y = draw(200, 0)
    X = pd.DataFrame({"x": rows[:, 0], "kind": rows[:, 1].astype(str)})
    model = P2LRegressor(KernelLearner(), interval=0.8, interval_width="varying", prior_fraction=0.5).fit(X, y)
    assert_round_trip(model, X, y, tmp_path)
    save(model, tmp_path / "bare.riskcert", rows=False)
    limits = load(tmp_path / "bare.riskcert").predict_interval(X)
    np.testing.assert_array_equal(limits, model.predict_interval(X))
    assert np.ptp(limits, axis=1)[X.kind == "1.0"].mean() > 1.5 * np.ptp(limits, axis=1)[X.kind == "0.1"].mean()


def test_a_learner_that_is_not_stored_is_refitted_with_its_spread(tmp_path):
    X, y = draw(150, 0)
    model = P2LRegressor(Shifting(), interval=0.8, interval_width="varying", prior_fraction=0.4).fit(X, y)
    save(model, tmp_path / "model.riskcert")
    loaded = load(tmp_path / "model.riskcert", estimator=Shifting())
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
