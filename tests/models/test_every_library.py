"""For every library and kind of file, the measured loss is that of the library's own call, or riskcert asks.

Each model is made on seeded rows, and the seed also varies the labels, the positive class, the order of the columns,
missing values and the spelling of cells. "Own" is what the library gives on the file as pandas reads it.
"""

import os
import pickle
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

xgboost, lightgbm, catboost, skl2onnx, onnxruntime, skops = map(
    pytest.importorskip, ("xgboost", "lightgbm", "catboost", "skl2onnx", "onnxruntime", "skops.io")
)
pytestmark = pytest.mark.filterwarnings("ignore")

SEED = int(os.environ.get("RISKCERT_TEST_SEED", 0))
NUMBERS, COLOURS = ["debt", "years-known"], ["red", "sky blue", "?", "green"]
CATEGORIES = {"colour": pd.CategoricalDtype(COLOURS), "branch": pd.CategoricalDtype([6, 1, 4, 2, 5, 3])}
LABELS = [[0, 1, 2], ["low", "mid", "high"], [1, 2, 3], ["repaid", "default", "late"], [30, 10, 20]]


def rows(generator, count, classes):
    """Every column matters, so a model that is given one of them wrongly errs more. With 0 classes, y is an amount."""
    X = pd.DataFrame({"debt": generator.normal(size=count).round(3), "years-known": generator.integers(0, 9, count)})
    X["colour"], X["branch"] = generator.choice(COLOURS, count), generator.integers(1, 7, count)
    signal = X["debt"] + X["years-known"] / 4 + 2 * X["colour"].isin(COLOURS[1:3]) + 1.5 * (X["branch"] % 2) - 2.7
    signal = signal.to_numpy() + generator.normal(size=count) / 2
    return X, np.digitize(signal, [0] if classes == 2 else [-0.8, 0.8]) if classes else np.exp(signal / 3).round(3)


@dataclass
class Made:
    predict: object  # from the frame that pandas reads to labels, class numbers or amounts
    scores: object = None  # to a column for each class, in the model's order
    classes: object = None  # the labels in that order, or None if the model numbers its classes
    flags: str = ""
    asks: str = ""  # the flags that answer a question which riskcert must ask
    by_position: bool = False
    takes_missing: bool = True
    path: str = "model"


def typed(frame):
    """As the user of a booster prepares a frame. A category that the model does not know is for it to deal with."""
    frame = frame[[*NUMBERS, *CATEGORIES]]
    return frame.assign(**{name: frame[name].astype("category") for name in CATEGORIES})


def trained(X):
    return X.astype(CATEGORIES)


def from_scores(scores, cut=0.5, **more):
    def columns(frame):
        found = scores(frame)
        return found if found.ndim == 2 else np.column_stack([-found, found])

    def predict(frame):
        found = scores(frame)
        return found.argmax(axis=1) if found.ndim == 2 else (found > cut).astype(int)

    return Made(predict, columns, **more)


def xgboost_estimator(X, y, labels, **settings):
    kind = xgboost.XGBRegressor if labels is None else xgboost.XGBClassifier
    model = kind(n_estimators=6, max_depth=3, enable_categorical=True, n_jobs=1, **settings).fit(trained(X), y)
    model.save_model("model.ubj")
    scores = None if labels is None else lambda frame: model.predict_proba(typed(frame))
    return Made(lambda frame: model.predict(typed(frame)), scores, path="model.ubj")


def xgboost_booster(X, y, labels, objective, cut=0.5, asks="", **settings):
    settings |= {"objective": objective, "nthread": 1, "max_depth": 3}
    booster = xgboost.train(settings, xgboost.DMatrix(trained(X), y, enable_categorical=True), 6)
    booster.save_model("model.json")

    def own(frame):
        return booster.predict(xgboost.DMatrix(typed(frame), enable_categorical=True))

    is_final = labels is None or objective in ("multi:softmax", "binary:hinge")
    return Made(own, path="model.json") if is_final else from_scores(own, cut, asks=asks, path="model.json")


def xgboost_indicators(X, y, labels):
    columns = pd.get_dummies(X).columns
    model = xgboost.XGBClassifier(n_estimators=6, max_depth=3, n_jobs=1).fit(pd.get_dummies(X), y)
    model.save_model("model.json")
    return Made(
        lambda frame: model.predict(pd.get_dummies(frame).reindex(columns=columns, fill_value=0)), path="model.json"
    )


