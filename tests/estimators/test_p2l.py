import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from models import BatchMedianRule, Exploding, FirstColumnRule, Unseedable, blobs, line
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from soundness import assert_round_trip

from riskcert import CustomLoss, P2LClassifier, P2LRegressor, RiskcertError, RiskcertWarning, bounds, certify_subset

PAPER = {"prior_fraction": 0, "select": "final"}


def unpicked(model, values):
    return np.delete(values, [*model.compression_indices_, *model.fitted_.kept.setup.prior.positions])


def mixed_frame(rows=90):
    generator = np.random.default_rng(0)
    size, colour = generator.normal(size=rows), generator.choice(list("abcdefghijklmnop"), rows).astype(object)
    y = np.where(size > 0, "big", "small")
    size[::11], colour[::7] = np.nan, None
    shape = pd.Categorical(generator.choice(["round", "flat", "long"], rows))
    columns = {"size": size, "colour": colour, "shape": shape, "count": np.arange(rows) % 5, "new": size > 1}
    return pd.DataFrame(columns, index=np.arange(rows)[::-1] * 3), y


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder(encoded_missing_value=-2)])
def test_a_frame_with_strings_missing_values_and_unseen_categories(encoder, tmp_path):
    X, y = mixed_frame()
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    parts = [("n", numbers, make_column_selector(dtype_include=np.number)), ("c", encoder, ["colour", "shape"])]
    model = P2LClassifier(make_pipeline(ColumnTransformer(parts), LogisticRegression(C=10)), max_steps=8, **PAPER)
    model.fit(X, y)
    assert set(X["colour"].dropna()) - set(X["colour"].iloc[model.compression_indices_])
    assert model.certificate_.empirical_loss == pytest.approx(unpicked(model, model.predict(X) != y).mean())
    loaded = assert_round_trip(model, X, y, tmp_path)
    assert set(loaded.predict(X.assign(colour="never seen")[X.columns[::-1]])) == {"big", "small"}
    with pytest.raises(RiskcertError, match="no column 'size'"):
        loaded.predict(X.drop(columns="size"))


def test_a_learner_sees_no_trace_of_other_rows(monkeypatch):
    X, y = mixed_frame()
    X["shape"] = pd.Categorical([f"the shape of row {row}, in words" for row in range(len(X))])
    seen, fit = [], ColumnTransformer.fit_transform
    monkeypatch.setattr(ColumnTransformer, "fit_transform", lambda self, X, y: seen.append(X) or fit(self, X, y))
    pipeline = make_pipeline(ColumnTransformer([("n", SimpleImputer(), ["count"])]), DecisionTreeClassifier())
    model = P2LClassifier(pipeline, prior_fraction=0.1, select="final", max_steps=3).fit(X, y)
    allowed = set(X["shape"].iloc[np.setdiff1d(np.arange(len(X)), unpicked(model, np.arange(len(X))))])
    assert len(seen) > 3
    for frame in seen:
        assert set(frame["shape"].cat.categories) <= allowed
        assert frame.index.tolist() == list(range(len(frame)))


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(C=10),
        KNeighborsClassifier(7),
        GaussianNB(),
        SGDClassifier(),
        CalibratedClassifierCV(GaussianNB(), cv=3),
        GridSearchCV(DecisionTreeClassifier(), {"max_depth": [2, None]}, cv=KFold(2, shuffle=True)),
    ],
)
def test_early_picks_that_are_too_few_or_of_one_class(estimator, tmp_path):
    X, y = blobs(80, classes=3)
    model = P2LClassifier(estimator, batch_size=3, **PAPER).fit(X, y)
    assert model.predictor_.fallback is None
    assert not unpicked(model, model.predict(X) != y).any()
    assert_round_trip(model, X, y, tmp_path)


def test_probability_columns_stay_aligned_when_a_class_is_unseen():
    X, y = blobs(90, classes=3)
    model = certify_subset(LogisticRegression(), X, y, np.flatnonzero(y != 1)[:12], loss="cross_entropy")
    probabilities = model.predict_proba(X)
    assert not probabilities[:, 1].any()
    np.testing.assert_array_equal(probabilities[:, [0, 2]], model.predictor_.model.predict_proba(X))


