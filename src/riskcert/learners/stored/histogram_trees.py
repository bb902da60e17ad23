"""The trees of scikit-learn's histogram boosting, rebuilt from checked arrays."""

from typing import Any

import numpy as np
from sklearn.ensemble._hist_gradient_boosting import predictor
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE

from riskcert.learners.stored.compiled import check_branches, records, within
from riskcert.learners.stored.pools import require


class TreePredictor(predictor.TreePredictor):
    """Checks the width of its input, which comes from a preprocessor that the file also supplies."""

    def predict(self, X: np.ndarray, known_cat_bitsets: Any, f_idx_map: np.ndarray, n_threads: int) -> Any:
        require(X.shape[1] == len(f_idx_map), "its trees are handed too few columns")
        return super().predict(X, known_cat_bitsets, f_idx_map, n_threads)


def histogram_tree(
    categorical: np.ndarray, fields: dict[str, np.ndarray], binned: np.ndarray, raw: np.ndarray
) -> TreePredictor:
    nodes = records(fields, PREDICTOR_RECORD_DTYPE)
    at = np.flatnonzero(nodes["is_leaf"] == 0)
    splits = nodes[at]
    check_branches(at, splits["left"], splits["right"], splits["feature_idx"], len(nodes), len(categorical))
    by_category = splits[splits["is_categorical"] != 0]
    require(raw.shape == binned.shape and raw.shape[1:] == (8,), "the shape of a tree's sets of categories")
    require(within(by_category["bitset_idx"], 0, len(raw)), "a tree points to categories that it does not have")
    require(categorical[by_category["feature_idx"]].all(), "a tree reads a column of numbers as categories")
    return TreePredictor(nodes, binned, raw)
