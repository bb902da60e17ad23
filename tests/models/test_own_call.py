"""A certificate holds for the model as its user calls it, and at the threshold as its reader would type it."""

import importlib
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import blobs
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from riskcert import RiskcertError, certify, certify_predictions, load, monitor, save, verify
from riskcert.learners import stored

X, Y = blobs(400)
LIGHTGBM = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 4}


def printed(certificate, label):
    return float(re.search(r"(?:score of|±) ([\d.e-]+)", dict(certificate.facts())[label])[1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("votes", "target"), [(10, {"false_alarms": 0.1}), (3, {"recall": 0.8})])
def test_the_printed_threshold_flags_the_same_tied_scores(votes, target, dtype):
    scores = (np.random.default_rng(0).binomial(votes, np.where(Y, 0.9, 0.2)) / votes).astype(dtype)
    certificate = certify_predictions(Y, scores=scores, threshold=target)
    flagged, claim = scores >= printed(certificate, "Threshold"), certificate.claims[0]
    assert flagged[int(claim.metric == "recall") == Y].mean() == pytest.approx(claim.measured)


def test_single_precision_scores_meet_a_given_threshold_as_they_were_counted():
    scores = np.where(Y, 0.7, 0.1).astype("f4")
    certificate = certify_predictions(Y, scores=scores, threshold=0.7, claims=["recall"])
    assert (scores >= certificate.threshold)[Y == 1].mean() == certificate.claims[0].measured


def test_the_printed_width_covers_tied_targets():
    certificate = certify_predictions(Y + 0.5, np.full(400, -0.02823), interval=0.9)
    assert printed(certificate, "Intervals") == 1.529


def test_a_threshold_on_logits_is_a_probability():
    certificate = certify_predictions(Y, scores=X[:, 0], output="logits", threshold={"recall": 0.8})
    assert "not a logit" in dict(certificate.facts())["Threshold"]
    with pytest.raises(RiskcertError, match="output='margins'"):
        certify_predictions(Y, scores=X[:, 0], output="logits", threshold=0.0)


def test_probabilities_are_not_taken_for_logits():
    torch = pytest.importorskip("torch")
    with pytest.raises(RiskcertError, match="may be probabilities or logits"):
        certify(torch.nn.Sigmoid(), X[:, :1], Y)
    found = certify(torch.nn.Softmax(dim=1), X[:, :2], Y).predict_proba(X[:, :2])
    np.testing.assert_allclose(found, torch.tensor(X[:, :2]).softmax(dim=1))


def regions(seed, levels=(10, 20, 30, 40), ordered=False):
    generator = np.random.default_rng(seed)
    codes = generator.integers(4, size=600)
    frame = pd.DataFrame({"b": generator.normal(size=600), "region": pd.Categorical.from_codes(codes, levels, ordered)})
    return frame, (generator.random(600) < np.array([0.1, 0.8, 0.2, 0.9])[codes]).astype(int)


@pytest.mark.parametrize(("levels", "ordered"), [((10, 20, 30, 40), False), ((1, 2, 3, 4), True), ("zbya", False)])
def test_a_lightgbm_booster_gets_its_own_category_codes(levels, ordered):
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.train(LIGHTGBM, lightgbm.Dataset(*regions(0, list(levels), ordered)), 10)
    frame, y = regions(1, list(levels), ordered)
    untyped, own = frame.astype({"region": object}).infer_objects(), booster.predict(frame) > 0.5
    np.testing.assert_array_equal(certify(booster, frame, y).predict(frame), own)
    if ordered:
        with pytest.raises(RiskcertError, match="does not record which"):
            certify(booster, untyped, y)
    else:
        np.testing.assert_array_equal(certify(booster, untyped, y).predict(untyped), own)


def test_an_early_stopped_xgboost_model_keeps_the_rounds_that_its_own_predict_uses(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBClassifier(n_jobs=1, learning_rate=1.0, early_stopping_rounds=10)
    booster = model.fit(*blobs(200, 1, noise=0.3), eval_set=[blobs(200, 2, noise=0.3)], verbose=False).get_booster()
    model.save_model(tmp_path / "estimator.json")
    booster.save_model(tmp_path / "booster.json")
    best, last = model.predict(X), booster.predict(xgboost.DMatrix(X)) > 0.5
    assert (best != last).any()
    for given, own in ((booster, last), (tmp_path / "booster.json", last), (tmp_path / "estimator.json", best)):
        np.testing.assert_array_equal(certify(given, X, Y).predict(X), own)


def by_code(rows):
    return (rows["region"].cat.codes % 2).to_numpy()


def test_a_function_and_an_old_model_see_the_categories_and_index_as_given():
    frame, y = regions(0, list("dcba"))
    answers = pd.Series(by_code(frame))
    model = certify(by_code, frame, y, against=lambda rows: answers[rows.index])
    error, difference = model.certificate_.claims
    assert (error.measured, difference.measured) == pytest.approx((np.mean(answers != y), 0), abs=1e-3)
    np.testing.assert_array_equal(model.predict(frame[answers == 1]), 1)
    frame, y = regions(1, list("dcba"))
    watch = monitor(model).update(frame, y, against=by_code)
    assert watch.claims[0].measured == pytest.approx(np.mean(by_code(frame) != y))


def test_a_model_that_tells_none_from_nan_gets_both():
    frame = pd.DataFrame({"note": pd.Series([None if label else np.nan for label in Y], dtype=object), "x": X[:, 1]})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["note"])), LogisticRegression()).fit(frame, Y)
    certified = certify(model, frame, Y)
    assert certified.certificate_.empirical_loss == 0
    np.testing.assert_array_equal(certified.predict(frame), Y)


