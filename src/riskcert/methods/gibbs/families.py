"""Families so small that a posterior can range over all their compression sets, under the prior ζ(k) / C(n,k).

A voter is named by its rows, as ascending positions among the picks, and then one number: its message. Every family
also has a constant voter for each class, which needs no row.
"""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.methods.compression import messages, stored
from riskcert.methods.compression.cells import Cell, CellTable, distance_scales
from riskcert.methods.gibbs.voters import Family, Name, Voters
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import Budget, sum_up
from riskcert.protocol.evidence import Compressed, Evidence
from riskcert.protocol.learner import Revealing, Runtime, Setup

_KEPT_DISTANCES = 20_000_000
_NONE = -1

Rule = tuple[int, int, int, int]
"""What is measured (a column, or the distance to a centre), a rival centre, and the labels if the test holds or fails.

The measure is tested against the rival's distance, or with no rival against the voter's cell. A constant has neither.
"""


@dataclass(frozen=True, eq=False)
class SmallVoters(Voters):
    rules: list[Rule]
    cells: list[Cell]
    centres: list[stored.Row]  # with none, rules measure columns
    scales: np.ndarray

    def on(self, X: Any) -> Callable[[int], np.ndarray]:
        table = CellTable(X)
        distances = functools.lru_cache(_KEPT_DISTANCES // (table.rows + 1) + 2)(
            lambda centre: table.squared_distances(self.centres[centre], self.scales)
        )

        def predict(voter: int) -> np.ndarray:
            (source, rival, label, other), cell = self.rules[voter], self.cells[voter]
            if source == _NONE:
                return np.full(table.rows, label)
            if not self.centres:
                return np.where(table.column(source).matches(cell), label, other)
            return np.where(distances(source) <= (cell if rival == _NONE else distances(rival)), label, other)

        return predict

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "rules": stored.of_table(self.rules, 4),
            "scales": self.scales if self.centres else np.ones_like(self.scales),
            **stored.of_cells("cells", self.cells),
            **stored.of_rows("centres", self.centres),
        }

    def derived_from_rows(self) -> tuple[str, ...]:
        if not self.centres:
            return (Revealing("each voter's threshold or category, which is one cell of a row"),)
        return (
            Revealing(f"{len(self.centres):,} whole rows with their labels, as centres"),
            "distances between rows, and each column's spread in the prior rows",
        )


class _Picks:
    """The picked rows, and those among them that have become centres."""

    def __init__(self, setup: Setup, picked: Rows) -> None:
        self.table, self.labels, self.classes = CellTable(picked.X), picked.y.tolist(), len(setup.task.labels)
        self.scales = distance_scales(setup.prior, setup.task.layout.width)
        self.centres: dict[int, int] = {}
        self.spans = functools.cache(lambda row: self.table.squared_distances(self.table.row(row), self.scales))

    def centre(self, row: int) -> int:
        return self.centres.setdefault(row, len(self.centres))

    def other(self, label: int, shift: int) -> int:
        """One of the classes - 1 labels that are not `label`."""
        return (label + 1 + shift) % self.classes


