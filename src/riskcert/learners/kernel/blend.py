"""Weighs a kernel against tree ensembles by cross-validation on the prior rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from riskcert.learners.kernel.arithmetic import Arithmetic
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.trees import Member, Trainer, trainers

_FOLDS = 3
_WEIGHT_STEPS = 64
_MOST_ROWS = 9000
_ENOUGH_HELD_OUT = 1200
_LEAST_WEIGHT = 0.08  # below this a member costs more time than it is worth


@dataclass(frozen=True, eq=False)
class Blend:
    kernel_weight: float
    members: tuple[Ensemble | Member, ...]
    held_out: np.ndarray  # the blend's cross-validated scores on the first prior rows


def blend(
    matrix: np.ndarray,
    y: np.ndarray,
    targets: np.ndarray,
    kernel_scores: Callable[[np.ndarray, np.ndarray], np.ndarray],
    classes: int | None,
    seed: int,
    arithmetic: Arithmetic,
) -> Blend | None:
    """None if the rows are too few for trees. `kernel_scores(train, test)` fits on some rows and scores others."""
    candidates = trainers(len(y), matrix.shape[1], classes)
    if not candidates:
        return None

    def trained(trainer: Trainer, which: np.ndarray | slice, trial: bool) -> Ensemble | Member:
        member = trainer(matrix[which], y[which], classes, seed, trial)
        return member.copied() if arithmetic.portable else member

    rows = np.arange(min(len(y), _MOST_ROWS))
    folds: list[np.ndarray] = []
    for test in np.array_split(rows, _FOLDS):
        if test[0] < _ENOUGH_HELD_OUT:
            train = np.delete(rows, test)
            trees = [trained(trainer, train, True)(matrix[test]) for trainer in candidates]
            folds.append(np.stack([kernel_scores(train, test), *trees], axis=-1))
    scores = np.concatenate(folds)
    weights = (weights_on_grid if arithmetic.portable else _weights)(scores, targets[: len(scores)])
    members = tuple(
        replace(trained(trainer, slice(None), False), weight=float(weight))
        for trainer, weight in zip(candidates, weights[1:], strict=True)
        if weight
    )
    return Blend(
        float(weights[0]), members, (scores * weights).sum(axis=2) if arithmetic.portable else scores @ weights
    )


def _weights(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The convex combination with the least squared error."""
    import scipy.optimize  # slow to import, and only format 1 needs it

    misses = (scores - targets[:, :, None]).reshape(-1, scores.shape[2])
    misses /= np.linalg.norm(misses, axis=0).min() or 1.0
    # Least |misses·w|² + (1 - Σw)² over w ≥ 0 is a multiple of the wanted weights.
    weights = scipy.optimize.nnls(np.vstack([misses, np.ones(scores.shape[2])]), np.append(np.zeros(len(misses)), 1))[0]
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def weights_on_grid(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The same, by trying every combination on a grid, since a solver's result depends on its BLAS."""
    misses = [scores[:, :, index] - targets for index in range(scores.shape[2])]
    products = np.array([[(one * other).sum() for other in misses] for one in misses])
    shares = [share for share in range(_WEIGHT_STEPS, -1, -1) if not 0 < share < _LEAST_WEIGHT * _WEIGHT_STEPS]
    lasts = {first: _WEIGHT_STEPS - sum(first) for first in product(shares, repeat=len(misses) - 1)}
    grid = np.array([(*first, last) for first, last in lasts.items() if last in shares]) / _WEIGHT_STEPS
    return grid[(grid[:, :, None] * grid[:, None, :] * products).sum(axis=(1, 2)).argmin()]
