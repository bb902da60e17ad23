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
from riskcert.learners.kernel.tree_import import from_boosting, from_forest
from riskcert.learners.kernel.tree_table import MOST_DEPTH

_FOREST_CELLS = 100_000  # rows times outputs, which is what the leaves' memory grows with
_FOREST_ROWS = 30_000
_FEWEST_FOREST_ROWS = 40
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


def trainers(rows: int, columns: int, classes: int | None) -> list[Trainer]:
    trees = _trees_per_round(classes)
    found: list[Trainer] = [_forest] if rows >= max(_FEWEST_FOREST_ROWS, 4 * (classes or 1)) else []
    return (
        [*found, _boosting]
        if rows >= _BOOSTING_ROWS_PER_TREE * trees and columns * trees <= _BOOSTING_SPLITS
        else found
    )


def _trees_per_round(classes: int | None) -> int:
    return classes if classes and classes > 2 else 1


def _forest(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, trial: bool) -> Member:
    rows, columns = min(len(y), _FOREST_ROWS), matrix.shape[1]
    settings = {
        "n_estimators": 30 if trial else 100,
        "min_samples_leaf": math.ceil(rows * (classes or 1) / _FOREST_CELLS),
        "max_depth": MOST_DEPTH,
        "random_state": seed,
    }
    if classes is None:
        model = ExtraTreesRegressor(max_features=min(columns, max(32, math.isqrt(columns))), **settings)
    else:
        model = ExtraTreesClassifier(**settings)
    return Member(model.fit(matrix[:rows], y[:rows]), classes)


def _boosting(matrix: np.ndarray, y: np.ndarray, classes: int | None, seed: int, trial: bool) -> Member:
    rows = min(len(y), _BOOSTING_WORK // (matrix.shape[1] * _trees_per_round(classes)))
    matrix, y = matrix[:rows], y[:rows]
    kind = HistGradientBoostingRegressor if classes is None else HistGradientBoostingClassifier
    # The penalty keeps the steps of a rare class finite.
    settings = {"l2_regularization": 1.0, "random_state": seed}
    if rows >= _ROWS_TO_STOP_EARLY:
        # Rows come shuffled. scikit-learn's own split is stratified, and refuses a class of one row.
        cut = rows - min(rows // 10, 10_000)
        watched = cut + np.flatnonzero(np.isin(y[cut:], y[:cut]) | (classes is None))
        if len(watched):
            model = kind(max_iter=150 if trial else 300, early_stopping=True, **settings)
            return Member(model.fit(matrix[:cut], y[:cut], X_val=matrix[watched], y_val=y[watched]), classes)
    return Member(kind(max_iter=100, early_stopping=False, **settings).fit(matrix, y), classes)
