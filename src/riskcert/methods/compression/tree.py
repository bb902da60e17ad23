"""A decision tree as a compression set and a message: what the message means, and what it costs.

The message lists the nodes in preorder. A leaf is [label]. A split is [row, feature]: that cell of a picked row is its
threshold or category, and the subtree for rows that pass the test comes first.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.methods.compression import messages, stored
from riskcert.methods.compression.cells import Cell, CellTable, Wording
from riskcert.methods.compression.method import Reconstruction
from riskcert.protocol.budget import sum_up
from riskcert.protocol.learner import Outputs, Predictor, Revealing, Setup

Node = int | tuple[int, Cell]  # a label, or a feature and the cell that it is tested against
_LEAF = -1


@dataclass(frozen=True, eq=False)
class Tree(Predictor):
    task: Task
    nodes: list[Node]
    is_stored: bool = True  # format 1 rebuilds it from its rows

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        table = CellTable(X)
        prediction, waiting = np.empty(table.rows, dtype=np.int64), [np.arange(table.rows)]
        for node in self.nodes:
            rows = waiting.pop()
            if isinstance(node, int):
                prediction[rows] = node
            else:
                passes = table.column(node[0]).matches(node[1])[rows]
                waiting += [rows[~passes], rows[passes]]
        return Outputs(prediction)

    def arrays(self) -> dict[str, np.ndarray]:
        nodes = [(_LEAF, node) if isinstance(node, int) else (node[0], 0) for node in self.nodes]
        cells = [node[1] for node in self.nodes if not isinstance(node, int)]
        return {"nodes": stored.of_table(nodes, 2), **stored.of_cells("cells", cells)} if self.is_stored else {}

    def derived_from_rows(self) -> tuple[str, ...]:
        return (Revealing("each split's threshold or category, which is one cell of a row"), "the leaves' labels")

    def rules(self, wording: Wording) -> list[str]:
        lines, labels = [], self.task.labels.tolist()
        waiting: list[list[str]] = [[]]
        for node in self.nodes:
            path = waiting.pop()
            if isinstance(node, int):
                lines.append(f"if {' and '.join(path)} then {labels[node]!r}" if path else f"always {labels[node]!r}")
            else:
                waiting += [[*path, wording.test(*node, holds)] for holds in (False, True)]
        return lines


@dataclass
class TreeRules(Reconstruction):
    """The prior is ζ(s) on the number of splits, and uniform on the shape, on each split and on each leaf's label."""

    max_leaves: int

    def _read(self, setup: Setup, k: int, message: Mapping[str, Any]) -> list[tuple[int, ...]]:
        listed = messages.items(*messages.fields(message, "nodes"))
        if len(listed) >= 2 * self.max_leaves:
            raise messages.refusal("it has more leaves than max_leaves")
        leaf, split = [len(setup.task.labels)], [k, setup.task.layout.width]
        nodes = [messages.choices(node, leaf if len(messages.items(node)) == 1 else split) for node in listed]
        if not _is_one_tree([len(node) == 2 for node in nodes]):
            raise messages.refusal("its nodes do not form one tree")
        return nodes

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Tree:
        table, nodes = CellTable(picked.X), self._read(setup, len(picked), message)
        read: list[Node] = [n[0] if len(n) == 1 else (n[1], table.column(n[1]).cell(n[0])) for n in nodes]
        return Tree(setup.task, read, setup.rules.stored_models)

    def restore(self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Tree:
        task = setup.task
        nodes = stored.table(arrays, "nodes", range(_LEAF, task.layout.width), range(len(task.labels))).tolist()
        if not _is_one_tree([feature != _LEAF for feature, _ in nodes]):
            raise stored.damaged("nodes")
        cells = iter(stored.cells(arrays, "cells", len(nodes) // 2))
        return Tree(task, [label if feature == _LEAF else (feature, next(cells)) for feature, label in nodes])

    def message_nats(self, setup: Setup, k: int, message: Mapping[str, Any]) -> float:
        splits = len(self._read(setup, k, message)) // 2
        return sum_up(messages.nats(tree_count(setup.task, k, splits)), -bounds.log_zeta(splits))


def _is_one_tree(splits: list[bool]) -> bool:
    open_branches = np.cumsum([1, *(1 if split else -1 for split in splits)])
    return bool(not open_branches[-1] and open_branches[:-1].all())


def tree_count(task: Task, k: int, splits: int) -> int:
    """The number of messages with this many splits. The shapes are counted by the Catalan numbers."""
    shapes = math.comb(2 * splits, splits) // (splits + 1)
    return int(shapes * (k * task.layout.width) ** splits * len(task.labels) ** (splits + 1))
