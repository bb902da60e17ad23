"""The perceptron as a compression scheme: run on the rows that caused an update, it makes the same updates."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.methods.compression import messages, stored
from riskcert.methods.compression.cells import CellTable, distance_scales
from riskcert.methods.compression.method import Reconstruction
from riskcert.protocol.budget import sum_up
from riskcert.protocol.learner import Outputs, Predictor, Revealing, Runtime, Setup

LEVELS = 128  # the kernel's squared length is 2 ** (level - 64)
_LINEAR_SHIFTS, _RBF_SHIFTS = (-6, -2), (-4, -2, 0)
_KEPT_KERNEL_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class Similarity:
    """exp(-d² / length²), or with an `origin`, the inner product about that row plus length² for the intercept."""

    scales: np.ndarray
    squared_length: float
    origin: stored.Row | None = None

    def on(self, table: CellTable) -> Callable[[stored.Row], np.ndarray]:
        """A function from a row's cells to its kernel values with the rows of `table`."""
        if self.origin is None:
            return lambda row: np.exp(-table.squared_distances(row, self.scales) / self.squared_length)
        norms, origin = (
            table.squared_distances(self.origin, self.scales),
            CellTable(np.array([self.origin], dtype=object)),
        )

        def inner_products(row: stored.Row) -> np.ndarray:
            own = origin.squared_distances(row, self.scales)[0]
            return (norms + own - table.squared_distances(row, self.scales)) / 2 + self.squared_length

        return inner_products


@dataclass(frozen=True, eq=False)
class Perceptron(Predictor):
    kernel: Similarity
    rows: list[stored.Row]
    weights: np.ndarray  # for each of `rows` and each class
    is_stored: bool = True  # format 1 rebuilds it from its rows

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        table = CellTable(X)
        scores, kernel = np.zeros((table.rows, self.weights.shape[1])), self.kernel.on(table)
        for row, weights in zip(self.rows, self.weights, strict=True):
            scores += kernel(row)[:, None] * weights
        return Outputs(scores.argmax(axis=1), scores)

    def arrays(self) -> dict[str, np.ndarray]:
        if not self.is_stored:
            return {}
        return {
            "weights": self.weights,
            "scales": self.kernel.scales,
            "squared_length": np.array([self.kernel.squared_length]),
            **stored.of_rows("rows", self.rows),
            **stored.of_rows("origin", [self.kernel.origin] if self.kernel.origin else []),
        }

    def derived_from_rows(self) -> tuple[str, ...]:
        whole = len({*self.rows, *([self.kernel.origin] if self.kernel.origin else [])})
        return (
            Revealing(f"{whole:,} whole row(s) that caused an update, with weights that tell their labels"),
            "each column's spread in the prior rows",
        )


class PerceptronRun:
    """A perceptron in training. It cycles through its rows, and always updates on the next one that is wrong."""

    def __init__(self, setup: Setup, table: CellTable, y: np.ndarray, level: int, linear: bool) -> None:
        # The first row always causes an update, so it is kept, and can stand for the middle of the data.
        origin = table.row(0) if linear and table.rows else None
        self.kernel = Similarity(distance_scales(setup.prior, table.width), 2.0 ** (level - LEVELS // 2), origin)
        self.table, self.y, self.is_stored, classes = table, y, setup.rules.stored_models, len(setup.task.labels)
        self.weights, self._scores = np.zeros((len(y), classes)), np.zeros((classes, len(y)))
        self.wrong = np.full(len(y), classes > 1)  # or tied
        self._row = -1

    def updates(self, most: int, among: int | None = None) -> Iterator[int]:
        """Make at most so many more updates, on the first `among` rows, and yield the row of each."""
        if not len(y := self.y):
            return
        values, scores, everywhere = self.kernel.on(self.table), self._scores, np.arange(len(y))
        column = functools.lru_cache(_KEPT_KERNEL_VALUES // len(y) + 1)(lambda row: values(self.table.row(row)))
        for _ in range(most):
            if not (wrong := self.wrong[:among]).any():
                return
            later = wrong[self._row + 1 :]
            row = self._row = self._row + 1 + int(later.argmax()) if later.any() else int(wrong.argmax())
            rival = int(np.where(np.arange(len(scores)) == y[row], -np.inf, scores[:, row]).argmax())
            scores[y[row]] += column(row)
            scores[rival] -= column(row)
            self.weights[row, [y[row], rival]] += (1, -1)
            self.wrong = np.count_nonzero(scores >= scores[y, everywhere], axis=0) > 1
            yield row

    def finish(self, most: int, among: int | None = None) -> list[int]:
        return list(self.updates(most, among))

    def predictor(self) -> Perceptron:
        used = np.flatnonzero(self.weights.any(axis=1))
        rows = [self.table.row(row) for row in used.tolist()]
        return Perceptron(self.kernel, rows, self.weights[used], self.is_stored)


def likely_levels(setup: Setup, table: CellTable, linear: bool) -> list[int]:
    """A few levels at and below that of a typical squared distance between these rows."""
    spread = table.squared_distances(table.row(0), distance_scales(setup.prior, table.width))
    typical = LEVELS // 2 + (round(math.log2(np.median(spread[spread > 0]))) if spread.any() else 0)
    return [min(max(typical + shift, 0), LEVELS - 1) for shift in (_LINEAR_SHIFTS if linear else _RBF_SHIFTS)]


class PerceptronRuntime(Runtime):
    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Perceptron:
        width = setup.task.layout.width
        rows, origin = stored.rows(arrays, "rows", width), stored.rows(arrays, "origin", width)
        weights = stored.array(arrays, "weights", np.float64, len(rows), len(setup.task.labels))
        squared_length = float(stored.array(arrays, "squared_length", np.float64, 1)[0])
        if len(origin) > 1 or not 0 < squared_length < math.inf or not np.isfinite(weights).all():
            raise stored.damaged("weights")
        return Perceptron(Similarity(stored.scales(arrays, width), squared_length, *origin), rows, weights)


@dataclass
class PerceptronUpdates(PerceptronRuntime, Reconstruction):
    """Cycles through the prior rows and then the picks, in tag order.

    The message holds the kernel's level, with a uniform prior, and `stop`, with the prior ζ(stop): the number of
    updates to make, or 0 to go on until no row is wrong or `max_updates` is reached.
    """

    linear: bool
    max_updates: int

    def _read(self, message: Mapping[str, Any]) -> tuple[int, int]:
        level, stop = messages.fields(message, "level", "stop")
        return messages.choice(level, LEVELS), messages.choice(stop, self.max_updates + 1)

    def message_nats(self, setup: Setup, k: int, message: Mapping[str, Any]) -> float:
        return sum_up(messages.nats(LEVELS), -bounds.log_zeta(self._read(message)[1]))

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Perceptron:
        level, stop = self._read(message)
        rows = setup.prior + picked
        run = PerceptronRun(setup, CellTable(rows.X), rows.y, level, self.linear)
        run.finish(stop or self.max_updates)
        return run.predictor()
