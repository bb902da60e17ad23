"""Code that writes to the rows that it is given gets the certificate of code that does not, and harms no data."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskcert import CustomLoss, GibbsClassifier, P2LClassifier, P2LRegressor, certify, save, verify
from riskcert.learners.constant import Constant
from riskcert.protocol.learner import Learner, Outputs, Predictor


def gappy(seed=0, rows=300):
    """Only the second class has gaps, so the value that fills them decides a quarter of the predictions."""
    generator = np.random.default_rng(seed)
    y = generator.integers(2, size=rows)
    a = np.where((y == 1) & (generator.random(rows) < 0.5), np.nan, 2 * y + generator.random(rows))
    return pd.DataFrame({"a": a, "b": generator.random(rows)}), y


class Fills(TransformerMixin, BaseEstimator):
    def __init__(self, copy=True):
        self.copy = copy

    def fit(self, X, y=None):
        self.mean_ = np.nan_to_num(X["a"].mean())
        return self

    def transform(self, X):
        X = X.copy() if self.copy else X
        X["a"] = X["a"].fillna(self.mean_)
        return X


class FillingRule(Predictor):
    def __init__(self, rows, copy):
        self.filler = Fills(copy).fit(rows.X)
        self.filler.mean_ += len(rows) - 3  # all later picks are gaps, which leave the mean where it was

    def outputs(self, X, memo=None):
        return Outputs((self.filler.transform(X)["a"] > 1).to_numpy().astype(np.intp))


class FillingLearner(Learner, BaseEstimator):
    def __init__(self, copy=True):
        self.copy = copy

    def start(self, setup):
        return Constant.of(setup, setup.prior.y)

    def update(self, setup, previous, picked, added):
        return FillingRule(picked, self.copy)


def outcome(model):
    return model.certificate_.picks, [(claim.measured, claim.bound) for claim in model.certificate_.claims]


PICKING = {"prior_fraction": 0, "max_picks": 12, "select": "final"}
MODELS = {
    "picks": lambda step: P2LClassifier(make_pipeline(step, DecisionTreeClassifier()), **PICKING),
    "hold-out": lambda step: P2LClassifier(make_pipeline(step, DecisionTreeClassifier()), max_steps=0),
    "regression": lambda step: P2LRegressor(
        make_pipeline(step, DecisionTreeRegressor()), target_range=(0, 1), **PICKING
    ),
    "pool": lambda step: GibbsClassifier(make_pipeline(step, KNeighborsClassifier(1)), n_voters=8, sizes=4),
    "own learner": lambda step: P2LClassifier(FillingLearner(step.copy), **PICKING),
    "own voters": lambda step: GibbsClassifier(FillingLearner(step.copy), n_voters=8, sizes=3),
}


@pytest.mark.parametrize(
    ("name", "filler"),
    [*((name, SimpleImputer) for name in MODELS), ("picks", Fills), ("pool", Fills)],
)
def test_filling_gaps_in_place_changes_nothing(name, filler, tmp_path):
    X, y = gappy()
    copying, in_place = (MODELS[name](filler(copy=copy)).fit(X, y) for copy in (True, False))
    assert outcome(in_place) == outcome(copying)
    in_place.predict(X)
    pd.testing.assert_frame_equal(X, gappy()[0])
    save(in_place, tmp_path / "model.riskcert")
    assert verify(tmp_path / "model.riskcert", X, y, estimator=in_place.estimator).ok


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, scipy.sparse.csr_matrix])
def test_scaling_in_place_changes_nothing(container):
    X, y = gappy()
    rows = 5 * X.fillna(0.5).to_numpy()
    scalers = [StandardScaler(with_mean=False, copy=copy) for copy in (True, False)]
    pipelines = [make_pipeline(scaler, LogisticRegression()) for scaler in scalers]
    copying, in_place = (P2LClassifier(one, **PICKING).fit(container(rows), y) for one in pipelines)
    assert outcome(in_place) == outcome(copying)
    finished = [one.fit(container(rows.copy()), y) for one in pipelines]
    X, y = gappy(1)
    fresh = container(5 * X.fillna(0.5).to_numpy())
    copying, in_place = (certify(one, fresh, y, claims=["error", "auc"], positive=1) for one in finished)
    assert outcome(in_place) == outcome(copying)
    np.testing.assert_array_equal(in_place.predict(fresh), finished[0].predict(fresh))


class FillsRecords(Fills):
    def fit(self, X, y=None):
        return super().fit(pd.DataFrame(list(np.ravel(X)), columns=["a"]))

    def transform(self, X):
        records = [dict(record) if self.copy else record for record in np.ravel(X)]
        return [[record.setdefault("a", self.mean_)] for record in records]


@pytest.mark.parametrize("container", [np.array, lambda records: pd.DataFrame({"record": records})])
def test_filling_records_in_place_changes_nothing(container):
    X, y = gappy()
    records = [{} if np.isnan(a) else {"a": a} for a in X["a"]]
    copying, in_place = (MODELS["picks"](FillsRecords(copy)).fit(container(records), y) for copy in (True, False))
    assert outcome(in_place) == outcome(copying)
    assert {} in records


def test_a_loss_that_overwrites_the_probabilities_leaves_other_claims_alone():
    def flatters(y, probabilities):
        probabilities[:] = np.eye(2)[y]
        return np.zeros(len(y))

    X, y = gappy()
    loss = CustomLoss(flatters, loss_range=(0, 1), probabilities=True)
    model = P2LClassifier(LogisticRegression(), loss=loss, also=["brier"], max_steps=0).fit(X.fillna(0.5), y)
    assert model.certificate_.claims[1].measured > 0.1
