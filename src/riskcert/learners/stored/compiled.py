"""The parts of scikit-learn's models that compiled code trusts: how each is stored, and what is checked on reading.

Such a part is only ever built here, inside the model that checks the width of its input.
"""

import importlib
import inspect
from typing import Any

import numpy as np
import scipy.sparse

from riskcert.learners.fitted import is_instance
from riskcert.learners.stored.pools import require

_TREES = ("sklearn.tree.BaseDecisionTree",)
_BOOSTING = ("sklearn.ensemble.GradientBoostingClassifier", "sklearn.ensemble.GradientBoostingRegressor")
_HISTOGRAMS = ("sklearn.ensemble.HistGradientBoostingClassifier", "sklearn.ensemble.HistGradientBoostingRegressor")
_NEIGHBOURS = "sklearn.neighbors._base.NeighborsBase"
_LOSSES = (
    *("HalfSquaredError", "AbsoluteError", "PinballLoss", "HuberLoss", "HalfPoissonLoss", "HalfGammaLoss"),
    *("HalfTweedieLoss", "HalfTweedieLossIdentity", "HalfBinomialLoss", "HalfMultinomialLoss", "ExponentialLoss"),
)
# Small objects that their constructors rebuild.
_HELPERS = {
    **dict.fromkeys(_LOSSES, "sklearn._loss.loss"),
    "BSpline": "scipy.interpolate",
    "_ImputerTriplet": "sklearn.impute._iterative",
}


def helper_arguments(value: Any) -> list[Any] | None:
    """The name and the constructor's arguments of a loss, a spline or an imputation step; None for anything else."""
    name = type(value).__name__
    if name not in _HELPERS or not is_instance(value, f"{_HELPERS[name]}.{name}"):
        return None
    if name == "BSpline":
        return [name, {"t": value.t, "c": value.c, "k": value.k, "extrapolate": value.extrapolate}]
    if name == "_ImputerTriplet":
        return [name, value._asdict()]
    wanted = [key for key in ("n_classes", "quantile", "power") if key in inspect.signature(type(value)).parameters]
    return [name, {key: getattr(value if hasattr(value, key) else value.closs, key) for key in wanted}]


def helper_from(name: str, arguments: dict[str, Any]) -> Any:
    require(name in _HELPERS, f"it names {name!r:.80}, which is not an allowed class")
    return getattr(importlib.import_module(_HELPERS[name]), name)(**arguments)


def taken_apart(model: Any, state: dict[str, Any]) -> dict[str, Any]:
    """`state`, with plain arrays in place of compiled objects."""
    if is_instance(model, *_TREES) and "tree_" in state:
        tree = state["tree_"].__getstate__()
        return {**state, "tree_": [_fields(tree["nodes"]), tree["values"], state["tree_"].n_classes]}
    if is_instance(model, *_HISTOGRAMS) and "_predictors" in state:
        rounds = [
            [[_fields(tree.nodes), tree.binned_left_cat_bitsets, tree.raw_left_cat_bitsets] for tree in trees]
            for trees in state["_predictors"]
        ]
        return {**state, "_predictors": rounds}
    # A search tree is quicker to build again from the rows than to check.
    return {**state, "_tree": None} if is_instance(model, _NEIGHBOURS) and "_tree" in state else state


def put_together(model: Any) -> None:
    """Check a model that has just been read, and build its compiled objects."""
    state = vars(model)
    if is_instance(model, *_TREES) and "tree_" in state:
        model.tree_ = _tree(_width(model), *model.tree_)
    elif is_instance(model, *_HISTOGRAMS) and "_predictors" in state:
        from riskcert.learners.stored.histogram_trees import histogram_tree

        categorical = model._bin_mapper.is_categorical_
        require(type(model._bin_mapper).__name__ == "_BinMapper" and categorical.shape == (_width(model),), "its bins")
        model._predictors = [[histogram_tree(categorical, *tree) for tree in trees] for trees in model._predictors]
    elif is_instance(model, *_BOOSTING) and "estimators_" in state:
        _check_boosting(model)
    elif is_instance(model, _NEIGHBOURS) and "_fit_method" in state:
        _index_neighbours(model)
    elif is_instance(model, "sklearn.svm._base.BaseLibSVM") and any(name.endswith("_") for name in state):
        _check_libsvm(model)
    elif is_instance(model, "sklearn.cluster._kmeans._BaseKMeans") and "cluster_centers_" in state:
        require(model.cluster_centers_.shape[1:] == (_width(model),) and len(model.cluster_centers_), "its centres")
    elif type(model).__name__ in ("FeatureHasher", "HashingVectorizer"):
        require(0 < model.n_features < 2**31, "it hashes into no columns")


def _width(model: Any) -> int:
    width = model.n_features_in_
    require(isinstance(width, int | np.integer) and 0 < width < 2**31, "its number of columns")
    return int(width)


def _fields(nodes: np.ndarray) -> dict[str, np.ndarray]:
    """Field by field, since the padding between fields is not initialised."""
    return {name: nodes[name] for name in nodes.dtype.names or ()}


