"""Copies scikit-learn's fitted trees into an `Ensemble`, which from then on is the model."""

import math
from typing import Any, NamedTuple

import numpy as np

from riskcert.learners.kernel.arithmetic import PORTABLE
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.tree_table import TreeTable

_LEAF_BITS = 24
_TELLING_ROUNDS = 100
_ABSENT = -1000.0  # the log-odds of a class that training did not see


class _Nodes(NamedTuple):
    """One tree, with its root first. A leaf has column -1."""

    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray


def from_forest(model: Any, classes: int | None) -> Ensemble:
    fitted, trees = [estimator.tree_ for estimator in model.estimators_], []
    outputs, start = (model.classes_, np.zeros(classes)) if classes else (np.arange(1), fitted[0].value[0, 0].copy())
    for tree in fitted:
        # A forest compares float32 values, for which a threshold can be rounded down without changing anything.
        thresholds = tree.threshold.astype(np.float32)
        thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, np.float32(-np.inf)), thresholds)
        children, values = np.column_stack([tree.children_left, tree.children_right]), tree.value[:, 0] - start[outputs]
        trees.append(_Nodes(np.where(children[:, 0] < 0, -1, tree.feature), thresholds, children, values))
    step = _step(trees)
    return Ensemble((_table(trees, step),), outputs, start, step / len(trees), logistic=False)


def from_boosting(model: Any, classes: int | None) -> Ensemble:
    """scikit-learn has no public view of these trees. A test compares the copy with the model's own predictions."""
    start, outputs = model._baseline_prediction[0].copy(), np.arange(1)
    if classes is not None:
        # With two classes, the one tree in each round adds to the log-odds of the second.
        outputs = model.classes_[-len(start) :]
        odds, start = start, np.full(classes, _ABSENT)
        start[model.classes_] = 0.0
        start[outputs] = np.rint(odds * 2.0**16) * 2.0**-16  # a logarithm's last bit depends on the processor
    series = [[_boosted(tree.nodes) for tree in trees] for trees in zip(*model._predictors, strict=True)]
    step = max(map(_step, series))
    return Ensemble(tuple(_table(trees, step) for trees in series), outputs, start, step, logistic=classes is not None)


def split_gains(model: Any) -> np.ndarray:
    """For each column, by how much a boosted model's splits on it lowered the loss. Late rounds mostly fit noise."""
    nodes = np.concatenate([tree.nodes for trees in model._predictors[:_TELLING_ROUNDS] for tree in trees])
    splits = nodes[nodes["is_leaf"] == 0]
    return PORTABLE.settled(np.bincount(splits["feature_idx"], splits["gain"], model.n_features_in_) * 1.0)


def _boosted(nodes: np.ndarray) -> _Nodes:
    children = np.column_stack([nodes["left"], nodes["right"]]).astype(np.int64)
    columns = np.where(nodes["is_leaf"], -1, nodes["feature_idx"].astype(np.int64))
    return _Nodes(columns, nodes["num_threshold"], children, nodes["value"][:, None])


def _step(trees: list[_Nodes]) -> float:
    """The unit in which leaves are counted."""
    largest = max(float(np.abs(tree.values[tree.columns < 0]).max()) for tree in trees)
    return math.ldexp(1, max(math.frexp(largest)[1] - _LEAF_BITS, -900))


def _table(trees: list[_Nodes], step: float) -> TreeTable:
    sizes = [len(tree.columns) for tree in trees]
    roots = np.cumsum(sizes) - sizes
    columns, thresholds, children, values = (np.concatenate(parts) for parts in zip(*trees, strict=True))
    children += np.repeat(roots, sizes)[:, None]
    levels = [roots]
    while len(levels[-1]):
        levels.append(children[levels[-1][columns[levels[-1]] >= 0]].ravel())
    order = np.concatenate(levels)
    columns = columns[order].astype(np.int16 if columns.max() < 1 << 15 else np.int32)
    leaves = np.rint(values[order[columns < 0]] / step).astype(np.int32)
    return TreeTable(columns, thresholds[order[columns >= 0]] + 0.0, leaves)
