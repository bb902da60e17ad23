import numpy as np
import polars as pl
import pytest
import scipy.sparse
from sklearn.datasets import load_digits, make_blobs
from soundness import GridWorld, assert_round_trip, assert_unpicked_rows_do_not_matter, covers

from riskcert import BlendLearner, ImageKernelLearner, KernelLearner, P2LClassifier, P2LRegressor, RiskcertError
from riskcert.io.downloads import fetch
from riskcert.learners.kernel.trees import trainers

PIXELS, DIGITS = load_digits(return_X_y=True)
IMAGES = (PIXELS * 15).astype(np.uint8).reshape(-1, 8, 8)
QUICK = KernelLearner(kernel="rbf", gamma=3.0)


def waves(rows, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 3))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] ** 2


@pytest.mark.parametrize(("prior", "select"), [(0, "final"), (0.3, "final"), (0.3, "tightest")])
def test_the_bound_covers_the_true_risk(prior, select):
    world, slack = GridWorld(noise=0.05), []
    for seed in range(40):
        model = P2LClassifier(QUICK, delta=0.2, prior_fraction=prior, select=select, random_state=seed)
        model.fit(*world.draw(70, seed))
        assert not model.certificate_.notes  # copies of a row tie exactly, and the replay still agrees
        slack.append(model.certificate_.bound - world.risk(model.predict(world.points)))
    assert covers(np.array(slack) < 0, 0.2)
    assert np.median(slack) < 0.3


@pytest.mark.parametrize("prior", [0, 0.4])
@pytest.mark.parametrize("learner", [BlendLearner(), ImageKernelLearner()], ids=repr)
def test_unpicked_rows_do_not_matter(learner, prior):
    settings = {"prior_fraction": prior, "select": "final", "max_picks": 20}
    assert_unpicked_rows_do_not_matter(P2LClassifier(learner, **settings), PIXELS[:110], DIGITS[:110] % 3)
    regressor = P2LRegressor(learner, target_range=(0, 9), **settings)
    assert_unpicked_rows_do_not_matter(regressor, PIXELS[:60], DIGITS[:60] * 1.0)


@pytest.mark.parametrize("prior", [0, 0.4])
def test_images_load_without_refitting_and_verify(prior, tmp_path, monkeypatch):
    from riskcert import load

    model = P2LClassifier(ImageKernelLearner(max_centres=32), prior_fraction=prior, select="final")
    model.fit(IMAGES[:600], DIGITS[:600])
    assert model.certificate_.method in ("p2l", "stable") and model.score(IMAGES[600:], DIGITS[600:]) > 0.85
    assert_round_trip(model, IMAGES[:600], DIGITS[:600], tmp_path)
    monkeypatch.setattr(ImageKernelLearner, "start", None)
    np.testing.assert_array_equal(load(tmp_path / "model.riskcert").predict_proba(IMAGES), model.predict_proba(IMAGES))


@pytest.mark.parametrize("prior", [0, 0.4])
def test_a_table_with_text_missing_values_and_wild_scales(prior, tmp_path):
    generator = np.random.default_rng(0)
    size, kind = generator.normal(size=500), generator.choice(["a", "b", None], 500)
    y = np.where((size > 0) ^ (kind == "a"), "yes", "no")
    frame = pl.DataFrame({"size": size * 1e-9, "kind": kind.tolist(), "noise": generator.normal(size=500) * 1e300})
    frame = frame.with_columns(id=pl.int_range(500).cast(pl.String), holes=pl.when(pl.col("noise") > 0).then(1.0))
    model = P2LClassifier(KernelLearner(), prior_fraction=prior, select="final").fit(frame[:300], y[:300])
    assert model.score(frame[300:], y[300:]) > 0.9
    assert_round_trip(model, frame[:300], y[:300], tmp_path)


@pytest.mark.parametrize("prior", [0, 0.5])
def test_regression_learns_and_verifies(prior, tmp_path):
    (X, y), (new_X, new_y) = waves(400), waves(300, 1)
    model = P2LRegressor(KernelLearner(), target_range=(-1, 2), prior_fraction=prior, select="final", max_picks=60)
    model.set_params(patience=None, batch_growth=0.3).fit(X, y)
    assert np.abs(model.predict(new_X) - new_y).mean() < min(0.05, model.certificate_.bound)
    assert_round_trip(model, X, y, tmp_path)


