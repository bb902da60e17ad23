import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import beta
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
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


@pytest.mark.parametrize("make", [xgboost_file, lightgbm_file, skops_file, onnx_file])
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
    for out, said in ("", "keeps the certificate."), ("--out m.riskcert", "will need --model model.pkl --allow-pickle"):
        status, _, err = run(f"certify test.csv --target fate --model model.pkl --allow-pickle {out}")
        assert (status, said in " ".join(err.split())) == (0, True)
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


def test_an_xgboost_file_without_its_categories_is_refused(tables, run):
    def branches(frame):
        return pd.DataFrame({"age": (frame["age"] % 6 + 1).astype("category"), "debt": frame["debt"]})

    file, _ = xgboost_file(*tables, prepare=branches)
    document = json.loads(Path(file).read_text())
    del document["learner"]["gradient_booster"]["model"]["cats"]  # as before version 3.1
    Path(file).write_text(json.dumps(document))
    for flags in (f"--model {file}", f"--predictions age --against {file}"):
        status, _, err = run(f"certify test.csv --target fate {flags}")
        assert (status, "does not record their codes" in err) == (2, True)


def test_an_input_is_never_invented(tables, run):
    """ "home town_size" is a column that the file lacks, and no indicator of "home town"."""

    def with_size(frame, dummies):
        frame = frame.drop(columns="fate").assign(**{"home town_size": frame["debt"] * 2})
        return (
            pd.get_dummies(frame[["home town_size", "debt", "home town"]])
            if dummies
            else frame[["age", "home town_size"]]
        )

    for dummies in (False, True):
        file, _ = xgboost_file(*tables, prepare=lambda frame, dummies=dummies: with_size(frame, dummies))
        assert "needs the column 'home town_size'" in run(f"certify test.csv --target fate --model {file}")[2]


def test_a_question_mark_is_text_unless_it_is_named_as_missing(tables, run):
    file, _ = xgboost_file(*tables)
    tables[1].assign(debt=tables[1]["debt"].astype(object).mask(tables[1].index == 400, "?")).to_csv(
        "q.csv", index=False
    )
    assert "--missing '?'" in run(f"certify q.csv --target fate --model {file}")[2]
    assert run(f"certify q.csv --target fate --model {file} --missing ?")[0] == 0


def test_an_old_model_and_its_cells_are_asked_about_and_recorded(tables, run):
    old, _ = xgboost_file(*tables)
    tables[1].assign(**{"home town": " " + tables[1]["home town"]}).to_csv("padded.csv", index=False)
    command = f"fit padded.csv --target fate --learner logistic --against {old} --out m.riskcert"
    assert "--cells" in run(command)[2]
    assert "--against-classes" in run(f"{command} --cells cleaned")[2]
    status, out, _ = run(f"{command} --cells cleaned --against-classes lost repaid")
    assert (status, "old model gets its cells 'cleaned'" in " ".join(out.split())) == (0, True)
    assert run(f"verify m.riskcert --data padded.csv --against {old}")[0] == 0


def test_an_absent_libsvm_entry_is_a_missing_value_to_xgboost(tables, run):
    generator = np.random.default_rng(1)
    X = csr_matrix(generator.integers(1, 500, (600, 4)) * (generator.random((600, 4)) < 0.4) * 1.0)
    y = (X[:, 0].toarray().ravel() > 0).astype(int)
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, max_depth=1, n_jobs=1).fit(X[:200], y[:200])
    model.save_model("sparse.json")
    dump_svmlight_file(X[200:], y[200:], "rows.libsvm")
    assert model.score(X[200:], y[200:]) == 1 > model.score(X[200:].toarray(), y[200:])
    assert run("certify rows.libsvm --model sparse.json --out m.riskcert --json")[1]["empirical_loss"] == 0
    assert run("verify m.riskcert --data rows.libsvm")[0] == 0
    assert run("predict m.riskcert rows.libsvm")[1].split()[1:] == list(map(str, y[200:]))


def graph(path, kind="FLOAT", sign=1.0, **saving):
    """The logit of "lost" is `sign` times the one input."""
    onnx = pytest.importorskip("onnx")
    nodes = [onnx.helper.make_node("Cast", ["x"], ["z"], to=1), onnx.helper.make_node("MatMul", ["z", "w"], ["logits"])]
    ends = [
        [onnx.helper.make_tensor_value_info(*end, [None, 1])]
        for end in (("x", getattr(onnx.TensorProto, kind)), ("logits", 1))
    ]
    body = onnx.helper.make_graph(nodes, "g", *ends, [onnx.numpy_helper.from_array(np.float32([[-sign]]), "w")])
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(
        onnx.helper.make_model(body, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9), path, **saving
    )


