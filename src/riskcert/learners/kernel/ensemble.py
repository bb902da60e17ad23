"""A fitted forest or boosted model, as a function from encoded rows to a score for each class or to the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from riskcert.learners.kernel.arithmetic import PORTABLE
from riskcert.learners.kernel.calibration import softmax
from riskcert.learners.kernel.category_ranks import ranked
from riskcert.learners.kernel.leaf_masks import LeafMasks
from riskcert.learners.kernel.stored import ArrayReader, prefixed
from riskcert.learners.kernel.tree_table import TreeTable

_MOST_MASK_WORDS = 1 << 25


@dataclass(frozen=True, eq=False)
class Ensemble:
    """weight × link(start + step × the sums of the leaves reached)."""

    tables: tuple[TreeTable, ...]
    outputs: np.ndarray  # the score that each column of each table's leaves adds to
    start: np.ndarray
    step: float
    logistic: bool  # whether the link is a softmax, and not the identity
    weight: float = 1.0
    ranks: np.ndarray | None = None  # of the categories, if the trees split on these in place of indicators

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        scores, matrix = np.tile(self.start, (len(matrix), 1)), ranked(matrix, self.ranks)
        scores[:, self.outputs] += self.step * np.hstack([table.sums(matrix) for table in self._quickest])
        return self.weight * (softmax(scores, 1.0, PORTABLE) if self.logistic else scores)

    @cached_property
    def _quickest(self) -> tuple[LeafMasks | TreeTable, ...]:
        return tuple(LeafMasks.of(table, _MOST_MASK_WORDS // len(self.tables)) or table for table in self.tables)

    def arrays(self) -> dict[str, np.ndarray]:
        link = np.array([self.step, self.logistic, self.weight])
        arrays = {"link": link, "start": self.start + 0.0, "outputs": self.outputs.astype(np.int32)}
        for index, table in enumerate(self.tables):
            arrays |= prefixed(f"{index}.", table.arrays())
        return arrays if self.ranks is None else arrays | {"ranks": self.ranks}

    @classmethod
    def read(cls, stored: ArrayReader, width: int, scores: int) -> Self:
        step, logistic, weight = stored.read("link", 3).tolist()
        if (ranks := stored.read("ranks", None, None) if "ranks" in stored else None) is not None:
            stored.require(0 < ranks.shape[1] < len(ranks) <= width, "ranks")
            width -= len(ranks) - ranks.shape[1]
        tables = tuple(TreeTable.read(part, width) for part in stored.series("", "columns"))
        outputs = stored.indices("outputs", 0, scores)
        stored.require(0 < len(np.unique(outputs)) == len(outputs), "outputs")
        stored.require(len(outputs) == sum(table.leaves.shape[1] for table in tables), "0.leaves")
        return cls(tables, outputs, stored.read("start", scores), step, bool(logistic), weight, ranks)
