import os
import signal

import pytest
from models import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from riskcert import P2LClassifier, RiskcertError, sweep, verify

X, Y = blobs(150)
BASE = P2LClassifier(LogisticRegression(), delta=0.04, max_steps=3)


def test_delta_is_shared_and_the_winner_verifies(tmp_path):
    grid = tmp_path / "grid.toml"
    grid.write_text("[grid]\nC = [0.01, 100]\nprior = [0, 0.5]\n")
    result = sweep(BASE, grid, X, Y, results=tmp_path / "runs", n_jobs=1)
    assert result.model.certificate_.bound == min(run.certificate.bound for run in result.runs)
    assert result.best.setting["C"] == 100
    alone = P2LClassifier(
        LogisticRegression(C=100), delta=0.01, max_steps=3, prior_fraction=result.best.setting["prior"]
    )
    assert result.model.certificate_.claims == alone.fit(X, Y).certificate_.claims
    assert result.model.certificate_.delta == 0.04
    assert "one of 4 recipes" in result.model.certificate_.summary()
    assert verify(result.best.path, X, Y).ok


def test_a_failed_run_loses_nothing_and_a_second_call_fits_only_what_is_missing(tmp_path):
    grid = {"C": [1, -1, 10]}
    first = sweep(BASE, grid, X, Y, results=tmp_path, n_jobs=1)
    assert [run.error is None for run in first.runs] == [True, False, True]
    assert "'C' parameter" in (tmp_path / "results.csv").read_text()
    written = first.runs[0].path.stat().st_mtime_ns
    first.runs[2].path.unlink()
    second = sweep(BASE, grid, X, Y, results=tmp_path, n_jobs=1)
    assert second.runs[0].path.stat().st_mtime_ns == written
    assert [run.certificate for run in second.runs] == [run.certificate for run in first.runs]
    with pytest.raises(RiskcertError, match="another grid or other data"):
        sweep(BASE, {"C": [1, 2, 10]}, X, Y, results=tmp_path, n_jobs=1)


@pytest.mark.slow
def test_a_killed_run_loses_nothing_else(tmp_path):
    def die(X):
        os.kill(os.getpid(), signal.SIGKILL)

    deadly = make_pipeline(FunctionTransformer(die), LogisticRegression())
    grid = {"estimator": [LogisticRegression(), deadly, LogisticRegression(C=5)]}
    runs = sweep(BASE, grid, X, Y, results=tmp_path, n_jobs=2).runs
    assert [run.certificate is not None for run in runs] == [True, False, True]
    assert "killed" in runs[1].error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[grid]\ndelta = [0.1, 0.2]", "same in every run"),
        ("[grid]\nsee = [1]", "no parameter 'see'"),
        ("[grid]\nC = []", "no value"),
        ("[grid]\nlearner = ['svn']", "no learner 'svn'"),
        ("C = [1]", r"\[grid\] table"),
        ("[grid", "not valid TOML"),
    ],
)
def test_bad_grids(tmp_path, text, words):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(RiskcertError, match=words):
        sweep(BASE, tmp_path / "grid.toml", X, Y, results=tmp_path / "runs")