def records(fields: dict[str, np.ndarray], dtype: np.dtype) -> np.ndarray:
    """The inverse of `_fields`, for the nodes of this version of scikit-learn."""
    require(fields.keys() == set(dtype.names or ()), "its trees are those of another version of scikit-learn")
    nodes = np.zeros(len(next(iter(fields.values()))), dtype)
    for name, values in fields.items():
        require(values.shape == nodes[name].shape, "the fields of a tree differ in length")
        nodes[name] = values
    return nodes


def _tree(width: int, fields: dict[str, np.ndarray], values: np.ndarray, classes: np.ndarray) -> Any:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes = records(fields, NODE_DTYPE)
    left, right = nodes["left_child"], nodes["right_child"]
    splits = np.flatnonzero(left != -1)
    check_branches(splits, left[splits], right[splits], nodes["feature"][splits], len(nodes), width)
    require((right[left == -1] == -1).all(), "a leaf of a tree has a child")
    require(len(classes) and within(classes, 1, 2**31), "a tree's number of classes")
    require(values.shape == (len(nodes), len(classes), classes.max()), "a tree's values do not match its nodes")
    depth, level = 0, splits[splits == 0]
    while len(level):
        level = np.concatenate([left[level], right[level]])
        depth, level = depth + 1, level[left[level] != -1]
    tree = Tree(width, classes.astype(np.intp), len(classes))
    tree.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    return tree


def _check_boosting(model: Any) -> None:
    """Its compiled code walks the trees itself, and adds to the output of the starting model."""
    width, trees = _width(model), model.estimators_
    require(trees.ndim == 2 and trees.size, "it has no trees")
    require(all(is_instance(tree, *_TREES) and tree.tree_.n_features == width for tree in trees.flat), "its trees")
    plain = model.init_ == "zero" or type(model.init_).__name__ in ("DummyClassifier", "DummyRegressor")
    require(plain, "its boosting starts from another model")
    require(model._raw_predict_init(np.zeros((2, width), np.float32)).shape == (2, trees.shape[1]), "its outputs")


def _index_neighbours(model: Any) -> None:
    from sklearn.neighbors import BallTree, KDTree

    rows = model._fit_X
    require(rows.shape == (model.n_samples_fit_, _width(model)) and rows.shape[0], "the shape of its rows")
    if hasattr(model, "_y"):
        require(len(model._y) == rows.shape[0], "its rows and targets differ in number")
    if hasattr(model, "classes_") and not model.outputs_2d_:
        require(within(model._y, 0, len(model.classes_)), "a neighbour has a class that the model does not have")
    model._tree = None
    if model._fit_method != "brute":
        search = {"kd_tree": KDTree, "ball_tree": BallTree}[model._fit_method]
        model._tree = search(rows, model.leaf_size, metric=model.effective_metric_, **model.effective_metric_params_)


def _check_libsvm(model: Any) -> None:
    classifier = model._impl in ("c_svc", "nu_svc")
    classes = len(model.classes_) if classifier else 2
    vectors, counts, weights = model.support_vectors_, model._n_support, model._dual_coef_
    sparse = scipy.sparse.issparse(vectors)
    size, pairs = vectors.shape[0] if sparse else len(model.support_), classes * (classes - 1) // 2
    fault = "the arrays of its support vector machine do not match"
    require(isinstance(model.kernel, str) and classes >= 2 and model._sparse is sparse, fault)
    require(counts.shape == (classes,) and within(counts, 0, size + 1), fault)
    require(not classifier or counts.sum() == size, fault)
    require(weights.shape == (classes - 1, size) and model._intercept_.shape == (pairs,), fault)
    require(not sparse or (vectors.format == "csr" and weights.nnz == (classes - 1) * size), fault)
    require(model._probA.shape == model._probB.shape and model._probA.shape in ((0,), (pairs,)), fault)
    if model.kernel == "precomputed":
        require(not sparse and within(model.support_, 0, model.shape_fit_[0]), fault)
        require(model.shape_fit_[0] == _width(model), fault)
    else:
        require(vectors.shape == (size, _width(model)), fault)


def within(values: np.ndarray, low: int, high: int) -> bool:
    """Whether all values are whole numbers from `low` up to, but not including, `high`."""
    return not values.size or bool(values.dtype.kind in "iu" and values.min() >= low and values.max() < high)


def check_branches(
    splits: np.ndarray, left: np.ndarray, right: np.ndarray, features: np.ndarray, nodes: int, width: int
) -> None:
    """Check the indices of a tree, which compiled code follows without looking.

    `splits` are the nodes that have children, and `features` the columns that they read. Every child must come after
    its parent, so that a walk down the tree cannot loop.
    """
    children = np.concatenate([left, right])
    require(nodes > 0, "a tree has no nodes")
    require(within(children, 1, nodes), "a tree points to a node that it does not have")
    require((np.minimum(left, right) > splits).all(), "a tree points back to an earlier node")
    require(np.bincount(children.astype(np.intp)).max(initial=0) <= 1, "a node of a tree has two parents")
    require(within(features, 0, width), "a tree reads a column that the model does not have")
