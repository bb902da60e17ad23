"""A finished model is told from every other one, and stays itself when it is used."""

import json
import pickle

import numpy as np
import pytest
from models import blobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from riskcert import P2LClassifier, RiskcertError, load, save
from riskcert.errors import CodeNeededError
from riskcert.learners import fitted_format_1, recipes
from riskcert.learners.fitted import fitted_parts, predicted_labels
from riskcert.learners.pinning import state_digest

X, Y = blobs(120)


def boosted(library, y, raw=False):
    module = pytest.importorskip(library)
    if library == "xgboost":
        model = module.XGBClassifier(n_estimators=3).fit(X, y)
        return model.get_booster() if raw else model
    model = module.LGBMClassifier(n_estimators=3, verbose=-1).fit(X, y)
    return model.booster_ if raw else model


class Scorer:
    def __init__(self, y):
        self.weights, self.calls, self.cache = X.T @ y, 0, {}

    def __call__(self, rows):
        self.calls += 1
        self.cache[len(rows)] = rows
        return rows @ self.weights > 0


def closing_over(y):
    table, asked, counts = {"weights": list(X.T @ y)}, [], {"rows": 0}

    def predict(rows):
        asked.append(rows)
        counts["rows"] += len(rows)
        return rows @ table["weights"] > 0

    return predict


MODELS = {
    "xgboost": lambda y: boosted("xgboost", y),
    "lightgbm": lambda y: boosted("lightgbm", y),
    "raw xgboost": lambda y: boosted("xgboost", y, raw=True),
    "raw lightgbm": lambda y: boosted("lightgbm", y, raw=True),
    "neighbours": lambda y: KNeighborsClassifier(algorithm="kd_tree").fit(X, y),
    "forest": lambda y: RandomForestClassifier(2, random_state=0).fit(X, y),
    "boosting": lambda y: HistGradientBoostingClassifier(max_iter=2, random_state=0).fit(X, y),
    "object": Scorer,
    "closure": closing_over,
    "decorated": lambda y: np.errstate(all="ignore")(closing_over(y)),
    "method": lambda y: LogisticRegression().fit(X, y).predict,
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_digest_tells_models_apart_and_outlasts_their_use(kind):
    model = MODELS[kind](Y)
    digest = state_digest(model)
    assert digest == state_digest(MODELS[kind](Y)) != state_digest(MODELS[kind](1 - Y))
    getattr(model, "inplace_predict", getattr(model, "predict", model))(X)
    assert state_digest(model) == digest
    if kind not in ("closure", "decorated"):
        assert state_digest(pickle.loads(pickle.dumps(model))) == digest


def test_functions_differ_by_their_constants_and_operators():
    functions = [lambda X: X[:, 0] > 0, lambda X: X[:, 0] < 0, lambda X: X[:, 1] > 0, lambda X: X[:, 0] > 0.5]
    functions += [lambda X: X["age"] > 0, lambda X: X["size"] > 0]
    assert len(set(map(state_digest, functions))) == 6


class OnnxFile(ClassifierMixin, BaseEstimator):
    def __init__(self, source):
        self.source = source

    def fit(self, X, y):
        return self

    def predict(self, X):
        import onnxruntime

        session = onnxruntime.InferenceSession(self.source) if isinstance(self.source, str) else self.source
        return session.run(None, {"X": X.astype(np.float32)})[0]


@pytest.mark.parametrize("opened", [False, True])
def test_a_replaced_onnx_file_is_refused(opened, tmp_path):
    runtime, exporter = pytest.importorskip("onnxruntime"), pytest.importorskip("skl2onnx")

    def wrapper(y):
        file = tmp_path / "model.onnx"
        file.write_bytes(exporter.to_onnx(LogisticRegression().fit(X, y), X.astype(np.float32)).SerializeToString())
        return OnnxFile(runtime.InferenceSession(str(file)) if opened else str(file))

    first = wrapper(Y)
    model = P2LClassifier(first, trained_on_other_data=True, prior_fraction=0, max_steps=0).fit(X, Y)
    save(model, tmp_path / "m.riskcert")
    assert load(tmp_path / "m.riskcert", estimator=first).score(X, Y) > 0.9
    with pytest.raises(CodeNeededError):
        load(tmp_path / "m.riskcert", estimator=wrapper(1 - Y))


def test_a_module_with_weights_is_a_fitted_part():
    torch = pytest.importorskip("torch")
    modules = [torch.nn.Sequential(torch.nn.Linear(3, 2)) for _ in range(2)]
    first = modules[0]
    assert fitted_parts(FunctionTransformer(lambda X: first(X))) == [first]
    assert state_digest(first) == state_digest(first.eval()) != state_digest(modules[1])


def test_what_needs_no_fitting_is_not_fitted():
    assert fitted_parts(make_pipeline(Normalizer(), FunctionTransformer(np.tanh), LogisticRegression())) == []


def test_a_recipe_of_format_1_still_accepts_its_model():
    model, other = (LogisticRegression().fit(X, y) for y in (Y, 1 - Y))
    recorded = {"external": "LogisticRegression", "digest": fitted_format_1.state_digest(model)}
    assert recipes.same_code(recorded, recipes.describe(model))
    assert not recipes.same_code(recorded, recipes.describe(other))
    assert recipes.same_code({"external": "closing_over"}, recipes.describe(closing_over))


def test_the_reason_for_needing_code_is_the_true_one():
    pipeline = make_pipeline(ColumnTransformer([("a", StandardScaler(), [0])]), LogisticRegression()).fit(X, Y)
    with pytest.raises(CodeNeededError) as caught:
        recipes.build(json.loads(json.dumps(recipes.describe(pipeline))))
    assert caught.value.reason.startswith("ColumnTransformer, which was already fitted")


def test_the_labels_that_a_model_can_predict():
    three = blobs(120, classes=3)[1]
    assert predicted_labels(make_pipeline(LogisticRegression()).fit(X, np.array(["a", "b"])[Y])).tolist() == ["a", "b"]
    assert predicted_labels(LinearRegression().fit(X, Y)) is predicted_labels(LogisticRegression()) is None
    for library in ("xgboost", "lightgbm"):
        assert predicted_labels(boosted(library, Y, raw=True)).tolist() == [0, 1]
        assert predicted_labels(boosted(library, three, raw=True)).tolist() == [0, 1, 2]


def test_xgboost_takes_text_labels_and_a_class_that_the_split_drops():
    xgboost = pytest.importorskip("xgboost")
    rows, y = blobs(16_000)
    labels = np.array(["no", "yes"], dtype=object)[y]
    labels[:8] = [f"alone {at}" for at in range(8)]
    model = P2LClassifier(xgboost.XGBClassifier(n_estimators=5), max_steps=0).fit(rows, labels)
    assert len(model.predictor_.model.classes_) < 10
    assert model.score(rows, labels) > 0.95
    np.testing.assert_array_equal(model.classes_[model.predict_proba(rows).argmax(axis=1)], model.predict(rows))


def test_a_starved_estimator_blames_the_split():
    rows, y = blobs(2000)
    y[:40] = np.repeat(np.arange(2, 12), 4)
    with pytest.raises(RiskcertError, match="split may be the cause"):
        P2LClassifier(QuadraticDiscriminantAnalysis(), max_steps=2, prior_fraction=0.7).fit(rows, y)