@pytest.mark.parametrize("labels", [("no", "yes"), (1, 2), (-1.0, 1.0), (False, True)])
def test_labels_of_any_kind_in_a_file_sorted_by_class(labels, tmp_path):
    X, y = blobs(120)
    X, y = X[np.argsort(y)], np.array(labels)[np.sort(y)]
    model = P2LClassifier(LogisticRegression(C=100), prior_fraction=0.3).fit(X, y)
    assert model.classes_.tolist() == list(labels)
    assert model.score(X, y) > 0.9
    assert assert_round_trip(model, X, y, tmp_path).predict(X).dtype == model.predict(X).dtype


def test_conflicting_duplicates_end_the_loop():
    X, y = blobs(15)
    model = P2LClassifier(DecisionTreeClassifier(), **PAPER).fit(np.tile(X, (2, 1)), np.r_[y, 1 - y])
    assert model.certificate_.stop_reason == "fitted"
    assert model.certificate_.bound > 0.5


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (P2LClassifier(RandomForestClassifier(8, n_jobs=-1), max_steps=4, **PAPER), blobs(100)),
        (P2LRegressor(RandomForestRegressor(8, n_jobs=-1), max_steps=4, select="final"), line(100)),
    ],
)
def test_an_unseeded_threaded_forest_repeats_and_verifies(model, data, tmp_path):
    assert clone(model).fit(*data).certificate_ == model.fit(*data).certificate_
    assert model.estimator.random_state is None
    assert_round_trip(model, *data, tmp_path)


@pytest.mark.filterwarnings("ignore:The rows take very few different values")
@pytest.mark.parametrize("prior_fraction", [0, 0.5])
@pytest.mark.parametrize("select", ["tightest", "final"])
def test_a_fixed_predictor_with_18_percent_error_on_skewed_classes(prior_fraction, select):
    y = (np.arange(1000) < 100).astype(int)
    X = np.where(np.arange(1000) >= 820, 1.0, 2.0 * y - 1)[:, None]
    model = P2LClassifier(FirstColumnRule(), prior_fraction=prior_fraction, select=select).fit(X, y)
    assert np.mean(model.predict(X) != y) == 0.18
    assert 0.18 <= model.certificate_.bound < 0.3


def test_zero_picks_and_every_row_picked(tmp_path):
    X = blobs(40)[0]
    right = (X[:, 0] > 0).astype(int)
    none = P2LClassifier(FirstColumnRule(), prior_fraction=0.5).fit(X, right)
    assert (none.certificate_.k, none.certificate_.method) == (0, "holdout")
    every = P2LClassifier(FirstColumnRule(), prior_fraction=0.5, select="final").fit(X, 1 - right)
    assert (every.certificate_.k, every.certificate_.bound) == (20, 1.0)
    assert_round_trip(none, X, right, tmp_path, estimator=FirstColumnRule())
    assert_round_trip(every, X, 1 - right, tmp_path, estimator=FirstColumnRule())
    constant = P2LClassifier(SVC(), prior_fraction=0, max_steps=0).fit(X, right)
    assert "constant" in constant.certificate_.summary()
    assert_round_trip(constant, X, right, tmp_path)


@pytest.mark.parametrize(
    "convert",
    [
        scipy.sparse.csc_matrix,
        lambda X: X.astype(np.float32),
        lambda X: X.tolist(),
        lambda X: pd.DataFrame(X),
        lambda X: pl.DataFrame(X, schema=["a", "b", "c"]),
    ],
)
def test_containers(convert, tmp_path):
    X, y = blobs(60)
    model = P2LClassifier(LogisticRegression(C=10), ranking="diverse", **PAPER).fit(convert(X), y)
    assert model.score(convert(X), y) > 0.9
    assert_round_trip(model, convert(X), y, tmp_path)


