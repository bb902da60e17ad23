"""The learners that compress by themselves, and what they share with `GibbsClassifier`."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.svm import SVC
from soundness import GridWorld, assert_round_trip, assert_unpicked_rows_do_not_matter, sample_of

from riskcert import (
    CompressedPerceptron,
    CompressedSVC,
    CompressedTreeClassifier,
    GibbsClassifier,
    RiskcertError,
    SetCoveringMachine,
    bounds,
    load,
    save,
    verify,
)
from riskcert.cli.main import main
from riskcert.data.inputs import task_of
from riskcert.estimators.presets import Request, preset
from riskcert.methods.compression import covering

X, Y = GridWorld(noise=0.02).draw(300, 0)
COMPRESSING = [
    SetCoveringMachine(),
    SetCoveringMachine(posterior=True),
    SetCoveringMachine(rule_type="balls"),
    SetCoveringMachine(rule_type="balls", posterior=True),
    CompressedTreeClassifier(),
    CompressedPerceptron(),
    CompressedPerceptron("rbf"),
    CompressedPerceptron("rbf", form="searched"),
    CompressedSVC(),
]
GIBBS = [
    GibbsClassifier(n_voters=4, sizes=[20, 40]),
    *(GibbsClassifier(family, prediction="vote", n_voters=30) for family in ("stumps", "balls", "pairs")),
]


def mixed_table(rows=500):
    generator = np.random.default_rng(0)
    size, colour = generator.integers(10, size=rows).astype(float), generator.choice(["red", "green", "blue"], rows)
    size[::25], gap = np.nan, np.arange(rows) % 9 == 1
    y = np.where(((size <= 6) & (colour != "red")) | ((size <= 6) & gap), "yes", "no")
    return {"size": size, "colour": [None if g else str(c) for c, g in zip(colour, gap, strict=True)]}, y


@pytest.mark.parametrize("prior", [0.0, 0.2])
@pytest.mark.parametrize("estimator", COMPRESSING + GIBBS, ids=repr)
def test_unpicked_rows_do_not_matter(estimator, prior):
    assert_unpicked_rows_do_not_matter(clone(estimator).set_params(prior_fraction=prior), X, Y)


@pytest.mark.parametrize("estimator", COMPRESSING + GIBBS, ids=repr)
def test_frames_with_text_and_gaps_save_load_and_verify(estimator, tmp_path):
    columns, y = mixed_table()
    frames, path = [pl.DataFrame(columns, nan_to_null=True), pd.DataFrame(columns)], tmp_path / "model.riskcert"
    models = [clone(estimator).set_params(prior_fraction=0.1).fit(frame, y) for frame in frames]
    assert models[0].certificate_.claims == models[1].certificate_.claims
    assert models[0].score(frames[0], y) > 0.7
    for model, frame in zip(models, frames, strict=True):
        save(model, path)
        for twin in (load(path), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(twin.predictor_.fingerprint(frame), model.predictor_.fingerprint(frame))
        verification = verify(path, frame, y)
        assert verification.ok, str(verification)
    unseen = pl.DataFrame({"size": [None, math.inf], "colour": ["mauve", None]})
    assert set(models[0].predict(unseen)) <= {"yes", "no"}


def test_rules_are_printed_with_column_names():
    columns, y = mixed_table()
    frame = pl.DataFrame(columns, nan_to_null=True)
    machine = SetCoveringMachine().fit(frame, y)
    assert machine.rules() == ["if colour is not 'red'", "and size <= 6 then 'yes', else 'no'"]
    assert (machine.certificate_.k, machine.certificate_.empirical_loss) == (1, 0)  # one row names both rules
    nats = math.log(2 * math.comb(2 * 2 * 1, 2)) - bounds.log_zeta(2)
    assert machine.certificate_.bound == pytest.approx(
        bounds.binomial_tail(n=500, k=1, errors=0, delta=0.01, message_nats=nats)
    )
    flipped = SetCoveringMachine().fit(frame, y == "no")
    assert flipped.rules() == ["if colour is 'red'", "or size > 6 then True, else False"]
    assert SetCoveringMachine(model_type="conjunction").fit(frame, y == "no").certificate_.empirical_loss > 0
    assert len(SetCoveringMachine(max_rules=1).fit(frame, y).rules()) == 1
    assert "if size <= 6 and colour is not 'red' then 'yes'" in CompressedTreeClassifier().fit(frame, y).rules()


@pytest.mark.parametrize("estimator", [SetCoveringMachine(), CompressedTreeClassifier()], ids=repr)
def test_a_cell_of_a_mixed_column_is_read_alone(estimator):
    cells = np.array([[1], [2.5], ["n/a"], [None], [7], [9]] * 40, dtype=object)
    y = np.array([1, 1, 0, 0, 0, 0] * 40)
    model = clone(estimator).fit(cells, y)
    assert [model.predict(cells[[row]])[0] for row in range(6)] == model.predict(cells)[:6].tolist() == y[:6].tolist()


@pytest.mark.parametrize("estimator", [SetCoveringMachine(), CompressedTreeClassifier()], ids=repr)
def test_the_bound_prunes_noise_and_thresholds_are_exact(estimator):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(6000, 3))
    assert clone(estimator).fit(features, generator.random(6000) < 0.2).rules() == ["always False"]
    model = clone(estimator).fit(features, features[:, 1] > 0.123)
    assert (model.certificate_.k, model.certificate_.empirical_loss) == (1, 0)


def test_drawn_thresholds_fill_the_margin_and_are_drawn_for_every_row():
    features = np.r_[np.linspace(0, 1, 100), np.linspace(4, 5, 100)][:, None]
    model = SetCoveringMachine(posterior=True).fit(features, features[:, 0] > 2)
    assert (model.certificate_.method, model.certificate_.k) == ("gibbs_catoni", 0)
    assert model.rules() == ["if x0 > a draw from [1, 4] then True, else False"]
    assert model.predictor_.scores(np.array([[2.0]]))[0, 1] == pytest.approx(0.5)
    assert model.predict(np.full((4000, 1), 2.0)).mean() == pytest.approx(0.5, abs=0.05)
    assert len({model.predict([[2.0]])[0] for _ in range(50)}) == 2
    # One rule of 2, a model type, three sizes (no row, no other rule, one drawn rule), and 2 octaves of 128.
    nats = math.log(2 * 2 * 64) - 2 * bounds.log_zeta(0) - bounds.log_zeta(1)
    assert model.certificate_.claims[0].arguments["kl_divergence"] == pytest.approx(nats)


def test_places_keep_the_order_of_values():
    values = np.array([-np.inf, -1e300, -3.0, -1e-3, -1e-300, -0.0, 0.0, 1e-3, 1.0, 1.0 + 1e-9, 1e300, np.inf, np.nan])
    places = covering.threshold_place(values)
    assert (np.diff(places) >= 0).all()
    assert (places[0], places[-2], places[-1]) == (0, covering.PLACES - 1, covering.PLACES)
    assert [covering.threshold_value(int(at)) for at in places[[2, 6, 8]]] == [-3.0, 0.0, 1.0]


@pytest.mark.parametrize("form", ["stable", "searched"])
def test_the_perceptron_picks_the_rows_that_a_textbook_run_updates_on(form):
    features, y = GridWorld(noise=0).draw(400, 1)
    features = (features + np.random.default_rng(0).normal(0, 0.01, features.shape) + 0.3 * (2 * y[:, None] - 1)) * 3
    model = CompressedPerceptron(form=form, prior_fraction=0).fit(features, y)
    assert model.certificate_.message.get("stop", 0) == 0
    order = np.argsort(sample_of(model, features, y, model.certificate_.task, None).tags(np.arange(400)))
    lifted = np.c_[features - features[order[0]], np.full(400, math.sqrt(model.predictor_.kernel.squared_length))]
    weights, updated = np.zeros(3), set()
    for row in np.tile(order, 20):
        if (2 * y[row] - 1) * lifted[row] @ weights <= 0:
            weights += (2 * y[row] - 1) * lifted[row]
            updated.add(row)
    assert updated == set(model.compression_indices_)
    np.testing.assert_allclose(model.predictor_.scores(features)[:, 1], lifted @ weights, atol=1e-9)


def test_the_svm_that_ships_is_the_refit_on_support_vectors():
    features, y = GridWorld(noise=0).draw(300, 0)
    features = features + np.random.default_rng(0).normal(0, 0.01, features.shape)
    model = CompressedSVC(kernel="linear", standardize=False).fit(features, y)
    picks = model.compression_indices_
    assert set(picks) <= set(SVC(kernel="linear", C=100).fit(features, y).support_)
    refit = SVC(kernel="linear", C=100).fit(features[picks], y[picks])
    np.testing.assert_allclose(model.predictor_.model[-1].coef_, refit.coef_, rtol=1e-2)


@pytest.mark.parametrize("estimator", COMPRESSING[4:], ids=repr)
def test_many_classes_with_a_claim_for_each(estimator, tmp_path):
    features, y = load_iris(return_X_y=True)
    model = clone(estimator).set_params(per_class=True).fit(features, y)
    assert len(model.certificate_.claims) == 4
    assert assert_round_trip(model, features, y, tmp_path).score(features, y) > 0.6


@pytest.mark.parametrize("estimator", COMPRESSING[6:], ids=repr)
def test_groups_are_picked_whole(estimator, tmp_path):
    groups = np.arange(300) // 3
    model = clone(estimator).set_params(prior_fraction=0).fit(X, Y, groups=groups)
    assert (model.certificate_.n, len(model.compression_indices_)) == (100, 3 * model.certificate_.k)
    save(model, tmp_path / "model.riskcert")
    assert verify(tmp_path / "model.riskcert", X, Y, groups=groups).ok


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (SetCoveringMachine(rule_type="cones"), "rule_type"),
        (SetCoveringMachine(model_type="xor"), "model_type"),
        (SetCoveringMachine(max_rules=0), "max_rules"),
        (SetCoveringMachine(penalties=()), "penalties"),
        (SetCoveringMachine(posterior=True, per_class=True), "per_class"),
        (CompressedTreeClassifier(max_leaves=0), "max_leaves"),
        (CompressedPerceptron("poly"), "kernel"),
        (CompressedPerceptron(form="voted"), "form"),
        (CompressedSVC(C=-1), "'C' parameter"),
    ],
)
def test_bad_settings_are_named(estimator, words):
    with pytest.raises(RiskcertError, match=words):
        estimator.fit(X, Y)


@pytest.mark.parametrize(
    "name", ["gibbs", "scm", "compressed-tree", "support-vectors", "perceptron", "kernel-perceptron"]
)
def test_each_preset_fits_classes_and_refuses_amounts(name):
    model = preset(name, Request(task_of(X, Y, classification=True), 300))
    assert model.set_params(delta=0.05, random_state=1).fit(X, Y).certificate_.bound < 0.6
    with pytest.raises(RiskcertError, match="predicts classes"):
        preset(name, Request(task_of(X, Y, classification=False), 300))


def test_ten_rules_certify_two_percent_on_mushrooms(real_data):
    table = pl.read_csv(real_data / "uci" / "mushroom.csv", null_values="?")
    model = SetCoveringMachine().fit(table.drop("class"), table["class"])
    assert model.certificate_.bound <= 0.02
    assert len(model.rules()) <= 10


def test_an_svm_with_prior_rows_and_many_support_vectors_picks_none():
    assert CompressedSVC(prior_fraction=0.5).fit(*GridWorld(noise=0.2).draw(300, 0)).certificate_.k == 0


@pytest.mark.parametrize("rule_type", ["columns", "balls"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e18, 0), (1, 1e12)])
def test_a_threshold_that_the_scale_cannot_place_is_not_drawn(unit, offset, rule_type):
    values = np.linspace(0, 1, 100)[:, None]
    model = SetCoveringMachine(rule_type=rule_type, posterior=True).fit(offset + unit * values, values[:, 0] > 0.5)
    assert model.certificate_.empirical_loss < 0.03


def test_dates_are_printed_as_dates(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(100)
    y, expected = np.arange(100) > 40, "if day > 2024-02-10 then"
    for frame in (pl.DataFrame({"day": days}), pd.DataFrame({"day": days})):
        assert SetCoveringMachine(independent=True).fit(frame, y).rules()[0].startswith(expected)
    data, out = tmp_path / "rows.csv", tmp_path / "model.riskcert"
    pl.DataFrame({"day": days, "late": y}).write_csv(data)
    assert (
        main(["fit", str(data), "--target", "late", "--learner", "compressed-tree", "--independent", "--out", str(out)])
        == 0
    )
    assert load(out).rules()[1].startswith(expected)
