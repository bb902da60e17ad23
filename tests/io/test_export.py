import zipfile

import numpy as np
import pandas as pd
import pytest
from archives import edited
from models import Nearest, blobs
from sklearn.svm import SVC

from riskcert import P2LClassifier, RiskcertError, load, save, verify
from riskcert.cli.main import main
from riskcert.estimators.presets import FOR_PICK_TO_LEARN, LEARNERS
from riskcert.protocol.learner import Learner, Outputs, Predictor

X, Y = blobs(120, noise=0.05)
FOR_TABLES = [name for name in LEARNERS if name not in ("image", "image-kernel", "cnn", "text", "transformer")]
QUICK = {
    "search": "",
    "gibbs": "--param n_voters=3",
    "pbb": "--param draws=100",
    "forest": "--param n_estimators=3",
    "extra-trees": "--param n_estimators=3",
}


@pytest.mark.parametrize(("learner", "target"), [*((name, "kind") for name in FOR_TABLES), ("auto", "a"), ("mlp", "a")])
def test_every_learner_exports_predicts_and_verifies(learner, target, tmp_path, monkeypatch, capsys):
    for needed in {"mlp": ["torch"], "pbb": ["torch"], "xgboost": ["xgboost"], "lightgbm": ["lightgbm"]}.get(
        learner, ()
    ):
        pytest.importorskip(needed)
    monkeypatch.chdir(tmp_path)
    rows = 6 if learner == "search" else len(Y)
    pd.DataFrame(X, columns=list("abc")).assign(town=["x", "y"] * 60, kind=Y)[:rows].to_csv("t.csv", index=False)
    picking = "--max-steps 1 --select final" if learner in FOR_PICK_TO_LEARN else ""
    flags = f"--target {target} --learner {learner} {picking} {QUICK.get(learner, '')}"
    assert main(f"fit t.csv {flags} --keep-rows --out m.riskcert".split()) == 0
    assert main(["export", "m.riskcert", "--out", "e.riskcert"]) == 0
    assert "still derives" in capsys.readouterr().out
    assert main(["verify", "e.riskcert", "--data", "t.csv"]) == 0
    assert main(["export", "m.riskcert", "--certificate-only", "--out", "c.riskcert"]) == 0
    assert main(["verify", "c.riskcert", "--data", "t.csv"]) == 0
    whole, exported = load("m.riskcert"), load("e.riskcert")
    kept, frame = exported.fitted_.kept, whole.certificate_.task.layout.conform(pd.read_csv("t.csv"))
    assert len(kept.picked) == len(kept.setup.prior) == len(kept.setup.validation) == 0
    assert exported.certificate_ == whole.certificate_
    np.testing.assert_array_equal(exported.predictor_.fingerprint(frame), whole.predictor_.fingerprint(frame))


def test_no_row_is_left_and_a_changed_model_is_caught(tmp_path):
    path = tmp_path / "e.riskcert"
    save(P2LClassifier(SVC(), max_steps=0).fit(X, Y), path, rows=False)
    stored = zipfile.ZipFile(path).read("rows.safetensors")
    assert not any(value.tobytes() in stored for value in X[:, 0])
    assert verify(path, X, Y).ok
    forged = edited(path, arrays=("predictor.safetensors", lambda arrays: arrays["model.float64"].__imul__(-1)))
    assert not verify(forged, X, Y).ok
    with pytest.raises(RiskcertError, match="not the one"):
        load(forged)


def test_a_model_that_is_rebuilt_from_rows_is_not_exported(tmp_path):
    with pytest.raises(RiskcertError, match="rebuilt from its training rows"):
        save(P2LClassifier(Nearest()).fit(X, Y), tmp_path / "e.riskcert", rows=False)


class Picky(Predictor):
    def outputs(self, X, memo=None):
        if np.abs(X).max() > 20:
            raise IndexError("out of range")
        return Outputs((X[:, 0] > 0) * 1)

    def arrays(self):
        return {"threshold": np.zeros(1)}


class PickyLearner(Learner):
    def start(self, *arguments):
        return Picky()

    update = restore = start


def test_a_model_that_refuses_the_made_up_rows_is_saved_without_real_ones(tmp_path):
    save(P2LClassifier(PickyLearner(), max_steps=0).fit(X, Y), path := tmp_path / "m.riskcert")
    assert not len(load(path, estimator=PickyLearner()).fitted_.kept.data_rows)
    assert verify(path, X, Y, estimator=PickyLearner()).ok
