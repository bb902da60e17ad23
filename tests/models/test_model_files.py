import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

NUMBERS = ["debt", "age"]


def categorical(frame):
    return frame.drop(columns="fate").astype({"home town": pd.CategoricalDtype(["Porto", "Oslo", "?", "Lyon"])})


def xgboost_file(train, test, name="model.json", prepare=categorical):
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1)
    model.fit(prepare(train), train["fate"] == "repaid").save_model(name)
    return name, np.where(model.predict(prepare(test)), "repaid", "lost")


def xgboost_with_dummies(train, test):
    return xgboost_file(train, test, "model.ubj", lambda frame: pd.get_dummies(frame.drop(columns="fate")))


def lightgbm_file(train, test):
    model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1, n_jobs=1)
    model.fit(categorical(train), train["fate"]).booster_.save_model("model.txt")
    return "model.txt", model.predict(categorical(test))


def pipeline(train):
    encode = make_column_transformer((OneHotEncoder(), ["home town"]), remainder="passthrough")
    return make_pipeline(encode, RandomForestClassifier(5, random_state=0)).fit(
        train.drop(columns="fate"), train["fate"]
    )


def skops_file(train, test):
    pytest.importorskip("skops.io").dump(model := pipeline(train), "model.skops")
    return "model.skops", model.predict(test.drop(columns="fate"))


def onnx_file(train, test):
    model = LogisticRegression().fit(train[NUMBERS].to_numpy(), train["fate"])
    converted = pytest.importorskip("skl2onnx").to_onnx(model, train[NUMBERS].to_numpy("float32")[:1])
    Path("model.onnx").write_bytes(converted.SerializeToString())
    return "model.onnx --drop 2", model.predict(test[NUMBERS].to_numpy())


@pytest.mark.parametrize("make", [xgboost_file, xgboost_with_dummies, lightgbm_file, skops_file, onnx_file])
def test_a_model_file_gets_scipys_limit_on_its_own_predictions(make, tables, run):
    flags, predictions = make(*tables)
    errors, file = int((predictions != tables[1]["fate"]).sum()), flags.split()[0]
    status, result, _ = run(f"certify test.csv --target fate --model {flags} --out m.riskcert --json")
    assert (status, result["n"], result["method"]) == (0, 600, "holdout")
    assert result["bound"] == pytest.approx(beta.ppf(0.99, errors + 1, 600 - errors), rel=1e-7)
    assert run(f"verify m.riskcert --data test.csv --model {file}")[0] == 0
    assert run("predict m.riskcert test.csv")[1].split()[1:] == list(predictions)
    assert run("export m.riskcert --out e.riskcert")[0] == run("verify e.riskcert --data test.csv")[0] == 0
    Path(file).write_bytes(Path(file).read_bytes() + b" ")
    status, out, _ = run(f"verify m.riskcert --data test.csv --model {file}")
    assert (status, "SHA-256" in out) == (1, True)
    Path(file).write_bytes(Path(file).read_bytes()[:700])
    assert run(f"certify test.csv --target fate --model {flags}")[0] == 2


def test_a_pickle_needs_its_flag_and_stays_out_of_the_archive(tables, run):
    Path("model.pkl").write_bytes(pickle.dumps(pipeline(tables[0])))
    status, _, err = run("certify test.csv --target fate --model model.pkl")
    assert (status, "runs any code" in err) == (2, True)
    assert run("certify test.csv --target fate --model model.pkl --allow-pickle --out m.riskcert")[0] == 0
    with zipfile.ZipFile("m.riskcert") as archive:
        assert not any(b"RandomForest" in archive.read(name) for name in archive.namelist())
    assert (
        run("verify m.riskcert --data test.csv")[0]
        == run("verify m.riskcert --data test.csv --model model.pkl")[0]
        == 2
    )
    assert run("verify m.riskcert --data test.csv --model model.pkl --allow-pickle")[0] == 0


def test_category_names_that_xgboost_garbles_are_refused(tables, run):
    def accented(frame):
        return categorical(frame).assign(
            **{"home town": lambda X: X["home town"].cat.rename_categories({"Porto": "Évora"})}
        )

    assert "not ASCII" in run(f"certify test.csv --target fate --model {xgboost_file(*tables, prepare=accented)[0]}")[2]


def test_a_month_without_one_class(tables, run):
    file, _ = xgboost_file(*tables)
    tables[1].query("fate == 'repaid'").to_csv("month.csv", index=False)
    status, _, err = run(f"certify month.csv --target fate --model {file}")
    assert (status, "--model-classes" in err) == (2, True)
    assert run(f"certify month.csv --target fate --model {file} --model-classes lost repaid --out m.riskcert")[0] == 0
    assert run("verify m.riskcert --data month.csv")[0] == 0


