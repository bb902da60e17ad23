"""Ways in which a certificate could come to be about something other than the model that is used."""

import os
import runpy

import numpy as np
import pytest
from archives import edited
from models import blobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from riskcert import (
    CustomLoss,
    P2LClassifier,
    RiskcertError,
    RiskcertWarning,
    certify,
    certify_predictions,
    fit_on_all_rows,
    load,
    save,
    verify,
)
from riskcert.models.identity import model_digest

X, Y = blobs(400)


def test_a_finished_regressor_is_scored_as_it_predicts():
    certificate = certify_predictions(
        np.tile([0, 0, 0, 4.5], 100), np.tile([-5, -5, -5, 4.5], 100), target_range=(0, 10)
    )
    assert certificate.empirical_loss == pytest.approx(3.75, abs=0.01)


def test_labels_from_one_are_not_taken_for_class_numbers(tmp_path):
    to_onnx = pytest.importorskip("skl2onnx").to_onnx
    rows = X.astype("f4")
    tree = DecisionTreeClassifier().fit(np.vstack([rows, [[99, 0, 0]]]), [1] * len(rows) + [2])
    (tmp_path / "m.onnx").write_bytes(to_onnx(tree, rows[:1]).SerializeToString())
    y = np.where(np.arange(len(rows)) < 4, 1, 2)
    assert certify(tmp_path / "m.onnx", rows, y).certificate_.empirical_loss == pytest.approx(0.99)


def test_a_journal_belongs_to_one_function(tmp_path):
    def rule(column, works=True):
        return lambda rows: (rows[:, column] > 0).astype(int) if works or len(rows) == 64 else 1 / 0

    first = certify(rule(0), X, Y, journal=tmp_path / "whole").certificate_
    assert certify(rule(0), X, Y, journal=tmp_path / "whole").certificate_.claims == first.claims
    with pytest.raises(RiskcertError, match="another function"):
        certify(rule(1), X, Y, journal=tmp_path / "whole")
    with pytest.raises(RiskcertError, match="keeps 384 answers"):
        certify(rule(0, works=False), X, Y, journal=tmp_path / "part")
    with pytest.warns(RiskcertWarning, match="kept in .*part.set-aside-1"):
        resumed = certify(rule(0), X, Y, journal=tmp_path / "part").certificate_
    assert resumed.claims == first.claims
    assert not resumed.notes and len((tmp_path / "part.set-aside-1").read_text().splitlines()) > 6
    with pytest.raises(RiskcertError, match="another function"):
        certify(rule(0, works=False), X, Y, journal=tmp_path / "part")


def test_a_rewritten_function_does_not_get_the_earlier_answers(tmp_path):
    def rule(sign, works):
        return lambda rows: (sign * rows[:, 0] > 0).astype(int) if works or len(rows) == 64 else 1 / 0

    with pytest.raises(RiskcertError, match="keeps 384 answers"):
        certify(rule(1, works=False), X, Y, journal=tmp_path / "answers")
    with pytest.warns(RiskcertWarning, match="has changed"):
        rewritten = certify(rule(-1, works=True), X, Y, journal=tmp_path / "answers").certificate_
    assert rewritten.empirical_loss == pytest.approx(np.mean((X[:, 0] < 0) != Y))


def test_a_journal_with_windows_line_ends_resumes_from_the_middle_of_a_line(tmp_path):
    def rule(rows):
        return (rows[:, 0] > 0).astype(int)

    whole = certify(rule, X, Y, journal=(path := tmp_path / "answers")).certificate_
    path.write_bytes(b"\r\n".join(path.read_bytes().splitlines()[:6])[:-20])
    resumed = certify(rule, X, Y, journal=path).certificate_
    assert resumed.claims == whole.claims and "192 of the 400 answers" in resumed.notes[0]


def test_a_function_is_known_by_its_source_and_not_by_its_layout(tmp_path):
    def defined(text):
        (path := tmp_path / f"rule_{len(list(tmp_path.iterdir()))}.py").write_text(text)
        return runpy.run_path(str(path))["rule"]

    first, spaced = defined("def rule(x):\n    return x > 0"), defined("\n\ndef rule(x):  # positive\n    return (x>0)")
    assert model_digest(first) == model_digest(spaced) != model_digest(defined("def rule(x):\n    return x < 0"))
    assert len({model_digest(eval(f"lambda x: x {sign} 0")) for sign in "<>"}) == 2  # Python has no source for these


