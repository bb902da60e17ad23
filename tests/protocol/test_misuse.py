"""Ways to a false certificate, or to a true one beside the wrong thing. Each is refused, or comes out valid."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from archives import edited
from models import Nearest, blobs, line
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from soundness import assert_round_trip, sorted_by_target
from threadpoolctl import ThreadpoolController

from riskcert import (
    CustomLoss,
    P2LClassifier,
    P2LRegressor,
    RiskcertError,
    RiskcertWarning,
    certify_predictions,
    load,
    machine,
    save,
    verify,
)
from riskcert.cli.main import main
from riskcert.data.inputs import task_of
from riskcert.estimators.journal import JournalFile
from riskcert.io.archive.old_formats import FORMAT_1
from riskcert.methods import guards
from riskcert.methods.intake import Observations
from riskcert.methods.sample import Sample
from riskcert.protocol.goal import Goal
from riskcert.workflows.verify import _order_tells_the_target

X, Y = blobs(200, noise=0.1)
FORMAT_1_FILES = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_the_split_follows_the_seed_and_the_values_in_any_container():
    def prior(features, seed=0):
        model = P2LClassifier(SVC(), prior_fraction=0.3, max_steps=0, random_state=seed).fit(features, Y)
        return model.fitted_.kept.setup.prior.positions.tolist()

    assert prior(X) == prior(X.copy()) == prior(pd.DataFrame(X))
    assert prior(X) != prior(X, seed=1)
    assert prior(X) != prior(np.r_[X[:-1], X[:1]])


def fill_from_the_batch(rows):
    return pd.DataFrame(rows).fillna(pd.DataFrame(rows).mean()).fillna(0).to_numpy()


def gappy_and_sorted(rows):
    generator = np.random.default_rng(0)
    y = np.sort(generator.integers(2, size=rows))
    return np.where(generator.random(rows) < 0.05, np.nan, 2.0 * y - 1 + generator.normal(0, 0.01, rows))[:, None], y


def test_a_batch_tells_nothing_of_the_labels(monkeypatch):
    features, y = gappy_and_sorted(30_000)
    model = P2LClassifier(
        make_pipeline(FunctionTransformer(fill_from_the_batch), LogisticRegression()), prior_fraction=0.05, max_steps=0
    )
    monkeypatch.setattr(guards, "check_row_by_row", lambda *arguments: None)
    assert model.fit(features, y, independent=True).certificate_.bound > 0.025  # a missing value can only be guessed


def test_batches_in_file_order_are_probed():
    features, y = gappy_and_sorted(30_000)
    sample = Sample(features, y, task_of(features, y, classification=True), seed=0, prior_fraction=0.05, rules=FORMAT_1)
    estimator = P2LClassifier(make_pipeline(FunctionTransformer(fill_from_the_batch), LogisticRegression()))
    method = estimator.resolved(sample.task, y, len(y)).checked_method(sample.task)
    with pytest.raises(RiskcertError, match="other rows in the batch"):
        guards.check_row_by_row(
            method.runtime.start(sample.setup), Goal().criteria(sample.setup, method.budget), sample
        )


def test_a_fixed_map_may_not_read_other_rows():
    class Centred(Nearest):
        def prepare(self, X):
            return X - X.mean(axis=0)

    with pytest.raises(RiskcertError, match="Use that row alone"):
        P2LClassifier(Centred(), max_steps=0).fit(X, Y)


@pytest.mark.parametrize("classification", [True, False])
def test_an_order_that_depends_on_the_target_is_noticed(classification):
    features, y = (X, Y) if classification else line()
    task = task_of(features, y, classification=classification)
    assert _order_tells_the_target(Observations(*sorted_by_target(features, y), task))
    assert not _order_tells_the_target(Observations(features, y, task))


def test_verify_warns_of_a_sorted_file_in_format_1(capsys):
    assert (
        main(
            [
                "verify",
                str(FORMAT_1_FILES / "sorted" / "model.riskcert"),
                "--data",
                str(FORMAT_1_FILES / "sorted" / "rows.csv"),
            ]
        )
        == 0
    )
    assert "Fit the model again" in capsys.readouterr().out


def test_items_that_are_not_features_and_a_target_are_refused():
    torch = pytest.importorskip("torch")
    rows, labels = torch.tensor(X), torch.tensor(Y)
    for parts in ((rows, 1 - labels, labels), (rows, rows, labels), (rows, rows)):
        with pytest.raises(RiskcertError, match=r"\(features, target\)"):
            P2LClassifier(SVC()).fit(torch.utils.data.TensorDataset(*parts))


def test_only_the_pools_inside_pytorch_are_left_alone(monkeypatch, tmp_path):
    controller = ThreadpoolController()
    for pool in controller.lib_controllers:
        pool.filepath = f"/envs/torch/lib/{Path(pool.filepath).name}"
    monkeypatch.setattr(machine, "ThreadpoolController", lambda: controller)
    monkeypatch.setitem(sys.modules, "torch", type("torch", (), {"__file__": "/envs/torch/lib/site/torch/__init__.py"}))
    assert len(machine._pools_with.__wrapped__(("torch",)).lib_controllers) == len(controller.lib_controllers) > 0


def test_two_finished_models_have_two_digests(tmp_path):
    def certified(labels):
        trained = DecisionTreeClassifier(max_depth=1).fit(blobs(50, 1)[0], labels)
        return P2LClassifier(trained, trained_on_other_data=True, prior_fraction=0, max_steps=0).fit(
            X[Y == 0], Y[Y == 0]
        )

    right, wrong = certified(blobs(50, 1)[1]), certified(1 - blobs(50, 1)[1])
    assert right.certificate_.predictor_digest != wrong.certificate_.predictor_digest
    assert right.fitted_.fingerprint.outputs.size
    assert_round_trip(right, X[Y == 0], Y[Y == 0], tmp_path, estimator=right.estimator)
    with pytest.raises(RiskcertError):
        load(tmp_path / "model.riskcert", estimator=wrong.estimator)


def test_the_names_of_metrics_are_reserved():
    with pytest.raises(RiskcertError, match="built-in metric"):
        P2LRegressor(Ridge(), loss=CustomLoss(np.subtract, loss_range=(0, 0.01), name="zero_one")).fit(*line())


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, targets = line()
    pd.DataFrame({"a": features[:, 0], "cost": targets, "kind": Y, "id": [f"p{at}" for at in range(200)]}).to_csv(
        "t.csv", index=False
    )


def test_a_gate_fails_where_the_errors_were_clipped(table, capsys):
    assert (
        main(
            [
                "fit",
                "t.csv",
                "--target",
                "cost",
                "--drop",
                "id",
                "--learner",
                "tree",
                "--target-range",
                "0",
                "0.01",
                "--require",
                "0.02",
                "--out",
                "m.riskcert",
            ]
        )
        == 1
    )
    assert main(["verify", "m.riskcert", "--data", "t.csv", "--require", "0.02"]) == 1
    assert "with no cap on a row's loss" in capsys.readouterr().err


def test_a_forged_record_of_the_reading_fails(table, tmp_path):
    assert (
        main(["fit", "t.csv", "--target", "kind", "--learner", "tree", "--max-steps", "0", "--out", "m.riskcert"]) == 0
    )
    hidden = [f"p{at}" for at in np.flatnonzero(Y)]
    forged = edited(tmp_path / "m.riskcert", lambda document: document["reading"].update(missing_text=hidden))
    assert main(["verify", str(forged), "--data", "t.csv"]) != 0
    assert main(["verify", "m.riskcert", "--data", "t.csv", "--target", "cost"]) != 0
    frame = pd.read_csv("t.csv", float_precision="round_trip")
    assert "was not checked" in str(verify("m.riskcert", frame.drop(columns="kind"), frame["kind"]))


def test_a_note_that_it_does_not_hold_fails_it(tmp_path):
    with pytest.warns(RiskcertWarning):
        pipeline = make_pipeline(SelectKBest(k=2), P2LClassifier(SVC(), max_steps=0)).fit(X, Y)
    save(pipeline[-1], tmp_path / "m.riskcert")
    verification = verify(tmp_path / "m.riskcert", pipeline[0].transform(X), Y)
    assert (verification.failed, "Note: This model was fitted as the last step" in str(verification)) == (
        ("archive",),
        True,
    )


def test_the_sentence_states_sigma():
    model = P2LRegressor(Ridge(), sigma=0.01, max_steps=0).fit(*line())
    assert model.certificate_.sentences()[0].startswith("If the loss is sub-Gaussian with σ = 0.01")


def test_a_bound_that_was_rounded_otherwise_does_not_fail(tmp_path):
    save(P2LRegressor(Ridge(), max_steps=0).fit(*line()), tmp_path / "m.riskcert")

    def lowered(factor):
        def edit(document):
            document["claims"][0]["value"] *= factor
            document["claims"][0]["bound"] *= factor

        return verify(edited(tmp_path / "m.riskcert", edit), *line())

    assert lowered(1 - 5e-12).ok
    assert lowered(1 - 1e-8).levels[4].status == "not reproduced"
    assert lowered(0.99).levels[4].status == "failed"


def test_one_journal_serves_one_run(tmp_path):
    with JournalFile(tmp_path / "run.jsonl", "other"), pytest.raises(RiskcertError, match="Another run"):
        P2LClassifier(SVC()).fit(X, Y, journal=tmp_path / "run.jsonl")
    assert [json.loads(line) for line in (tmp_path / "run.jsonl").read_text().splitlines()] == [
        {"riskcert_journal": "other"}
    ]


def test_a_journal_is_refused_for_other_subgroups(tmp_path):
    model, journal = P2LClassifier(SVC(), select="final", max_steps=1, by=["site"]), tmp_path / "run.jsonl"
    model.fit(X, Y, subgroups={"site": np.arange(200) % 12}, journal=journal)
    with pytest.raises(RiskcertError, match="not the journal of this run"):
        model.fit(X, Y, subgroups={"site": np.arange(200) % 2}, journal=journal)


def test_asking_for_the_stable_bound_does_not_loosen_a_hold_out():
    found = [P2LRegressor(Ridge(), max_steps=0, bound=name).fit(*line(200)).certificate_ for name in ("auto", "stable")]
    assert (found[1].method, found[1].bound) == ("gaffke", found[0].bound)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device")
@pytest.mark.parametrize("redirection", ["> /dev/full", ">&-"])
def test_output_that_cannot_be_written_is_no_verdict(redirection):
    command = f"'{sys.executable}' -m riskcert bound holdout --n 10 --errors 0 {redirection}"
    finished = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (finished.returncode, "Traceback" in finished.stderr) == (2, False)


def test_the_auc_is_refused_where_the_other_classes_are_several_strata():
    # Class 0 outscores only class 1, which is most of the other rows and a ninth of the other people.
    y = np.repeat([0, 1, 2], [200, 200, 20])
    score = np.array([0.5, 0.1, 0.8])[y]
    options = {"claims": ["auc"], "positive": 0, "strata": y, "stratum_shares": {0: 0.1, 1: 0.1, 2: 0.8}}
    with pytest.raises(RiskcertError, match="two classes"):
        certify_predictions(y, scores=np.column_stack([score, (1 - score) / 2, (1 - score) / 2]), **options)


def test_an_unbounded_loss_has_no_limit_in_a_subgroup_without_certified_rows():
    rng = np.random.default_rng(0)
    model = P2LRegressor(Ridge(), sigma=100, prior_fraction=0.9, by=["site"], max_steps=0)
    with pytest.raises(RiskcertError, match="no worst case"):
        model.fit(rng.normal(size=(200, 1)), 100 * rng.normal(size=200), subgroups={"site": np.arange(200).clip(0, 5)})
