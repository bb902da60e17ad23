"""The flags of claims, for fit and certify alike."""

import json

import numpy as np
import polars as pl
import pytest
from claims.world import draw, score

from riskcert.cli.main import main

FIT = "fit rows.csv --target fate --learner logistic --prior 0.2 --drop p real"
CERTIFY = "certify rows.csv --target fate --scores p"
both = pytest.mark.parametrize(
    "command", [f"{FIT} --positive lost", f"{CERTIFY} --positive lost"], ids=["fit", "certify"]
)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = draw(900, 0)
    names, noise = np.array(["repaid", "lost"]), np.random.default_rng(0).normal(size=(2, 900))
    columns = {"x": X[:, 0] + noise[0] / 100, "sex": np.where(X[:, 1], "F", "M"), "old": names[X[:, 2].astype(int)]}
    pl.DataFrame({**columns, "p": score(X), "real": X[:, 0] + noise[1], "fate": names[y]}).write_csv("rows.csv")

    def command(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line and out else out, err

    return command


@both
def test_claims_subgroups_and_requirements(run, command):
    status, result, _ = run(f"{command} --claim precision --by sex --two-sided --require recall=0.4 --json --out m")
    claims = result["claims"]
    assert (status, result["threshold"], result["meets_requirement"]) == (0, None, True)
    assert [(claim["where"], claim["metric"], claim["side"]) for claim in claims] == [
        (where, metric, side)
        for where in ({}, {"sex": "F"}, {"sex": "M"})
        for metric in ("precision", "recall")
        for side in ("at_least", "at_most")
    ]
    assert claims[0]["bound"] < claims[0]["measured"] < claims[1]["bound"]
    assert sum(claim["delta"] for claim in claims) == pytest.approx(0.01)
    assert [(claim["required"], claim["met"]) for claim in claims if "required" in claim] == [(0.4, True)] * 3
    assert run("verify m --data rows.csv")[0] == 0
    assert run("verify m --data rows.csv --require recall=0.95")[0] == 1


@both
def test_thresholds_and_exit_statuses(run, command):
    status, result, _ = run(f"{command} --threshold recall=0.9 --json")
    assert (status, result["bound"], [one["metric"] for one in result["claims"]]) == (
        0,
        0.9,
        ["recall", "false_alarms"],
    )
    assert 0 < result["threshold"] < 0.5
    assert run(f"{command} --threshold 0.25 --json")[1]["threshold"] == 0.25
    status, _, error = run(f"{command} --threshold precision=0.99")
    assert (status, "best target" in error) == (1, True)
    assert run(f"{command} --threshold f1=0.9")[0] == run(f"{command} --claim sharpness")[0] == 2


@both
def test_the_release_gate(run, command):
    status, result, _ = run(f"{command} --against old --require difference=0.1 --json --out m")
    assert (status, result["claims"][1]["metric"], result["claims"][1]["met"]) == (0, "difference", True)
    assert run("verify m --data rows.csv --require difference=-0.1")[0] == 1


def test_text_labels_need_a_positive_class(run):
    status, _, error = run(f"{FIT} --threshold recall=0.9")
    assert (status, "--positive" in error) == (2, True)


def test_a_learner_without_the_theorem_is_refused(run):
    assert run("fit rows.csv --target fate --learner scm --claim auc")[0] == 2


def test_predict_marks_declined_rows(run):
    status, result, _ = run(f"{FIT} --abstain 0.15 --json --out m")
    assert (status, [claim["metric"] for claim in result["claims"]]) == (0, ["error", "abstention"])
    assert run("predict m rows.csv --out out.csv")[0] == 0
    written = pl.read_csv("out.csv")
    assert 0 < written["declined"].mean() == written["prediction"].is_null().mean() < result["claims"][1]["bound"]


@pytest.mark.parametrize("width", ["constant", "varying"])
def test_predict_writes_intervals(run, width):
    line = f"fit rows.csv --target real --learner logistic --prior 0.2 --interval 0.9 --interval-width {width}"
    status, result, _ = run(f"{line} --json --out m")
    assert (status, result["claims"][1]["metric"], result["claims"][1]["bound"]) == (0, "coverage", 0.9)
    assert run("predict m rows.csv --out out.csv")[0] == run("verify m --data rows.csv")[0] == 0
    written = pl.read_csv("out.csv")
    assert 0.9 < pl.read_csv("rows.csv")["real"].is_between(written["lower"], written["upper"]).mean() < 0.97


def test_certify_gives_intervals_around_predictions(run):
    status, result, _ = run("certify rows.csv --target real --predictions x --interval 0.9 --json")
    assert (status, result["bound"]) == (0, 0.9)
    assert 1.6 < result["half_width"] < 2


def test_unlabelled_rows_certify_a_model_of_all_rows(run):
    pl.read_csv("rows.csv").drop("fate").with_columns(pl.col("x") + 1e-4).write_csv("others.csv")
    status, result, _ = run(f"{FIT} --unlabelled others.csv --json")
    assert (status, result["method"], result["delta"]) == (0, "sum", 0.01)
