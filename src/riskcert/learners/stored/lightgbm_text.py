"""Checks a LightGBM model's text, and loads it."""

import json
import re
from typing import Any

import numpy as np

from riskcert.errors import import_extra
from riskcert.learners.stored.compiled import check_branches, within
from riskcert.learners.stored.pools import require
from riskcert.models.booster_text import CATEGORIES, END_OF_TREES

_HEADER = (
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx", "objective"),
    *("average_output", "feature_names", "monotone_constraints", "feature_infos"),
)
_OF_SPLITS = ("split_feature", "threshold", "decision_type", "left_child", "right_child", "split_gain")
_OF_LEAVES = ("leaf_value", "leaf_weight", "leaf_count", "leaf_const", "num_features")
_TREE = (
    *_OF_SPLITS,
    *_OF_LEAVES,
    *("Tree", "num_leaves", "num_cat", "internal_value", "internal_weight", "internal_count", "cat_boundaries"),
    *("cat_threshold", "is_linear", "leaf_features", "leaf_coeff", "shrinkage"),
)
_NUMBERS = re.compile(r"(?: *+-?+(?:inf|nan|[0-9]++(?:\.[0-9]++)?+(?:e[-+][0-9]{1,3}+)?+)(?= |$))*+ *+")


def booster_from(text: str) -> Any:
    """The booster for what `lightgbm_text` gave, once every index in it has been checked."""
    lightgbm = import_extra("lightgbm", "lightgbm")
    body, _, categories = text.partition(END_OF_TREES + CATEGORIES)
    require("\r" not in text and "\0" not in text and "\n" not in categories.strip(), "its booster's text")
    require(isinstance(json.loads(categories), list | None), "its booster's categories")
    first, *blocks = (block for block in re.split(r"\n\n+", body) if block)
    header = _settings(first, _HEADER)
    width, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    require(0 < outputs == int(header["num_class"]) and len(blocks) % outputs == 0, "its booster's number of trees")
    stated = re.findall(r"num_class:(\S*)", header.get("objective", ""))
    require(stated == [str(outputs)] or not (stated or "multiclass" in header.get("objective", "")), "its classes")
    require(0 < width == len(header["feature_names"].split(" ")), "its booster's number of columns")
    for number, block in enumerate(blocks):
        require(block.startswith(f"Tree={number}\n"), "its trees are out of order")
        _check_tree(_settings(block, _TREE), width)
    return lightgbm.Booster(model_str=text)


def _settings(block: str, allowed: tuple[str, ...]) -> dict[str, str]:
    pairs = [line.partition("=")[::2] for line in block.split("\n")]
    settings = dict(pairs)
    require(len(settings) == len(pairs) and settings.keys() <= set(allowed), "its booster has an unknown line")
    return settings


def _check_tree(tree: dict[str, str], width: int) -> None:
    require(all(map(_NUMBERS.fullmatch, tree.values())), "a tree holds something other than numbers")

    def whole(name: str) -> np.ndarray:
        values = np.array(tree[name].split(), np.int64)
        require(within(values, -(2**31), 2**31), "a tree holds a number that is too large")
        return values

    leaves, sets = int(tree["num_leaves"]), int(tree["num_cat"])
    require(leaves > 0 and sets >= 0 and len(tree["leaf_value"].split()) == leaves, "a tree's number of leaves")
    if int(tree.get("is_linear", 0)):
        counts, features = whole("num_features"), whole("leaf_features")
        require(len(counts) == len(tree["leaf_const"].split()) == leaves and within(counts, 0, width + 1), "its leaves")
        require(counts.sum() == len(features) == len(tree["leaf_coeff"].split()), "its leaves")
        require(within(features, 0, width), "a tree reads a column that the model does not have")
    if leaves == 1:
        require(not sets, "a tree's categories")
        return
    require(all(len(tree[name].split()) == leaves - 1 for name in _OF_SPLITS), "the fields of a tree differ in length")
    left, right, kinds = whole("left_child"), whole("right_child"), whole("decision_type")
    require(within(np.concatenate([left, right]), -leaves, leaves - 1), "a tree points to a node that it does not have")
    # A negative child is a leaf. Here leaves are numbered after the splits.
    left, right = (np.where(child < 0, leaves - 2 - child, child) for child in (left, right))
    check_branches(np.arange(leaves - 1), left, right, whole("split_feature"), 2 * leaves - 1, width)
    require(within(kinds, 0, 16), "a tree's kinds of split")
    named = [int(value) for value, kind in zip(tree["threshold"].split(), kinds.tolist(), strict=True) if kind & 1]
    require(within(np.array(named), 0, sets), "a tree points to categories that it does not have")
    if sets:
        edges = whole("cat_boundaries")
        whole_list = len(edges) == sets + 1 and edges[0] == 0 and edges[-1] == len(tree["cat_threshold"].split())
        require(whole_list and (np.diff(edges) >= 0).all(), "a tree points to categories that it does not have")
