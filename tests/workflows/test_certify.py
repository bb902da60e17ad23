import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from archives import edited
from models import BatchMedianRule, blobs, line
from scipy.stats import beta
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from soundness import assert_round_trip, sorted_by_target

from riskcert import OldModel, Plan, RiskcertError, certify, certify_predictions, load, save, verify
from riskcert.data.rows import RowSource

TRAIN = blobs(200, 1, noise=0.1)
X, Y = sorted_by_target(*blobs(500, noise=0.1))


def clopper_pearson(predictions):
    errors = int((predictions != Y).sum())
    return pytest.approx(beta.ppf(0.99, errors + 1, len(Y) - errors), rel=1e-7)


@pytest.mark.parametrize("model", [LogisticRegression(), SVC(), KNeighborsClassifier()])
def test_an_estimator_is_stored_pinned_and_left_alone(model, tmp_path):
    certified = certify(model.fit(*TRAIN), X, Y)
    predictions = model.predict(X)
    assert certified.certificate_.bound == clopper_pearson(predictions)
    assert "never saw these rows" in " ".join(certified.certificate_.assumptions)
    assert_round_trip(certified, X, Y, tmp_path)
    assert_round_trip(certified, X, Y, tmp_path, estimator=model)
    other = certify(model.fit(TRAIN[0], 1 - TRAIN[1]), X, Y)
    assert other.certificate_.predictor_digest != certified.certificate_.predictor_digest
    np.testing.assert_array_equal(certified.predict(X), predictions)
    with pytest.raises(RiskcertError, match="not the certified one"):
        load(tmp_path / "model.riskcert", estimator=model)


def test_a_module_and_raw_boosters(tmp_path):
    torch, xgboost, lightgbm = map(pytest.importorskip, ("torch", "xgboost", "lightgbm"))
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(0.5), torch.nn.Linear(8, 2))
    certified = certify(module, X, Y, claims=["error", "auc"])
    assert module.training
    np.testing.assert_array_equal(certified.predict(X), module.eval()(torch.tensor(X).float()).argmax(1))
    assert_round_trip(certified, X, Y, tmp_path, estimator=module)
    trees = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(*TRAIN), 5)
    leaves = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(*TRAIN), 5)
    for booster, scores in ((trees, trees.inplace_predict(X)), (leaves, leaves.predict(X))):
        certified = certify(booster, X, Y)
        assert certified.certificate_.bound == clopper_pearson(scores > 0.5)
        assert_round_trip(certified, X, Y, tmp_path)


class Hosted:
    """Answers at random now and then, cannot be copied, and may fail."""

    def __init__(self, fail_at=None):
        self.asked, self.fail_at, self.random = [], fail_at, np.random.default_rng(0)

    def __deepcopy__(self, memo):
        raise TypeError("a connection cannot be copied")

    def __call__(self, rows):
        if len(self.asked) == self.fail_at:
            self.fail_at = None
            raise ConnectionError("the service is down")
        self.asked.append(rows)
        return [int(row[0] > 0) ^ (self.random.random() < 0.2) for row in rows]


def test_a_function_is_asked_about_each_row_once_and_resumes(tmp_path):
    hosted, journal = Hosted(fail_at=3), tmp_path / "answers.jsonl"
    with pytest.raises(RiskcertError, match="no loss or metric"):
        certify(hosted, X, Y, claims=["recal"])
    with pytest.raises(RiskcertError, match=r"service is down.*keeps 192 answers"):
        certify(hosted, X, Y, journal=journal)
    save(certify(hosted, X, Y, journal=journal), tmp_path / "m.riskcert")
    asked = np.concatenate(hosted.asked)[:, 0]
    assert sorted(asked) == sorted(X[:, 0])
    assert 0.2 < np.isin(asked[:64], X[Y == 1, 0]).mean() < 0.8  # its batches do not follow the sorted file
    verification = verify(tmp_path / "m.riskcert", X, Y)
    assert (verification.ok, verification.levels[3].status) == (True, "not repeated")
    assert len(np.concatenate(hosted.asked)) == len(X)
    better = edited(
        tmp_path / "m.riskcert",
        arrays=("predictor.safetensors", lambda a: a["answers"].__setitem__(slice(None), Y[:, None])),
    )
    assert not verify(better, X, Y).ok
    with pytest.raises(RiskcertError, match="Pass it in"):
        load(tmp_path / "m.riskcert").predict(X)


def test_a_function_is_pinned_too(tmp_path):
    def rule(sign):
        return lambda rows: 1 / (1 + np.exp(-sign * rows[:, 0]))

    certified = certify(rule(1), X, Y, claims=["error", "brier"])
    np.testing.assert_array_equal(certified.predict(X), X[:, 0] > 0)
    assert_round_trip(certified, X, Y, tmp_path, estimator=rule(1))
    with pytest.raises(RiskcertError, match="not the certified one"):
        load(tmp_path / "model.riskcert", estimator=rule(-1))


