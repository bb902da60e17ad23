import argparse
import importlib
import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from archives import edited
from models import blobs, line
from sklearn.svm import SVC

from riskcert import P2LClassifier, load, save
from riskcert.cli.main import COMMANDS, main

FIT = ("fit", "rows.csv", "--target", "kind", "--learner", "svm")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(120)
    frame = pl.DataFrame(X.round(3), schema=["Width", "b", "c"])
    frame.with_columns(kind=np.array(["=low()", "high\x1b[31m"])[y]).write_csv("rows.csv")

    def command(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return command


def test_fit_verify_predict(run):
    status, out, _ = run(*FIT, "--prior", 0, "--test", "rows.csv", "--out", "m.riskcert", "--json")
    result = json.loads(out)
    assert (status, result["rows"], result["n"], result["delta"], result["loss"]) == (0, 120, 120, 0.01, "zero_one")
    assert result["bound"] == load("m.riskcert").certificate_.bound > result["test_loss"]
    assert {"method", "k", "empirical_loss", "assumptions"} <= set(result)

    rows = pl.read_csv("rows.csv")
    with_commas = rows.with_columns(pl.col(pl.Float64).cast(pl.String).str.replace(".", ",", literal=True))
    with_commas.rename({"Width": " width "}).write_csv("saved.csv", separator=";", include_bom=True)
    status, out, _ = run("verify", "m.riskcert", "--data", "saved.csv", "--json")
    assert (status, json.loads(out)["ok"]) == (0, True)

    rows.select("c", "b", "Width").write_csv("new.csv")
    assert run("predict", "m.riskcert", "new.csv", "--out", "out.csv")[0] == 0
    predictions = pl.read_csv("out.csv")["prediction"]
    assert not predictions.str.starts_with("=").any()
    assert (predictions.str.contains("low") == rows["kind"].str.contains("low")).mean() > 0.9
    rows.drop("b").write_csv("new.csv")
    status, _, error = run("predict", "m.riskcert", "new.csv")
    assert (status, "'b'" in error) == (2, True)


def test_the_summary_is_in_plain_words_and_shows_control_codes_as_text(run):
    status, out, _ = run(*FIT, "--per-class", "--holdout")
    assert status == 0
    assert out.startswith("With 99% confidence, the error rate of the model on new data is at most")
    assert "An 80/20 hold-out of 24 rows gives" in " ".join(out.split())
    assert "\x1b" not in out


def test_exit_statuses_of_verify(run, tmp_path):
    run(*FIT, "--out", "m.riskcert")
    rows = pl.read_csv("rows.csv")
    for label in (rows["kind"].unique().sort()[0], "unheard of"):
        rows.with_columns(kind=pl.lit(label)).write_csv("changed.csv")
        status, out, _ = run("verify", "m.riskcert", "--data", "changed.csv")
        assert (status, "Failed at: data" in out) == (1, True)
    forged = edited(tmp_path / "m.riskcert", lambda document: document["claims"][0].update(bound=0.001))
    assert run("verify", forged, "--data", "rows.csv")[0] == 1
    forged.write_bytes(forged.read_bytes()[:500])
    assert [run("verify", file, "--data", "rows.csv")[0] for file in (forged, "rows.csv", "absent")] == [2, 2, 2]
    assert run("verify", "m.riskcert", "--data", "absent.csv")[0] == 2


def test_require_is_a_release_gate(run, tmp_path):
    assert run(*FIT, "--require", 0.001, "--out", "m.riskcert")[0] == 1
    assert (tmp_path / "m.riskcert").exists()
    assert [run("verify", "m.riskcert", "--data", "rows.csv", "--require", x)[0] for x in (0.001, 0.9, 2)] == [1, 0, 2]


def test_the_verdict_says_which_rows_and_labels_it_is_about(run):
    run(*FIT, "--skip-lines", 3, 4, "--label-map", "=low()", "low", "--drop", "c", "--out", "m.riskcert")
    status, out, _ = run("verify", "m.riskcert", "--data", "rows.csv")
    assert status == 0
    for words in ("The target is 'kind'", "left out: 'c'", "['=low()', 'low']", "left out: 3, 4"):
        assert words in out
    gates = (("--delta", 0.01), ("--delta", 0.001), ("--loss", "zero_one"), ("--loss", "brier"))
    assert [run("verify", "m.riskcert", "--data", "rows.csv", *gate)[0] for gate in gates] == [0, 1, 0, 1]


def test_regression_is_found_from_the_target(run):
    X, y = line()
    np.savez("line.npz", X=X, y=y, X_test=X[:50], y_test=y[:50])
    fit = ("fit", "line.npz", "--learner", "tree", "--json")
    assert json.loads(run(*fit)[1])["loss"] == "mae"
    result = json.loads(run(*fit, "--loss", "rmse", "--target-range", -10, 110, "--out", "m.riskcert")[1])
    assert result["test_loss"] == pytest.approx(np.sqrt(np.mean((load("m.riskcert").predict(X[:50]) - y[:50]) ** 2)))
    assert run("verify", "m.riskcert", "--data", "line.npz")[0] == 0


@pytest.mark.parametrize("container", ["numpy", "pandas"])
def test_a_model_from_python_verifies_and_predicts_from_files(run, container):
    import pandas as pd

    frame = pd.read_csv("rows.csv")
    X = frame.drop(columns="kind")
    save(P2LClassifier(SVC()).fit(X.to_numpy() if container == "numpy" else X, frame["kind"]), "m.riskcert")
    assert run("verify", "m.riskcert", "--data", "rows.csv")[0] == 0
    assert len(run("predict", "m.riskcert", "rows.csv")[1].splitlines()) == 121


def test_sweep(run, tmp_path):
    (tmp_path / "grid.toml").write_text('[[grid]]\nlearner = "svm"\nC = [1, 100]\n[[grid]]\nlearner = "tree"\n')
    status, out, _ = run("sweep", "grid.toml", "rows.csv", "--jobs", 1, "--out", "best.riskcert", "--json")
    result = json.loads(out)
    assert (status, len(result["runs"]), result["bound"]) == (0, 3, min(run["bound"] for run in result["runs"]))
    assert run("verify", "best.riskcert", "--data", "rows.csv")[0] == 0


@pytest.mark.parametrize("command", [("fit",), ("sweep", "grid.toml", "--jobs", 1)])
def test_the_auditor_learns_that_copies_count_once(run, tmp_path, command):
    (tmp_path / "grid.toml").write_text("[grid]\nseed = [1]\n")
    header, body = (tmp_path / "rows.csv").read_text().split("\n", 1)
    (tmp_path / "twice.csv").write_text(f"{header}\n{body * 2}")
    assert run(*command, "twice.csv", "--learner", "tree", "--out", "m.riskcert")[0] == 0
    verified = json.loads(run("verify", "m.riskcert", "--data", "twice.csv", "--json")[1])
    assert (verified["ok"], 2 * verified["sampling"]["distinct_rows"]) == (True, verified["rows"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--out", "absent/m.riskcert"), "no folder absent"),
        (("--out", "."), "it is a folder"),
        (("--out", "rows.csv"), "overwrite an input"),
        (("--learner", "svn"), "no learner 'svn'"),
        (("--delta", 2), "delta must be"),
        (("--seed", -1), "whole number"),
        (("--vote",), "--vote does not apply"),
        (("--loss", "mae"), "numeric targets"),
        (("--param", "see=1"), "no parameter 'see'"),
        (("--test", "absent.csv"), "absent.csv"),
        (("--require", 2), "write 2% as 0.02"),
    ],
)
def test_bad_usage_is_refused_before_training(run, arguments, words, monkeypatch):
    monkeypatch.setattr(SVC, "fit", lambda *arguments: pytest.fail("training began"))
    status, out, error = run(*FIT, *arguments)
    assert (status, out) == (2, "")
    assert words in error


def test_help_imports_nothing_heavy():
    script = (
        "import contextlib, sys\nfrom riskcert.cli.main import main\n"
        f"for command in {[[], *([name] for name in COMMANDS)]}:\n"
        "    with contextlib.suppress(SystemExit): main([*command, '--help'])\n"
        "sys.exit(bool({'numpy', 'polars', 'sklearn', 'rich'} & set(sys.modules)))"
    )
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout.count("usage:")) == (0, len(COMMANDS) + 1)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_the_help_parse(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    examples = re.findall(rf"^  riskcert {command}(.*)", capsys.readouterr().out, re.MULTILINE)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    importlib.import_module(f"riskcert.cli.{command}").configure(parser)
    assert examples
    assert [parser.parse_known_args(example.split())[1] for example in examples] == [[]] * len(examples)


def test_demo(run):
    status, out, _ = run("demo")
    assert status == 0
    assert "99% confidence" in out
    assert "80/20 hold-out" in " ".join(out.split())
    assert "violation rate of the design" in " ".join(out.split())


def test_banknote_from_end_to_end(run, real_data):
    data, raw = real_data / "uci/banknote.csv", real_data / "as-downloaded/data_banknote_authentication.txt"
    fit = ("--learner", "svm", "--prior", 0, "--json")
    clean = json.loads(run("fit", data, "--target", "class", *fit, "--out", "m.riskcert")[1])
    assert clean["bound"] < 0.05
    assert json.loads(run("fit", raw, "--target", -1, *fit)[1])["bound"] == clean["bound"]
    assert run("verify", "m.riskcert", "--data", raw)[0] == 0


def test_parkinson_by_subject_is_far_wider(run, real_data):
    data = real_data / "uci/parkinson.csv"
    fit = ("fit", data, "--target", "motor_UPDRS", "--drop", "total_UPDRS", "--learner", "tree", "--json")
    assert "--group 'subject#'" in run(*fit)[2]
    by_row = run(*fit, "--independent")[1]
    by_subject = json.loads(run(*fit, "--group", "subject#", "--out", "m.riskcert")[1])
    assert by_subject["groups"] == 42
    assert by_subject["bound"] > 4 * json.loads(by_row)["bound"]
    assert run("verify", "m.riskcert", "--data", data)[0] == 0


def test_adult_test_labels_get_a_message_and_not_a_full_error_rate(run, real_data):
    folder = real_data / "as-downloaded"
    fit = ("fit", folder / "adult.data", "--test", folder / "adult.test", "--learner", "tree", "--max-steps", 0)
    status, _, error = run(*fit)
    assert (status, "full stop" in error) == (2, True)
    out = run(*fit, "--label-map", "<=50K.", "<=50K", "--label-map", ">50K.", ">50K", "--json")[1]
    assert json.loads(out)["test_loss"] < 0.25
