"""Ways in which certified rows could reach a model unnoticed, or a loaded model differ from the certified one."""

import datetime
import functools
import types
import warnings

import numpy as np
import pandas as pd
import pytest
from archives import edited
from models import BatchMedianRule, blobs
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from soundness import assert_round_trip

from riskcert import P2LClassifier, RiskcertError, RiskcertWarning, save, verify
from riskcert.methods import guards

X, Y = blobs(120)
LDA = LinearDiscriminantAnalysis().fit(X, Y)


HELD = {"models": [types.SimpleNamespace(inner=LDA)]}


class UsesAGlobal(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.array([LDA.transform([row])[0] for row in X])


class Memoriser(BaseEstimator):
    def fit(self, X, y):
        self.table = dict(zip(X[:, 0], y, strict=True))
        return self

    def look_up(self, X):
        return np.array([[self.table.get(value, 0)] for value in X[:, 0]])


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(FunctionTransformer(lambda X: HELD["models"][0].inner.transform(X)), SVC()),
        make_pipeline(FunctionTransformer(lambda X, held: held[0].transform(X), kw_args={"held": (LDA,)}), SVC()),
        make_pipeline(FunctionTransformer(lambda X, *, model=LDA: model.transform(X)), SVC()),
        make_pipeline(FunctionTransformer(lambda X: UsesAGlobal().transform(X)), SVC()),
        make_pipeline(UsesAGlobal(), SVC()),
        make_pipeline(FunctionTransformer(Memoriser().fit(X, Y).look_up), SVC()),
        make_pipeline(FunctionTransformer(LDA.transform), SVC()),
        make_pipeline(FunctionTransformer(lambda X: LDA.transform(X)), SVC()),
        make_pipeline(FunctionTransformer(functools.partial(LinearDiscriminantAnalysis.transform, LDA)), SVC()),
        GridSearchCV(Pipeline([("first", None), ("svc", SVC())]), {"first": [FrozenEstimator(LDA)]}),
    ],
)
def test_a_fitted_part_is_found_wherever_it_hides(estimator):
    with pytest.raises(RiskcertError, match="already fitted"):
        P2LClassifier(estimator).fit(X, Y)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("raw", [False, True])
def test_a_hidden_booster_is_refused(library, raw):
    module = pytest.importorskip(library)
    if library == "xgboost":
        model = module.XGBRegressor(n_estimators=2).fit(X, Y)
        predict = model.get_booster().inplace_predict if raw else model.predict
    else:
        model = module.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, Y)
        predict = model.booster_.predict if raw else model.predict
    pipeline = make_pipeline(FunctionTransformer(lambda X: predict(X)[:, None]), SVC())
    with pytest.raises(RiskcertError, match="already fitted"):
        P2LClassifier(pipeline).fit(X, Y)
    vouched = P2LClassifier(pipeline, trained_on_other_data=True, max_steps=0).fit(X, Y)
    assert any("trained on other data" in sentence for sentence in vouched.certificate_.assumptions)


class Wrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, model=None):
        self.model = model

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.model.predict(X)


@pytest.mark.parametrize("prior_fraction", [0, 0.4])
@pytest.mark.parametrize("vouched", [True, False])
def test_no_constant_is_certified_in_place_of_a_broken_wrapper(prior_fraction, vouched):
    steps = 0 if vouched or prior_fraction else 2
    model = P2LClassifier(Wrapper(), trained_on_other_data=vouched, prior_fraction=prior_fraction, max_steps=steps)
    with warnings.catch_warnings(action="ignore"), pytest.raises(RiskcertError, match="Wrapper could not predict"):
        model.fit(X, Y)


@pytest.mark.parametrize("prior_fraction", [0, 0.4])
def test_a_wrapper_keeps_the_finished_model_that_it_holds(prior_fraction):
    model = P2LClassifier(Wrapper(LDA), trained_on_other_data=True, prior_fraction=prior_fraction, max_steps=0)
    np.testing.assert_array_equal(model.fit(X, Y).predict(X), LDA.predict(X))


def test_outside_code_is_listed_as_an_assumption():
    model = P2LClassifier(make_pipeline(FunctionTransformer(lambda X: X), SVC()), max_steps=0).fit(X, Y)
    assert "code passed in" in model.certificate_.assumptions[-1]


