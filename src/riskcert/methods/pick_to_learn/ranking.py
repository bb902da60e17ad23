"""Rankings of the inappropriate rows. Each sees one row, its badness and the earlier picks, and no other row.

The highest priority is picked first, and the rows' random tags break ties.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows, take
from riskcert.errors import RiskcertError

RANKINGS = ("worst", "least_wrong", "tag", "diverse", "noisy_worst")
_GUMBEL_SCALE = 0.35
Ranking = str | Callable[[Any, float, Rows], float]


def check_ranking(ranking: Ranking) -> None:
    if not callable(ranking) and ranking not in RANKINGS:
        raise RiskcertError(f"There is no ranking {ranking!r}. Use one of {', '.join(RANKINGS)}, or a function.")


def priorities(
    ranking: Ranking, X: Any, which: np.ndarray, badness: Callable[[], np.ndarray], picked: Rows, tags: np.ndarray
) -> np.ndarray:
    """The priority of rows `which` of `X`. `badness()` gives how wrong the predictor is on each of them."""
    if callable(ranking):
        # One row at a time, so that a user's ranking cannot take a statistic of the unpicked rows.
        pairs = zip(which, badness(), strict=True)
        return np.array([float(ranking(take(X, np.array([row])), float(bad), picked)) for row, bad in pairs])
    if ranking == "worst":
        return badness()
    if ranking == "noisy_worst":  # the very worst rows of a regression are outliers, and lie close together
        uniform = ((tags >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52
        return np.log(np.maximum(badness(), 1e-300)) - _GUMBEL_SCALE * np.log(-np.log(uniform))
    if ranking == "least_wrong":
        return -badness()
    if ranking == "diverse" and len(picked):
        return _distance_to_nearest(take(X, which), picked.X)
    return np.zeros(len(which))


def _distance_to_nearest(X: Any, picks: Any) -> np.ndarray:
    """Squared distance to the nearest pick. Table columns are scaled by the picks' spread; unequal texts count 1."""
    if scipy.sparse.issparse(X):
        squares = [np.asarray(part.multiply(part).sum(axis=1)).ravel() for part in (X, picks)]
        return (squares[0][:, None] + squares[1] - 2 * (X @ picks.T).toarray()).min(axis=1)
    if not Layout.of(X).columns:
        X, picks = X.reshape(len(X), -1), picks.reshape(len(picks), -1)
        if X.dtype.kind in "biuf":
            return cdist(np.nan_to_num(X), np.nan_to_num(picks), "sqeuclidean").min(axis=1)
    distances = np.zeros((len(X), len(picks)))
    for position in range(X.shape[1]):
        # The picks alone say how a column is compared: one odd cell among the rows must not change the others'.
        cells, known = plain_column(X, position), plain_column(picks, position)
        if known.dtype.kind == "f":
            numbers = (
                cells
                if cells.dtype.kind == "f"
                else np.array([c if isinstance(c, int | float) else np.nan for c in cells], float)
            )
            spread = np.nan_to_num(known).std() or 1.0
            distances += np.nan_to_num(np.square((numbers[:, None] - known) / spread), nan=1.0)
        else:
            distances += np.where(cells == cells, cells, None)[:, None] != known  # type: ignore[call-overload]
    return distances.min(axis=1)