def test_a_model_is_level_with_itself_in_another_order_of_columns():
    lightgbm = pytest.importorskip("lightgbm")
    frame = pd.DataFrame(X, columns=list("abc"))
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(frame, Y)
    claims = certify(model, frame[list("cba")], Y, against=model).certificate_.claims
    assert claims[1].measured == pytest.approx(0, abs=1e-3)


def test_an_old_model_may_reuse_its_buffer():
    rows, buffer = np.random.default_rng(0).normal(size=(20_000, 1)), np.empty(20_000, dtype=bool)
    y = rows[:, 0] > 0
    certificate = certify_predictions(y, y, against=lambda part: np.greater(part[:, 0], 0, out=buffer[: len(part)]))
    assert certificate.claims[1].measured == pytest.approx(0, abs=1e-3)


def test_a_journal_notices_a_change_in_another_module(tmp_path, monkeypatch):
    (tmp_path / "prompts.py").write_text("COLUMN = 0\ndef classify(rows): return (rows[:, COLUMN] > 0) * 1")
    monkeypatch.syspath_prepend(tmp_path)
    prompts = importlib.import_module("prompts")

    def ask(rows):
        return prompts.classify(rows)

    assert not certify(ask, X, Y, journal=tmp_path / "answers").certificate_.notes
    assert "400 of the 400 answers" in certify(ask, X, Y, journal=tmp_path / "answers").certificate_.notes[0]
    prompts.COLUMN = 1
    with pytest.raises(RiskcertError, match="another function"):
        certify(ask, X, Y, journal=tmp_path / "answers")


def test_a_journal_belongs_to_the_order_of_the_categories(tmp_path):
    frame, y = regions(0, list("abcd"))
    certify(by_code, frame, y, journal=tmp_path / "answers")
    frame["region"] = frame["region"].cat.reorder_categories(list("dcba"))
    with pytest.raises(RiskcertError, match="not the journal of this run"):
        certify(by_code, frame, y, journal=tmp_path / "answers")


def test_a_copy_that_answers_otherwise_on_one_row_is_not_kept(tmp_path, monkeypatch):
    model, restore = DecisionTreeClassifier(random_state=0).fit(*blobs(300, 1, noise=0.2)), stored.from_arrays

    def nearly(arrays, outside=()):
        copy = restore(arrays, outside)
        leaves, counts = np.unique(model.apply(X), return_counts=True)
        copy.tree_.value[leaves[counts.argmin()]] = copy.tree_.value[leaves[counts.argmin()]][:, ::-1]
        return copy

    monkeypatch.setattr(stored, "from_arrays", nearly)
    save(certified := certify(model, X, Y), tmp_path / "m.riskcert")
    np.testing.assert_array_equal(certified.predict(X), model.predict(X))
    with pytest.raises(RiskcertError, match="Pass it in"):
        verify(tmp_path / "m.riskcert", X, Y)
    assert verify(tmp_path / "m.riskcert", X, Y, estimator=model).ok