def test_trees_join_where_the_kernel_is_poor_and_refit_identically():
    X = np.random.default_rng(0).uniform(size=(900, 4))
    y = np.floor(X[:, 0] * 8) % 2 + 2.0 * (X[:, 1] > 0.5)
    kernel, blend = (P2LRegressor(learner, max_steps=0).fit(X, y) for learner in (KernelLearner(), BlendLearner()))
    assert blend.certificate_.empirical_loss < 0.5 * kernel.certificate_.empirical_loss
    np.testing.assert_array_equal(blend.predict(X), P2LRegressor(BlendLearner(), max_steps=0).fit(X, y).predict(X))


def test_on_noise_the_picks_do_not_spoil_the_model():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1500, 2))
    model = P2LClassifier(QUICK, select="final").fit(X, (X[:, 0] > 0) ^ (generator.random(1500) < 0.2))
    assert model.certificate_.stop_reason == "fitted"
    assert model.certificate_.k < 1.05 * model.history_[0].errors


def test_probabilities_are_roughly_calibrated():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1200, 2))
    truth = 1 / (1 + np.exp(-2 * X[:, 0]))
    model = P2LClassifier(QUICK, max_steps=0).fit(X, generator.random(1200) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.07


AWKWARD = {
    "two rows": (np.eye(2), [0, 1]),
    "twenty rows": make_blobs(20, random_state=0),
    "constant": (np.ones((50, 2)), np.arange(50) % 3),
    "one class": (waves(30)[0], np.zeros(30, dtype=int)),
    "a class of one row": (waves(110)[0], np.arange(110) == 7),
    "many classes": make_blobs(120, centers=60, random_state=0),
    "wide": make_blobs(30, n_features=3000, random_state=0),
    "sparse": (scipy.sparse.csr_matrix(PIXELS[:60]), DIGITS[:60]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("prior", [0, 0.4])
@pytest.mark.parametrize(("X", "y"), AWKWARD.values(), ids=AWKWARD)
def test_awkward_data_end_with_every_unpicked_row_right(X, y, prior):
    model = P2LClassifier(prior_fraction=prior, select="final", batch_growth=0.3)
    if not prior and len(set(y)) == 1:
        with pytest.raises(RiskcertError, match="of one class"):
            model.fit(X, y)
        return
    model.fit(X, y)
    unpicked = np.setdiff1d(np.arange(len(y)), [*model.compression_indices_, *model.fitted_.kept.setup.prior.positions])
    np.testing.assert_array_equal(model.predict(X)[unpicked], np.asarray(y)[unpicked])
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("parameters", [{"gamma": 0}, {"ridge": "scale"}, {"kernel": "linear"}, {"max_centres": 0.5}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(RiskcertError, match=next(iter(parameters))):
        P2LClassifier(KernelLearner(**parameters)).fit(PIXELS[:20], DIGITS[:20])


def test_mnist_zero_against_eight_beats_the_published_bound(real_data):
    data = fetch("mnist")
    pair = np.isin(data.y.astype(int), [0, 8])
    model = P2LClassifier(ImageKernelLearner(), prior_fraction=0, select="final").fit(data.X[pair], data.y[pair])
    assert model.certificate_.method == "p2l" and model.certificate_.bound < 0.005


def test_two_telling_columns_are_found_among_thousands():
    X = np.random.default_rng(0).normal(size=(300, 3000))
    model = P2LClassifier(QUICK, max_steps=0).fit(X, X[:, 0] + X[:, 1] > 0)
    assert model.certificate_.empirical_loss < 0.2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rare", [[], [0], [3099], [5, 3099]])
@pytest.mark.parametrize("classes", [2, 3])
def test_boosting_copes_with_classes_that_its_rows_barely_show(classes, rare):
    X, y = np.random.default_rng(0).integers(2, size=(3100, 2)).astype(float), np.ones(3100, dtype=int)
    y[rare] = 0
    boosting = trainers(3100, 2, classes)["boosting"]
    assert boosting(X, y, classes, 0, True)(X[:9]).argmax(axis=1).tolist() == [1] * 9
