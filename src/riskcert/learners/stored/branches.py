"""Checks the indices of a tree, which compiled code follows without looking."""

import numpy as np

from riskcert.learners.stored.pools import require


def within(values: np.ndarray, low: int, high: int) -> bool:
    """Whether all values are whole numbers from `low` up to, but not including, `high`."""
    return not values.size or bool(values.dtype.kind in "iu" and values.min() >= low and values.max() < high)


def check_branches(
    splits: np.ndarray, left: np.ndarray, right: np.ndarray, features: np.ndarray, nodes: int, width: int
) -> None:
    """The nodes `splits` have these children and read these features. A child follows its parent, so no walk loops."""
    children = np.concatenate([left, right])
    require(nodes > 0, "a tree has no nodes")
    require(within(children, 1, nodes), "a tree points to a node that it does not have")
    require((np.minimum(left, right) > splits).all(), "a tree points back to an earlier node")
    require(np.bincount(children.astype(np.intp)).max(initial=0) <= 1, "a node of a tree has two parents")
    require(within(features, 0, width), "a tree reads a column that the model does not have")
