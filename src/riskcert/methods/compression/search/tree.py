"""Grows a tree by information gain, and prunes it to the subtree with the least bound."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import xlogy

from riskcert.data.task import Task
from riskcert.methods.compression.cells import Cell, CellTable
from riskcert.methods.compression.method import SearchSpace
from riskcert.methods.compression.search.bins import Bins
from riskcert.methods.compression.search.drafts import Columns, Draft, Estimate, size_nats
from riskcert.methods.compression.tree import Node, TreeRules, tree_count

# Sizes are first compared as if this share of the splits needed a row of their own; each gives one finalist.
_ROWS_PER_SPLIT = (1.0, 0.6, 0.3)


@dataclass(eq=False)
class _Branch:
    rows: np.ndarray
    totals: np.ndarray
    test: tuple[int, Cell] | None = None
    children: list["_Branch"] = field(default_factory=list)
    # For each number of splits kept below here: the least errors, and how many of the splits the first child has.
    errors: list[int] = field(default_factory=list)
    shares: list[int] = field(default_factory=list)

    def plan(self) -> None:
        self.errors, self.shares = [len(self.rows) - int(self.totals.max())], [0]
        if self.children:
            both = np.add.outer(self.children[0].errors, self.children[1].errors)[:, ::-1]
            for offset in range(both.shape[1] - 1, -both.shape[0], -1):
                options = both.diagonal(offset)
                self.errors.append(int(options.min()))
                self.shares.append(int(options.argmin()) + max(0, -offset))

    def pruned(self, splits: int) -> Iterator[Node]:
        """The best subtree with this many splits, in preorder."""
        waiting = [(self, splits)]
        while waiting:
            branch, splits = waiting.pop()
            if not splits or branch.test is None:
                yield int(branch.totals.argmax())
            else:
                yield branch.test
                first = branch.shares[splits]
                waiting += [(branch.children[1], splits - 1 - first), (branch.children[0], first)]


class _TreeDraft(Draft):
    def __init__(self, nodes: list[Node], columns: Columns, y: np.ndarray, task: Task, estimate: Estimate) -> None:
        super().__init__(columns, [node for node in nodes if not isinstance(node, int)], estimate)
        self.nodes, self.task = nodes, task
        self.wrong_as = {node: y != node for node in nodes if isinstance(node, int)}

    def wrong(self) -> np.ndarray:
        below: list[np.ndarray] = []
        tests = reversed(self.passes)
        for node in reversed(self.nodes):
            if isinstance(node, int):
                below.append(self.wrong_as[node])
            else:
                passes = next(tests)
                below.append((passes & below.pop()) | (~passes & below.pop()))
        return below[0]

    def message_nats(self, k: int) -> float:
        return _message_nats(self.task, k, len(self.rows))

    def message(self) -> dict[str, Any]:
        picks, rows = self.picks(), iter(self.rows)
        return {"nodes": [[n] if isinstance(n, int) else [picks.index(next(rows)), n[0]] for n in self.nodes]}


def _message_nats(task: Task, k: int, splits: int) -> float:
    return math.log(tree_count(task, k, splits)) + size_nats(splits)


def _entropy(counts: np.ndarray) -> np.ndarray:
    """The nats that the labels of these rows take; classes run along the first axis."""
    total = counts.sum(axis=0)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=0)


def _grow(bins: Bins, max_leaves: int) -> _Branch:
    """Split the leaf with the greatest gain, until there are `max_leaves`."""
    grown: list[_Branch] = []
    waiting: list[tuple[float, int, int, _Branch]] = []
    tests, order = np.flatnonzero(bins.exists), itertools.count()

    def leaf(rows: np.ndarray) -> _Branch:
        grown.append(branch := _Branch(rows, np.bincount(bins.y[rows], minlength=bins.classes)))
        if branch.totals.max() < len(rows):
            passing = bins.counts(rows)[:, tests]
            gains = _entropy(branch.totals) - _entropy(passing) - _entropy(branch.totals[:, None] - passing)
            if gains.max() > 1e-6:
                heapq.heappush(waiting, (-gains.max(), next(order), int(tests[gains.argmax()]), branch))
        return branch

    leaf(np.arange(len(bins.y)))
    while waiting and len(grown) < 2 * max_leaves - 1:
        _, _, test, branch = heapq.heappop(waiting)
        passes = bins.passes(test, branch.rows)
        branch.test, branch.children = bins.test(test), [leaf(branch.rows[passes]), leaf(branch.rows[~passes])]
    for branch in reversed(grown):
        branch.plan()
    return grown[0]


def search_tree(reconstruction: TreeRules, space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
    sample, task, estimate = space.sample, space.sample.task, Estimate.of(space)
    units = sample.certified_units()
    rows = sample.rows(units[np.argsort(sample.tags(units))])
    table = CellTable(rows.X)
    table.read_all()
    root, columns = (
        _grow(Bins(table.column, table.width, rows.y, len(task.labels)), reconstruction.max_leaves),
        Columns(table.column),
    )

    def best_size(rows_per_split: float) -> int:
        picks = [math.ceil(splits * rows_per_split) for splits in range(len(root.errors))]
        return int(
            np.argmin([estimate.bound(k, root.errors[s], _message_nats(task, k, s)) for s, k in enumerate(picks)])
        )

    sizes = sorted(set(map(best_size, _ROWS_PER_SPLIT)))
    drafts = [_TreeDraft(list(root.pruned(splits)), columns, rows.y, task, estimate) for splits in sizes]
    for draft in drafts:
        draft.refine()
        draft.share_rows()
    best = min(drafts, key=_TreeDraft.bound)
    return rows.positions[best.picks()], best.message()