def test_predictions_alone(tmp_path):
    names, guesses = np.array(["no", "yes"]), (X[:, 0] > 0).astype(int)
    for y, predicted in ((Y, guesses), (names[Y].tolist(), pd.Series(names[guesses])), (Y == 1, guesses == 1)):
        certificate = certify_predictions(y, predicted)
        assert certificate.bound == clopper_pearson(guesses)
        save(certificate, tmp_path / "p.riskcert")
        assert verify(tmp_path / "p.riskcert", predicted, y).ok
        assert verify(tmp_path / "p.riskcert", y, y).failed == ("data",)
    save(certify_predictions(Y, guesses, X[:, 0], claims=["auc"]), tmp_path / "p.riskcert")
    assert verify(tmp_path / "p.riskcert", (guesses, X[:, 0]), Y).ok
    assert certify_predictions(Y, scores=X[:, 0], output="margins").bound == clopper_pearson(guesses)


def test_a_sample_that_lacks_a_class(tmp_path):
    model = LogisticRegression().fit(*TRAIN)
    certified = certify(model, X[Y == 0], Y[Y == 0], claims=["error", "recall"])
    assert [(claim.n, claim.bound == 0) for claim in certified.certificate_.claims] == [
        ((Y == 0).sum(), False),
        (0, True),
    ]
    assert_round_trip(certified, X[Y == 0], Y[Y == 0], tmp_path)


def test_a_subgroup_column_that_the_model_does_not_take(tmp_path):
    model = LogisticRegression().fit(pd.DataFrame(TRAIN[0], columns=list("abc")), TRAIN[1])
    frame = pd.DataFrame(X, columns=list("abc")).assign(sex=["f", "m"] * 250)
    certified = certify(model, frame, Y, by=["sex"])
    assert [claim.where for claim in certified.certificate_.claims] == [{}, {"sex": "f"}, {"sex": "m"}]
    assert_round_trip(certified, frame, Y, tmp_path)


def test_regression(tmp_path):
    features, targets = line(400)
    certified = certify(Ridge().fit(*line(50, 1)), features, targets, target_range=(95, 105), interval=0.9)
    assert [claim.metric for claim in certified.certificate_.claims] == ["mae", "coverage"]
    loaded = assert_round_trip(certified, features, targets, tmp_path)
    np.testing.assert_array_equal(loaded.predict_interval(features), certified.predict_interval(features))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: certify(SVC(), X, Y), "not fitted"),
        (lambda: certify(3, X, Y), "is no model"),
        (lambda: certify(BatchMedianRule().fit(*TRAIN), X, Y), "other rows in the batch"),
        (lambda: certify(lambda rows: [0], X, Y), "one for each"),
        (lambda: certify(Ridge().fit(*line()), *line()), "target_range"),
        (lambda: certify(SVC().fit(*TRAIN), X, Y, clams=["recall"]), "takes no clams"),
        (lambda: certify_predictions(Y, np.array(["a", "b"])[Y]), "Spell them the same"),
        (lambda: certify_predictions(Y, X[:, 0] % 1), "as scores"),
        (lambda: certify_predictions(Y, scores=X[:, 0]), "no probabilities"),
        (lambda: certify_predictions(np.array(["a", "b"])[Y], scores=X[:, 0] % 1), "--positive"),
        (lambda: certify_predictions(["no"] * 500, ["no"] * 500, claims=["recall"]), "same label"),
        (lambda: certify_predictions(np.array([">50K", ">50K."])[Y], [">50K"] * 500), "--label-map '>50K.' '>50K'"),
        (lambda: certify_predictions(Y, Y, against=np.where(Y, np.nan, 0)), "would flatter"),
        (lambda: certify_predictions(Y, Y[1:]), "Inconsistent numbers"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RiskcertError, match=message):
        call()


@pytest.mark.parametrize("failure", [None, np.nan, "timeout", 504])
def test_a_row_without_a_usable_answer_counts_as_wrong(failure, tmp_path):
    predicted = [failure if at % 50 == 0 else label for at, label in enumerate(Y.tolist())]
    certificate = certify_predictions(Y, predicted, claims=["error", "false_alarms"])
    assert [claim.measured for claim in certificate.claims] == pytest.approx(
        [0.02, (Y[::50] == 0).sum() / (Y == 0).sum()]
    )
    assert "10 certified rows had no answer" in certificate.summary()
    save(certificate, tmp_path / "p.riskcert")
    assert verify(tmp_path / "p.riskcert", predicted, Y).ok

    def refusing(rows):
        return [failure if row[1] > 1 else int(row[0] > 0) for row in rows]

    model = certify(refusing, X, Y, journal=tmp_path / "answers")
    assert model.certificate_.empirical_loss == pytest.approx(np.mean((X[:, 1] > 1) | ((X[:, 0] > 0) != Y)))
    assert [label is None for label in model.predict(X)] == (X[:, 1] > 1).tolist()