def test_texts_through_a_vectoriser(tmp_path):
    texts = [f"{word} film number {at}" for at, word in enumerate(["good", "bad", "fine", "awful"] * 10)]
    model = P2LClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression(C=100)), **PAPER)
    model.fit(texts, [1, 0] * 20)
    assert assert_round_trip(model, texts, [1, 0] * 20, tmp_path).predict(["an awful one"]).tolist() == [0]


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("cross_entropy", lambda p: -np.log(np.maximum(p, 1e-5))),
        ("brier", lambda p: (1 - p) ** 2),
        (CustomLoss(lambda y, p: 5 + p[:, 0] * y, loss_range=(5, 6), probabilities=True), None),
    ],
)
def test_losses_on_probabilities(loss, expected, tmp_path):
    X, y = blobs(300)
    model = P2LClassifier(LogisticRegression(), loss=loss, also=["zero_one"], max_steps=3).fit(X, y)
    true_class = model.predict_proba(X)[np.arange(300), y]
    losses = expected(true_class) if expected else 5 + (1 - true_class) * y
    assert model.certificate_.empirical_loss == pytest.approx(unpicked(model, losses).mean())
    assert model.measured_loss(X, y) == pytest.approx(losses.mean())
    assert model.certificate_.empirical_loss < model.certificate_.bound < losses.mean() + 0.8
    assert [claim.loss for claim in model.certificate_.claims][1:] == ["zero_one"]
    assert_round_trip(model, X, y, tmp_path, loss=loss)


def test_rmse_is_the_root_of_the_bound_on_the_squared_error(tmp_path):
    X, y = line(300)
    mse, rmse = (P2LRegressor(Ridge(), loss=loss, target_range=(95, 105)).fit(X, y) for loss in ("mse", "rmse"))
    assert rmse.certificate_.bound == pytest.approx(np.sqrt(mse.certificate_.bound))
    assert mse.certificate_.empirical_loss == pytest.approx(unpicked(mse, (mse.predict(X) - y) ** 2).mean())
    assert rmse.predict([[1e6, 0]]).tolist() == [105]
    assert_round_trip(rmse, X, y, tmp_path)


def test_a_range_that_misses_the_targets_is_warned_of():
    with pytest.warns(RiskcertWarning, match="200 of the 200 targets lie outside"):
        model = P2LRegressor(Ridge(), target_range=(0, 1), max_steps=0).fit(*line())
    assert "outside the target range" in model.certificate_.summary()


def test_the_range_comes_from_the_prior_rows_alone():
    X, y = line(100)
    first = P2LRegressor(Ridge(), prior_fraction=0.5, max_steps=0).fit(X, y)
    y[unpicked(first, np.arange(100))[0]] = 1e9
    second = clone(first).fit(X, y)
    assert second.certificate_.claims[0].scale == first.certificate_.claims[0].scale
    assert "clipped" in second.certificate_.assumptions[-1]


@pytest.mark.parametrize(("option", "words"), [("target_range", "read off all the data"), ("sigma", "sub-Gaussian")])
def test_the_papers_assumptions_are_listed_when_asked_for(option, words, tmp_path):
    X, y = line(100)
    model = P2LRegressor(DecisionTreeRegressor(), patience=3, **PAPER, **{option: "data"}).fit(X, y)
    losses = [step.empirical_loss for step in model.history_[1:]]
    assert (model.certificate_.stop_reason, len(losses) - 1 - np.argmin(losses)) == ("patience", 4)
    assert words in model.certificate_.assumptions[-1]
    assert_round_trip(model, X, y, tmp_path)


def test_a_model_trained_on_other_data_is_a_starting_point(tmp_path):
    X, y = blobs(200)
    fitted = LogisticRegression().fit(*blobs(500, seed=1))
    model = P2LClassifier(fitted, trained_on_other_data=True, prior_fraction=0, max_steps=0).fit(X, y)
    assert model.certificate_.bound == bounds.holdout(n=200, errors=np.sum(fitted.predict(X) != y), delta=0.01)
    assert "other data" in model.certificate_.assumptions[-1]
    assert_round_trip(model, X, y, tmp_path, estimator=pickle.loads(pickle.dumps(fitted)))
    with pytest.raises(RiskcertError, match="not the one in the recipe"):
        assert_round_trip(model, X, y, tmp_path, estimator=LogisticRegression().fit(X, y))


