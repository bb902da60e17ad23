"""At a large δ, certificates must fail no more often than δ, on distributions whose true risk is known exactly.

Rows come sorted by the target, and each kind of evidence has a case so tight that a bound cut by 15% fails it.
"""

import numpy as np
import pytest
from models import Nearest, WarmPerceptron
from scipy.stats import binom
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from soundness import GridWorld, assert_tight_coverage, covers, sorted_by_target

from riskcert import CustomLoss, P2LClassifier, P2LRegressor, RiskcertError, bounds, certify_subset
from riskcert.protocol.learner import Learner, Outputs, Predictor

DELTA, TRIALS, ROWS = 0.3, 40, 80
WORLD = GridWorld(noise=0.1)
RISK = 0.4


class _Recall(Predictor):
    def __init__(self, rows):
        self.rows = rows

    def outputs(self, X, memo=None):
        order = np.argsort(self.rows.X[:, 0])
        known, targets = np.append(self.rows.X[order, 0], np.inf), np.append(self.rows.y[order], 0)
        at = np.searchsorted(known, X[:, 0])
        return Outputs(np.where(known[at] == X[:, 0], targets[at], 0))


class Memoriser(Learner, BaseEstimator):
    """Right on the rows that it has seen, and 0 elsewhere. Picks teach it nothing, and hide its worst losses."""

    exact_memo = deterministic = True

    def start(self, setup):
        return _Recall(setup.prior)

    def update(self, setup, previous, picked, added):
        return _Recall(setup.prior + picked)


def coin_flips(rows, seed):
    generator = np.random.default_rng(seed)
    return sorted_by_target(generator.random((rows, 1)), (generator.random(rows) < RISK).astype(int))


def drawn(world, rows, seed):
    return sorted_by_target(*world.draw(rows, seed))


def test_a_holdout_covers_by_enumeration():
    rows, X = 40, np.random.default_rng(0).random((40, 1))
    model = P2LClassifier(Memoriser(), delta=DELTA, prior_fraction=0, max_steps=0)
    # Both classes must occur. The two outcomes left out count as failures.
    found = [model.fit(X, np.arange(rows) >= rows - errors).certificate_ for errors in range(1, rows)]
    assert {certificate.method for certificate in found} == {"holdout"}
    limits = np.array([0, *(certificate.bound for certificate in found), 0])
    risks = np.linspace(0.1, 0.9, 161)[:, None]
    chances = binom.pmf(np.arange(rows + 1), rows, risks)
    assert 0.95 * DELTA < (chances * (risks > limits)).sum(axis=1).max() <= DELTA + 0.9**rows
    assert (chances * (risks > 0.85 * limits)).sum(axis=1).max() > 2 * DELTA


ALL_PICKED = {"prior_fraction": 0, "select": "final", "batch_size": 400}
ANY_STEP = {"steps": 1, "compression": 1e-6}


@pytest.mark.parametrize(
    ("parameters", "method"),
    [
        (ALL_PICKED, "p2l"),
        (ALL_PICKED | {"max_steps": 1}, "p2l"),
        (ALL_PICKED | {"blocks": 3, "max_picks": 500}, "p2l"),
        (ALL_PICKED | {"max_steps": 2, "shares": ANY_STEP}, "p2l"),
        (ALL_PICKED | {"select": "tightest", "shares": ANY_STEP}, "p2l"),
        (ALL_PICKED | {"bound": "stable"}, "stable"),
        (ALL_PICKED | {"prior_fraction": 0.02, "bound": "stable"}, "stable"),
        (ALL_PICKED | {"batch_size": 1, "max_steps": 1, "bound": "binomial_tail"}, "binomial_tail"),
    ],
)
def test_picks_that_hide_errors_are_paid_for(parameters, method):
    model = P2LClassifier(Memoriser(), delta=DELTA, **parameters)
    found = [model.fit(*coin_flips(3000, seed)).certificate_ for seed in range(20)]
    assert {certificate.method for certificate in found} == {method}
    assert all(("stakes" in one.claims[0].arguments) == (parameters["prior_fraction"] > 0) for one in found)
    assert_tight_coverage(RISK, [certificate.bound for certificate in found], DELTA)


