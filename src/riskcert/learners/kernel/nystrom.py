"""Fits many rows with a few kernel centres (Nyström's method), to the same bits under any BLAS."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riskcert.learners.kernel.expansion import Expansion, Kernel, Points, snap_weights
from riskcert.learners.kernel.refinement import refined_solution
from riskcert.learners.kernel.threads import ordered_map

_EXACT_ROWS = 500  # so many products of two kernel values add up exactly, in any order


@dataclass(frozen=True, eq=False)
class NormalEquations:
    kernel: Kernel
    centres: Points
    products: np.ndarray
    right: np.ndarray
    penalty: np.ndarray

    @classmethod
    def of(cls, points: Points, targets: np.ndarray, centres: Points, kernel: Kernel) -> Self:
        def sums(start: int) -> tuple[np.ndarray, np.ndarray]:
            some = points[start : start + _EXACT_ROWS]
            values = np.empty((len(some), len(centres)))
            for rows, columns, piece in kernel.blocks(some, centres):
                values[rows, columns] = piece
            return values.T @ values, values.T @ snap_weights(targets[start : start + _EXACT_ROWS])

        products, right = np.zeros((len(centres),) * 2), np.zeros((len(centres), targets.shape[1]))
        for more_products, more_right in ordered_map(sums, range(0, len(points), _EXACT_ROWS)):
            products += more_products
            right += more_right
        return cls(kernel, centres, products, right, kernel.gram(centres, centres))

    def solved(self, ridge: float) -> Expansion:
        matrix = self.products + ridge * self.penalty
        # Equal centres make the system singular. This much keeps it within the reach of refinement.
        matrix[np.diag_indices_from(matrix)] += 1e-13 * float(np.trace(matrix)) + 1e-4 * ridge
        return Expansion(self.kernel, self.centres, snap_weights(refined_solution(matrix, self.right)))