def test_a_function_keeps_the_nan_of_a_polars_frame():
    frame = pl.DataFrame({"x": np.where(Y, np.nan, 1.0)})
    model = certify(lambda rows: rows["x"].is_nan().fill_null(False).cast(int).to_numpy(), frame, Y)
    np.testing.assert_array_equal(model.predict(frame), Y)


@pytest.mark.parametrize("levels", [["ok", "bad ", "bad", "other"], ["1", "01", "2", "3"]])
def test_categories_that_a_file_would_merge_are_kept_apart(levels):
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.train(LIGHTGBM, lightgbm.Dataset(*regions(0, levels)), 10)
    frame, y = regions(1, levels)
    np.testing.assert_array_equal(certify(booster, frame, y).predict(frame), booster.predict(frame) > 0.5)
    untyped = frame.astype({"region": str})
    np.testing.assert_array_equal(certify(booster, untyped, y).predict(untyped), booster.predict(frame) > 0.5)


def test_an_ordered_category_does_not_lend_its_levels_to_another_column():
    lightgbm = pytest.importorskip("lightgbm")
    frame, y = regions(0, [40, 10, 30, 20], ordered=True)
    frame["b"] = y
    booster = lightgbm.train(LIGHTGBM, lightgbm.Dataset(frame, y, categorical_feature=["b"]), 5)
    with pytest.raises(RiskcertError, match="does not record which"):
        certify(booster, frame.astype(int), y)


@pytest.mark.parametrize(("library", "levels"), [("xgboost", list("abc")), ("lightgbm", [False, True])])
def test_a_booster_s_estimator_takes_gaps_and_booleans_among_categories(library, levels):
    module = pytest.importorskip(library)
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.where(X[:, 1] > 0, -1, Y), levels)})
    kind, settings = ("XGB", {"enable_categorical": True}) if library == "xgboost" else ("LGBM", {"verbose": -1})
    own = getattr(module, f"{kind}Classifier")(n_estimators=9, n_jobs=1, **settings).fit(frame, Y)
    model = certify(own, frame, Y)
    for rows in (frame, frame[frame["c"].isna()]):
        np.testing.assert_array_equal(model.predict(rows), own.predict(rows))


def test_margins_are_not_cut_at_a_half():
    margins = LogisticRegression().fit(X, Y).decision_function
    with pytest.raises(RiskcertError, match="no probabilities"):
        certify(margins, X, Y)
    np.testing.assert_array_equal(certify(margins, X, Y, output="margins").predict(X), margins(X) > 0)


def test_a_pruned_module_and_an_embedding_run_as_they_are():
    torch, prune = pytest.importorskip("torch"), pytest.importorskip("torch.nn.utils.prune")
    torch.manual_seed(0)
    pruned = torch.nn.Sequential(prune.l1_unstructured(torch.nn.Linear(3, 2), "weight", 0.3), torch.nn.Dropout().eval())
    own = pruned(torch.tensor(X).float()).argmax(1).numpy()
    assert certify(pruned, X, Y).certificate_.empirical_loss == pytest.approx(np.mean(own != Y))
    assert [part.training for part in pruned] == [True, False]
    codes = pd.DataFrame((X[:, :2] > 0).astype(int), columns=["a", "b"])
    embedding = torch.nn.Sequential(torch.nn.Embedding(2, 3), torch.nn.Flatten(), torch.nn.Linear(6, 2))
    own = embedding(torch.tensor(codes.to_numpy())).argmax(1)
    np.testing.assert_array_equal(certify(embedding, codes, Y, independent=True).predict(codes), own)


@pytest.mark.filterwarnings("ignore")
def test_quantised_networks_of_opposite_sign_differ(tmp_path):
    torch = pytest.importorskip("torch")

    def network(sign):
        layer = torch.nn.Linear(3, 1)
        layer.load_state_dict({"weight": torch.tensor([[3.0 * sign, 0, 0]]), "bias": torch.zeros(1)})
        return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(layer))

    rows = X[np.abs(X[:, 0]) > 0.2], Y[np.abs(X[:, 0]) > 0.2]
    save(certify(network(1), *rows), tmp_path / "m.riskcert")
    load(tmp_path / "m.riskcert", estimator=network(1))
    with pytest.raises(RiskcertError, match="not the certified one"):
        load(tmp_path / "m.riskcert", estimator=network(-1))
