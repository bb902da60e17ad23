from fractions import Fraction

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from riskcert.errors import ArchiveError
from riskcert.learners.kernel.arithmetic import PORTABLE
from riskcert.learners.kernel.expansion import ColumnCache, Expansion, Kernel, Points, snap, snap_weights
from riskcert.learners.kernel.model import Base, KernelModel, Lesson
from riskcert.learners.kernel.ridge import fit_ridge, tune
from riskcert.learners.kernel.stored import ArrayReader

RBF = Kernel("rbf", 1.5)


def points(rows, seed=0, width=7, dtype=np.float64):
    return Points.of(snap((np.random.default_rng(seed).uniform(-1, 1, (rows, width)) / width**0.5).astype(dtype)))


def blank(outputs=1, sharpness=None):
    return KernelModel.without_picks(Base(np.zeros(outputs)), Lesson(RBF, 0.1, 1.0, 3.0), sharpness, 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", ["rbf", "matern"])
def test_a_row_has_the_same_bits_in_any_batch_and_from_the_cache(shape, dtype):
    kernel, rows = Kernel(shape, 2.0), points(700, 1, 300, dtype)
    weights = snap_weights(1e3 * np.random.default_rng(2).normal(size=(90, 3)))
    expansion = Expansion(kernel, points(90, 0, 300, dtype), weights)
    together = expansion(rows)
    np.testing.assert_array_equal(together[:40], np.vstack([expansion(rows[i : i + 1]) for i in range(40)]))
    for capacity in (0, 25, 1000):
        np.testing.assert_array_equal(together, ColumnCache(rows, kernel, capacity).evaluate(expansion))
    terms = zip(kernel.values(rows[:1], expansion.centres)[0].tolist(), weights[:, 0].tolist(), strict=True)
    assert Fraction(together[0, 0]) == sum(Fraction(value) * Fraction(weight) for value, weight in terms)


def test_the_cache_computes_each_column_once_and_notices_other_centres(monkeypatch):
    rows, centres, computed = points(50), points(20, 1), []
    cache, values = ColumnCache(rows, RBF, 100), Kernel.values
    monkeypatch.setattr(Kernel, "values", lambda self, a, b: computed.append(len(a)) or values(self, a, b))
    for count in (1, 2, 9, 9, 4, 20):
        cache.evaluate(Expansion(RBF, centres[:count], np.ones((count, 1))))
    assert sum(computed) == 20
    other = Expansion(RBF, points(20, 2), np.ones((20, 1)))
    np.testing.assert_array_equal(cache.evaluate(other), other(rows))


def test_growing_in_batches_is_kernel_ridge():
    X, new = points(60).coordinates, points(30, 1).coordinates
    y, model = np.sin(4 * X[:, 0]), blank()
    for part in np.split(np.arange(60), [1, 2, 10, 45]):
        model = model.taught(X[part], y[part], 100)
    expected = KernelRidge(alpha=0.1, kernel="rbf", gamma=1.5).fit(X, y).predict(new)
    np.testing.assert_allclose(model.outputs(new).prediction, expected, atol=1e-5)


def test_learning_leaves_the_earlier_model_as_it_was():
    X = points(40).coordinates
    y = (X[:, 0] > 0).astype(int)
    earlier = blank(2, 6.0).taught(X[:20], y[:20], 100)
    before, memo = earlier.fingerprint(X), {}
    earlier.taught(X[20:], y[20:], 100).outputs(X, memo)
    np.testing.assert_array_equal(earlier.fingerprint(X), before)
    np.testing.assert_array_equal(earlier.outputs(X, memo).scores, before[:, 1:])


def test_the_factor_never_outgrows_its_limit():
    X = points(200, width=2).coordinates
    y, model, memo = np.sin(3 * X[:, 0]), blank(), {}
    for part in np.split(np.arange(200), [10, 20, 150]):
        model = model.taught(X[part], y[part], 16)
        assert len(model.system.factor) <= 16
        np.testing.assert_array_equal(model.outputs(X, memo).prediction, model.outputs(X).prediction)
    assert np.abs(model.outputs(X).prediction - y).mean() < 0.05


def test_tuning_gives_true_leave_one_out_predictions():
    rows = points(25)
    y = np.sin(4 * rows.coordinates[:, :1])
    model = KernelRidge(alpha=0.03, kernel="rbf", gamma=1.5)
    expected = cross_val_predict(model, rows.coordinates, y, cv=LeaveOneOut())
    np.testing.assert_allclose(tune(rows, y, [RBF], [0.03]).left_out, expected, atol=2**-16)


def test_few_centres_fit_all_rows_nearly_as_well_even_with_copies():
    rows, new = points(400, width=2)[np.arange(1200) % 400], points(100, 1, width=2)
    fitted = fit_ridge(rows, np.sin(4 * rows.coordinates[:, :1]), RBF, 1e-4, 60)
    assert len(fitted.centres) == 60
    np.testing.assert_allclose(fitted(new), np.sin(4 * new.coordinates[:, :1]), atol=0.02)


@pytest.mark.parametrize("name", ["offset", "sharpness", "kernel.picks", "centres.picks", "weights.picks"])
@pytest.mark.parametrize("damage", [lambda a: a[1:], lambda a: a * np.nan, lambda a: a.astype(int)])
def test_damaged_arrays_are_refused(name, damage):
    X = points(10).coordinates
    model = blank(2, 6.0).taught(X, np.arange(10) % 2, 100)
    arrays = model.arrays()
    np.testing.assert_array_equal(
        KernelModel.of_points(ArrayReader(arrays), 7, 2, PORTABLE).fingerprint(X), model.fingerprint(X)
    )
    with pytest.raises(ArchiveError, match="damaged"):
        KernelModel.of_points(ArrayReader({**arrays, name: damage(arrays[name])}), 7, 2, PORTABLE)
