"""Scores many rows with many small trees at once, without walking them (after QuickScorer, Lucchese et al. 2015).

A split that sends a row right rules out the leaves to its left, and the row ends in the first leaf that is not ruled
out. So for each column and each interval between its thresholds, one word of bits for each tree says which
leaves are left.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from riskcert.learners.kernel.tree_table import TreeTable

_MOST_LEAVES = 31  # the bits of a positive int32
_MOST_COLUMNS = 256  # beyond this a walk is quicker
_BLOCK_CELLS = 1 << 15


@dataclass(frozen=True, eq=False)
class LeafMasks:
    columns: list[int]
    edges: list[np.ndarray]  # each column's distinct thresholds, in order
    masks: list[np.ndarray]  # for each column, of shape (edges + 1, trees)
    leaves: np.ndarray  # of shape (trees, _MOST_LEAVES), from left to right

    @classmethod
    def of(cls, table: TreeTable, most_words: int) -> Self | None:
        """None if these trees do not suit the method."""
        if table.leaves.shape[1] > 1 or len(table.leaves) > _MOST_LEAVES * table.count:
            return None
        columns = np.unique(table.split_columns).tolist()
        if not 0 < len(columns) <= _MOST_COLUMNS:
            return None
        edges = [np.unique(table.thresholds[table.split_columns == column]) for column in columns]
        tree, first, size = _spans(table)
        if size.max() > _MOST_LEAVES or sum(len(some) + 1 for some in edges) * table.count > most_words:
            return None
        splits = table.columns >= 0
        leaves = np.zeros((table.count, _MOST_LEAVES), dtype=np.int32)
        leaves[tree[~splits], first[~splits]] = table.leaves[:, 0]
        left, masks = slice(table.count, None, 2), []
        kept = (~(((1 << size[left]) - 1) << first[left])).astype(np.int32)
        for column, some in zip(columns, edges, strict=True):
            own, mask = table.split_columns == column, np.full((len(some) + 1, table.count), -1, dtype=np.int32)
            np.bitwise_and.at(mask, (some.searchsorted(table.thresholds[own]) + 1, tree[left][own]), kept[own])
            masks.append(np.bitwise_and.accumulate(mask, axis=0))
        return cls(columns, edges, masks, leaves)

    def sums(self, matrix: np.ndarray) -> np.ndarray:
        """The same numbers as the table's `sums`."""
        values = np.ascontiguousarray(matrix[:, self.columns].T, dtype=self.edges[0].dtype)
        intervals = [edges.searchsorted(column) for edges, column in zip(self.edges, values, strict=True)]
        sums, rows = np.empty((len(matrix), 1), dtype=np.int64), max(1, _BLOCK_CELLS // len(self.leaves))
        starts = np.arange(len(self.leaves), dtype=np.int32) * _MOST_LEAVES - 127
        for start in range(0, len(matrix), rows):
            part = slice(start, start + rows)
            left = self.masks[0].take(intervals[0][part], axis=0)
            for mask, interval in zip(self.masks[1:], intervals[1:], strict=True):
                left &= mask.take(interval[part], axis=0)
            left &= -left
            # One bit remains. As a float32, its exponent field is its position plus 127.
            reached = left.astype(np.float32).view(np.int32) >> 23
            reached += starts
            sums[part, 0] = self.leaves.take(reached).sum(axis=1, dtype=np.int64)
        return sums


def _spans(table: TreeTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node: its tree, the position of its first leaf in that tree, and how many leaves it has."""
    nodes, levels = np.arange(len(table.columns)), table.levels()
    families = [(nodes[level][table.columns[level] >= 0], nodes[below][::2]) for level, below in pairwise(levels)]
    tree, first, size = nodes.copy(), np.zeros_like(nodes), np.ones_like(nodes)
    for parents, left in reversed(families):
        size[parents] = size[left] + size[left + 1]
    for parents, left in families:
        tree[left] = tree[left + 1] = tree[parents]
        first[left], first[left + 1] = first[parents], first[parents] + size[left]
    return tree, first, size