def test_the_same_check_fails_a_bound_that_leaves_out_the_errors_or_the_picks():
    model = P2LClassifier(Memoriser(), delta=DELTA, **ALL_PICKED, max_steps=1)
    last = [model.fit(*coin_flips(3000, seed)).history_[-1] for seed in range(10)]
    for counted in ([step.k for step in last], [step.errors for step in last]):
        assert not covers([bounds.p2l(n=3000, k=k, delta=DELTA) < RISK for k in counted], DELTA)


def signed_error(y, prediction):
    return y - prediction


@pytest.mark.parametrize(
    ("parameters", "risk", "method"),
    [
        ({"loss": "mae"}, 0.46, "stable"),
        ({"loss": "mae", "prior_fraction": 0.02}, 0.46, "stable"),
        ({"loss": "mae", "prior_fraction": 0.02, "max_steps": 0}, 0.46, "gaffke"),
        ({"loss": "mse", "select": "tightest"}, 0.406, "gaffke"),
        ({"loss": "rmse", "ranking": "noisy_worst"}, 0.406**0.5, "stable"),
        ({"loss": "tolerance", "tolerance": 0.5}, RISK, "p2l"),
        ({"loss": CustomLoss(signed_error, loss_range=(-0.2, 1))}, 0.46, "stable"),
        ({"loss": CustomLoss(signed_error, sigma=0.45), "batch_size": 1, "max_steps": 1}, 0.46, "sub_gaussian"),
    ],
)
def test_real_valued_losses_cover(parameters, risk, method):
    model = P2LRegressor(Memoriser(), delta=DELTA, target_range=(0, 1), **ALL_PICKED | {"max_steps": 2} | parameters)
    samples = (coin_flips(3000, seed) for seed in range(20))
    found = [model.fit(X, 0.1 + 0.9 * y).certificate_ for X, y in samples]
    assert {certificate.method for certificate in found} == {method}
    assert_tight_coverage(risk, [certificate.bound for certificate in found], DELTA)


@pytest.mark.parametrize("parameters", [ALL_PICKED | {"max_steps": 1}, {"prior_fraction": 0.02, "max_steps": 0}])
def test_the_mean_of_groups_is_covered_and_not_that_of_rows(parameters):
    model, found = P2LClassifier(Memoriser(), delta=DELTA, **parameters), []
    for seed in range(15):
        # A group of errors is the smaller, so the rows' own mean is only a quarter.
        _, kinds = coin_flips(2000, seed)
        groups = np.repeat(np.arange(2000), 2 - kinds)
        X = np.random.default_rng(seed).random((len(groups), 1))
        found.append(model.fit(X, kinds[groups], groups=groups).certificate_)
    assert {certificate.method for certificate in found} == {"stable" if found[0].k else "gaffke"}
    assert_tight_coverage(RISK, [certificate.bound for certificate in found], DELTA)


def test_copied_rows_are_covered_as_groups_and_not_as_rows():
    by_group, by_row, world = [], [], GridWorld(noise=0.3)
    model = P2LClassifier(Nearest(), delta=DELTA, prior_fraction=0.5, max_steps=0)
    for seed in range(25):
        X, y = (np.repeat(part, 10, axis=0) for part in drawn(world, 30, seed))
        for groups, found in ((np.repeat(np.arange(30), 10), by_group), (None, by_row)):
            bound = model.fit(X, y, groups=groups).certificate_.bound
            found.append(world.risk(model.predict(world.points)) > bound)
    assert covers(by_group, DELTA)
    assert not covers(by_row, DELTA)