def test_certify_subset_ignores_order_and_takes_the_binomial_tail(tmp_path):
    X, y = blobs(200)
    support = SVC(kernel="linear", C=100).fit(X, y).support_
    model, reordered = (certify_subset(SVC(kernel="linear", C=100), X, y, at) for at in (support, support[::-1]))
    errors = unpicked(model, model.predict(X) != y).sum()
    assert model.certificate_.bound == bounds.binomial_tail(n=200, k=len(support), errors=errors, delta=0.01)
    np.testing.assert_array_equal(model.predictor_.fingerprint(X), reordered.predictor_.fingerprint(X))
    assert_round_trip(model, X, y, tmp_path)
    assert certify_subset(Ridge(), *line(), [0, 1, 2], target_range=(90, 110)).certificate_.method == "betting"


@pytest.mark.parametrize("indices", [[0, 0], [200], [-1], [0.5], [[1, 2]]])
def test_certify_subset_refuses_bad_indices(indices):
    with pytest.raises(RiskcertError, match="indices"):
        certify_subset(SVC(), *blobs(200), indices)


X, Y = blobs(60)
SCALER = StandardScaler().fit(X)


@pytest.mark.parametrize(
    ("model", "y", "words"),
    [
        (P2LClassifier(SVC().fit(X, Y)), Y, "already fitted"),
        (P2LClassifier(make_pipeline(FrozenEstimator(SCALER), SVC())), Y, "already fitted"),
        (P2LClassifier(Unseedable()), Y, "does not refit identically"),
        (P2LClassifier(BatchMedianRule()), Y, "changes with the other rows"),
        (P2LClassifier(SVC(), loss=CustomLoss(lambda y, p: y / (1 + y.sum()), loss_range=(0, 1))), Y, "that row alone"),
        (P2LClassifier(SVC(), loss="brier"), Y, "needs class probabilities"),
        (P2LClassifier(SVC(C=-1)), Y, "'C' parameter"),
        (P2LClassifier(TfidfVectorizer(), prior_fraction=0), Y, "could not be fitted"),
        (P2LClassifier(LinearRegression()), Y, "Use a classifier"),
        (P2LClassifier(SVC), Y, "Pass an instance"),
        (P2LClassifier(SVC()), Y + X[:, 0], "use a regressor"),
        (P2LClassifier(SVC()), np.where(Y, "a", None), "missing value"),
        (P2LClassifier(SVC()), Y[1:], "60 rows and y has 59"),
        (P2LClassifier(SVC(), delta=5), Y, "delta must be"),
        (P2LClassifier(SVC(), prior_fraction=1), Y, "prior_fraction must be"),
        (P2LClassifier(SVC(), select="best"), Y, "select must be"),
        (P2LClassifier(SVC(), ranking="best"), Y, "no ranking"),
        (P2LClassifier(SVC(), loss="mae"), Y, "no loss 'mae'"),
        (P2LRegressor(Ridge()), np.r_[X[1:, 0], np.nan], "row 59"),
        (P2LRegressor(Exploding()), X[:, 0], "infinite or NaN prediction"),
        (P2LRegressor(Ridge(), prior_fraction=0), X[:, 0], "Declare target_range"),
        (P2LRegressor(Ridge(), target_range=(3, 1)), X[:, 0], "the lower first"),
    ],
)
def test_refusals_name_the_cause(model, y, words):
    with pytest.raises(RiskcertError, match=words):
        model.fit(X, y)


def test_a_run_cut_short_before_the_model_can_fit_warns():
    with pytest.warns(RiskcertWarning, match="constant stands in"):
        P2LClassifier(KNeighborsClassifier(9), max_steps=2, prior_fraction=0).fit(X, Y)
