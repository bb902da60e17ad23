"""Checks an XGBoost model's JSON, and loads it into any supported version."""

import json
from typing import Any

import numpy as np

from riskcert.errors import import_extra
from riskcert.learners.stored.compiled import check_branches, within
from riskcert.learners.stored.pools import require
from riskcert.models.booster_text import xgboost_trees

_NODE_FIELDS = (
    *("left_children", "right_children", "parents", "split_indices", "split_conditions", "split_type"),
    *("default_left", "base_weights", "loss_changes", "sum_hessian"),
)
_MOST_CATEGORIES = 1 << 24  # what float32 counts exactly
_MOST_OUTPUTS = 1 << 20


def booster_from(text: str) -> Any:
    """The booster for what `xgboost_text` gave, once every index in it has been checked."""
    xgboost, learner = import_extra("xgboost", "xgboost"), json.loads(text)
    settings, booster = learner["learner_model_param"], learner["gradient_booster"]
    width, classes, targets = (int(settings[name]) for name in ("num_feature", "num_class", "num_target"))
    outputs, model = max(classes, targets), xgboost_trees(booster)
    starts = [float(start) for start in settings["base_score"].strip("[]").split(",")]
    require(0 < width < 2**31 and 0 <= classes < _MOST_OUTPUTS and 0 < targets < _MOST_OUTPUTS, "its booster's size")
    require(len(starts) in (1, outputs), "its booster's starting scores")
    stated = learner["objective"].get("softmax_multiclass_param", {"num_class": classes})["num_class"]
    require(int(stated) == classes, "its booster's number of classes")
    require(all(len(learner.get(name, ())) in (0, width) for name in ("feature_names", "feature_types")), "its columns")
    if booster["name"] == "gblinear":
        require(len(model["weights"]) == (width + 1) * outputs, "its booster's number of weights")
    else:
        _check_forest(model, width, outputs)
        require(booster["name"] == "gbtree" or "weight_drop" in booster, "its booster's kind")
        for holder in (booster, model):
            require(len(holder.get("weight_drop", model["trees"])) == len(model["trees"]), "its trees' weights")
    version = [int(part) for part in xgboost.__version__.split(".")[:2]]
    if len(starts) > 1 and version < [3, 1]:
        _move_starts_into_leaves(learner, starts)
    document = json.dumps({"learner": learner, "version": [*version, 0]}, separators=(",", ":"), ensure_ascii=False)
    return xgboost.Booster(model_file=bytearray(document.encode()))


def _check_forest(model: dict[str, Any], width: int, outputs: int) -> None:
    trees, rounds = model["trees"], np.array(model["iteration_indptr"])
    count = len(trees)
    require(int(model["gbtree_model_param"]["num_trees"]) == len(model["tree_info"]) == count, "its number of trees")
    require(int(model["gbtree_model_param"]["num_parallel_tree"]) > 0, "its number of trees")
    require([tree["id"] for tree in trees] == list(range(count)), "its trees are out of order")
    require(within(np.array(model["tree_info"]), 0, outputs), "a tree adds to an output that the model does not have")
    require(_cuts(rounds, count), "its rounds do not match its trees")
    for tree in trees:
        _check_tree(tree, width)
    if "cats" in model:
        _check_category_names(model["cats"], width)


def _cuts(edges: np.ndarray, length: int) -> bool:
    """Whether `edges` cut a list of this length into pieces."""
    return within(edges, 0, length + 1) and bool(edges[0] == 0 and edges[-1] == length and (np.diff(edges) >= 0).all())


def _check_tree(tree: dict[str, Any], width: int) -> None:
    nodes = int(tree["tree_param"]["num_nodes"])
    require(int(tree["tree_param"]["size_leaf_vector"]) in (0, 1), "a tree has leaves with several outputs")
    require(all(len(tree[name]) == nodes for name in _NODE_FIELDS), "the fields of a tree differ in length")
    left, right, parents, features, kinds = (np.array(tree[name]) for name in (*_NODE_FIELDS[:4], "split_type"))
    splits = np.flatnonzero(left != -1)
    check_branches(splits, left[splits], right[splits], features[splits], nodes, width)
    # The predictor adds one to the left child, rather than read the right one.
    require((right == np.where(left == -1, -1, left + 1)).all(), "a tree's children are not side by side")
    require(within(parents[1:], 0, nodes), "a tree points to a node that it does not have")
    require((parents[left[splits]] == splits).all() and (parents[right[splits]] == splits).all(), "a node's parent")
    require(within(kinds, 0, 2) and np.flatnonzero(kinds).tolist() == tree["categories_nodes"], "a tree's categories")
    sizes = np.array(tree["categories_sizes"], np.int64)
    edges = np.concatenate([[0], np.cumsum(sizes)])
    require(len(sizes) == kinds.sum() and within(sizes, 1, _MOST_CATEGORIES), "a tree's categories")
    require(edges[:-1].tolist() == tree["categories_segments"], "a tree points to categories that it does not have")
    require(edges[-1] == len(tree["categories"]), "a tree points to categories that it does not have")
    require(within(np.array(tree["categories"]), 0, _MOST_CATEGORIES), "a tree's categories")


def _check_category_names(names: dict[str, Any], width: int) -> None:
    """Newer versions keep each column's categories, to match those of a data frame by name."""
    sizes, order, fault = [0], names["sorted_idx"], "its booster's names of categories"
    require(len(names["enc"]) == width, fault)
    for column in names["enc"]:
        edges = column.get("offsets")
        require(not edges or _cuts(np.array(edges), len(column["values"])), fault)
        sizes.append(len(column["values"]) if edges is None else max(0, len(edges) - 1))
    starts = np.cumsum(sizes).tolist()
    require(names["feature_segments"] == starts and len(order) == starts[-1], fault)
    for start, size in zip(starts, sizes[1:], strict=False):
        require(sorted(order[start : start + size]) == list(range(size)), fault)


def _move_starts_into_leaves(learner: dict[str, Any], starts: list[float]) -> None:
    """Before 3.1 all outputs share one starting score, so each output's own goes into its first tree."""
    booster = learner["gradient_booster"]
    if booster["name"] != "gbtree" or not learner["objective"]["name"].startswith(("multi:", "reg:squarederror")):
        require(False, "its booster has a starting score for each output, which needs XGBoost 3.1 or later")
    for output, start in enumerate(starts):
        tree = booster["model"]["trees"][booster["model"]["tree_info"].index(output)]
        values, leaves = np.array(tree["split_conditions"], np.float32), np.array(tree["left_children"]) == -1
        tree["split_conditions"] = np.where(leaves, values + np.float32(start), values).tolist()
    learner["learner_model_param"]["base_score"] = "0.0"
