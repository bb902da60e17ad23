"""A model of every row, certified through a surrogate."""

import numpy as np
import pytest
from archives import edited
from claims.world import LABELS, PICKS, ROWS, WEIGHTS, draw
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from soundness import assert_tight_coverage

from riskcert import P2LClassifier, P2LRegressor, bounds, certify, fit_on_all_rows, load, save, verify
from riskcert.errors import RiskcertError

X, y = draw(600, 0)
X = X + np.random.default_rng(0).normal(scale=1e-3, size=X.shape)
UNLABELLED = draw(900, 1)[0]


class Rule:
    """Flags above `cut`, so it is wrong wherever it differs from a perfect surrogate and the sum is tight."""

    def __init__(self, cut):
        self.cut = cut

    def predict(self, X):
        return (X[:, 0] > self.cut).astype(int)


def test_the_sum_covers():
    rows = draw(3000, 0)[0]
    surrogate = certify(
        LogisticRegression().fit(ROWS, ROWS[:, 2].astype(int)), rows, rows[:, 2].astype(int), delta=0.05
    )
    limits = [
        certify(Rule(-1), draw(3000, seed)[0], surrogate=surrogate, delta=0.05).certificate_ for seed in range(1, 9)
    ]
    risk = np.average(Rule(-1).predict(ROWS) != ROWS[:, 2], weights=WEIGHTS)
    assert_tight_coverage([risk] * 8, [certificate.bound for certificate in limits], limits[0].delta)


@pytest.mark.parametrize("settings", [{"prior_fraction": 0.3, "max_steps": 0}, PICKS], ids=["hold-out", "picks"])
def test_the_claim_is_the_surrogates_plus_the_disagreement(settings, tmp_path):
    model = fit_on_all_rows(P2LClassifier(GaussianNB(), **settings), X, y, UNLABELLED)
    surrogate = P2LClassifier(GaussianNB(), delta=0.005, **settings).fit(X, y)
    np.testing.assert_array_equal(model.predict(ROWS), GaussianNB().fit(X, y).predict(ROWS))
    differ = int(np.sum(model.predict(UNLABELLED) != surrogate.predict(UNLABELLED)))
    expected = surrogate.certificate_.bound + bounds.holdout(n=900, errors=differ, delta=0.005)
    assert (model.certificate_.bound, model.certificate_.delta) == (pytest.approx(expected), 0.01)
    assert np.average(model.predict(ROWS) != LABELS, weights=WEIGHTS) < expected

    save(model, path := tmp_path / "model.riskcert")
    np.testing.assert_array_equal(load(path).predict(ROWS), model.predict(ROWS))
    assert verify(path, UNLABELLED, labelled=(X, y)).ok
    assert not verify(path, UNLABELLED, labelled=(X, 1 - y)).ok
    assert not verify(edited(path, lambda document: document.update(delta=0.005)), UNLABELLED, labelled=(X, y)).ok


def test_the_absolute_error_is_carried_too():
    real = X[:, 0] + y
    model = fit_on_all_rows(P2LRegressor(Ridge(), prior_fraction=0.3, max_steps=0), X, real, UNLABELLED)
    own, distance = model.certificate_.claims[0].parts
    assert model.certificate_.bound == pytest.approx(own.bound + distance.bound)
    assert np.average(np.abs(model.predict(ROWS) - ROWS[:, 0] - LABELS), weights=WEIGHTS) < model.certificate_.bound


@pytest.mark.parametrize(
    ("asked", "unlabelled", "cause"),
    [
        ({"loss": "brier"}, UNLABELLED, "error rate"),
        ({"claims": ["recall"]}, UNLABELLED, "error rate|one claim"),
        ({"abstain": 0.3}, UNLABELLED, "error rate|answers every row"),
        ({}, X, "no model saw"),
    ],
)
def test_refusals(asked, unlabelled, cause):
    with pytest.raises(RiskcertError, match=cause):
        fit_on_all_rows(P2LClassifier(GaussianNB(), prior_fraction=0.3, max_steps=0, **asked), X, y, unlabelled)
