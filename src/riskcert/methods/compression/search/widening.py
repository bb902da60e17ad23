"""Widens each threshold or radius of a conjunction into the stretch that minimises the PAC-Bayes bound."""

import math

import numpy as np

from riskcert.methods.compression import thresholds
from riskcert.methods.compression.search.estimate import Estimate, size_nats
from riskcert.methods.compression.search.naming import Columns

_ROUNDS = 3
# A stretch may end this many distinct values away from the best threshold.
_REACHES = np.unique(np.geomspace(1, 1e7, 80).astype(np.int64))
Key = tuple[int, bool]  # a column, and whether a row must pass its test


class Widened:
    """`tests` are (naming row, column, must pass). `width` is the number of columns, or None if they are centres."""

    def __init__(
        self,
        columns: Columns,
        estimate: Estimate,
        tests: list[tuple[int, int, bool]],
        y: np.ndarray,
        kept: int,
        width: int | None,
        extra_nats: float,
    ) -> None:
        self.extra_nats = extra_nats  # what the PAC-Bayes bound charges beyond Chernoff's
        self.estimate, self.kept, self.width, self.positive = estimate, kept, width, y == kept
        self.hard: list[tuple[int, int, bool]] = []
        self.soft: dict[Key, tuple[int, int]] = {}
        self.places: dict[int, np.ndarray] = {}
        self.meets_hard = np.ones(len(y))
        for row, feature, passing in tests:
            column = columns.column(feature)
            places, passes = thresholds.place(column.numbers), column.matches(column.cell(row))
            # A category has no place, and the scale cannot tell apart values that are tiny, huge or very close.
            if (at := int(places[row])) < thresholds.PLACES and np.array_equal(places <= at, passes):
                self.places[feature] = places
                # Of two thresholds on one side of a column, only the stricter matters.
                self.soft[feature, passing] = (min if passing else max)(
                    (at, at), self.soft.get((feature, passing), (at, at))
                )
            else:
                self.hard.append((row, feature, passing))
                self.meets_hard *= passes == passing
        for key in list(self.soft) * _ROUNDS:
            self.soft[key] = self._best_stretch(key)

    def _meets(self, without: Key | None = None) -> np.ndarray:
        chance = self.meets_hard.copy()
        for key, ends in self.soft.items():
            if key != without:
                passes = thresholds.chance(self.places[key[0]], *ends)
                chance *= passes if key[1] else 1 - passes
        return chance

    def _evidence(self) -> tuple[int, float, float]:
        centres = [] if self.width else [*(rule[1] for rule in self.hard), *(feature for feature, _ in self.soft)]
        k = len({*(rule[0] for rule in self.hard), *centres})
        sources = self.width or k
        nats = self.extra_nats + sum(math.log(thresholds.PLACES / (high - low + 1)) for low, high in self.soft.values())
        for options, count in ((2 * k * sources, len(set(self.hard))), (2 * sources, len(self.soft))):
            nats += math.log(math.comb(options, count)) + size_nats(count)
        return k, float(np.abs(self._meets() - self.positive).sum()), nats

    def bound(self) -> float:
        return self.estimate.bound(*self._evidence())

    def _best_stretch(self, key: Key) -> tuple[int, int]:
        stakes = self._meets(without=key) * np.where(self.positive == key[1], -1.0, 1.0)
        # As the threshold rises, the errors change at each of these places and are level in between.
        starts, which = np.unique(
            np.append(self.places[key[0]][stakes != 0], [0, thresholds.PLACES]), return_inverse=True
        )
        errors = np.cumsum(np.bincount(which[:-2], stakes[stakes != 0], minlength=len(starts)))[:-1]
        best = int(np.argmin(errors))
        area = np.concatenate([[0.0], np.cumsum((errors - errors[best]) * np.diff(starts))])
        lows = np.unique(np.maximum(best + 1 - _REACHES, 0))[:, None]
        highs = np.unique(np.minimum(best + _REACHES, len(errors)))[None, :]
        lengths = starts[highs] - starts[lows]
        costs = (area[highs] - area[lows]) / lengths - self.estimate.errors_per_nat(*self._evidence()) * np.log(lengths)
        low, high = np.unravel_index(np.argmin(costs), costs.shape)
        return int(starts[lows[low, 0]]), int(starts[highs[0, high]]) - 1
