"""The perceptron as a compression scheme: run on the rows that caused an update, it makes the same updates."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.methods.compression import messages
from riskcert.methods.compression.cells import Cell, CellTable, distance_scales
from riskcert.methods.compression.method import Reconstruction, SearchSpace
from riskcert.methods.compression.search.estimate import Estimate, size_nats
from riskcert.protocol.budget import sum_up
from riskcert.protocol.learner import Outputs, Predictor, Setup

_LEVELS = 128  # the message's squared length is 2 ** (level - 64)
_LEVELS_TRIED = {"linear": (-6, -2), "rbf": (-4, -2, 0)}  # from that of a typical squared distance
_KEPT_KERNEL_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class Similarity:
    """exp(-d² / length²), or with an `origin`, the inner product about that row plus length² for the intercept."""

    scales: np.ndarray
    squared_length: float
    origin: tuple[Cell, ...] | None

    def on(self, table: CellTable) -> Callable[[tuple[Cell, ...]], np.ndarray]:
        """A function from a row's cells to its kernel values with the rows of `table`."""
        if self.origin is None:
            return lambda row: np.exp(-table.squared_distances(row, self.scales) / self.squared_length)
        norms, origin = (
            table.squared_distances(self.origin, self.scales),
            CellTable(np.array([self.origin], dtype=object)),
        )

        def inner_products(row: tuple[Cell, ...]) -> np.ndarray:
            own = origin.squared_distances(row, self.scales)[0]
            return (norms + own - table.squared_distances(row, self.scales)) / 2 + self.squared_length

        return inner_products


@dataclass(frozen=True, eq=False)
class Perceptron(Predictor):
    kernel: Similarity
    rows: list[tuple[Cell, ...]]
    weights: np.ndarray  # for each of `rows` and each class

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        table = CellTable(X)
        scores, kernel = np.zeros((table.rows, self.weights.shape[1])), self.kernel.on(table)
        for row, weights in zip(self.rows, self.weights, strict=True):
            scores += kernel(row)[:, None] * weights
        return Outputs(scores.argmax(axis=1), scores)


@dataclass
class PerceptronUpdates(Reconstruction):
    """Cycles through the prior rows and then the picks, in tag order.

    The message holds the kernel's level, with a uniform prior, and `stop`, with the prior ζ(stop): the number of
    updates to make, or 0 to go on until no row is wrong or `max_updates` is reached.
    """

    linear: bool
    max_updates: int

    def _read(self, message: Mapping[str, Any]) -> tuple[int, int]:
        level, stop = messages.fields(message, "level", "stop")
        return messages.choice(level, _LEVELS), messages.choice(stop, self.max_updates + 1)

    def message_nats(self, setup: Setup, k: int, message: Mapping[str, Any]) -> float:
        return sum_up(messages.nats(_LEVELS), -bounds.log_zeta(self._read(message)[1]))

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Perceptron:
        level, stop = self._read(message)
        rows = setup.prior + picked
        table, weights = CellTable(rows.X), np.zeros((len(rows), len(setup.task.labels)))
        kernel = self._kernel(setup, table, level)
        for row, rival, _ in _updates(table, rows.y, weights.shape[1], kernel, stop or self.max_updates):
            weights[row, rows.y[row]] += 1
            weights[row, rival] -= 1
        used = np.flatnonzero(weights.any(axis=1))
        return Perceptron(kernel, [table.row(row) for row in used.tolist()], weights[used])

    def _kernel(self, setup: Setup, table: CellTable, level: int) -> Similarity:
        # The first row always causes an update, so it is kept, and can stand for the middle of the data.
        origin = table.row(0) if self.linear and table.rows else None
        return Similarity(distance_scales(setup.prior, table.width), 2.0 ** (level - _LEVELS // 2), origin)

    def search(self, space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
        """Run on all rows, for a few levels, and stop at the update with the least bound."""
        sample, setup, estimate = space.sample, space.sample.setup, Estimate.of(space)
        rows = setup.prior + sample.rows(sample.certified_units()).in_tag_order()
        table, free, classes = CellTable(rows.X), len(setup.prior), len(setup.task.labels)
        units = rows.positions if sample.groups is None else sample.groups[rows.positions]
        spread = table.squared_distances(table.row(0), distance_scales(setup.prior, table.width))
        typical = _LEVELS // 2 + (round(math.log2(np.median(spread[spread > 0]))) if spread.any() else 0)
        best: tuple[float, list[int], dict[str, Any]] = (math.inf, [], {"level": 0, "stop": 0})
        for shift in _LEVELS_TRIED["linear" if self.linear else "rbf"]:
            level, picks = min(max(typical + shift, 0), _LEVELS - 1), set[int]()
            unpicked = np.arange(len(rows)) >= free
            updates = _updates(table, rows.y, classes, self._kernel(setup, table, level), self.max_updates)
            for count, (row, _, wrong) in enumerate(updates, 1):
                if unpicked[row]:
                    picks.add(int(units[row]))
                    unpicked &= units != units[row]
                errors = np.count_nonzero(wrong & unpicked) * sample.n / (len(rows) - free)
                stop = count if wrong.any() else 0
                if (bound := estimate.bound(len(picks), errors, size_nats(stop))) < best[0]:
                    best = bound, sorted(picks), {"level": level, "stop": stop}
                if estimate.bound(len(picks), 0, 0) >= best[0]:
                    break
        return np.array(best[1], dtype=np.int64), best[2]


def _updates(
    table: CellTable, y: np.ndarray, classes: int, kernel: Similarity, most: int
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each update's row, the class that it was taken for, and the rows that are wrong or tied afterwards."""
    if classes < 2 or not len(y):
        return
    values = kernel.on(table)
    column = functools.lru_cache(_KEPT_KERNEL_VALUES // len(y) + 1)(lambda row: values(table.row(row)))
    scores, own = np.zeros((classes, len(y))), np.arange(classes)[:, None] == y
    wrong, row, everywhere = np.ones(len(y), dtype=bool), -1, np.arange(len(y))
    for _ in range(most):
        if not wrong.any():
            return
        later = wrong[row + 1 :]
        row = row + 1 + int(later.argmax()) if later.any() else int(wrong.argmax())
        rival = int(np.where(own[:, row], -np.inf, scores[:, row]).argmax())
        scores[y[row]] += column(row)
        scores[rival] -= column(row)
        wrong = np.count_nonzero(scores >= scores[y, everywhere], axis=0) > 1
        yield row, rival, wrong
