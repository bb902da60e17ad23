"""Quick models of the first few prior rows, scored on the later ones: the points of a learning curve.

They stand in for the real learner, which would cost several fits. A kernel and a small forest between them follow
most data. Distances are exact and the outputs are rounded, so that every BLAS gives the same points.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from riskcert.errors import RiskcertError
from riskcert.learners.table_encoder import TableEncoder
from riskcert.protocol.learner import Outputs

_MOST_COLUMNS = 800
_MOST_TREE_COLUMNS = 200
_LEVELS = 1024  # of each column
_GAMMA, _RIDGE = 3.0, 0.01
_TREES = 10
_GRID = 2.0**12
_LEAST_PROBABILITY = 0.002


def prefix_outputs(X: Any, y: np.ndarray, classes: int | None, sizes: Sequence[int], seed: int) -> list[list[Outputs]]:
    """For each kind of quick model and each size, the outputs on rows `size:` after training on rows `:size`.

    There is no kind if the rows hold nothing that these models can read, such as free text.
    """
    points = _points(X)
    if points is None:
        return []
    low, width = (0.0, 1.0) if classes else (float(y.min()), float(np.ptp(y)) or 1.0)
    targets = (y[:, None] == np.arange(classes)).astype(np.float64) if classes else (y[:, None] - low) / width
    kinds = [_kernel_scores(points, targets, sizes)]
    if points.shape[1] <= _MOST_TREE_COLUMNS:
        forest = [_forest_scores(points, y if classes else targets[:, 0], classes, size, seed) for size in sizes]
        kinds += [forest, [(one + other) / 2 for one, other in zip(kinds[0], forest, strict=True)]]

    def outputs(scores: np.ndarray) -> Outputs:
        scores = np.rint(scores * _GRID + 1 / math.pi) / _GRID  # the shift keeps simple fractions off the edges
        if not classes:
            return Outputs(low + width * scores[:, 0])
        weights = np.square(scores.clip(0, 1)) + _LEAST_PROBABILITY / classes
        return Outputs(scores.argmax(axis=1), weights / weights.sum(axis=1, keepdims=True))

    return [[outputs(scores) for scores in kind] for kind in kinds]


def _points(X: Any) -> np.ndarray | None:
    """The columns that vary, as small whole numbers."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        matrix = X.reshape(len(X), -1)
    else:
        try:
            matrix = TableEncoder(max_sparse_columns=_MOST_COLUMNS).fit_transform(X)
        except (RiskcertError, TypeError, ValueError):
            return None
    matrix = matrix[:, :: max(1, math.ceil(matrix.shape[1] / _MOST_COLUMNS))].astype(np.float64)
    matrix = np.nan_to_num(matrix, copy=False).clip(-1e300, 1e300)
    low, width = matrix.min(axis=0), np.ptp(matrix, axis=0)
    varies = width > 0
    return np.rint((matrix - low)[:, varies] / width[varies] * _LEVELS) if varies.any() else None


def _kernel_scores(points: np.ndarray, targets: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Kernel ridge regression. The Cholesky factor of the longest prefix holds those of the shorter ones."""
    longest, norms = max(sizes), np.square(points).sum(axis=1)
    reach = points @ (-2 * points[:longest].T)  # large, so it is worked on in place
    reach += norms[:, None]
    reach += norms[:longest]
    reach *= _GAMMA / (reach.mean() or 1.0)
    gram = np.negative(np.sqrt(reach, out=reach))
    reach += 1
    np.multiply(reach, np.exp(gram, out=gram), out=gram)
    factor = np.linalg.cholesky(gram[:longest] + _RIDGE * np.eye(longest))
    found = []
    for size in sizes:
        mean = targets[:size].mean(axis=0)
        weights = scipy.linalg.cho_solve((factor[:size, :size], True), targets[:size] - mean, check_finite=False)
        found.append(mean + gram[size:, :size] @ weights)
    return found


def _forest_scores(points: np.ndarray, y: np.ndarray, classes: int | None, size: int, seed: int) -> np.ndarray:
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor  # slow to import

    points, columns = np.ascontiguousarray(points, dtype=np.float32), points.shape[1]
    kind = ExtraTreeClassifier if classes else ExtraTreeRegressor
    tried = min(columns, math.isqrt(columns) * (2 if classes else 4))
    scores, generator = np.zeros((len(y) - size, classes or 1)), np.random.RandomState(seed)
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "The number of unique classes"
        )  # a short prefix may have a class for each row
        for _ in range(_TREES):
            tree = kind(max_features=tried, random_state=generator).fit(points[:size], y[:size], check_input=False)
            if classes:
                scores[:, tree.classes_] += tree.predict_proba(points[size:], check_input=False)
            else:
                scores[:, 0] += tree.predict(points[size:], check_input=False)
    return scores / _TREES
