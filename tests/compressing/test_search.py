import json

import numpy as np
import pytest
import scipy.sparse
from models import Nearest
from sklearn.linear_model import Ridge
from sklearn.svm import SVC
from soundness import GridWorld, assert_round_trip, rebuilt_predictor

from riskcert import P2LClassifier, RiskcertError, certify_subset, search_subset
from riskcert.cli.main import main

X, Y = GridWorld(noise=0.05).draw(400, 0)


def test_it_beats_the_best_checkpoint_and_never_loses_to_its_start():
    run = P2LClassifier(Nearest(), prior_fraction=0, bound="kl").fit(X, Y)
    searched = search_subset(Nearest(), X, Y, bound="kl", max_evaluations=200)
    assert searched.certificate_.bound < 0.85 * run.certificate_.bound
    again = search_subset(Nearest(), X, Y, bound="kl", max_evaluations=5, start=searched.compression_indices_)
    assert again.certificate_.bound <= searched.certificate_.bound


def test_the_result_is_the_certificate_of_its_rows_and_no_other_row_matters(tmp_path):
    model = search_subset(SVC(), X, Y, max_evaluations=40, prior_fraction=0.1)
    picks = model.compression_indices_
    assert certify_subset(SVC(), X, Y, picks, prior_fraction=0.1).certificate_.claims == model.certificate_.claims
    np.testing.assert_array_equal(
        search_subset(SVC(), X, Y, max_evaluations=40, prior_fraction=0.1).compression_indices_, picks
    )
    kept = np.isin(np.arange(400), [*picks, *model.fitted_.kept.setup.prior.positions])
    rebuilt = rebuilt_predictor(model, np.where(kept[:, None], X, -X), np.where(kept, Y, 1 - Y))[0]
    np.testing.assert_array_equal(rebuilt.fingerprint(X), model.predictor_.fingerprint(X))
    assert_round_trip(model, X, Y, tmp_path)


@pytest.mark.parametrize("loss", ["mae", "rmse"])
def test_a_real_loss(loss, tmp_path):
    X = GridWorld().draw(3000, 0)[0]
    target = X @ [1.0, 2.0] + np.random.default_rng(0).normal(0, 0.1, 3000)
    model = search_subset(Ridge(alpha=1e-3), X, target, loss=loss, target_range=(-4, 4), max_evaluations=40)
    first = search_subset(Ridge(alpha=1e-3), X, target, loss=loss, target_range=(-4, 4), max_evaluations=1)
    assert model.certificate_.bound < first.certificate_.bound
    assert_round_trip(model, X, target, tmp_path)


def test_groups_and_sparse_rows():
    model = search_subset(SVC(), scipy.sparse.csr_matrix(X), Y, groups=np.arange(400) // 2, max_evaluations=40)
    assert len(model.compression_indices_) == 2 * model.certificate_.k > 0
    assert model.certificate_.bound < 0.5


def test_limits():
    steps = []
    search_subset(Nearest(), X, Y, max_evaluations=10**9, max_time=0.05, progress=steps.append)
    assert steps[-1].bound == min(step.bound for step in steps)
    with pytest.raises(RiskcertError, match="max_evaluations"):
        search_subset(Nearest(), X, Y, max_evaluations=0)


def test_the_command_searches(tmp_path, capsys):
    data, out = tmp_path / "rows.csv", str(tmp_path / "model.riskcert")
    np.savetxt(data, np.c_[X, Y][:6], fmt="%g", delimiter=",", header="a,b,label", comments="")
    assert main(["fit", str(data), "--target", "label", "--learner", "search", "--out", out, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["method"] == "binomial_tail"
    assert main(["verify", out, "--data", str(data)]) == 0
