"""TorchLearner with the user's optimiser, loss or training function."""

import itertools
from functools import partial

import numpy as np
import pytest
from soundness import GridWorld, assert_round_trip, assert_unpicked_rows_do_not_matter

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from riskcert import P2LClassifier, P2LRegressor, RiskcertError, TorchLearner  # noqa: E402

X = np.random.default_rng(0).normal(size=(150, 2)).astype(np.float32)
Y = (X[:, 0] > X[:, 1]).astype(int)


def linear(outputs):
    return nn.Linear(2, outputs)


def descend(module, inputs, targets):
    optimiser = torch.optim.SGD(module.parameters(), lr=1.0)
    for _ in range(10):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(inputs + 0.01 * torch.randn_like(inputs)), targets).backward()
        optimiser.step()


def estimator(prior=0, **settings):
    return P2LClassifier(TorchLearner(linear, **settings), prior_fraction=prior, select="final", max_steps=4)


@pytest.mark.parametrize(
    "settings",
    [
        {"optimiser": partial(torch.optim.SGD, lr=1.0, momentum=0.5)},
        {"optimiser": partial(torch.optim.LBFGS, max_iter=2), "learning_rate": 0.5},
        {"training_loss": nn.MultiMarginLoss()},
        {"train": descend},
    ],
)
def test_each_trains_verifies_and_sees_no_unpicked_row(settings, tmp_path):
    model = estimator(**settings).set_params(max_steps=12).fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert not np.array_equal(model.predict_proba(X), estimator().set_params(max_steps=12).fit(X, Y).predict_proba(X))
    assert any("code that trains" in sentence for sentence in model.certificate_.assumptions)
    assert_round_trip(model, X, Y, tmp_path, estimator=model.estimator)
    assert_unpicked_rows_do_not_matter(estimator(**settings), X, Y)


def test_the_optimisers_own_rate_holds_unless_one_is_given():
    def probabilities(optimiser, **settings):
        return estimator(optimiser=optimiser, **settings).fit(X, Y).predict_proba(X)

    own = probabilities(partial(torch.optim.SGD, lr=0.5))
    np.testing.assert_array_equal(own, probabilities(torch.optim.SGD, learning_rate=0.5))
    assert not np.array_equal(own, probabilities(torch.optim.SGD))


def test_train_is_handed_the_prior_rows_and_then_the_picks_in_order():
    calls, (points, labels) = [], GridWorld(noise=0.2).draw(100, 0)

    def train(module, inputs, targets, prior, validation, added):
        calls.append((inputs.numpy().copy(), targets.numpy().copy(), prior[0].numpy().copy(), added))
        assert validation[0].shape == (0, 2)
        inputs.zero_(), prior[0].zero_()

    model = estimator(0.3, train=train).fit(points, labels)
    picks, prior = model.compression_indices_, points[model.fitted_.kept.setup.prior.positions].astype(np.float32)
    for inputs, targets, rehearsed, added in calls:
        if len(rehearsed):
            np.testing.assert_array_equal(inputs, points[picks[: len(inputs)]].astype(np.float32))
            np.testing.assert_array_equal(targets, labels[picks[: len(inputs)]])
            assert 0 < added <= len(inputs)
        np.testing.assert_array_equal(rehearsed if len(rehearsed) else inputs, prior)
    assert not len(calls[0][2]) and len(calls[-1][0]) == len(picks) > 0


def test_a_module_that_train_keeps_cannot_change_the_predictor():
    kept = []
    model = estimator(train=lambda module, *rows: kept.append(module) or descend(module, *rows)).fit(X, Y)
    before = model.predict_proba(X)
    for module in kept:
        nn.init.zeros_(module.weight)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_a_regressor_takes_a_loss():
    learner = TorchLearner(linear, training_loss=nn.functional.mse_loss)
    model = P2LRegressor(learner, target_range=(0, 20), max_steps=0).fit(X, 10 + X[:, 0])
    assert np.abs(model.predict(X) - 10 - X[:, 0]).max() < 0.05


@pytest.mark.parametrize("prior", [0, 0.5])
def test_training_that_does_not_repeat_is_refused(prior):
    calls = itertools.count()
    for number in (lambda: next(calls), np.random.default_rng(0).random):
        with pytest.raises(RiskcertError, match="does not repeat"):
            estimator(prior, train=lambda module, *_, number=number: module.bias.data.fill_(number())).fit(X, Y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimiser": "sgd"}, "class or function"),
        ({"optimiser": lambda weights: None}, "must return a torch.optim"),
        ({"optimiser": lambda weights: torch.optim.SGD(linear(2).parameters())}, "new optimiser on each call"),
        ({"optimiser": lambda weights: torch.optim.SGD(weights), "learning_rate": 0.1}, "weights and lr"),
        ({"training_loss": nn.CrossEntropyLoss}, "function of outputs and targets"),
        ({"training_loss": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        ({"training_loss": lambda outputs, targets: outputs.mean().detach()}, "one number"),
        ({"train": lambda module: None}, "module, inputs and targets"),
        ({"train": lambda *given: linear(2)}, "must change the module"),
        ({"train": descend, "learning_rate": 0.1}, "learning_rate would be ignored"),
    ],
)
def test_misuse_is_named(settings, message):
    with pytest.raises(RiskcertError, match=message):
        estimator(0.5, **settings).fit(X, Y)
