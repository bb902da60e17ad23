"""Shared checks of certifying methods: coverage on a distribution of known risk, and independence of unpicked rows."""

import numpy as np
from scipy.stats import binomtest
from sklearn.base import clone

from riskcert import load, save, verify
from riskcert.io.archive import recipe_estimator
from riskcert.learners.recipes import needs_code
from riskcert.methods.intake import Observations


class GridWorld:
    """Rows are uniform on a finite grid, and labels are flipped at a known rate, so true risks are exact sums."""

    def __init__(self, noise=0.1, side=12):
        axis = np.linspace(-1, 1, side)
        self.points = np.array([(a, b) for a in axis for b in axis])
        self.clean = (self.points[:, 0] + 0.5 * self.points[:, 1] > 0.05).astype(int)
        self.noise = noise

    def draw(self, rows, seed):
        generator = np.random.default_rng(seed)
        at = generator.integers(len(self.points), size=rows)
        return self.points[at], self.clean[at] ^ (generator.random(rows) < self.noise)

    def risk(self, predictions):
        """The error rate of predictions at `points`: labels, or probabilities of predicting class 1."""
        disagreement = np.abs(np.asarray(predictions, dtype=float) - self.clean).mean()
        return self.noise + (1 - 2 * self.noise) * disagreement


def covers(violations, delta):
    """Whether a list of booleans is compatible with a violation rate of at most delta."""
    return binomtest(int(np.sum(violations)), len(violations), delta, alternative="greater").pvalue > 1e-3


def assert_tight_coverage(risks, bounds, delta):
    """Upper limits cover their true risks, in a case so tight that the same check rejects them cut by 15%."""
    risks, bounds = np.asarray(risks, dtype=float), np.asarray(bounds, dtype=float)
    assert covers(risks > bounds, delta), f"{np.mean(risks > bounds):.0%} of the certificates are false"
    assert not covers(risks > 0.85 * bounds, delta), "this case is too loose to catch a bound that is 15% too low"


def sorted_by_target(X, y):
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def sample_of(estimator, X, y, task, groups=None, key=None):
    """The split of a resolved estimator. `key` holds it fixed while the data change."""
    return estimator._procedure(task).split(Observations(X, y, task, groups), key=key)


def rebuilt_predictor(model, X, y):
    """The predictor that the model's recipe, picks and message make of these data."""
    certificate = model.certificate_
    code = {"estimator": model.estimator} if needs_code(certificate.recipe) else {}
    estimator = recipe_estimator(certificate.recipe, code)
    method = estimator.checked_method(certificate.task)
    with method.runtime.session(certificate.environment):
        sample = sample_of(
            estimator, X, certificate.task.encode(y), certificate.task, None, model.fitted_.kept.setup.key
        )
        sample = method.settle(sample.prepared(method.runtime))
        predictor = method.rebuild(sample.setup, sample.rows(model.compression_indices_), certificate.message)
        return predictor, method.runtime


def assert_unpicked_rows_do_not_matter(estimator, X, y):
    """Fit on arrays, scramble every unpicked certified row, and rebuild the same predictor."""
    model = clone(estimator).fit(X, y)
    setup = model.fitted_.kept.setup
    kept = np.concatenate([model.compression_indices_, setup.prior.positions, setup.validation.positions])
    others = np.setdiff1d(np.arange(len(y)), kept)
    assert len(others) > 1
    scrambled_X, scrambled_y = X.copy(), y.copy()
    scrambled_X[others], scrambled_y[others] = X[others[::-1]] * 3 + 1, np.roll(y[others], 1)
    predictor, runtime = rebuilt_predictor(model, scrambled_X, scrambled_y)
    with runtime.session(model.certificate_.environment):
        rows = runtime.prepare(X)
        np.testing.assert_array_equal(predictor.fingerprint(rows), model.predictor_.fingerprint(rows))


def assert_round_trip(model, X, y, folder, **code):
    """Save, load and verify a fitted model, and return the loaded one."""
    path = folder / "model.riskcert"
    save(model, path)
    loaded = load(path, **code)
    assert loaded.certificate_.headline() == model.certificate_.headline()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    verification = verify(path, X, y, **code)
    assert verification.ok, str(verification)
    return loaded


def assert_margin_is_needed(truths, claims):
    """Upper limits cover their true values at the claims' own δ, and would not with a fifth of their margins."""
    measured, bounds = np.array([(claim.measured, claim.bound) for claim in claims]).T
    assert covers(truths > bounds, claims[0].delta), f"{np.mean(truths > bounds):.0%} of the claims are false"
    assert not covers(truths > measured + (bounds - measured) / 5, claims[0].delta), "too loose to catch a low bound"