def test_columns_of_predictions_and_scores(tables, run):
    train, test = tables
    model = pipeline(train)
    test.assign(guess=model.predict(test), risk=model.predict_proba(test)[:, 0], old="lost").to_csv(
        "s.csv", index=False
    )
    errors = int((model.predict(test) != test["fate"]).sum())
    status, result, _ = run("certify s.csv --target fate --predictions guess --out p.riskcert --json")
    assert (status, result["bound"]) == (0, pytest.approx(beta.ppf(0.99, errors + 1, 600 - errors), rel=1e-7))
    status, out, _ = run("verify p.riskcert --data s.csv")
    assert (status, "not repeated" in out, "whatever produced the predictions" in out) == (0, True, True)
    asked = "--scores risk --positive lost --threshold recall=0.8 --by age --drop debt --against old --out t.riskcert"
    status, result, _ = run(f"certify s.csv --target fate {asked} --json")
    assert (status, result["claims"][0]["metric"], result["claims"][0]["bound"]) == (0, "recall", 0.8)
    assert run("verify t.riskcert --data s.csv --require recall=0.8")[0] == 1  # it is not met in every age group
    assert run("verify t.riskcert --data s.csv")[0] == 0
    flagged = np.array(run("predict t.riskcert s.csv")[1].split()[1:]) == "lost"
    np.testing.assert_array_equal(flagged, model.predict_proba(test)[:, 0] >= result["threshold"])
    status, _, err = run("certify s.csv --target fate --scores risk --positive lost --threshold recall=0.999")
    assert (status, "best target that could be met is 0.9" in err) == (1, True)
    test.assign(guess=test["fate"]).to_csv("s.csv", index=False)
    assert run("verify p.riskcert --data s.csv")[0] == 1


def test_regression_with_groups_intervals_and_an_old_model(tables, run):
    train, test = (frame.assign(cost=50 + 5 * frame["debt"] + frame["age"] / 10) for frame in tables)
    test.to_csv("test.csv", index=False)
    skops = pytest.importorskip("skops.io")
    skops.dump(LinearRegression().fit(train[["debt"]], train["cost"]), "old.skops")
    skops.dump(LinearRegression().fit(train[NUMBERS], train["cost"]), "new.skops")
    common = "certify test.csv --target cost --model new.skops --out m.riskcert --json"
    status, result, _ = run(f"{common} --target-range 30 80 --group fate")
    assert (status, result["n"], result["method"]) == (0, 2, "gaffke")
    status, result, _ = run(f"{common} --target-range 30 80 --against old.skops --require difference=0")
    assert (status, result["claims"][1]["metric"], result["claims"][1]["met"]) == (0, "difference", True)
    assert run("verify m.riskcert --data test.csv")[0] == 2
    assert run("verify m.riskcert --data test.csv --against new.skops")[0] == 1
    assert run("verify m.riskcert --data test.csv --against old.skops")[0] == 0
    assert run("certify test.csv --target cost --model old.skops --interval 0.9 --out i.riskcert")[0] == 0
    run("predict i.riskcert test.csv --out i.csv")
    limits = pd.read_csv("i.csv")
    assert 0.9 < test["cost"].between(limits["lower"], limits["upper"]).mean() < 0.95


def test_a_model_of_every_row(tables, run):
    file, _ = xgboost_file(*tables)
    tables[1].drop(columns="fate").to_csv("others.csv", index=False)
    assert run("fit train.csv --target fate --learner logistic --missing NA --out h.riskcert")[0] == 0
    status, result, _ = run(f"certify others.csv --model {file} --surrogate h.riskcert --out f.riskcert --json")
    assert (status, result["method"], result["delta"]) == (0, "sum", 0.02)
    assert run("verify f.riskcert --data train.csv --unlabelled others.csv")[0] == 0
    assert run("verify f.riskcert --data test.csv --unlabelled others.csv")[0] == 1
    assert run("verify f.riskcert --data others.csv")[0] == 2
    assert "no model saw" in run(f"certify train.csv --model {file} --surrogate h.riskcert")[2]
    for target in ("fate", "debt --drop fate"):
        status, result, _ = run(f"fit train.csv --target {target} --unlabelled test.csv --out a.riskcert --json")
        assert (status, result["delta"]) == (0, 0.01)
        assert run("verify a.riskcert --data train.csv --unlabelled test.csv")[0] == 0
        assert len(run("predict a.riskcert test.csv")[1].split()) == 601
