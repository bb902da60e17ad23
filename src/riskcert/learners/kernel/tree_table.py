"""Many binary trees in three flat arrays, which need no library to predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from riskcert.learners.kernel.stored import ArrayReader

MOST_DEPTH = 64
_WALK_ROWS, _WALK_CELLS = 2048, 1 << 14  # few trees and many rows at once, so that both stay in the cache


@dataclass(frozen=True, eq=False)
class TreeTable:
    """Nodes are listed level by level: all roots, then the two children of each split, in the order of the splits.

    The shape of the trees thus follows from which nodes are leaves, and no stored pointer can be wrong.
    """

    columns: np.ndarray  # for each node: the column that it tests, or -1 for a leaf
    thresholds: np.ndarray  # for each split: a row goes right if its value, rounded to this type, is greater
    leaves: np.ndarray  # for each leaf: an integer for each output, so that sums are exact in any order

    @property
    def count(self) -> int:
        return len(self.leaves) - len(self.thresholds)

    @cached_property
    def places(self) -> np.ndarray:
        """For each node, its number among the splits; for a leaf, the bitwise inverse of its number among those."""
        splits = self.columns >= 0
        before = np.cumsum(splits, dtype=np.int32)
        return np.where(splits, before - 1, ~(np.arange(len(splits), dtype=np.int32) - before))

    @cached_property
    def split_columns(self) -> np.ndarray:
        return self.columns[self.columns >= 0]

    def levels(self) -> list[slice]:
        """The nodes at each depth, up to the greatest allowed."""
        levels = [slice(0, self.count)]
        while len(levels) <= MOST_DEPTH and (splits := int(np.count_nonzero(self.columns[levels[-1]] >= 0))):
            levels.append(slice(levels[-1].stop, levels[-1].stop + 2 * splits))
        return levels

    def sums(self, matrix: np.ndarray) -> np.ndarray:
        """For each row, the sum of the leaves that it reaches."""
        matrix = np.ascontiguousarray(matrix, dtype=self.thresholds.dtype)
        sums = np.zeros((len(matrix), self.leaves.shape[1]), dtype=np.int64)
        roots = self.places[: self.count]
        for start in range(0, len(matrix), _WALK_ROWS):
            rows = matrix[start : start + _WALK_ROWS]
            trees = _WALK_CELLS // len(rows)
            for first in range(0, self.count, trees):
                reached = self.leaves.take(self._walk(rows, roots[first : first + trees]), axis=0)
                sums[start : start + _WALK_ROWS] += reached.sum(axis=0, dtype=np.int64)
        return sums

    def _walk(self, rows: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches from each root, of shape (roots, rows)."""
        cells, children = rows.reshape(-1), self.places[self.count :]
        at = np.repeat(roots.astype(np.intp), len(rows))
        row_starts = np.tile(np.arange(0, rows.size, rows.shape[1]), len(roots))
        walkers, ends = np.arange(len(at)), np.empty_like(at)
        while True:
            going = np.flatnonzero(at >= 0)
            if len(going) < len(at):
                ends[walkers] = at
                if not len(going):
                    return ~ends.reshape(len(roots), len(rows))
                at, walkers, row_starts = at.take(going), walkers.take(going), row_starts.take(going)
            right = cells.take(row_starts + self.split_columns.take(at)) > self.thresholds.take(at)
            at += at
            at += right
            at = children.take(at).astype(np.intp)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"columns": self.columns, "thresholds": self.thresholds, "leaves": self.leaves}

    @classmethod
    def read(cls, stored: ArrayReader, width: int) -> Self:
        columns = stored.indices("columns", -1, width)
        splits = int(np.count_nonzero(columns >= 0))
        thresholds = stored.read("thresholds", splits, types=(np.float32, np.float64))
        table = cls(columns, thresholds, stored.read("leaves", len(columns) - splits, None, types=(np.int32,)))
        stored.require(table.leaves.size, "leaves")
        # A node that no level reaches would be its own ancestor, or too deep.
        stored.require(table.count > 0 and table.levels()[-1].stop == len(columns), "columns")
        return table
