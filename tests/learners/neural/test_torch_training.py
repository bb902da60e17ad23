"""The inner loops: stopping rules, warm starts, BatchNorm and augmentation."""

import numpy as np
import pytest
from soundness import GridWorld, assert_round_trip

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from riskcert import P2LClassifier, TorchLearner  # noqa: E402
from riskcert.data.inputs import task_of  # noqa: E402
from riskcert.learners.neural.architectures import cnn, mlp  # noqa: E402
from riskcert.learners.neural.training import Adam, random_affine  # noqa: E402
from riskcert.methods.sample import Sample  # noqa: E402

X, Y = GridWorld(noise=0).draw(200, 0)
SAMPLE = Sample(X, Y, task_of(X, Y, classification=True), seed=0, validation_fraction=0.1)


def normalised():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 2))


def picks(count):
    return SAMPLE.rows(SAMPLE.certified_units()[:count])


def trained(learner, rows):
    with learner.session(learner.environment()):
        start = learner.start(SAMPLE.setup)
        return start, learner.update(SAMPLE.setup, start, rows, len(rows))


class BatchSizes(list):
    def __call__(self, batch):
        self.append(len(batch))
        return batch


@pytest.mark.parametrize("stop", ["fitted", "validation"])
@pytest.mark.parametrize("count", [1, 65])
def test_batch_norm_trains_on_a_lone_row_and_leaves_the_previous_predictor(stop, count):
    learner = TorchLearner(normalised, stop=stop, batch_size=64, max_epochs=5)
    start, predictor = trained(learner, picks(count))
    before, after = start.arrays(), predictor.arrays()
    assert not np.array_equal(before["0.weight"], after["0.weight"])
    assert (after["1.num_batches_tracked"] > 0) == (count > 1)
    assert before["1.num_batches_tracked"] == 0
    for name, value in learner.start(SAMPLE.setup).arrays().items():
        np.testing.assert_array_equal(before[name], value)


def test_fitted_rule_fits_the_picks():
    rows = picks(6)
    start, predictor = trained(TorchLearner(lambda: nn.Linear(2, 2)), rows)
    assert (start.outputs(rows.X).prediction != rows.y).any()
    np.testing.assert_array_equal(predictor.outputs(rows.X).prediction, rows.y)


@pytest.mark.parametrize(("rate", "epochs"), [(1e-20, 1 + 3), (1e-3, 12)])
def test_validation_rule_stops_on_patience_or_at_the_last_epoch(rate, epochs):
    sizes = BatchSizes()
    settings = {"stop": "validation", "learning_rate": rate, "max_epochs": 12, "augment": sizes}
    trained(TorchLearner(lambda: nn.Linear(2, 2), **settings), picks(70))
    assert sizes == [64, 6] * epochs


def test_papers_recipe(tmp_path):
    learner = TorchLearner.paper("mlp", module_params={"hidden_layer_sizes": (8,), "dropout": 0.2}, max_epochs=5)
    model = P2LClassifier(learner, prior_fraction=0, select="final", max_steps=3).fit(X, Y)
    assert model.certificate_.n == 180
    assert [step.k for step in model.history_] == [0, 1, 2, 3]
    assert all(step.rows_scored == 180 for step in model.history_)
    assert_round_trip(model, X, Y, tmp_path)


def test_papers_networks_have_the_papers_sizes():
    sizes = [sum(weight.numel() for weight in build((1, 28, 28), 10).parameters()) for build in (mlp, cnn)]
    assert sizes == [785 * 600 + 2 * 601 * 600 + 601 * 10, 10 * 32 + 289 * 64 + 9217 * 128 + 129 * 10]


def test_adam_follows_its_formula():
    weight, mean, square = torch.tensor(1.0, requires_grad=True), 0.0, 0.0
    optimiser, expected = Adam([weight]), 1.0
    for step in range(1, 6):
        (weight**4).backward()
        optimiser.step(0.1)
        gradient = 4 * expected**3
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.1 * mean / (1 - 0.9**step) / (square / (1 - 0.999**step)) ** 0.5
    assert weight.item() == pytest.approx(expected, rel=1e-5)


def test_affine_changes_are_small_and_differ_between_images():
    images = torch.zeros(50, 3, 20, 40)
    images[:, :, 7:13, 17:23] = 1
    with torch.random.fork_rng():
        torch.manual_seed(0)
        changed = random_affine(images)
    assert changed.shape == images.shape
    assert len(changed.flatten(1).unique(dim=0)) == 50
    assert torch.equal(changed[:, 0], changed[:, 2])
    assert ((changed * images).sum((1, 2, 3)) > 0.25 * images[0].sum()).all()


def test_adam_gives_the_bits_of_pytorchs_fused_optimiser():
    ours, theirs = (torch.linspace(-1, 2, 50).requires_grad_() for _ in range(2))
    optimiser, reference = Adam([ours]), torch.optim.Adam([theirs], lr=0.1, fused=True)
    for _ in range(5):
        (ours**4 + theirs**4).sum().backward()
        optimiser.step(0.1)
        reference.step()
        reference.zero_grad()
    assert torch.equal(ours, theirs)