def lightgbm_booster(X, y, labels, objective, cut=0.5, asks="", **settings):
    settings |= {"objective": objective, "num_threads": 1, "verbose": -1, "min_data_per_group": 5, "learning_rate": 0.4}
    booster = lightgbm.train(settings, lightgbm.Dataset(trained(X), y), 6)
    booster.save_model("model")

    def own(frame):
        return booster.predict(typed(frame))

    return Made(own) if labels is None else from_scores(own, cut, asks=asks)


def logistic_loss(raw, data):
    return expit(raw) - data.get_label(), expit(raw) * (1 - expit(raw))


def catboost_model(X, y, labels, loss, form="cbm", threshold=None):
    named = labels is not None and loss != "CrossEntropy"
    kind = catboost.CatBoostRegressor if labels is None else catboost.CatBoostClassifier
    model = kind(8, 0.5, 3, loss_function=loss, cat_features=list(CATEGORIES), one_hot_max_size=9, thread_count=1)
    model.set_params(verbose=0, allow_writing_files=False).fit(X, labels[y] if named else y)
    if threshold:
        model.set_probability_threshold(threshold)
    if form == "pickle":
        Path("model").write_bytes(pickle.dumps(model))
    else:
        model.save_model("model", format=form, pool=catboost.Pool(X, cat_features=list(CATEGORIES)))
    scores = None if labels is None else lambda frame: model.predict_proba(frame[X.columns])
    flags = "--allow-pickle" * (form == "pickle")
    return Made(lambda frame: model.predict(frame[X.columns]).ravel(), scores, model.classes_ if named else None, flags)


def pipeline(last):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, ["colour", "branch"]), (SimpleImputer(), NUMBERS)), last)


def of_estimator(model, X, prepare=lambda frame: frame, **more):
    scorer = getattr(model, "predict_proba", getattr(model, "decision_function", None))

    def scores(frame):
        found = scorer(prepare(frame[X.columns]))
        return found if found.ndim == 2 else np.column_stack([-found, found])

    own = getattr(model, "classes_", None)
    return Made(lambda frame: model.predict(prepare(frame[X.columns])), scorer and scores, own, **more)


def skops_pipeline(X, y, labels, last):
    skops.dump(model := pipeline(last).fit(X, y if labels is None else labels[y]), "model")
    return of_estimator(model, X)


def pickled_threshold(X, y, labels):
    model = FixedThresholdClassifier(pipeline(LogisticRegression()), threshold=0.8).fit(X, labels[y])
    Path("model").write_bytes(pickle.dumps(model))
    return of_estimator(model, X, flags="--allow-pickle")


def pickled_booster_in_a_pipeline(X, y, labels, library):
    last = lightgbm.LGBMClassifier(n_estimators=6, learning_rate=0.4, min_data_per_group=5, verbose=-1, n_jobs=1)
    last = last if library == "lightgbm" else xgboost.XGBClassifier(n_estimators=6, enable_categorical=True, n_jobs=1)
    first = make_column_transformer((SimpleImputer(), NUMBERS), remainder="passthrough").set_output(transform="pandas")
    model = make_pipeline(first, last).fit(trained(X), labels[y] if library == "lightgbm" else y)
    Path("model").write_bytes(pickle.dumps(model))
    made = of_estimator(model, X, typed, flags="--allow-pickle")
    made.classes = made.classes if library == "lightgbm" else None
    return made


def onnx_pipeline(X, y, labels, **options):
    """skl2onnx calls the input "years_known", and takes single precision."""
    model = pipeline(Ridge() if labels is None else LogisticRegression()).fit(X, y if labels is None else labels[y])
    types = {"debt": np.float32, "years-known": np.float32, "colour": object, "branch": np.int64}
    graph = skl2onnx.to_onnx(model, X.astype(types)[:1], options={id(model[-1]): options} if options else None)
    Path("model").write_bytes(graph.SerializeToString())
    session = onnxruntime.InferenceSession("model")

    def run(frame):
        return session.run(None, {name.replace("-", "_"): frame[[name]].to_numpy(kind) for name, kind in types.items()})

    def scores(frame):
        found = [one for one in run(frame)[1:] if len(one) == len(frame)]
        return pd.DataFrame(found[0]).to_numpy() if len(found) == 1 else np.column_stack(found)

    return Made(
        lambda frame: run(frame)[0].ravel(), None if labels is None else scores, getattr(model, "classes_", None)
    )


