"""TorchLearner on each kind of data, task and module, through to the verifier."""

import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from soundness import GridWorld, assert_round_trip, assert_unpicked_rows_do_not_matter

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from riskcert import P2LClassifier, P2LRegressor, RiskcertError, TorchLearner, load, save  # noqa: E402
from riskcert.data.inputs import task_of  # noqa: E402
from riskcert.errors import CodeNeededError  # noqa: E402
from riskcert.estimators.presets import Request, preset  # noqa: E402

X, Y = GridWorld(noise=0).draw(300, 0)
NARROW = {"hidden_layer_sizes": (16,)}


def small(input_shape, outputs):
    return nn.Sequential(nn.Linear(input_shape[0], 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, outputs))


def linear():
    return nn.Linear(2, 2)


def fit(learner, X=X, y=Y, **settings):
    return P2LClassifier(learner, **{"prior_fraction": 0, "select": "final", **settings}).fit(X, y)


def zeros_and_ones():
    images, labels = load_digits(return_X_y=True)
    return images[labels < 2].reshape(-1, 8, 8).astype(np.uint8), labels[labels < 2]


def test_own_module_is_certified_and_needs_its_code_to_load(tmp_path):
    model = fit(TorchLearner(small))
    certificate = model.certificate_
    assert (certificate.method, certificate.empirical_loss) == ("p2l", 0)
    assert certificate.bound < 0.2
    assert any("code that builds the network" in sentence for sentence in certificate.assumptions)
    assert_round_trip(model, X, Y, tmp_path, estimator=TorchLearner(small))
    with pytest.raises(CodeNeededError):
        load(tmp_path / "model.riskcert")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_clamped_cross_entropy_is_certified_beside_the_error():
    model = fit(TorchLearner(small), max_steps=2)
    unpicked = np.setdiff1d(np.arange(len(Y)), model.compression_indices_)
    expected = -np.log(np.maximum(model.predict_proba(X)[unpicked, Y[unpicked]], 1e-5)).mean()
    claim = model.certificate_.claims[1]
    assert claim.loss == "cross_entropy"
    assert claim.empirical_loss == pytest.approx(expected, rel=1e-6)
    assert claim.bound > expected


@pytest.mark.parametrize(
    ("learner", "prior"),
    [(TorchLearner(small), 0), (TorchLearner("mlp", module_params=NARROW), 0), (TorchLearner(linear), 0.05)],
)
def test_unpicked_rows_do_not_matter(learner, prior):
    estimator = P2LClassifier(learner, prior_fraction=prior, select="final", max_steps=5)
    assert_unpicked_rows_do_not_matter(estimator, *GridWorld().draw(200, 1))


def test_unpicked_images_and_targets_do_not_set_the_scales():
    images, labels = zeros_and_ones()
    learner = TorchLearner("mlp", module_params=NARROW)
    assert_unpicked_rows_do_not_matter(P2LClassifier(learner, prior_fraction=0, select="final"), images, labels)
    regressor = P2LRegressor(learner, prior_fraction=0, target_range=(-5, 5), select="final", max_steps=5)
    assert_unpicked_rows_do_not_matter(regressor, X, X @ [2.0, 1.0])


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_presets_load_without_code(name, tmp_path):
    images, labels = zeros_and_ones()
    model = preset(name, Request(task_of(images, labels, classification=True), len(labels), images=True))
    model.set_params(prior_fraction=0, select="final").fit(images, labels)
    assert model.certificate_.method == "p2l"
    assert model.certificate_.k < 15
    assert_round_trip(model, images, labels, tmp_path)


@pytest.mark.parametrize("shape", [(12, 9, 3), (3, 9, 12), (4, 5), (50, 90), (10, 10, 1)])
def test_cnn_takes_any_size_and_channels(shape):
    labels = np.arange(24) % 2
    images = np.random.default_rng(0).integers(100, size=(24, *shape), dtype=np.uint8)
    images[labels == 1] += 150
    model = fit(TorchLearner("cnn", batch_size=4), images, labels, max_steps=4)
    assert model.score(images, labels) == 1


def test_table_with_text_and_gaps(tmp_path):
    generator = np.random.default_rng(0)
    colour, size = generator.choice(["red", "green", "blue", "grey"], 200), generator.normal(1e4, 1e3, 200)
    labels = np.where((colour == "red") | (size > 1.1e4), "yes", "no")
    size[(colour == "red") & (size < 1e4)] = np.nan
    frame = pl.DataFrame({"colour": colour, "size": size})
    model = preset("mlp", Request(task_of(frame, labels, classification=True), len(labels)))
    model.set_params(prior_fraction=0, select="final").fit(frame, labels)
    assert model.certificate_.k < 40
    loaded = assert_round_trip(model, frame, labels, tmp_path)
    assert loaded.predict(pl.DataFrame({"colour": ["mauve"], "size": [1.3e4]})) == ["yes"]


