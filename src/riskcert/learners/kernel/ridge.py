"""Kernel ridge regression on the prior rows, and the choice of its settings by leave-one-out error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from riskcert.learners.kernel.arithmetic import Arithmetic
from riskcert.learners.kernel.expansion import Expansion, Kernel, Points, snap_weights
from riskcert.learners.kernel.geometry import STYLES, Geometry, Style, column_importances
from riskcert.learners.kernel.nystrom import NormalEquations
from riskcert.learners.kernel.refinement import refined_solution

GAMMAS = (0.1, 0.3, 1.0, 3.0, 10.0)
RIDGES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4)
_TUNING_ROWS = 500
_FEWEST_ROWS_FOR_STYLES = 24
_MOST_EXACT_ROWS = 2500
MOST_ROWS = 60_000
_BLOCK_ROWS = 2048
_FEW_CENTRES, _ROWS_PER_CENTRE = 400, 64
TRIAL_ROWS = 9000  # the first third of them is held out
_GAIN_OF_MORE_CENTRES = 0.05  # of the held-out squared error, when their number is doubled


@dataclass(frozen=True)
class Settings:
    """The settings that the prior rows choose among."""

    kernels: tuple[Kernel, ...]
    ridges: tuple[float, ...]
    most_centres: int
    trees: bool = False
    economical: bool = False  # whether to rank categories, and to leave out centres and members that would add little

    @property
    def arithmetic(self) -> Arithmetic:
        return self.kernels[0].arithmetic


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting, and what each tuning row is predicted to be when it is left out."""

    kernel: Kernel
    ridge: float
    left_out: np.ndarray
    error: float


def tune(points: Points, targets: np.ndarray, kernels: Sequence[Kernel], ridges: Sequence[float] = RIDGES) -> Trial:
    """The best setting for the first rows. One eigendecomposition gives every ridge's leave-one-out residuals."""
    points, targets = points[:_TUNING_ROWS], targets[:_TUNING_ROWS]
    distances, trials = points.squared_distances(points, np.float64), []
    for kernel in kernels:
        values, vectors = scipy.linalg.eigh(kernel.of_distances(distances), driver="evd", check_finite=False)
        rotated, squares = vectors.T @ targets, np.square(vectors)
        for ridge in ridges:
            inverse = 1 / (np.maximum(values, 0) + ridge)
            residuals = vectors @ (rotated * inverse[:, None]) / (squares @ inverse)[:, None]
            trials.append(Trial(kernel, ridge, targets - residuals, float(np.square(residuals).mean())))
    arithmetic = kernels[0].arithmetic
    best = trials[arithmetic.least([trial.error for trial in trials])]
    return replace(best, left_out=arithmetic.settled(best.left_out))


def choose_style(matrix: np.ndarray, targets: np.ndarray, seed: int, arithmetic: Arithmetic) -> Style:
    """Column weights come from other rows than those that judge them, or noise would always seem to help."""
    if len(matrix) < _FEWEST_ROWS_FOR_STYLES:
        return Style()
    judged = min(len(matrix) // 2, _TUNING_ROWS)
    importances = column_importances(matrix[judged:], targets[judged:], seed, arithmetic)

    def error(style: Style) -> float:
        points = Geometry.fit(matrix[: 4 * _TUNING_ROWS], style, arithmetic, importances)(matrix[:judged])
        return tune(points, targets[:judged], [Kernel("matern", 1.0, arithmetic)]).error

    return STYLES[arithmetic.least([error(style) for style in STYLES])]


def few_centres(points: Points, targets: np.ndarray, best: Trial) -> int | None:
    """A small number of centres, if more would hardly lower the held-out error. That is usual on noisy data."""
    end = min(len(points), TRIAL_ROWS)
    train, test = slice(end // 3, end), slice(end // 3)

    def error(centres: int) -> float:
        fitted = _fit_centres(points[train], targets[train], points[train][:centres], best.kernel, best.ridge)
        return float(np.square(fitted(points[test]) - targets[test]).sum())

    left = error(_FEW_CENTRES)
    gained, explained = error(_FEW_CENTRES // 2) - left, float(np.square(targets[test]).sum()) - left
    # A kernel that has explained little so far may need many more centres, so its gain is measured against that too.
    levelled = gained < _GAIN_OF_MORE_CENTRES * min(left, explained)
    return max(_FEW_CENTRES, len(points) // _ROWS_PER_CENTRE) if levelled else None


def fit_ridge(points: Points, targets: np.ndarray, kernel: Kernel, ridge: float, most_centres: int) -> Expansion:
    """Exact on few rows. On many, all rows are fitted by a limited set of centres (Nyström), most of them hard rows."""
    if len(points) <= min(_MOST_EXACT_ROWS, most_centres):
        return _fit_rows(points, targets, kernel, ridge)
    points, targets = points[:MOST_ROWS], targets[:MOST_ROWS]
    count = min(max(len(points) // 10, _MOST_EXACT_ROWS * 3 // 5), most_centres)
    plain = np.arange(max(1, count // 3))
    rough = _fit_centres(points, targets, points[plain], kernel, ridge)
    misses = np.square(rough(points) - targets).sum(axis=1)
    misses[plain] = np.inf
    return _fit_centres(points, targets, points[np.argsort(-misses, kind="stable")[:count]], kernel, ridge)


def _fit_rows(points: Points, targets: np.ndarray, kernel: Kernel, ridge: float) -> Expansion:
    gram = kernel.gram(points, points)
    if not kernel.arithmetic.portable:
        return Expansion(kernel, points, _native_solution(gram, ridge, targets))
    gram[np.diag_indices_from(gram)] += ridge
    return Expansion(kernel, points, snap_weights(refined_solution(gram, targets)))


def _fit_centres(points: Points, targets: np.ndarray, centres: Points, kernel: Kernel, ridge: float) -> Expansion:
    if kernel.arithmetic.portable:
        return NormalEquations.of(points, targets, centres, kernel).solved(ridge)
    normal, right = np.asfortranarray(ridge * kernel.gram(centres, centres)), np.zeros((len(centres), targets.shape[1]))
    for start in range(0, len(points), _BLOCK_ROWS):
        values = kernel.values(points[start : start + _BLOCK_ROWS], centres).astype(np.float64)
        normal = scipy.linalg.blas.dsyrk(1.0, values.T, beta=1.0, c=normal, overwrite_c=True)
        right += values.T @ targets[start : start + _BLOCK_ROWS]
    # Equal centres make the system singular; this much is far above its rounding error.
    return Expansion(kernel, centres, _native_solution(normal, 1e-14 * float(np.trace(normal)) + 1e-4 * ridge, right))


def _native_solution(upper: np.ndarray, ridge: float, right: np.ndarray) -> np.ndarray:
    upper[np.diag_indices_from(upper)] += ridge
    factor = scipy.linalg.cho_factor(upper, overwrite_a=True, check_finite=False)
    return snap_weights(scipy.linalg.cho_solve(factor, right, check_finite=False))
