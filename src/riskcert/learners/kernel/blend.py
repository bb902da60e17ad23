"""Weighs a kernel against tree ensembles by cross-validation on the prior rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from riskcert.learners.kernel.category_ranks import ranked
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.ridge import TRIAL_ROWS, Settings
from riskcert.learners.kernel.trees import Member, boosting_after, trainers

_FOLDS = 3
_WEIGHT_STEPS = 64
_ENOUGH_HELD_OUT = 1200
_LEAST_WEIGHT = 0.08  # below this a member costs more time than it is worth
_ECONOMICAL_GAIN = {"forest": 0.01, "kernel": 0.015}  # of the held-out squared error

Scores = dict[str, np.ndarray]  # of each member, on held-out rows


@dataclass(frozen=True, eq=False)
class Blend:
    kernel_weight: float
    members: tuple[Ensemble | Member, ...]
    held_out: np.ndarray  # the blend's cross-validated scores on the first prior rows


def blend(
    matrix: np.ndarray,
    ranks: np.ndarray | None,
    y: np.ndarray,
    targets: np.ndarray,
    kernel_scores: Callable[[np.ndarray, np.ndarray], np.ndarray],
    classes: int | None,
    seed: int,
    search: Settings,
) -> Blend | None:
    """None if the rows are too few for trees. `kernel_scores(train, test)` fits on some rows and scores others."""
    candidates, arithmetic = trainers(len(y), ranked(matrix[:0], ranks).shape[1], classes), search.arithmetic
    if not candidates:
        return None

    def trained(name: str, which: np.ndarray | slice, trial: bool) -> Ensemble | Member:
        own_ranks = ranks if name == "boosting" else None
        member = candidates[name](ranked(matrix[which], own_ranks), y[which], classes, seed, trial)
        return replace(member.copied(), ranks=own_ranks) if arithmetic.portable else member

    rows = np.arange(min(len(y), TRIAL_ROWS))
    folds: list[np.ndarray] = []
    for test in np.array_split(rows, _FOLDS):
        if test[0] < _ENOUGH_HELD_OUT:
            train = np.delete(rows, test)
            tried = {name: trained(name, train, True) for name in candidates}
            trees = [member(matrix[test]) for member in tried.values()]
            folds.append(np.stack([kernel_scores(train, test), *trees], axis=-1))
    scores = np.concatenate(folds)
    names, targets = ["kernel", *candidates], targets[: len(scores)]
    if search.economical:
        kept = earning(dict(zip(names, np.moveaxis(scores, -1, 0), strict=True)), targets, _ECONOMICAL_GAIN)
        shares = weighed(kept, targets)[0]
        weights = np.array([shares.get(name, 0.0) for name in names])
        # Where boosting is left alone, no other member would learn from the rows that it holds out.
        if shares.get("boosting") == 1 and isinstance(trial := tried["boosting"], Ensemble):
            candidates["boosting"] = boosting_after(trial, len(train))
    else:
        weights = (weights_on_grid if arithmetic.portable else _weights)(scores, targets)
    members = tuple(
        replace(trained(name, slice(None), False), weight=float(weight))
        for name, weight in zip(candidates, weights[1:], strict=True)
        if weight
    )
    return Blend(
        float(weights[0]), members, (scores * weights).sum(axis=2) if arithmetic.portable else scores @ weights
    )


def weighed(scores: Scores, targets: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """Each member's weight in the best blend, and that blend's scores."""
    stacked = np.stack(list(scores.values()), axis=-1)
    weights = weights_on_grid(stacked, targets)
    return dict(zip(scores, weights.tolist(), strict=True)), (stacked * weights).sum(axis=2)


def squared_error(scores: Scores, targets: np.ndarray) -> float:
    return float(np.square(weighed(scores, targets)[1] - targets).sum()) if scores else np.inf


def earning(scores: Scores, targets: np.ndarray, least_gains: dict[str, float]) -> Scores:
    """Leaves out each costly member that lowers the blend's squared error by less than its share in `least_gains`."""
    for costly, gain in least_gains.items():
        others = {name: values for name, values in scores.items() if name != costly}
        if squared_error(scores, targets) >= (1 - gain) * squared_error(others, targets):
            scores = others
    return scores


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