class SmallFamily(Family):
    size: int

    def __init__(self, most_voters: int) -> None:
        self.runtime, self.most_voters = Runtime(), most_voters

    @abstractmethod
    def message_count(self, classes: int, width: int) -> int: ...

    @abstractmethod
    def rule(self, picks: _Picks, name: Name) -> tuple[Rule, Cell]:
        """The voter's rule. It may read no picked row but its own."""

    def _options(self, setup: Setup, size: int) -> int:
        classes = len(setup.task.labels)
        return self.message_count(classes, setup.task.layout.width) if size else classes

    def read_name(self, setup: Setup, picks: int, name: Any) -> Name:
        size = 0 if len(messages.items(name)) == 1 else self.size
        read = messages.choices(name, [*[picks] * size, self._options(setup, size)])
        if size == 2 and read[0] >= read[1]:
            raise messages.refusal("a voter's rows are not in ascending order")
        return read

    def own_units(self, sample: Sample, units: np.ndarray, name: Name) -> np.ndarray:
        return units[list(name[:-1])]

    def log_prior(self, setup: Setup, name: Name) -> float:
        return _log_prior(setup.n, len(name) - 1, self._options(setup, len(name) - 1))

    def usual_divergence(self, setup: Setup) -> float:
        return -_log_prior(setup.n, min(self.size, setup.n), max(1, self._options(setup, self.size)))

    def rows_left_by_two(self, sample: Sample) -> int:
        return sample.n - 2 * self.size

    def single_evidence(self, setup: Setup, size: int, budget: Budget) -> tuple[Evidence, Budget]:
        return Compressed(size, bounds.log_choose(self._options(setup, size), 1)), budget

    def build(self, setup: Setup, picked: Rows, names: Sequence[Name]) -> Voters:
        if sum(len(name) > 1 for name in names) > self.most_voters:
            raise messages.refusal("it has more voters than n_voters")
        picks = _Picks(setup, picked)
        made = [self.rule(picks, name) if name[:-1] else ((_NONE, _NONE, name[0], name[0]), None) for name in names]
        centres = [picks.table.row(row) for row in picks.centres]
        return SmallVoters([rule for rule, _ in made], [cell for _, cell in made], centres, picks.scales)

    def restore(self, setup: Setup, picked: Rows, count: int, arrays: stored.Arrays) -> Voters:
        width, labels = setup.task.layout.width, range(len(setup.task.labels))
        centres, cells = stored.rows(arrays, "centres", width), stored.cells(arrays, "cells", count)
        sources, rivals = range(_NONE, len(centres) or width), range(_NONE, len(centres))
        rules: Any = list(map(tuple, stored.table(arrays, "rules", sources, rivals, labels, labels).tolist()))
        if len(rules) != count:
            raise stored.damaged("rules")
        radii = [cell for rule, cell in zip(rules, cells, strict=True) if centres and rule[0] != _NONE == rule[1]]
        if not all(isinstance(radius, float) for radius in radii):
            raise stored.damaged("cells")
        return SmallVoters(rules, cells, centres, stored.scales(arrays, width))


class Stumps(SmallFamily):
    """One row gives a threshold or category. The message holds the feature and the labels of the two sides."""

    size = 1

    def message_count(self, classes: int, width: int) -> int:
        return width * classes * (classes - 1)

    def rule(self, picks: _Picks, name: Name) -> tuple[Rule, Cell]:
        rest, shift = divmod(name[1], picks.classes - 1)
        feature, label = divmod(rest, picks.classes)
        return (feature, _NONE, label, picks.other(label, shift)), picks.table.column(feature).cell(name[0])


class Balls(SmallFamily):
    """A centre, whose label holds as far as a border row. The message says which is which, and the label outside."""

    size = 2

    def message_count(self, classes: int, width: int) -> int:
        return 2 * (classes - 1)

    def rule(self, picks: _Picks, name: Name) -> tuple[Rule, Cell]:
        shift, which = divmod(name[2], 2)
        centre, border = name[which], name[1 - which]
        label = picks.labels[centre]
        return (picks.centre(centre), _NONE, label, picks.other(label, shift)), float(picks.spans(centre)[border])


class PrototypePairs(SmallFamily):
    """Two prototypes: a row takes the label of the nearer one, or of the first if they tie. There is no message."""

    size = 2

    def message_count(self, classes: int, width: int) -> int:
        return 1

    def rule(self, picks: _Picks, name: Name) -> tuple[Rule, Cell]:
        return (picks.centre(name[0]), picks.centre(name[1]), picks.labels[name[0]], picks.labels[name[1]]), None


FAMILIES: dict[str, Callable[[int], SmallFamily]] = {"stumps": Stumps, "balls": Balls, "pairs": PrototypePairs}


@functools.lru_cache(maxsize=16)
def _log_prior(n: int, size: int, options: int) -> float:
    return -sum_up(bounds.log_choose(n, size), -bounds.log_zeta(size), bounds.log_choose(options, 1))
