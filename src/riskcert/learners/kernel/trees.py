"""The tree ensembles that may join a kernel in a blend, each sized so that it ends in reasonable time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.threads import usable_threads
from riskcert.learners.kernel.tree_import import from_boosting, from_forest
from riskcert.learners.kernel.tree_table import MOST_DEPTH

FOREST_TREES, FEWEST_FOREST_TREES = 100, 12
_ROUNDS = 300
_FOREST_CELLS = 100_000  # rows times outputs, which is what the leaves' memory grows with
_FOREST_ROWS = 30_000
_FEWEST_FOREST_ROWS = 40
_ROWS_FOR_THREADS = 2000
_BOOSTING_WORK = 12_000_000  # rows times columns times trees in a round
_BOOSTING_SPLITS = 2000  # columns times trees in a round
_BOOSTING_ROWS_PER_TREE = 300
_ROWS_TO_STOP_EARLY = 3000


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted ensemble as a function from encoded rows to a score for each class, or to the target."""

    model: Any
    classes: int | None
    weight: float = 1.0

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return self.weight * self.model.predict(matrix)[:, None]
        scores = np.zeros((len(matrix), self.classes))
        # Boosting gives two columns even when it saw one class.
        scores[:, self.model.classes_] = self.model.predict_proba(matrix)[:, : len(self.model.classes_)]
        return self.weight * scores

    def copied(self) -> Ensemble:
        """The same trees as plain arrays."""
        forest = isinstance(self.model, ExtraTreesClassifier | ExtraTreesRegressor)
        return (from_forest if forest else from_boosting)(self.model, self.classes)


Trainer = Callable[[np.ndarray, np.ndarray, int | None, int, bool], Member]
"""(matrix, y, classes, seed, trial) to a member. A trial only estimates the member's worth, so it may be smaller."""


def trainers(rows: int, columns: int, classes: int | None) -> dict[str, Trainer]:
    suits = {"forest": forest_suits(rows, classes), "boosting": boosting_suits(rows, columns, classes)}
    return {name: trainer for name, trainer in (("forest", _forest), ("boosting", _boosting)) if suits[name]}


def forest_suits(rows: int, classes: int | None) -> bool:
    return rows >= max(_FEWEST_FOREST_ROWS, 4 * (classes or 1))


def boosting_suits(rows: int, columns: int, classes: int | None) -> bool:
    trees = _trees_per_round(classes)
    return rows >= _BOOSTING_ROWS_PER_TREE * trees and columns * trees <= _BOOSTING_SPLITS


def forest(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, trees: int) -> Member:
    rows, columns = min(len(y), _FOREST_ROWS), matrix.shape[1]
    settings = {
        "n_estimators": trees,
        "min_samples_leaf": math.ceil(rows * (classes or 1) / _FOREST_CELLS),
        "max_depth": MOST_DEPTH,
        "random_state": seed,
        "n_jobs": usable_threads() if rows >= _ROWS_FOR_THREADS else None,
    }
    if classes is None:
        model = ExtraTreesRegressor(max_features=min(columns, max(32, math.isqrt(columns))), **settings)
    else:
        model = ExtraTreesClassifier(**settings)
    # Each tree has its own seed, so threads grow the same forest. They would add up its predictions in any order.
    return Member(model.fit(matrix[:rows], y[:rows]).set_params(n_jobs=None), classes)


def watched_boosting(
    matrix: np.ndarray,
    y: np.ndarray,
    held: np.ndarray,
    held_y: np.ndarray,
    classes: int | None,
    seed: int,
    rounds: int = _ROUNDS,
) -> Member:
    """Boosting that stops when the held-out rows stop improving."""
    rows = _boosting_rows(matrix, classes)
    matrix, y = matrix[:rows], y[:rows]
    # scikit-learn's own split is stratified, and refuses a class of one row.
    watched = np.flatnonzero(np.isin(held_y, y) if classes else np.ones(len(held_y)))
    if not len(watched):
        return _fixed_boosting(np.vstack([matrix, held]), np.append(y, held_y), classes, seed)
    model = _booster(classes, seed, max_iter=rounds, early_stopping=True)
    return Member(model.fit(matrix, y, X_val=held[watched], y_val=held_y[watched]), classes)


def boosting_after(tried: Ensemble, tried_rows: int) -> Trainer:
    """Boosting that holds out no rows to stop on. It runs as long as its trial did, and longer as it has more rows."""

    def trainer(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, trial: bool) -> Member:
        rows = _boosting_rows(matrix, classes)
        rounds = min(round(tried.tables[0].count * math.sqrt(max(1, rows / tried_rows))), _ROUNDS)
        return _fixed_boosting(matrix[:rows], y[:rows], classes, seed, rounds)

    return trainer


def _forest(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, trial: bool) -> Member:
    return forest(matrix, y, classes, seed, 30 if trial else FOREST_TREES)


def _boosting(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, trial: bool) -> Member:
    rows = _boosting_rows(matrix, classes)
    matrix, y = matrix[:rows], y[:rows]
    if rows < _ROWS_TO_STOP_EARLY:
        return _fixed_boosting(matrix, y, classes, seed)
    cut = rows - min(rows // 10, 10_000)  # rows come shuffled
    return watched_boosting(matrix[:cut], y[:cut], matrix[cut:], y[cut:], classes, seed, 150 if trial else _ROUNDS)


def _fixed_boosting(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, rounds: int = 100) -> Member:
    return Member(_booster(classes, seed, max_iter=rounds, early_stopping=False).fit(matrix, y), classes)


def _booster(classes: int | None, seed: int, **settings: Any) -> Any:
    kind = HistGradientBoostingRegressor if classes is None else HistGradientBoostingClassifier
    return kind(l2_regularization=1.0, random_state=seed, **settings)  # the penalty keeps a rare class's steps finite


def _boosting_rows(matrix: np.ndarray, classes: int | None) -> int:
    return min(len(matrix), _BOOSTING_WORK // (matrix.shape[1] * _trees_per_round(classes)))


def _trees_per_round(classes: int | None) -> int:
    return classes if classes and classes > 2 else 1
