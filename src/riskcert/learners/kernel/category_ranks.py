"""Gives boosted trees one ordered column for each text column, in place of an indicator for each of its categories.

Boosting takes time in proportion to its columns, and most columns of a mixed table are indicators. So the categories
of a column are ranked by their mean target. One split on that rank can also part several categories from the rest.
The forest keeps the indicators. It can then still learn from combinations of categories that say nothing one by one.
"""

import numpy as np
import scipy.linalg

from riskcert.learners.kernel.expansion import snap_weights
from riskcert.learners.table_encoder import TableEncoder

_SHRINKAGE = 20  # a category counts as if it had this many more rows at the overall mean, so rare ones rank near it


def category_ranks(matrix: np.ndarray, targets: np.ndarray, encoder: TableEncoder) -> np.ndarray | None:
    """The matrix that turns the indicators of `encoder` into ranks, or None if that would save no column.

    With more than two classes, a text column is ranked once for each class, unless it has fewer categories than that.
    Rank 0 is that of the overall mean, so an unseen category, whose indicators are all 0, gets it.
    """
    if not (sizes := [len(values) for values in encoder.categories_.values() if values]):
        return None
    targets = targets[:, -1:] if targets.shape[1] == 2 else targets
    indicators = matrix[:, matrix.shape[1] - sum(sizes) :]
    # Snapped targets add up exactly, so the ranks are the same under any BLAS.
    sums = indicators.T @ snap_weights(targets - targets.mean(axis=0))
    effects, blocks = sums / (indicators.sum(axis=0)[:, None] + _SHRINKAGE), []
    for own in np.split(effects, np.cumsum(sizes)[:-1]):
        ranks = np.vstack([own, np.zeros(own.shape[1])]).argsort(axis=0, kind="stable").argsort(axis=0)
        blocks.append(ranks[:-1] - ranks[-1] if len(own) > own.shape[1] else np.eye(len(own)))
    ranks = scipy.linalg.block_diag(*blocks).astype(np.float64)
    return ranks if ranks.shape[1] < len(ranks) else None


def ranked(matrix: np.ndarray, ranks: np.ndarray | None) -> np.ndarray:
    """The matrix with its indicators replaced by ranks. Each sum has one term that is not 0, so it is exact."""
    if ranks is None:
        return matrix
    return np.hstack([matrix[:, : -len(ranks)], matrix[:, -len(ranks) :] @ ranks])


def gains_of_indicators(gains: np.ndarray, ranks: np.ndarray | None) -> np.ndarray:
    """From a gain for each column of `ranked`, one for each encoded column. A rank's indicators share it equally."""
    if ranks is None:
        return gains
    numbers = len(gains) - ranks.shape[1]
    return np.append(gains[:numbers], ((ranks != 0) * (gains[numbers:] / np.count_nonzero(ranks, axis=0))).sum(axis=1))
