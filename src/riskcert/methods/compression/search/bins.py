"""Counts, for many tests at once, the rows of each class that pass them. For searches only."""

from collections.abc import Callable

import numpy as np

from riskcert.methods.compression.cells import Cell, Cells

# A cell takes one byte: a bin of numbers, one of the commonest other values, or a last value for all the rest.
_THRESHOLDS, _SLOTS = 192, 256
_EDGE_ROWS = 4096
_CELLS_AT_ONCE = 1 << 17


class Bins:
    """Up to 192 thresholds and 63 categories of each column. A test is numbered feature × 256 + slot."""

    def __init__(self, column: Callable[[int], Cells], width: int, y: np.ndarray, classes: int) -> None:
        self.y, self.classes, self.width = y, classes, width
        self.by_feature = np.empty((width, len(y)), dtype=np.uint8)
        self._cells = [self._fill(self.by_feature[feature], column(feature)) for feature in range(width)]
        self._by_row = np.ascontiguousarray(self.by_feature.T)
        self.exists = np.zeros(width * _SLOTS, dtype=bool)
        self.exists[[feature * _SLOTS + slot for feature, cells in enumerate(self._cells) for slot in cells]] = True

    @staticmethod
    def _fill(slots: np.ndarray, column: Cells) -> dict[int, Cell]:
        numeric = column.codes < 0
        values = column.numbers if numeric.all() else column.numbers[numeric]
        cells: dict[int, Cell] = {}
        if len(values):
            some = np.sort(np.append(values[:: len(values) // _EDGE_ROWS + 1], values.max()))
            edges = np.unique(some)
            if len(edges) > _THRESHOLDS:
                edges = np.unique(some[np.linspace(0, len(some) - 1, _THRESHOLDS).round().astype(int)])
            slots[numeric] = np.searchsorted(edges, values)
            cells |= dict(enumerate(edges.tolist()))
        if len(values) < len(slots):
            counts, others = np.bincount(column.codes[~numeric]), list(column.others)
            common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _SLOTS - _THRESHOLDS - 1)]
            slot_of = np.full(len(counts), _SLOTS - 1)
            slot_of[common] = _THRESHOLDS + np.arange(len(common))
            slots[~numeric] = slot_of[column.codes[~numeric]]
            cells |= {int(slot_of[code]): others[code] for code in common}
        return cells

    def test(self, number: int) -> tuple[int, Cell]:
        feature, slot = divmod(number, _SLOTS)
        return feature, self._cells[feature][slot]

    def like(self, number: int) -> slice:
        """A category by itself, or all thresholds of the same column."""
        slot = number % _SLOTS
        return slice(number - slot, number - slot + _THRESHOLDS) if slot < _THRESHOLDS else slice(number, number + 1)

    def passes(self, number: int, rows: np.ndarray) -> np.ndarray:
        feature, slot = divmod(number, _SLOTS)
        slots = self.by_feature[feature][rows]
        return slots <= slot if slot < _THRESHOLDS else slots == slot

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """For each class and test, how many of these rows pass."""
        counts = np.zeros((self.classes, self.width * _SLOTS), dtype=np.int64)
        offsets, stride = np.arange(self.width) * _SLOTS, max(512, _CELLS_AT_ONCE // self.width)
        for label in range(self.classes):
            own = rows[self.y[rows] == label]
            for start in range(0, len(own), stride):
                tests = self._by_row[own[start : start + stride]] + offsets
                counts[label] += np.bincount(tests.ravel(), minlength=counts.shape[1])
        thresholds = counts.reshape(self.classes, self.width, _SLOTS)[:, :, :_THRESHOLDS]
        np.cumsum(thresholds, axis=2, out=thresholds)
        return counts
