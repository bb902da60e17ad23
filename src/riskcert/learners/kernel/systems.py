"""The linear system behind the picks' weights. It grows by a few rows in time quadratic in its size."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import scipy.linalg

from riskcert.learners.kernel.refinement import refined_solution

_EMPTY = partial(np.empty, (0, 0))


@dataclass(frozen=True, eq=False)
class FactoredSystem:
    """Keeps the Cholesky factor alone, as format 1 did."""

    factor: np.ndarray = field(default_factory=_EMPTY)
    solved: np.ndarray = field(default_factory=_EMPTY)  # the factor's inverse times the right-hand side

    def grown(self, border: np.ndarray, corner: np.ndarray, right: np.ndarray) -> Self:
        known, solved = len(self.factor), right[:0]
        factor, cross = _grown_factor(self.factor, border, corner)
        if known:
            solved, right = self.solved, right - cross @ self.solved
        return type(self)(factor, np.vstack([solved, _divide(factor[known:, known:], right)]))

    @property
    def right(self) -> np.ndarray:
        return self.factor @ self.solved

    @property
    def nbytes(self) -> int:
        return self.factor.nbytes

    def solution(self) -> np.ndarray:
        return _divide(self.factor, self.solved, "T")


@dataclass(frozen=True, eq=False)
class RefinedSystem:
    """Keeps the system itself too, so that the factor's rounding errors can be refined away."""

    factor: np.ndarray = field(default_factory=_EMPTY)
    matrix: np.ndarray = field(default_factory=_EMPTY)
    right: np.ndarray = field(default_factory=_EMPTY)

    def grown(self, border: np.ndarray, corner: np.ndarray, right: np.ndarray) -> Self:
        factor, matrix = _grown_factor(self.factor, border, corner)[0], corner
        if len(self.factor):
            matrix, right = np.block([[self.matrix, border], [border.T, corner]]), np.vstack([self.right, right])
        return type(self)(factor, matrix, right)

    @property
    def nbytes(self) -> int:
        return self.factor.nbytes + self.matrix.nbytes

    def solution(self) -> np.ndarray:
        return refined_solution(self.matrix, self.right, self.factor)


def _grown_factor(old: np.ndarray, border: np.ndarray, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower Cholesky factor of [[old·oldᵀ, border], [borderᵀ, corner]], and its lower left block."""
    known, cross = len(old), border.T
    factor = np.zeros((known + len(corner),) * 2, order="F")
    if known:
        cross = _divide(old, border).T
        factor[:known, :known], factor[known:, :known], corner = old, cross, corner - cross @ cross.T
    factor[known:, known:] = scipy.linalg.cholesky(corner, lower=True, check_finite=False)
    return factor, cross


def _divide(lower: np.ndarray, right: np.ndarray, transposed: str = "N") -> np.ndarray:
    return scipy.linalg.solve_triangular(lower, right, trans=transposed, lower=True, check_finite=False)
