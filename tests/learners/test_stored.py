"""Stored models predict what the fitted ones did, are the same for every fit, and are checked before they run."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from models import FirstColumnRule, blobs
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from soundness import assert_round_trip

from riskcert import P2LClassifier, TableEncoder, load
from riskcert.data.digest import digest_arrays
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, CodeNeededError
from riskcert.io.archive.old_formats import FORMAT_1
from riskcert.learners.scikit import ScikitLearner
from riskcert.learners.stored import NotStorableError, derived_from_rows, from_arrays, known_values, to_arrays
from riskcert.protocol.learner import Setup
from riskcert.protocol.rules import CURRENT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = blobs(90, classes=3, noise=0.1)
CITIES = np.array(["Paris", "Rome", "Oslo"])[Y]
FRAME = pd.DataFrame({"x": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "city": pd.Categorical(np.roll(CITIES, 1))})
TEXTS = np.array([f"a trip to {city} on day{day}" for day, city in enumerate(CITIES)], dtype=object)
LOGISTIC, TREE = linear_model.LogisticRegression(), tree.DecisionTreeClassifier(random_state=0)
COLUMNS = compose.ColumnTransformer(
    [
        ("numbers", make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()), ["x"]),
        ("text", preprocessing.OneHotEncoder(), compose.make_column_selector(dtype_include="category")),
    ],
    remainder="passthrough",
)
HISTOGRAMS = ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2, random_state=0)
MODELS = [
    (make_pipeline(COLUMNS, LOGISTIC), FRAME),
    (make_pipeline(TableEncoder(standardize=True), svm.SVC()), FRAME),
    (make_pipeline(TfidfVectorizer(stop_words="english"), naive_bayes.MultinomialNB()), TEXTS),
    (make_pipeline(HashingVectorizer(n_features=64), linear_model.SGDClassifier(random_state=0)), TEXTS),
    (HISTOGRAMS, FRAME),
    (ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.3, max_iter=2, random_state=0), X),
    (ensemble.RandomForestClassifier(3, random_state=0), X),
    (ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0), X),
    (ensemble.AdaBoostRegressor(n_estimators=2, random_state=0), X),
    (ensemble.BaggingClassifier(neighbors.KNeighborsClassifier(), 2, random_state=0), X),
    (ensemble.StackingClassifier([("tree", TREE), ("bayes", naive_bayes.GaussianNB())], cv=2), X),
    (GridSearchCV(TREE, {"max_depth": np.array([1, 3])}, cv=KFold(2)), X),
    (calibration.CalibratedClassifierCV(svm.LinearSVC(random_state=0), method="isotonic", cv=2), X),
    (svm.SVC(), scipy.sparse.csr_matrix(X)),
    (compose.TransformedTargetRegressor(svm.SVR(), transformer=preprocessing.StandardScaler()), X),
    (neighbors.KNeighborsRegressor(algorithm="ball_tree"), X),
    (multiclass.OneVsRestClassifier(gaussian_process.GaussianProcessClassifier(optimizer=None)), X),
    (neural_network.MLPClassifier((4,), max_iter=3, random_state=0), X),
    (make_pipeline(preprocessing.SplineTransformer(), decomposition.PCA(3), linear_model.PoissonRegressor()), X),
    (make_pipeline(feature_selection.SelectKBest(k=2), cluster.KMeans(3, random_state=0), LOGISTIC), X),
]


def outputs(model, rows):
    methods = [name for name in ("predict", "predict_proba", "decision_function") if hasattr(model, name)]
    return [getattr(model, name)(rows).tolist() for name in methods]


@pytest.mark.parametrize(("estimator", "rows"), MODELS, ids=lambda value: type(value).__name__)
def test_a_stored_model_predicts_the_same_and_is_the_same_for_each_fit(estimator, rows):
    model = clone(estimator).fit(rows, Y)
    expected, arrays = outputs(model, rows), to_arrays(model)
    assert outputs(from_arrays(arrays), rows) == expected
    assert digest_arrays(to_arrays(clone(estimator).fit(rows, Y))) == digest_arrays(arrays)


def with_structure(arrays, pattern, replacement):
    text, count = re.subn(pattern, replacement, arrays["model.structure"].tobytes().decode())
    assert count
    return {**arrays, "model.structure": np.frombuffer(text.encode(), np.uint8)}


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("sklearn.tree.DecisionTreeClassifier", "this.s"),
        ("sklearn.tree.DecisionTreeClassifier", "riskcert.P2LClassifier"),
        ('"criterion":"gini"', '"_validate_X_predict":{"constant":"numpy.float32"}'),
        ('"criterion":"gini"', '"criterion":{"constant":"numpy.load"}'),
        ('"n_features_in_":3', '"n_features_in_":1'),
        ('"n_features_in_":3,', ""),
        ('"float64",\\[', '"float64",[9'),
        ("}$", ""),
    ],
)
def test_a_damaged_structure_is_refused(pattern, replacement):
    with pytest.raises(ArchiveError):
        from_arrays(with_structure(to_arrays(clone(TREE).fit(X, Y)), pattern, replacement))


@pytest.mark.parametrize(
    ("estimator", "rows", "damage"),
    [
        (TREE, X, lambda model: model.tree_.children_left.put(0, 10**6)),
        (TREE, X, lambda model: model.tree_.children_right.put(0, 0)),
        (TREE, X, lambda model: model.tree_.feature.put(0, 3)),
        (HISTOGRAMS, X, lambda model: model._predictors[0][0].nodes["right"].put(0, 999)),
        (HISTOGRAMS, X, lambda model: model._predictors[0][0].nodes["feature_idx"].put(0, -1)),
        (HISTOGRAMS, X, lambda model: model._predictors[0][0].nodes["is_categorical"].put(0, 1)),
        (svm.SVC(), X, lambda model: model._n_support.put(0, model._n_support[0] + 1)),
        (svm.SVC(), X, lambda model: vars(model).update(_intercept_=np.zeros(1))),
        (svm.SVC(kernel="precomputed"), X @ X.T, lambda model: model.support_.put(0, 90)),
        (svm.SVC(), scipy.sparse.csr_matrix(X), lambda model: model.support_vectors_.indices.put(0, 7)),
        (neighbors.KNeighborsClassifier(), X, lambda model: model._y.put(0, 3)),
        (cluster.KMeans(2), X, lambda model: vars(model).update(cluster_centers_=np.zeros((2, 1)))),
    ],
)
def test_a_bad_index_is_a_clear_error(estimator, rows, damage, monkeypatch):
    model = clone(estimator).fit(rows, Y)
    damage(model)
    with pytest.raises(NotStorableError):
        to_arrays(model)
    monkeypatch.setattr("riskcert.learners.stored.from_arrays", lambda *arguments: None)
    with pytest.raises(ArchiveError, match="damaged"):
        from_arrays(to_arrays(model))


def test_the_users_code_is_passed_in_again():
    def scaled(by):
        return lambda rows: rows * by

    function = scaled(2)
    model = make_pipeline(preprocessing.FunctionTransformer(function), clone(LOGISTIC)).fit(X, Y)
    with pytest.raises(NotStorableError, match="lambda"):
        to_arrays(model)
    arrays = to_arrays(model, [function])
    assert outputs(from_arrays(arrays, [scaled(3), scaled(2)]), X) == outputs(model, X)
    with pytest.raises(CodeNeededError):
        from_arrays(arrays, [scaled(3)])


def setup_of(rows, rules=CURRENT):
    prior = Rows(X[:rows], Y[:rows], np.arange(rows), np.arange(rows))
    return Setup(Task(Layout.of(X), (0, 1, 2), "int64"), 0, 10, prior, prior.take(np.arange(0)), rules)


@pytest.mark.parametrize("rows", [0, 90])
@pytest.mark.parametrize("estimator", [TREE, make_pipeline(preprocessing.FunctionTransformer(lambda X: -X), LOGISTIC)])
def test_restoring_needs_no_rows_and_format_1_stores_nothing(estimator, rows):
    predictor, empty = ScikitLearner(estimator).start(setup_of(rows)), setup_of(0)
    restored = ScikitLearner(estimator).restore(empty, empty.prior, {}, predictor.arrays())
    np.testing.assert_array_equal(restored.fingerprint(X), predictor.fingerprint(X))
    assert ScikitLearner(estimator).start(setup_of(rows, rules=FORMAT_1)).arrays() == {}


def test_a_users_own_fitted_class_is_not_stored():
    assert ScikitLearner(FirstColumnRule()).start(setup_of(90)).arrays() == {}


def test_loading_trains_nothing(tmp_path, monkeypatch):
    model = P2LClassifier(make_pipeline(COLUMNS, svm.SVC()), max_steps=1).fit(FRAME, Y)
    assert_round_trip(model, FRAME, Y, tmp_path)
    monkeypatch.setattr(svm.SVC, "fit", None)
    loaded = load(tmp_path / "model.riskcert")
    np.testing.assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))
    assert loaded.predictor_.known_values() == {1: set(CITIES)}


def test_what_a_model_keeps_of_its_rows():
    machine = make_pipeline(clone(COLUMNS), svm.SVC()).fit(FRAME, Y)
    phrases = derived_from_rows(from_arrays(to_arrays(machine)))
    assert f"{len(machine[-1].support_)} support vectors, which are encoded training rows" in phrases
    assert "3 category names that occur in the training rows" in phrases
    assert derived_from_rows(ensemble.RandomForestClassifier(3).fit(X, Y))[0].startswith("3 trees")
    assert known_values(machine) == known_values(TableEncoder().fit(FRAME)) == {1: set(CITIES)}
    assert known_values(TableEncoder(max_categories=2).fit(FRAME)) == {}


def test_the_structure_is_json_without_a_version():
    structure = to_arrays(clone(LOGISTIC).fit(X, Y))["model.structure"].tobytes()
    assert json.loads(structure)["object"][0] == "sklearn.linear_model.LogisticRegression"
    assert b"version" not in structure