def test_a_pipeline_or_search_around_the_estimator_is_warned_of():
    with pytest.warns(RiskcertWarning, match="Put the Pipeline inside"):
        pipeline = make_pipeline(StandardScaler(), P2LClassifier(SVC(), max_steps=0)).fit(X, Y)
    assert "does not hold" in pipeline[-1].certificate_.summary()
    with pytest.warns(RiskcertWarning, match="parameter search"):
        GridSearchCV(P2LClassifier(SVC(), max_steps=0), {"estimator__C": [1, 2]}, cv=2).fit(X, Y)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series(["a", None, "b", np.nan], dtype=object),
        pd.Series([True, None, False, True], dtype=object),
        pd.Series([datetime.date(2024, 1, day) for day in (1, 2, 3, 4)]),
        pd.Series(pd.cut([1, 5, 9, 12], [0, 2, 6, 10, 20])),
        pd.Series(pd.period_range("2024-01", periods=4, freq="M")),
    ],
)
def test_a_loaded_model_sees_the_cells_that_the_fitted_one_did(cells, tmp_path):
    frame, y = pd.DataFrame({"c": pd.concat([cells] * 10, ignore_index=True)}), np.array([0, 1, 0, 0] * 10)
    model = P2LClassifier(make_pipeline(OneHotEncoder(), DecisionTreeClassifier()), prior_fraction=0)
    assert_round_trip(model.fit(frame, y, independent=True), frame, y, tmp_path)


def codes(frame):
    return frame["c"].cat.codes.to_frame()


@pytest.mark.parametrize("levels", [None, ["low", "mid", "high", "unused"]])
def test_category_codes_do_not_depend_on_the_batch(levels):
    values = ["low", "mid", "high"] * 20
    frame = pd.DataFrame({"c": pd.Categorical(values, categories=levels, ordered=levels is not None)})
    y = np.array(values) == "mid"
    model = P2LClassifier(make_pipeline(FunctionTransformer(codes), DecisionTreeClassifier())).fit(frame, y)
    assert [model.predict(frame[at : at + 1])[0] for at in range(3)] == [False, True, False]


def test_verify_refuses_a_predictor_that_depends_on_its_batch(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(guards, "check_row_by_row", lambda *arguments: None)
        save(P2LClassifier(BatchMedianRule(), max_steps=0).fit(X, Y), tmp_path / "m.riskcert")
    assert verify(tmp_path / "m.riskcert", X, Y, estimator=BatchMedianRule()).failed == ("loss",)


def test_stored_rows_of_another_type_fail(tmp_path):
    whole = np.abs(X * 20).round()
    save(P2LClassifier(SVC()).fit(whole, Y), tmp_path / "m.riskcert")
    narrowed = ("rows.safetensors", lambda arrays: arrays.update(X=arrays["X"].astype(np.uint8)))
    assert "picks" in verify(edited(tmp_path / "m.riskcert", arrays=narrowed), whole, Y).failed


def test_declared_levels_cannot_blank_values_and_are_shown(tmp_path):
    frame = pd.DataFrame({"c": pd.Categorical(Y, ordered=True)})
    save(P2LClassifier(DecisionTreeClassifier()).fit(frame, Y), tmp_path / "m.riskcert")
    assert "declared order 0, 1" in str(verify(tmp_path / "m.riskcert", frame, Y))
    forged = edited(tmp_path / "m.riskcert", lambda document: document["task"]["layout"]["columns"][0]["levels"].pop())
    assert "ordered levels" in str(verify(forged, frame, Y))


def test_float32_rows_verify_from_their_printed_digits(tmp_path):
    narrow = X.astype(np.float32)
    save(P2LClassifier(SVC()).fit(narrow, Y), tmp_path / "m.riskcert")
    assert verify(tmp_path / "m.riskcert", narrow.astype(str).astype(float), Y).ok


def test_the_type_of_number_cannot_depend_on_the_batch(tmp_path):
    pixels = np.abs(X * 80).astype(np.uint8)
    model = P2LClassifier(SVC()).fit(pixels, Y)
    with pytest.raises(RiskcertError, match="fitted on bytes"):
        model.predict(pixels / 255)
    save(model, tmp_path / "m.riskcert")
    forged = edited(tmp_path / "m.riskcert", lambda document: document["task"]["layout"].update(dtype="int8"))
    assert verify(forged, pixels, Y).failed == ("data",)
