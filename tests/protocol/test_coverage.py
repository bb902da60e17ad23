"""At a large δ, certificates must fail no more often than δ, on distributions whose true risk is known exactly."""

import numpy as np
import pytest
from models import Nearest, WarmPerceptron
from soundness import GridWorld, covers

from riskcert import CustomLoss, P2LClassifier, P2LRegressor, bounds, certify_subset

DELTA, TRIALS, ROWS = 0.3, 100, 80
WORLD = GridWorld(noise=0.1)


def true_risk(model):
    return WORLD.risk(model.predict(WORLD.points))


def fits(learner, trials=TRIALS, **parameters):
    for seed in range(trials):
        yield P2LClassifier(learner, delta=DELTA, random_state=seed, **parameters).fit(*WORLD.draw(ROWS, seed))


@pytest.mark.parametrize(
    ("learner", "parameters", "method"),
    [
        (Nearest(), {"prior_fraction": 0, "select": "final", "batch_size": 4}, "p2l"),
        (Nearest(), {"prior_fraction": 0, "select": "tightest", "max_steps": 8}, "p2l"),
        (Nearest(), {"prior_fraction": 0.5, "select": "tightest"}, "holdout"),
        (Nearest(), {"prior_fraction": 0.5, "max_steps": 0}, "holdout"),
        (Nearest(), {"prior_fraction": 0, "select": "final", "max_steps": 3}, "p2l"),
        (Nearest(), {"prior_fraction": 0, "select": "final", "patience": 1}, "p2l"),
        (Nearest(), {"prior_fraction": 0, "max_steps": 4, "bound": "binomial_tail"}, "binomial_tail"),
        (WarmPerceptron(), {"prior_fraction": 0, "select": "final", "blocks": 3, "max_steps": 6}, "p2l"),
        (WarmPerceptron(jitter=5), {"prior_fraction": 0, "select": "final", "max_steps": 4}, "binomial_tail"),
    ],
)
def test_pick_to_learn_covers(learner, parameters, method):
    models = list(fits(learner, **parameters))
    assert covers([true_risk(model) > model.certificate_.bound for model in models], DELTA)
    assert method in {model.certificate_.method for model in models}
    assert np.median([model.certificate_.bound for model in models]) < 0.9


def test_the_same_check_fails_a_bound_that_leaves_out_the_errors():
    models = list(fits(Nearest(), prior_fraction=0, select="final", max_steps=3))
    invalid = [bounds.p2l(n=ROWS, k=model.certificate_.k, delta=DELTA) for model in models]
    assert not covers([true_risk(model) > bound for model, bound in zip(models, invalid, strict=True)], DELTA)


def test_the_best_of_a_grid_covers_only_with_its_share_of_delta():
    settings, violations = 8, {1: [], 8: []}
    for trial in range(40):
        X, y = GridWorld(noise=0.4).draw(ROWS, trial)
        for grid_size, found in violations.items():
            common = {"delta": DELTA, "prior_fraction": 0.7, "max_steps": 0, "grid_size": grid_size}
            models = [P2LClassifier(Nearest(), random_state=seed, **common).fit(X, y) for seed in range(settings)]
            best = min(models, key=lambda model: model.certificate_.bound)
            found.append(GridWorld(noise=0.4).risk(best.predict(WORLD.points)) > best.certificate_.bound)
    assert covers(violations[settings], DELTA)
    assert not covers(violations[1], DELTA)


def test_a_subset_chosen_by_looking_at_all_rows_covers():
    violations = []
    for seed in range(TRIALS):
        X, y = WORLD.draw(ROWS, seed)
        pairs = np.random.default_rng(seed).permutation(ROWS).reshape(-1, 2)
        best = min(pairs, key=lambda at: np.sum(y[at][np.square(X[:, None] - X[at]).sum(axis=2).argmin(axis=1)] != y))
        model = certify_subset(Nearest(), X, y, best, delta=DELTA)
        violations.append(true_risk(model) > model.certificate_.bound)
    assert covers(violations, DELTA)


def test_per_class_claims_cover_together():
    violations = []
    for model in fits(Nearest(), prior_fraction=0.25, select="final", max_steps=3, per_class=True):
        prediction = model.predict(WORLD.points)
        weights = [np.where(WORLD.clean == label, 1 - WORLD.noise, WORLD.noise) for label in (0, 1)]
        risks = [true_risk(model), *(np.average(prediction != label, weights=weights[label]) for label in (0, 1))]
        violations.append(any(risk > claim.bound for risk, claim in zip(risks, model.certificate_.claims, strict=True)))
    assert covers(violations, DELTA)


def test_copied_rows_are_covered_as_groups_and_not_as_rows():
    by_group, by_row, world = [], [], GridWorld(noise=0.3)
    for seed in range(60):
        X, y = (np.repeat(part, 10, axis=0) for part in world.draw(30, seed))
        for groups, found in ((np.repeat(np.arange(30), 10), by_group), (None, by_row)):
            model = P2LClassifier(Nearest(), delta=DELTA, prior_fraction=0.5, max_steps=1).fit(X, y, groups=groups)
            found.append(world.risk(model.predict(world.points)) > model.certificate_.bound)
    assert covers(by_group, DELTA)
    assert not covers(by_row, DELTA)


def signed_error(y, prediction):
    return prediction - y


@pytest.mark.parametrize(
    ("parameters", "risk"),
    [
        ({"loss": "mae", "target_range": (8, 12)}, lambda miss: np.abs(miss).mean()),
        ({"loss": "rmse", "target_range": (8, 12), "prior_fraction": 0}, lambda miss: np.sqrt(np.square(miss).mean())),
        ({"loss": "mse", "select": "final", "patience": 0}, lambda miss: np.square(miss).mean()),
        ({"loss": "tolerance", "tolerance": 0.7, "select": "final"}, lambda miss: (np.abs(miss) > 0.7).mean()),
        ({"loss": CustomLoss(signed_error, loss_range=(-3, 3))}, np.mean),
        ({"loss": CustomLoss(signed_error, sigma=3.0)}, np.mean),
    ],
)
def test_regression_covers(parameters, risk):
    outcomes = 10 + WORLD.points[:, :1] + np.array([-0.5, 0.5])
    violations = []
    for seed in range(TRIALS):
        generator = np.random.default_rng(seed)
        at = generator.integers(len(outcomes), size=ROWS)
        y = outcomes[at, generator.integers(2, size=ROWS)]
        model = P2LRegressor(Nearest(), delta=DELTA, max_steps=3, random_state=seed, **parameters)
        miss = model.fit(WORLD.points[at], y).predict(WORLD.points)[:, None] - outcomes
        violations.append(risk(miss) > model.certificate_.bound)
    assert covers(violations, DELTA)