def test_regression_with_pretraining_in_the_targets_units(tmp_path):
    targets = 5000 + 300 * X[:, 0] * X[:, 1]
    model = P2LRegressor(TorchLearner("mlp", module_params=NARROW), prior_fraction=0.5, max_steps=1).fit(X, targets)
    assert np.abs(model.predict(X) - targets).mean() < 0.2 * targets.std()
    assert_round_trip(model, X, targets, tmp_path)


def test_arrays_tensors_sparse_rows_and_data_sets_give_the_same_model():
    dataset = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    forms = [(X, Y), (torch.tensor(X), torch.tensor(Y)), (scipy.sparse.csr_matrix(X), Y), (dataset, None)]
    models = [fit(TorchLearner(small), *form, max_steps=3) for form in forms]
    assert len({model.certificate_.predictor_digest for model in models}) == 1
    assert next(models[0].predictor_.module.parameters()).dtype == torch.float32


class Awkward(nn.Module):
    """Tied, lazy, frozen and unused weights, a buffer outside the state dict, work in place, and one flat logit."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = nn.LazyLinear(8), nn.Linear(8, 8), nn.Linear(8, 8)
        self.third.weight = self.second.weight
        self.frozen, self.unused, self.last = nn.Linear(8, 8).requires_grad_(False), nn.Linear(1, 1), nn.Linear(8, 1)
        self.register_buffer("shift", torch.zeros(()), persistent=False)

    def forward(self, rows):
        if self.training:
            self.shift += 1e-3
        hidden = self.second(self.first(rows.mul_(2))).relu()
        return self.last(self.frozen(self.third(hidden))).squeeze() + self.shift


def test_awkward_module(tmp_path):
    rows = X.astype(np.float32)
    model = fit(TorchLearner(Awkward), rows)
    np.testing.assert_array_equal(rows, X.astype(np.float32))
    assert model.certificate_.k < 50
    loaded = assert_round_trip(model, rows, Y, tmp_path, estimator=TorchLearner(Awkward))
    module = loaded.predictor_.module
    assert module.third.weight is module.second.weight
    assert module.shift > 0
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions(dtype, tmp_path):
    learner = TorchLearner(lambda: nn.Linear(2, 2, dtype=dtype))
    loaded = assert_round_trip(fit(learner, max_steps=3), X, Y, tmp_path, estimator=learner)
    assert loaded.predictor_.module.weight.dtype == dtype


def test_integers_stay_integers_only_for_an_embedding():
    tokens = np.random.default_rng(0).integers(5, size=(100, 2), dtype=np.int16)
    labels = (tokens[:, 0] > 2).astype(int)
    embedding = TorchLearner(lambda: nn.Sequential(nn.Embedding(5, 4, sparse=True), nn.Flatten(), nn.Linear(8, 2)))
    for learner in (embedding, TorchLearner(linear)):
        assert fit(learner, tokens, labels).score(tokens, labels) > 0.9


def test_declared_checkpoint_is_pinned_and_left_unchanged(tmp_path):
    trained = linear()
    trained.load_state_dict({"weight": torch.tensor([[0, 0], [2, 0.9]]), "bias": torch.tensor([0, 0.31])})
    learner = TorchLearner(lambda: trained, independent_checkpoint=trained.state_dict())
    model = fit(learner, max_steps=2)
    assert trained.training
    assert trained.weight[1, 0] == 2
    assert model.history_[0].errors == np.sum((X @ [2, 0.9] + 0.31 > 0) != Y)
    assert any("starting checkpoint (SHA-256 " in sentence for sentence in model.certificate_.assumptions)
    assert_round_trip(model, X, Y, tmp_path, estimator=learner)
    with torch.no_grad():
        trained.bias += 1e-6
    with pytest.raises(CodeNeededError):
        load(tmp_path / "model.riskcert", estimator=learner)


def test_weights_do_not_load_into_another_design(tmp_path):
    # A file's content is beyond what the recipe pins of the code.
    (file := tmp_path / "outputs").write_text("2")
    name = str(file)
    learner = TorchLearner(lambda: nn.Linear(2, int(np.loadtxt(name))))
    save(fit(learner, max_steps=1), tmp_path / "m.riskcert")
    file.write_text("1")
    with pytest.raises(RiskcertError, match="do not fit the module"):
        load(tmp_path / "m.riskcert", estimator=learner)