def onnx_network(X, y, labels, last, batch=None):
    """A bare graph with one tensor in and one out, as PyTorch and Keras export them."""
    from onnx import TensorProto, helper, numpy_helper

    model = LogisticRegression().fit(X[NUMBERS].to_numpy(), y)
    weights = [
        numpy_helper.from_array(one.astype("f4"), name) for name, one in (("w", model.coef_.T), ("b", model.intercept_))
    ]
    nodes = [helper.make_node("Gemm", ["x", "w", "b"], ["z"]), helper.make_node(last, ["z"], ["out"])]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, width])]
        for name, width in (("x", 2), ("out", len(model.coef_)))
    ]
    graph = helper.make_model(
        helper.make_graph(nodes, "net", *ends, weights), opset_imports=[helper.make_opsetid("", 17)], ir_version=9
    )
    Path("model").write_bytes(graph.SerializeToString())
    asks = "--output probabilities" * (last == "Sigmoid")
    more = {"flags": "--drop colour branch id", "by_position": True, "takes_missing": False, "asks": asks}
    return from_scores(lambda frame: model.predict_proba(frame[NUMBERS].to_numpy()), **more)


def mlflow_folder(X, y, labels, flavour, signed=False, **options):
    mlflow = pytest.importorskip("mlflow")
    if flavour == "sklearn":
        model, prepare = pipeline(LogisticRegression()).fit(X, labels[y]), lambda frame: frame
    else:
        model, prepare = (
            xgboost.XGBClassifier(n_estimators=6, enable_categorical=True, n_jobs=1).fit(trained(X), y),
            typed,
        )
    signature = mlflow.models.infer_signature(X.astype({"years-known": float})) if signed else None
    if flavour == "sklearn":  # older versions of MLflow save a pickle by default
        options = {"serialization_format": "skops", "skops_trusted_types": ["numpy.dtype"]} | options
    getattr(mlflow, flavour).save_model(model, "model", pip_requirements=[], signature=signature, **options)
    made = of_estimator(model, X, prepare, flags="--allow-pickle" * ("cloudpickle" in options.values()))
    made.classes = made.classes if flavour == "sklearn" else None
    return made


CASES = {
    "xgboost estimator": (2, xgboost_estimator),
    "xgboost dart": (2, partial(xgboost_estimator, booster="dart")),
    "xgboost estimator of raw margins": (2, partial(xgboost_estimator, objective="binary:logitraw")),
    "xgboost estimator of three": (3, partial(xgboost_estimator, objective="multi:softmax")),
    "xgboost poisson": (0, partial(xgboost_estimator, objective="count:poisson")),
    "xgboost indicators": (2, xgboost_indicators),
    "xgboost logistic": (2, partial(xgboost_booster, objective="reg:logistic")),
    "xgboost raw margins": (2, partial(xgboost_booster, objective="binary:logitraw", cut=0)),
    "xgboost hinge": (2, partial(xgboost_booster, objective="binary:hinge")),
    "xgboost ranking": (2, partial(xgboost_booster, objective="rank:pairwise", cut=0, asks="--output margins")),
    "xgboost softmax": (3, partial(xgboost_booster, objective="multi:softmax", num_class=3)),
    "xgboost softprob": (3, partial(xgboost_booster, objective="multi:softprob", num_class=3)),
    "xgboost gamma": (0, partial(xgboost_booster, objective="reg:gamma")),
    "lightgbm binary": (2, partial(lightgbm_booster, objective="binary", sigmoid=2)),
    "lightgbm cross-entropy": (2, partial(lightgbm_booster, objective="cross_entropy")),
    "lightgbm custom": (2, partial(lightgbm_booster, objective=logistic_loss, cut=0, asks="--output logits")),
    "lightgbm one against all": (3, partial(lightgbm_booster, objective="multiclassova", num_class=3)),
    "lightgbm tweedie": (0, partial(lightgbm_booster, objective="tweedie")),
    "catboost with a threshold": (2, partial(catboost_model, loss="Logloss", threshold=0.7)),
    "catboost json": (2, partial(catboost_model, loss="CrossEntropy", form="json")),
    "catboost of three": (3, partial(catboost_model, loss="MultiClass")),
    "catboost pickle": (3, partial(catboost_model, loss="MultiClassOneVsAll", form="pickle")),
    "catboost poisson": (0, partial(catboost_model, loss="Poisson")),
    "skops logistic": (3, partial(skops_pipeline, last=LogisticRegression())),
    "skops margins": (2, partial(skops_pipeline, last=SVC())),
    "skops regressor": (0, partial(skops_pipeline, last=Ridge())),
    "pickled threshold": (2, pickled_threshold),
    "pickled lightgbm pipeline": (2, partial(pickled_booster_in_a_pipeline, library="lightgbm")),
    "pickled xgboost pipeline": (2, partial(pickled_booster_in_a_pipeline, library="xgboost")),
    "onnx with a map": (3, onnx_pipeline),
    "onnx with a tensor": (2, partial(onnx_pipeline, zipmap=False, output_class_labels=True)),
    "onnx with columns": (2, partial(onnx_pipeline, zipmap="columns")),
    "onnx raw scores": (2, partial(onnx_pipeline, zipmap=False, raw_scores=True)),
    "onnx regressor": (0, onnx_pipeline),
    "onnx logit": (2, partial(onnx_network, last="Identity", batch=7)),
    "onnx sigmoid": (2, partial(onnx_network, last="Sigmoid")),
    "onnx softmax": (3, partial(onnx_network, last="Softmax")),
    "mlflow skops": (2, partial(mlflow_folder, flavour="sklearn", signed=True)),
    "mlflow pickle": (3, partial(mlflow_folder, flavour="sklearn", serialization_format="cloudpickle")),
    "mlflow probabilities": (2, partial(mlflow_folder, flavour="sklearn", pyfunc_predict_fn="predict_proba")),
    "mlflow xgboost": (2, partial(mlflow_folder, flavour="xgboost")),
}


