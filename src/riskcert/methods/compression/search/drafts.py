"""Compares models by an estimate of their bound, and chooses the rows whose cells define a model's tests."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from riskcert.methods.compression.cells import Cell, Cells
from riskcert.methods.compression.method import SearchSpace


@dataclass(frozen=True)
class Estimate:
    """A quick approximation of the compression bound, which guides searches."""

    n: int
    delta: float

    @classmethod
    def of(cls, space: SearchSpace) -> Self:
        return cls(space.sample.n, space.criteria.steering.budget.delta)

    def bound(self, k: int, errors: float, message_nats: float) -> float:
        """The Chernoff bound, in floats."""
        unpicked = self.n - k
        if errors >= unpicked:
            return 1.0
        sets = math.lgamma(self.n + 1) - math.lgamma(k + 1) - math.lgamma(unpicked + 1)
        rate, budget = errors / unpicked, (sets + size_nats(k) + message_nats - math.log(self.delta)) / unpicked
        constant = (rate * math.log(rate) if rate > 0 else 0.0) + (1 - rate) * math.log1p(-rate) - budget
        low, high = rate, 1.0
        for _ in range(36):
            middle = (low + high) / 2
            above = constant > rate * math.log(middle) + (1 - rate) * math.log1p(-middle)
            low, high = (low, middle) if above else (middle, high)
        return high

    def errors_per_nat(self, k: int, errors: float, message_nats: float) -> float:
        """How many more errors raise the bound as much as one more nat."""
        now = self.bound(k, errors, message_nats)
        by_error = self.bound(k, errors + 1, message_nats) - now
        return (self.bound(k, errors, message_nats + 1) - now) / by_error if by_error > 0 else 1.0


def size_nats(size: int) -> float:
    """-ln ζ(size)."""
    return 2 * math.log(math.pi * (size + 1)) - math.log(6)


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
    """A model whose shape is settled, but whose thresholds and categories may still change within their columns.

    `refine` gives each test the row that makes the fewest errors. `share_rows` then lets tests share rows.
    """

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

    def cost_of_passing(self, test: int) -> np.ndarray:
        """For each row, how many more errors it brings by passing this test than by failing it."""
        kept, wrong = self.passes[test], []
        for outcome in (True, False):
            self.passes[test] = np.full(len(kept), outcome)
            wrong.append(self.wrong().view(np.int8))
        self.passes[test] = kept
        return wrong[0] - wrong[1]

    def _errors_by_row(self, test: int) -> np.ndarray:
        """The errors, up to a constant, if each row in turn named this test."""
        return self.columns.sums(self.features[test])(self.cost_of_passing(test))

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
