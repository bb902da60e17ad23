"""Chooses the rows that name a model's tests: first for the fewest errors, then so that tests share rows."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from riskcert.methods.compression.cells import Cell, Cells
from riskcert.methods.compression.search.estimate import Estimate


class Sums:
    """Sums a number over the rows that pass a test, for the test that each row of a column names."""

    def __init__(self, column: Cells) -> None:
        self.column, self.order = column, np.argsort(column.numbers)
        ascending = column.numbers[self.order]
        self.last = np.empty(len(ascending), dtype=np.int64)
        self.last[self.order] = np.searchsorted(ascending, ascending, side="right") - 1

    def __call__(self, values: np.ndarray) -> np.ndarray:
        sums, codes = np.cumsum(values[self.order], dtype=np.float64)[self.last], self.column.codes
        if (other := codes >= 0).any():
            sums[other] = np.bincount(codes[other], values[other])[codes[other]]
        return sums


class Columns:
    """The columns that a search's tests read, with what is worth keeping about the last few."""

    def __init__(self, read: Callable[[int], Cells]) -> None:
        self.column = functools.lru_cache(64)(read)
        self.sums = functools.lru_cache(64)(lambda feature: Sums(self.column(feature)))


class Draft(ABC):
    """A model whose shape is settled, and whose tests may still move within their columns."""

    def __init__(self, columns: Columns, tests: list[tuple[int, Cell]], estimate: Estimate) -> None:
        self.columns, self.estimate = columns, estimate
        self.features = [feature for feature, _ in tests]
        self.passes = [columns.column(feature).matches(cell) for feature, cell in tests]
        self.rows = [0] * len(tests)

    @abstractmethod
    def wrong(self) -> np.ndarray:
        """The rows that the model gets wrong, with its tests as in `passes`."""

    @abstractmethod
    def message_nats(self, k: int) -> float: ...

    def picks(self) -> list[int]:
        """In ascending order, which is tag order."""
        return sorted(set(self.rows))

    def evidence(self) -> tuple[int, int, float]:
        wrong, picks = self.wrong(), self.picks()
        return len(picks), int(np.count_nonzero(wrong) - wrong[picks].sum()), self.message_nats(len(picks))

    def bound(self) -> float:
        return self.estimate.bound(*self.evidence())

    def stakes(self, test: int) -> np.ndarray:
        """For each row, how many more errors it brings by passing this test than by failing it."""
        kept, wrong = self.passes[test], []
        for outcome in (True, False):
            self.passes[test] = np.full(len(kept), outcome)
            wrong.append(self.wrong().view(np.int8))
        self.passes[test] = kept
        return wrong[0] - wrong[1]

    def _errors_by_row(self, test: int) -> np.ndarray:
        """The errors, up to a constant, if each row in turn named this test."""
        return self.columns.sums(self.features[test])(self.stakes(test))

    def _name(self, test: int, row: int) -> None:
        column = self.columns.column(self.features[test])
        self.rows[test], self.passes[test] = row, column.matches(column.cell(row))

    def refine(self) -> None:
        for test in [*range(len(self.rows))] * 2:
            self._name(test, int(np.argmin(self._errors_by_row(test))))

    def share_rows(self) -> None:
        """Let one row name several tests, where the errors that this adds cost less than the rows that it saves."""
        if len(self.rows) < 2:
            return
        price = self.estimate.errors_per_nat(*self.evidence()) * math.log(self.estimate.n)
        gains = np.empty((len(self.rows), self.estimate.n), dtype=np.float32)
        for test in range(len(self.rows)):
            errors = self._errors_by_row(test)
            gains[test] = np.maximum(0, 1 - (errors - errors[self.rows[test]]) / price)
        totals = gains.sum(axis=0)
        for _ in range(2 * len(self.rows)):
            row = int(np.argmax(totals))
            if totals[row] < 1.001:
                return
            for test in self._gather(row, np.flatnonzero(gains[:, row]).tolist(), price):
                totals -= gains[test]
                gains[test] = 0
            totals[row] = 0

    def _gather(self, row: int, tests: list[int], price: float) -> list[int]:
        """Move these tests to one row, and return those that stay there. Each move may change what the next costs."""
        before, bound, errors, moved = list(self.rows), self.bound(), np.count_nonzero(self.wrong()), []
        for test in tests:
            self._name(test, row)
            if (now := np.count_nonzero(self.wrong())) < errors + price:
                errors = now
                moved.append(test)
            else:
                self._name(test, before[test])
        if self.bound() <= bound:
            return moved
        for test in moved:
            self._name(test, before[test])
        return []
