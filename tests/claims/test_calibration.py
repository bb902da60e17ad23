"""The expected calibration error, and its reliability diagram."""

from itertools import product

import numpy as np
import pytest
from claims.world import LABELS, PICKS, ROWS, WEIGHTS, Shifting, draw, score
from scipy.special import logit
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from soundness import assert_margin_is_needed, assert_tight_coverage

from riskcert import P2LClassifier, bounds, certify_predictions, plot_reliability, write_report
from riskcert.errors import RiskcertError
from riskcert.report.reliability import reliability

# The model is too timid in two bins and too bold in two, so the errors would cancel without their signs.
PREDICTED, CHANCE = np.array([0.1, 0.3, 0.7, 0.9]), np.array([0.4, 0.05, 0.95, 0.5])
TRUE_ERROR = np.abs(PREDICTED - CHANCE).mean()


def calibration_error(probability, outcome, weights=None):
    weights = np.ones(len(outcome)) if weights is None else weights
    sums = np.bincount(np.minimum(probability * 5, 4).astype(int), weights * (outcome - probability))
    return np.abs(sums).sum() / weights.sum()


def certificate_for(probabilities, y, **sampling):
    model = P2LClassifier(Shifting(), claims=["calibration"], delta=0.02, prior_fraction=0.01)
    return model.fit(logit(probabilities)[:, None] + 0.6, y, **sampling).certificate_


def certified(seed, kind):
    generator, sampling = np.random.default_rng(seed), {}
    cell = generator.integers(4, size=600)
    y = (generator.random(600) < CHANCE[cell]).astype(int)
    if kind == "groups":  # a group repeats one draw, so its rows say no more than one row does
        groups = np.repeat(np.arange(600), generator.integers(1, 6, 600))
        cell, y, sampling = cell[groups], y[groups], {"groups": groups}
    if kind == "weights":  # negative rows are kept half as often
        kept = (y == 1) | (generator.random(600) < 0.5)
        cell, y = cell[kept], y[kept]
        sampling = {"weights": 2.0 - y, "max_weight": 2}
    return certificate_for(PREDICTED[cell], y, **sampling).claims[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "groups", "weights"])
def test_the_limit_covers(kind):
    claims = [certified(seed, kind) for seed in range(40)]
    assert claims[0].delta == pytest.approx(0.02)
    assert_margin_is_needed(TRUE_ERROR, claims)


@pytest.mark.slow
def test_the_limit_covers_after_picks():
    model, pairs = P2LClassifier(Shifting(), claims=["calibration"], delta=0.1, **PICKS), []
    for seed in range(5):
        X, y = draw(8000, seed)
        model.fit(X, 1 - y)
        pairs.append(
            (calibration_error(model.predict_proba(ROWS)[:, 1], 1 - LABELS, WEIGHTS), model.certificate_.bound)
        )
    assert model.certificate_.k == 8
    assert_tight_coverage(*np.transpose(pairs), 0.1)


def test_the_limit_is_the_largest_over_all_signs():
    generator = np.random.default_rng(0)
    p = generator.choice([0.125, 0.25, 0.5, 0.75, 0.875], 200)
    y = (generator.random(200) < p).astype(int)
    every = [(1 + np.take(signs, (p * 5).astype(int)) * (y - p)) / 2 for signs in product((1, -1), repeat=5)]
    expected = 2 * max(bounds.gaffke(losses=losses, delta=0.01) for losses in every) - 1
    assert certify_predictions(y, scores=p, claims=["calibration"]).bound == pytest.approx(expected)


def test_with_more_classes_it_is_of_the_likeliest_or_of_the_one_named():
    generator = np.random.default_rng(0)
    scores, y = generator.dirichlet([1, 1, 1], 500), generator.integers(3, size=500)
    (top,) = certify_predictions(y, scores=scores, claims=["calibration"]).claims
    (one,) = certify_predictions(y, scores=scores, claims=["calibration"], positive=2).claims
    assert top.measured == pytest.approx(calibration_error(scores.max(axis=1), scores.argmax(axis=1) == y))
    assert one.measured == pytest.approx(calibration_error(scores[:, 2], y == 2))
    assert ("top-class" in top.quantity, "for class 2" in one.quantity) == (True, True)
    with pytest.raises(RiskcertError, match="probabilities"):
        certify_predictions(y, y, claims=["calibration"])


def test_the_diagram_is_that_of_scikit_learn(tmp_path):
    X, y = draw(2000, 0)
    certificate = certify_predictions(y, scores=score(X), claims=["calibration"])
    observed, predicted = calibration_curve(y, score(X), n_bins=5)
    drawn = plot_reliability(certificate).axes[0].lines[1].get_xydata()
    np.testing.assert_allclose(drawn, np.column_stack([predicted, observed]), atol=1e-6)
    first = reliability(certificate)[1][0]
    assert first.limits == pytest.approx(binomtest(round(first.observed * first.rows), first.rows).proportion_ci(0.99))
    for name in ("page.html", "card.md"):
        write_report(certificate, tmp_path / name)
        assert "Limits, not certified" in (tmp_path / name).read_text()
    with pytest.raises(RiskcertError, match="without weights or strata"):
        plot_reliability(certificate_for(score(X), y, prevalence=0.01))