def test_a_function_that_never_answered_does_not_own_the_journal(tmp_path):
    def rule(name):
        return lambda rows: (rows[:, int(os.environ[name])] > 0).astype(int)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECOND_COLUMN", "0")
        with pytest.raises(RiskcertError, match="keeps 0 answers"):
            certify(rule("FIRST_COLUMN"), X, Y, journal=tmp_path / "answers")
        certify(rule("SECOND_COLUMN"), X, Y, journal=tmp_path / "answers")
        with pytest.raises(RiskcertError, match="another function"):
            certify(rule("FIRST_COLUMN"), X, Y, journal=tmp_path / "answers")


def test_a_function_with_its_columns_swapped_is_another(tmp_path):
    save(certify(lambda rows: (rows[:, 0] > rows[:, 1]).astype(int), X, Y), tmp_path / "f.riskcert")
    with pytest.raises(RiskcertError, match="not the certified one"):
        load(tmp_path / "f.riskcert", estimator=lambda rows: (rows[:, 1] > rows[:, 0]).astype(int))


class TopOfTheBatch(ClassifierMixin, BaseEstimator):
    classes_ = np.array([0, 1])

    def predict(self, rows):
        return (rows[:, 0] > np.quantile(rows[:, 0], 0.997)).astype(int)


def test_a_rule_that_flags_the_top_of_each_batch_is_refused():
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    with pytest.raises(RiskcertError, match="other rows in the batch"):
        certify(TopOfTheBatch(), rows, (rows[:, 0] > 2.9).astype(int), claims=["recall"])


def test_edited_labels_or_subgroups_fail(tmp_path):
    path, site = tmp_path / "p.riskcert", np.tile(["a", "b"], 200)
    save(certify_predictions(Y, Y), path)
    assert not verify(
        edited(path, lambda d: d["recipe"]["parameters"]["estimator"]["parameters"]["labels"].reverse()), 1 - Y, Y
    ).ok

    def swap(document):
        _, first, second = document["claims"]
        first["where"], second["where"] = second["where"], first["where"]

    predicted = np.where(site == "a", Y, 1 - Y)
    save(certify_predictions(Y, predicted, by={"losses": site}), path)
    assert verify(edited(path, swap), predicted, Y, subgroups={"losses": site}).failed == ("loss",)


def test_a_model_of_ours_is_not_certified_on_its_own_rows():
    model = P2LClassifier(LogisticRegression(), prior_fraction=0.4).fit(X, Y)
    with pytest.raises(RiskcertError, match="rows that no model saw"):
        certify(model, X, Y)
    finished = LogisticRegression().fit(*blobs(100, 1))
    with pytest.raises(RiskcertError, match="rows that no model saw"):
        certify(finished, X, surrogate=certify(finished, X, Y))


def test_a_custom_loss_is_passed_in_once_and_a_declined_row_scores_nothing(tmp_path):
    model, loss = LogisticRegression().fit(*blobs(100, 1)), CustomLoss(lambda y, guess: y != guess, loss_range=(0, 1))
    save(certify(model, X, Y, loss=loss, against=Y), tmp_path / "c.riskcert")
    assert verify(tmp_path / "c.riskcert", X, Y, loss=loss, against=Y).ok
    careful = certify(model, X, Y, abstain=0.03)
    assert careful.score(X, Y) == np.mean(careful.predict(X) == Y)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: certify(model, X, Y, against=LogisticRegression()), "old model could not predict"),
        (lambda model: certify(model, X, surrogate=P2LClassifier()), "must be a fitted"),
        (lambda model: certify(model, X, Y, classes=[1]), "each of the model's classes once"),
        (lambda model: certify(model, X, Y, plan={"error": 0.1}), "must be a Plan"),
        (lambda model: certify(lambda rows: np.ones((len(rows), 1 + (len(rows) < 64))), X, Y), "differ in shape"),
        (lambda model: certify(model, X, Y, subgroups={"site": Y}), "by="),
        (lambda model: certify(model, X, Y, require=0.1), "Plan"),
        (lambda model: fit_on_all_rows(P2LClassifier(threshold=0.2), X, Y, X + 1), "Leave out any other claim"),
        (lambda model: certify_predictions(Y, scores=Y.astype(str)), "must be numbers"),
        (lambda model: certify_predictions(Y, Y, X[1:, 0]), "one for each row"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(RiskcertError, match=cause):
        call(LogisticRegression().fit(X, Y))