def test_large_logits_keep_their_order(tmp_path):
    logits = 60 + X[:, 0]
    for scores in (logits, np.column_stack([-logits, logits])):
        claim = certify_predictions(Y, scores=scores, output="logits", claims=["auc"]).claims[0]
        assert claim.measured == pytest.approx(roc_auc_score(Y, logits))
    save(certify(lambda rows: 60 + rows[:, 0], X, Y, output="logits", claims=["auc"]), tmp_path / "f.riskcert")
    assert verify(tmp_path / "f.riskcert", X, Y).measured[0].measured == pytest.approx(claim.measured)


@pytest.mark.parametrize("pattern", ["{}", "p_{}", "{} score"])
def test_scores_that_are_named_after_the_labels_are_matched_by_name(pattern):
    names, y = np.array(["low", "mid", "high"]), np.arange(300) % 3
    scores = pd.DataFrame(np.eye(3)[y], columns=[pattern.format(name) for name in names])
    assert certify_predictions(names[y], scores=scores).empirical_loss == 0
    with pytest.raises(RiskcertError, match="another order"):
        certify_predictions(names[y], scores=scores, classes=sorted(names))


def test_margins_between_pairs_of_classes_are_no_scores():
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    model = SVC(decision_function_shape="ovo").fit(X[::2], y[::2])
    assert certify(model, X[1::2], y[1::2]).certificate_.empirical_loss == pytest.approx(
        1 - model.score(X[1::2], y[1::2])
    )
    with pytest.raises(RiskcertError, match="need scores"):
        certify(model, X[1::2], y[1::2], claims=["auc"])


def test_a_detectors_two_answers_are_given_their_labels():
    model = IsolationForest(n_estimators=5, random_state=0).fit(TRAIN[0])
    with pytest.raises(RiskcertError, match=r"classes are \[-1, 1\]"):
        certify(model, X, Y)
    np.testing.assert_array_equal(certify(model, X, Y, classes=[1, 0]).predict(X), model.predict(X) == -1)


def test_a_subgroup_column_with_pandas_missing_value():
    column = pd.Series([True, False, None, None] * 125, dtype="boolean")
    claims = certify_predictions(Y, Y, by={"member": column}).claims
    assert [(claim.where, claim.n) for claim in claims[1:]] == [
        ({"member": 0}, 125),
        ({"member": 1}, 125),
        ({"member": None}, 250),
    ]


def test_a_model_that_never_flags_passes_no_gate_on_recall():
    assert not certify_predictions([0] * 300, [0] * 300, plan=Plan({"recall": 0.9})).meets_requirements()


def test_nothing_about_an_old_model_is_guessed():
    labels, old, gate = np.array(["repaid", "default"])[Y], LogisticRegression().fit(*TRAIN), Plan({"difference": 0.0})
    new = SVC().fit(TRAIN[0], np.array(["repaid", "default"])[TRAIN[1]])
    with pytest.raises(RiskcertError, match="--against-classes"):
        certify(new, X, labels, against=old)
    difference = certify(new, X, labels, against=OldModel(old, ["repaid", "default"])).certificate_.claims[1]
    assert difference.measured == pytest.approx(old.score(X, Y) - new.score(X, labels), abs=1e-3)
    with pytest.raises(RiskcertError, match="worse than that of a constant"):
        certify(new, X, labels, against=OldModel(old, ["default", "repaid"]), plan=gate)
    assert "worse than a constant" in certify_predictions(Y, Y, against=1 - Y).notes[0]
    assert certify_predictions(Y, Y, against=OldModel(1 - Y, weak=True), plan=gate).meets_requirements()


def test_rows_are_drawn_from_a_lazy_source_in_shuffled_batches():
    class OnDisk(RowSource):
        def __len__(self):
            return len(X)

        def take(self, positions):
            return X[positions]

    batches = []
    model = certify(lambda rows: batches.append(rows) or (rows[:, 0] > 0), OnDisk(), Y)
    assert model.certificate_.bound == clopper_pearson(X[:, 0] > 0)
    assert 0.2 < np.isin(batches[0][:, 0], X[Y == 1, 0]).mean() < 0.8


def test_prediction_sets(tmp_path):
    model = certify(LogisticRegression().fit(*TRAIN), X, Y, sets=0.95)
    assert model.predict_set(X)[np.arange(len(Y)), Y].mean() > 0.95
    np.testing.assert_array_equal(assert_round_trip(model, X, Y, tmp_path).predict_set(X), model.predict_set(X))


def test_certifying_predictions_imports_no_slow_library(tmp_path):
    (tmp_path / "rows.csv").write_text("y,predicted\n" + "no,no\nyes,yes\nyes,no\n" * 50)
    code = (
        "import sys; from riskcert.cli.main import main;"
        "assert not main('certify rows.csv --target y --predictions predicted --out rows.riskcert'.split());"
        "slow = {'sklearn', 'scipy.special', 'scipy.sparse', 'jsonschema', 'matplotlib', 'pandas'};"
        "sys.exit(sorted(slow & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
