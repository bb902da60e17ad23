import hashlib
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg

from riskcert.learners.kernel import elementary
from riskcert.learners.kernel.arithmetic import PORTABLE
from riskcert.learners.kernel.expansion import Kernel, Points, snap
from riskcert.learners.kernel.nystrom import NormalEquations
from riskcert.learners.kernel.refinement import refined_solution

STEPS = np.arange(-40_000, 40_000) / 1024


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate(dtype):
    x, eps = STEPS.astype(dtype), np.finfo(dtype).eps
    y, positive = np.roll(x, 12_345), np.exp(STEPS).astype(dtype)
    assert (np.abs(elementary.exp(x) / np.exp(STEPS) - 1) <= eps * (3 + np.abs(STEPS))).all()
    for found, wanted in [
        (elementary.log(positive), np.log(positive.astype(float))),
        (elementary.arcsinh(x * 1e3), np.arcsinh((x * 1e3).astype(float))),
        (elementary.arctan2(y, x), np.arctan2(y.astype(float), STEPS)),
        (elementary.power(np.abs(x), 0.3), np.abs(STEPS) ** 0.3 + 1e-9 * (x == 0)),
    ]:
        assert found.dtype == dtype
        np.testing.assert_allclose(found, wanted, rtol=8 * eps, atol=4 * eps)
    assert elementary.exp(np.zeros((1, 1), dtype)).tolist() == [[1]]


def test_elementary_functions_give_these_very_bits_on_every_machine():
    digest = hashlib.sha256()
    for x in (STEPS, STEPS.astype(np.float32)):
        for values in (elementary.exp(x), elementary.arcsinh(x), elementary.arctan2(x, np.roll(x, 12_345))):
            digest.update(values.tobytes())
    assert digest.hexdigest()[:16] == "eebed4329a176b2c"


def test_a_product_does_not_depend_on_the_order_of_its_sums():
    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(5, 999)) * np.logspace(-9, 9, 5)[:, None], generator.normal(size=(999, 3))
    order, product = generator.permutation(999), PORTABLE.product(left, right)
    np.testing.assert_array_equal(product, PORTABLE.product(left[:, order], right[order]))
    np.testing.assert_allclose(product, left @ right, rtol=1e-3)


def test_a_near_tie_goes_to_the_first():
    assert PORTABLE.least([2, 1 + 1e-12, 1, 3]) == PORTABLE.least([2, 1, 1 + 1e-12, 3]) == 1
    assert PORTABLE.least([2, 1.001, 1]) == 2


def test_an_ill_conditioned_system_is_solved_to_the_last_bit():
    matrix, right = scipy.linalg.hilbert(9), np.cos(np.arange(9.0))[:, None]
    rows = np.array([[Fraction(value) for value in row] for row in np.hstack([matrix, right])])
    for at in range(9):
        rows[at] /= rows[at, at]
        rows -= np.outer(rows[:, at] * (np.arange(9) != at), rows[at])
    exact = rows[:, -1:].astype(float)
    assert np.abs(np.linalg.solve(matrix, right) / exact - 1).max() > 1e-9
    np.testing.assert_allclose(refined_solution(matrix, right), exact, rtol=3e-16)
    assert not refined_solution(matrix, 0 * right).any()


def test_normal_equations_are_exact_in_blocks_and_the_same_in_threads(monkeypatch):
    generator, kernel = np.random.default_rng(0), Kernel("matern", 0.01)
    points, targets = Points.of(snap(generator.normal(size=(2200, 3)))), generator.normal(size=(2200, 2))
    whole = (kernel.values(points[:500], points[:20]) * 2**22).astype(np.int64)
    block = NormalEquations.of(points[:500], targets[:500], points[:20], kernel)
    np.testing.assert_array_equal((block.products * 2.0**44).astype(np.int64), whole.T @ whole)
    found = []
    for threads in (1, 3):
        monkeypatch.setattr("riskcert.learners.kernel.threads.usable_threads", lambda threads=threads: threads)
        found.append(NormalEquations.of(points, targets, points[:20], kernel))
    np.testing.assert_array_equal(found[0].products, found[1].products)
    np.testing.assert_array_equal(found[0].right, found[1].right)