def test_the_fallback_after_a_failed_replay_covers():
    world, risks, found = GridWorld(noise=0.4), [], []
    model = P2LClassifier(WarmPerceptron(jitter=5), delta=DELTA, prior_fraction=0, select="final", max_steps=4)
    for seed in range(15):
        found.append(model.fit(*drawn(world, 16_000, seed)).certificate_)
        risks.append(world.risk(model.predict(world.points)))
    assert sum(certificate.method == "binomial_tail" for certificate in found) >= 10
    assert_tight_coverage(risks, [certificate.bound for certificate in found], DELTA)


def test_a_split_that_follows_the_prior_rows_covers():
    world, risks, found = GridWorld(noise=0.2), [], []
    world.clean = (np.sin(6 * world.points).prod(axis=1) > 0).astype(int)
    model = P2LClassifier(Nearest(), delta=DELTA)
    for seed in range(TRIALS):
        found.append(model.fit(*drawn(world, 900, seed)).certificate_)
        risks.append(world.risk(model.predict(world.points)))
    assert len({certificate.n for certificate in found}) > 1
    assert_tight_coverage(risks, [certificate.bound for certificate in found], DELTA)


@pytest.mark.parametrize("seeded", [False, True])
def test_a_file_sorted_by_a_rare_class_is_covered(seeded):
    limits = []
    for trial in range(16):
        generator = np.random.default_rng(trial)
        X, y = sorted_by_target(generator.normal(size=(7450, 2)), generator.random(7450) < 0.02)
        model = P2LClassifier(LogisticRegression(), **({"random_state": 7} if seeded else {})).fit(X, y)
        assert not model.predict(X).any()
        limits.append(model.certificate_.bound)
    assert covers(np.array(limits) < 0.02, 0.01)


def test_the_best_of_a_grid_covers_only_with_its_share_of_delta():
    settings, violations, world = 8, {1: [], 8: []}, GridWorld(noise=0.4)
    for trial in range(20):
        X, y = drawn(world, ROWS, trial)
        for grid_size, found in violations.items():
            common = {"delta": DELTA, "prior_fraction": 0.7, "max_steps": 0, "grid_size": grid_size}
            models = [P2LClassifier(Nearest(), random_state=seed, **common).fit(X, y) for seed in range(settings)]
            best = min(models, key=lambda model: model.certificate_.bound)
            found.append(world.risk(best.predict(world.points)) > best.certificate_.bound)
    assert covers(violations[settings], DELTA)
    assert not covers(violations[1], DELTA)


def test_a_subset_chosen_by_looking_at_all_rows_covers():
    world, risks, limits = GridWorld(noise=0.4), [], []
    for seed in range(15):
        X, y = drawn(world, 8000, seed)
        pairs = np.random.default_rng(seed).integers(4000, size=(20, 2)) + np.array([0, 4000])
        best = min(pairs, key=lambda at: np.sum(y[at][np.square(X[:, None] - X[at]).sum(axis=2).argmin(axis=1)] != y))
        model = certify_subset(Nearest(), X, y, best, delta=DELTA)
        risks.append(world.risk(model.predict(world.points)))
        limits.append(model.certificate_.bound)
    assert_tight_coverage(risks, limits, DELTA)


def test_a_searched_subset_is_refused_the_stable_bound():
    with pytest.raises(RiskcertError, match="stable"):
        certify_subset(Nearest(), *drawn(WORLD, ROWS, 0), [0, ROWS - 1], bound="stable")


def test_per_class_claims_cover_together():
    world, worst = GridWorld(noise=0.3), []
    model = P2LClassifier(Nearest(), delta=DELTA, prior_fraction=0.003, select="final", max_steps=3, per_class=True)
    for seed in range(20):
        prediction = model.fit(*drawn(world, 4000, seed)).predict(world.points)
        weights = [np.where(world.clean == label, 1 - world.noise, world.noise) for label in (0, 1)]
        by_class = [np.average(prediction != label, weights=weights[label]) for label in (0, 1)]
        pairs = zip([world.risk(prediction), *by_class], model.certificate_.claims, strict=True)
        worst.append(max(risk / claim.bound for risk, claim in pairs))
    assert_tight_coverage(worst, 1.0, DELTA)
