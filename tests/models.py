"""Small estimators and learners with one property each, for testing the protocol."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from riskcert.learners.constant import Constant
from riskcert.protocol.learner import Learner, Outputs, Predictor


class _Function(Predictor):
    def __init__(self, function):
        self.function = function

    def outputs(self, X, memo=None):
        return self.function(X)


class Nearest(Learner, BaseEstimator):
    """One nearest neighbour, without scikit-learn's overhead, for simulations."""

    exact_memo = True

    def start(self, setup):
        return self.update(setup, None, setup.prior.take(np.arange(0)), 0)

    def update(self, setup, previous, picked, added):
        rows = setup.prior + picked
        if not len(rows):
            return Constant(setup.task, rows.y)
        return _Function(lambda X: Outputs(rows.y[np.square(X[:, None] - rows.X).sum(axis=2).argmin(axis=1)]))


class WarmPerceptron(Learner, BaseEstimator):
    """One update for each new pick, so the order matters. `jitter` makes scores depend a little on their batch."""

    order_dependent = True

    def __init__(self, jitter=0.0):
        self.jitter = jitter

    def start(self, setup):
        return self._with(np.zeros(setup.task.layout.width + 1), setup.prior)

    def update(self, setup, previous, picked, added):
        return self._with(previous.weights, picked.take(np.arange(len(picked) - added, len(picked))))

    def _with(self, weights, rows):
        for x, sign in zip(np.c_[rows.X, np.ones(len(rows))], 2 * rows.y - 1, strict=True):
            weights = 0.9 * weights + sign * x * (sign * x @ weights <= 0)

        def outputs(X):
            margin = X @ weights[:-1] + weights[-1]
            noisy = margin + self.jitter * np.sin(np.arange(len(X)) * 7.0)
            return Outputs((margin > 0).astype(int), np.c_[-noisy, noisy])

        predictor = _Function(outputs)
        predictor.weights = weights
        return predictor


class FirstColumnRule(ClassifierMixin, BaseEstimator):
    """Ignores its training rows."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return (np.asarray(X)[:, 0] > 0).astype(int)


class Unseedable(FirstColumnRule):
    def fit(self, X, y):
        self.shift_ = np.random.default_rng().normal()
        return super().fit(X, y)

    def decision_function(self, X):
        return np.asarray(X)[:, 0] + self.shift_


class BatchMedianRule(FirstColumnRule):
    def predict(self, X):
        return (X[:, 0] > np.median(X[:, 0])).astype(int)


class Exploding(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), np.inf)


def blobs(rows=200, seed=0, noise=0.0, classes=2):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, 3))
    y = np.digitize(X[:, 0] + 0.5 * X[:, 1], np.linspace(-1, 1, classes + 1)[1:-1])
    return X, np.where(generator.random(rows) < noise, (y + 1) % classes, y)


def line(rows=200, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.uniform(-1, 1, size=(rows, 2))
    return X, 100 + 3 * X[:, 0] + generator.normal(scale=0.3, size=rows)


def interrupt_at(step_number):
    def progress(step):
        if step.step == step_number:
            raise KeyboardInterrupt

    return progress
