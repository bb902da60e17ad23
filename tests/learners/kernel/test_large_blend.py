import numpy as np
import pytest

from riskcert import BlendLearner
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.learners.kernel import prior, ridge, trees
from riskcert.protocol.learner import Setup

X = np.random.default_rng(0).uniform(-1, 1, (2500, 3))
LEARNER = BlendLearner(kernel="rbf", gamma=1.0, max_centres=60)


@pytest.fixture(autouse=True)
def few_rows_count_as_many(monkeypatch):
    monkeypatch.setattr(prior, "_MANY_ROWS", 1000)
    monkeypatch.setattr(ridge, "_TUNING_ROWS", 100)
    monkeypatch.setattr(trees.watched_boosting, "__defaults__", (30,))


def fitted(y, classes):
    """The model of the first 1,500 rows, which is checked to restore, and its predictions for the others."""
    at = np.arange(1500)
    rows = Rows(X[at], y[at], at, at.astype(np.uint64))
    setup = Setup(Task(Layout.of(X), classes), 0, 1000, rows, rows.take(at[:0]))
    predictor = LEARNER.start(setup)
    again = LEARNER.restore(setup, rows.take(at[:0]), {}, predictor.arrays())
    np.testing.assert_array_equal(again.fingerprint(X), predictor.fingerprint(X))
    return predictor.base, predictor.outputs(X[1500:]).prediction


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_the_kernel_finds_a_slanted_boundary(cuts):
    y = np.digitize(X.sum(axis=1), cuts)
    base, prediction = fitted(y, tuple(range(len(cuts) + 1)))
    assert base.calibration.weight > 0.8 and np.mean(prediction != y[1500:]) < 0.02 * len(cuts)


def test_the_kernel_fits_a_smooth_target_alone():
    y = 100 + np.sin(X.sum(axis=1))
    base, prediction = fitted(y, None)
    assert not base.terms and np.abs(prediction - y[1500:]).mean() < 0.01


def test_a_kernel_that_adds_nothing_is_dropped():
    y = (np.floor(X[:, 0] * 4) % 2).astype(int)
    base, prediction = fitted(y, (0, 1))
    assert not base.expansions and np.mean(prediction != y[1500:]) < 0.02


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rare", [[], [0], [700]])
def test_a_class_that_barely_shows(rare):
    y = np.zeros(2500, dtype=int)
    y[rare] = 1
    assert fitted(y, (0, 1))[1].mean() < 0.01