def test_onnx_weights_are_those_beside_the_graph(tables, run, monkeypatch):
    for folder, sign in (("good", 1.0), ("bad", -1.0)):
        graph(f"{folder}/m.onnx", sign=sign, save_as_external_data=True, location="m.onnx.data", size_threshold=0)
    assert Path("good/m.onnx").read_bytes() == Path("bad/m.onnx").read_bytes()
    monkeypatch.chdir("good")
    result = run("certify ../test.csv --target fate --drop 1 2 --model ../bad/m.onnx --out m.riskcert --json")[1]
    assert result["empirical_loss"] == pytest.approx(np.mean((tables[1]["debt"] > 0) == (tables[1]["fate"] == "lost")))
    assert run("verify m.riskcert --data ../test.csv")[0] == 0
    assert run("verify m.riskcert --data ../test.csv --model m.onnx")[0] == 1


@pytest.mark.parametrize(
    ("kind", "column", "works"), [("FLOAT16", "debt", 1), ("INT8", "age", 1), ("INT64", "debt", 0)]
)
def test_an_onnx_input_gets_its_own_type_and_no_value_is_cut_to_fit(kind, column, works, tables, run):
    graph("m.onnx", kind)
    tables[1][[column, "fate"]].to_csv("one.csv", index=False)
    status, result, err = run("certify one.csv --target fate --model m.onnx --independent --json")
    if works:
        assert result["empirical_loss"] == pytest.approx(
            np.mean((tables[1][column] >= 0) != (tables[1]["fate"] == "lost"))
        )
    else:
        assert (status, "takes 'debt' as int64" in err) == (2, True)


def test_an_onnx_text_input_gets_a_missing_value_as_onnxruntime_spells_it(tables, run):
    frame = tables[1][["home town"]].replace("?", np.nan).astype(object)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(
        frame.fillna("nan"), y := frame.isna().iloc[:, 0] * 1
    )
    Path("m.onnx").write_bytes(
        pytest.importorskip("skl2onnx").to_onnx(model, frame.fillna("nan")[:1]).SerializeToString()
    )
    frame.assign(y=y, other=1).to_csv("towns.csv", index=False)
    assert run("certify towns.csv --target y --model m.onnx --independent --json")[1]["empirical_loss"] == 0


def test_a_pickle_finds_its_class_in_the_working_folder(tables, run):
    Path("house_rule.py").write_text(
        "class Rule:\n    def predict(self, X):\n        return ['lost' if x > 0 else 'repaid' for x in X['debt']]"
    )
    Path("rule.pkl").write_bytes(b"\x80\x02chouse_rule\nRule\n)\x81.")
    result = run("certify test.csv --target fate --model rule.pkl --allow-pickle --json")[1]
    assert result["empirical_loss"] == pytest.approx(np.mean((tables[1]["debt"] > 0) != (tables[1]["fate"] == "lost")))
    del sys.modules["house_rule"]
    Path("rule.pkl").write_bytes(b"\x80\x02c__main__\nRule\n)\x81.")
    assert "Move the class to a module" in run("certify test.csv --target fate --model rule.pkl --allow-pickle")[2]


@pytest.mark.parametrize(
    "change",
    [
        ("code: null", "code: code"),
        ("mlflow.xgboost", "my_loader"),
        ("xgboost.sklearn.XGBClassifier", "my_module.Model"),
    ],
)
def test_an_mlflow_folder_that_names_code_needs_the_flag_and_its_example_rows_stay_out(change, tables, run):
    mlflow, rows = pytest.importorskip("mlflow"), tables[0][NUMBERS]
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=2).fit(rows, tables[0]["fate"] == "repaid")
    mlflow.xgboost.save_model(model, "folder", pip_requirements=[])
    Path("folder/input_example.json").write_text('{"data": "a customer"}')
    assert run("certify test.csv --target fate --model folder --out m.riskcert")[0] == 0
    with zipfile.ZipFile("m.riskcert") as archive:
        assert not any(b"a customer" in archive.read(name) for name in archive.namelist())
    Path("folder/MLmodel").write_text(Path("folder/MLmodel").read_text().replace(*change))
    status, _, err = run("certify test.csv --target fate --model folder")
    assert (status, "--allow-pickle" in err) == (2, True)


@pytest.mark.parametrize(
    ("file", "flags", "error"),
    [
        ("1,1\n0,0.0\n1,True\n0,False\n0,1\n", "", 0.2),
        ("1,1\n0,0\ntimeout,0\n,1\n", "", 0.5),
        ("yes,1\nno,0\nno,1\nno,0\n", "--model-classes no yes", 0.25),
        ("yes,1\nno,0\nno,1\nno,0\n", "--model-classes 0 1", 0.25),
        ("yes,1\nno,0\nno,1\nno,0\n", "--label-map no 0 --label-map yes 1", 0.25),
    ],
)
def test_predictions_as_people_save_them(file, flags, error, tables, run):
    Path("p.csv").write_text("p,y\n" + file * 20)
    command = "certify p.csv --target y --predictions p --out p.riskcert --json"
    assert not flags or flags.split()[0] in run(command)[2]
    assert run(f"{command} {flags}")[1]["empirical_loss"] == pytest.approx(error)
    assert run("verify p.riskcert --data p.csv")[0] == 0
