"""Kernel ridge on many rows and few centres.

In classification it takes Newton steps on the squared hinge loss. A row that is right by a wide margin is then not
pulled back to its target, which leaves the centres free for the boundary, and most such rows need not be fitted at all.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riskcert.learners.kernel.expansion import Expansion, Kernel, Points
from riskcert.learners.kernel.geometry import Geometry
from riskcert.learners.kernel.nystrom import NormalEquations

_TRIAL_CENTRES, _TRIAL_ROWS = 400, 20_000
_ROWS_PER_CENTRE = 30  # that are fitted; twice as many are sifted for the hard ones
_ANCHOR_STRIDE = 8


@dataclass(frozen=True, eq=False)
class Problem:
    matrix: np.ndarray
    targets: np.ndarray
    offset: np.ndarray
    kernel: Kernel
    ridges: tuple[float, ...]  # the first serves the trial
    hinged: bool

    def equations(self, points: Points, targets: np.ndarray, centres: Points) -> NormalEquations:
        return NormalEquations.of(points, targets - self.offset, centres, self.kernel)

    def solved(self, points: Points, targets: np.ndarray, centres: Points) -> Expansion:
        return self.equations(points, targets, centres).solved(self.ridges[0])


@dataclass(frozen=True, eq=False)
class KernelFit:
    problem: Problem
    geometry: Geometry
    expansion: Expansion

    @classmethod
    def trial(cls, problem: Problem, geometry: Geometry, most_centres: int) -> Self:
        """Least squares on some rows, at a small part of the full cost."""
        points, centres = geometry(problem.matrix[:_TRIAL_ROWS]), slice(min(_TRIAL_CENTRES, most_centres))
        return cls(problem, geometry, problem.solved(points, problem.targets[:_TRIAL_ROWS], points[centres]))

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self.problem.offset + self.expansion(self.geometry(matrix))

    def full(self, centres: int) -> list[Self]:
        """A fit for each ridge. Two thirds of the centres are hard rows: near a boundary, or far from their target."""
        problem, rough, fitted = self.problem, self.expansion, _ROWS_PER_CENTRE * centres
        sifted = slice(max(2 * fitted, _TRIAL_ROWS))
        points, targets = self.geometry(problem.matrix[sifted]), problem.targets[sifted]
        for _ in range(2 * problem.hinged):
            rows, asked = _within_margin(problem.offset + rough(points[:_TRIAL_ROWS]), targets[:_TRIAL_ROWS])
            rough = problem.solved(points[rows], asked, rough.centres)
        scores = problem.offset + rough(points)
        if problem.hinged:
            ease, (rows, asked) = np.abs(_margins(scores, targets)), _within_margin(scores, targets)
        else:
            ease, rows, asked = -np.abs(scores - targets)[:, 0], np.arange(len(points)), targets
        ease[: centres // 3] = -np.inf
        chosen = points[np.argsort(ease, kind="stable")[:centres]]
        equations = problem.equations(points[rows[:fitted]], asked[:fitted], chosen)
        return [replace(self, expansion=equations.solved(ridge)) for ridge in problem.ridges]


def _margins(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """By how much each row's class leads its rival."""
    return scores[targets == 1] - np.where(targets == 1, -np.inf, scores).max(axis=1)


def _within_margin(scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit again, and their targets. Some easy rows stay, at their present scores, as anchors."""
    kept = _margins(scores, targets) < 1
    kept[::_ANCHOR_STRIDE] = True
    return np.flatnonzero(kept), np.where(targets == 1, np.maximum(scores, 1), np.minimum(scores, 0))[kept]
