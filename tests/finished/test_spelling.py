"""A model file is scored on the categories that it was trained with, however a reader would spell them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

PADDED, TERMS = [" a", " b c", " d", " e"], ["12 months", "36 months", "48 months", "60 months"]
CODES, GAPS = ["1", "?", "03", "4"], ["a", "None", "?", "b"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(cells):
    """The label is whether the cell is the second or the fourth, so a model that loses a category errs."""
    generator = np.random.default_rng(0)
    kinds = generator.choice(4, 300, p=[0.3, 0.2, 0.3, 0.2])
    pd.DataFrame({"c": np.array(cells)[kinds], "x": generator.random(300), "y": kinds % 2}).to_csv("t.csv", index=False)
    frame = pd.read_csv("t.csv")
    return frame, frame.pop("y")


def pickled(model):
    Path("model").write_bytes(pickle.dumps(model))
    return model


def encoded(X, y, *first):
    encoder = make_pipeline(*first, OneHotEncoder(handle_unknown="ignore"))
    return pickled(make_pipeline(make_column_transformer((encoder, ["c"])), DecisionTreeClassifier()).fit(X, y))


def imputed(X, y):
    encoded(X, y, SimpleImputer(strategy="constant"))


def indicators(X, y):
    pickled(DecisionTreeClassifier().fit(pd.get_dummies(X, dummy_na=True), y))


def lightgbm_estimator(X, y, prepare=lambda X: X.astype({"c": "category"})):
    model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    return pickled(model.fit(prepare(X), y))


def lightgbm_indicators(X, y):
    lightgbm_estimator(X, y, pd.get_dummies).booster_.save_model("model")


def xgboost_file(X, y):
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)
    Path("model").write_bytes(model.fit(X.astype({"c": "category"}), y).get_booster().save_raw("json"))


def onnx_file(X, y):
    X = X[["c"]].astype(str).astype(object)
    Path("model").write_bytes(pytest.importorskip("skl2onnx").to_onnx(encoded(X, y), X[:1]).SerializeToString())


CASES = [(make, cells) for make in (encoded, indicators, xgboost_file) for cells in (PADDED, TERMS, CODES, GAPS)]
CASES += [(make, PADDED) for make in (imputed, lightgbm_estimator, lightgbm_indicators)]
CASES += [(make, ["a", "Jose\u0301", "b", "c\u00a0d"]) for make in (encoded, indicators)]
CASES += [(encoded, ["True", "", "True", "False"]), (onnx_file, PADDED), (onnx_file, ["10", "20", "30", "40"])]


@pytest.mark.parametrize(("make", "cells"), CASES)
def test_a_model_that_is_right_on_what_pandas_reads_is_right_on_the_file(make, cells, run):
    make(*write(cells))
    flags = "--target y --allow-pickle --model model" + " --drop x" * (make is onnx_file)
    status, result, err = run(f"certify t.csv {flags} --against model --out m.riskcert --json")
    assert status == 0, err
    assert [claim["measured"] for claim in result["claims"]] == pytest.approx([0, 0], abs=1e-3)
    if make is not onnx_file:
        assert run("verify m.riskcert --data t.csv --allow-pickle --model model --against model")[0] == 0


def test_categories_that_the_model_does_not_know_are_named(run):
    encoded(*write(list("abcd")))
    write(list("ABCD"))
    notes = run("certify t.csv --target y --allow-pickle --model model --json")[1]["notes"]
    assert any("knows none of the categories in 'c'" in note for note in notes)


def test_a_column_of_gaps_alone_is_still_text(run):
    encoded(*write(["a", "", "b", ""]))
    _, y = write([""] * 4)
    result = run("certify t.csv --target y --allow-pickle --model model --json")[1]
    assert result["empirical_loss"] == pytest.approx(1 - y.mean())


def test_indicators_that_a_file_would_merge_are_refused(run):
    indicators(*write(["a", "a ", "b", "c"]))
    assert "which a file does not" in run("certify t.csv --target y --allow-pickle --model model")[2]


def test_a_surrogate_must_read_the_file_as_the_model_does(run):
    encoded(*write(["a", "?", "b", "c"]))
    for flags, expected in (("", 2), ("--missing NA", 0)):
        assert run(f"fit t.csv --target y --learner tree --out s.riskcert {flags}")[0] == 0
        frame = pd.read_csv("t.csv").drop(columns="y")
        frame.assign(x=1 - frame["x"]).to_csv("u.csv", index=False)
        status, _, err = run("certify u.csv --allow-pickle --model model --surrogate s.riskcert")
        assert (status, "otherwise than the model would" in err) == (expected, bool(expected))
