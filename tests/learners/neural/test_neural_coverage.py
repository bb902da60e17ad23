"""Coverage where the bound is nearly tight, on rows sorted by the target. A bound cut by 15% must fail it."""

import numpy as np
import pytest
from encoders import CLEAN, TEXTS, draw, torch, write_encoder
from soundness import GridWorld, assert_tight_coverage

from riskcert import P2LClassifier, TextLearner, TorchLearner, TransformerLearner

pytestmark = pytest.mark.slow
NOISE, DELTA = 0.3, 0.2
HOLD_OUT = {"prior_fraction": 0.2, "max_steps": 0}
# The bound after picks is looser, so it takes more rows to come within 15% of the risk.
PICKS = {"prior_fraction": 0, "max_steps": 2, "batch_size": 32, "ranking": "tag", "select": "final"}


def assert_covers(learner, settings, draw_rows, risk_of, trials):
    risks, bounds = np.empty(trials), np.empty(trials)
    for trial in range(trials):
        X, y = draw_rows(trial)
        order = np.argsort(y, kind="stable")
        model = P2LClassifier(learner, delta=DELTA, also=(), **settings).fit(np.asarray(X)[order], y[order])
        assert bool(len(model.compression_indices_)) == (settings is PICKS)
        risks[trial], bounds[trial] = risk_of(model), model.certificate_.bound
    assert_tight_coverage(risks, bounds, DELTA)


def descend(module, inputs, targets):
    for _ in range(5):
        gradients = torch.autograd.grad(torch.nn.functional.cross_entropy(module(inputs), targets), module.parameters())
        for weight, gradient in zip(module.parameters(), gradients, strict=True):
            weight.data -= gradient


@pytest.mark.parametrize(("settings", "rows", "train"), [(HOLD_OUT, 600, descend), (PICKS, 2500, descend)])
def test_networks(settings, rows, train):
    world, learner = GridWorld(NOISE), TorchLearner(lambda: torch.nn.Linear(2, 2), train=train)
    assert_covers(
        learner,
        settings,
        lambda seed: world.draw(rows, seed),
        lambda model: world.risk(model.predict(world.points)),
        16,
    )


@pytest.mark.parametrize(
    ("kind", "settings", "rows", "trials"),
    [(TextLearner, HOLD_OUT, 600, 16), (TextLearner, PICKS, 2500, 16), (TransformerLearner, HOLD_OUT, 400, 12)],
)
def test_texts(kind, settings, rows, trials, tmp_path, monkeypatch):
    def risk_of(model):
        return NOISE + (1 - 2 * NOISE) * np.mean(model.predict(TEXTS) != CLEAN)

    monkeypatch.setattr("riskcert.learners.neural.transformer.CPU_BATCH", 128)  # single rows are slow
    learner = kind(write_encoder(tmp_path / "encoder", 0))
    assert_covers(learner, settings, lambda seed: draw(rows, seed, NOISE), risk_of, trials)