def write(X, y, made, generator):
    """The test file, with whatever the seed says is odd about it. It gives whether some cells end in a space."""
    frame, padded = X.assign(y=y, id=generator.permutation(len(X)) / 7), generator.random() < 0.4
    if made.takes_missing and generator.random() < 0.5:
        frame.loc[generator.random(len(X)) < 0.1, "debt"] = np.nan
    if padded:
        frame["colour"] += np.where(generator.random(len(X)) < 0.3, " ", "")
    frame = frame if made.by_position else frame[generator.permutation(frame.columns)]
    separator, decimal = [",.", ";,", "\t."][generator.integers(3)]
    frame.sort_values("y").to_csv("test.csv", index=False, sep=separator, decimal=decimal)
    return pd.read_csv("test.csv", sep=separator, decimal=decimal), padded and not made.by_position


@pytest.mark.parametrize("name", CASES)
def test_the_measured_loss_is_that_of_the_librarys_own_call(name, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    (classes, make), generator = CASES[name], np.random.default_rng([zlib.crc32(name.encode()), SEED])
    labels = np.array(LABELS[generator.integers(len(LABELS))][:classes]) if classes else None
    made, (X, y) = make(*rows(generator, 300, classes), labels), rows(generator, 200, classes)
    frame, padded = write(X, y if labels is None else labels[y], made, generator)
    command = f"certify test.csv --target y --model {made.path} {made.flags} --out m.riskcert --json --independent"
    if labels is None:
        command += " --target-range 0 10"
    else:
        order = list(labels if made.classes is None else made.classes)
        positive = labels[generator.integers(classes)]
        command += f" --positive {positive} --claim error recall" + " auc" * bool(made.scores)
        command += f" --model-classes {' '.join(map(str, order))}" * (made.classes is None and order != sorted(order))

    cells = "as-written"
    try:
        own = made.predict(frame)
    except xgboost.core.XGBoostError:  # it refuses a category with a space, and so must riskcert
        assert padded and run(f"{command} --cells as-written")[0] == 2
        cells, frame["colour"] = "cleaned", frame["colour"].str.strip()
        own = made.predict(frame)
    for answer in filter(None, [f"--cells {cells}" * padded, made.asks]):
        status, _, err = run(command)
        assert status == 2 and answer.split()[0] in err, err
        command += f" {answer}"
    status, result, err = run(command)
    assert status == 0, err

    if labels is None:
        expected = [np.abs(own - frame["y"]).mean()]
    else:
        own, is_positive = own if made.classes is not None else labels[own.astype(int)], frame["y"] == positive
        expected = [np.mean(own != frame["y"]), np.mean(own[is_positive] == positive)]
        expected += [roc_auc_score(is_positive, made.scores(frame)[:, order.index(positive)])] if made.scores else []
    # A real loss is rounded up to a grid, of which a step is a small part of the target's range.
    assert [claim["measured"] for claim in result["claims"]] == pytest.approx(
        expected, abs=0.003 if labels is None else 1e-9
    )
    again = f"--model {made.path} --allow-pickle" if "pickle" in made.flags else ""
    if generator.random() < 0.3 or "mlflow" in name:
        assert run(f"verify m.riskcert --data test.csv {again}")[0] == 0
