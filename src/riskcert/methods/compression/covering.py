"""The set covering machine of Marchand and Shawe-Taylor (2002): what its messages mean, and what they cost.

A rule is [row, source, holds]. Its source is a column, or the distance to another picked row, and the row's own value
there is the threshold, category or radius. `holds` says whether the rule is that test or its negation. A soft rule is
[source, holds, low, high]: its threshold is drawn from that stretch of `thresholds`' scale.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows, count_rows
from riskcert.methods.compression import messages, thresholds
from riskcert.methods.compression.cells import Cell, Cells, CellTable, distance_scales
from riskcert.methods.compression.method import Reconstruction
from riskcert.methods.compression.rule_text import Wording
from riskcert.protocol.budget import sum_up
from riskcert.protocol.learner import Outputs, Predictor, Setup

MODEL_TYPES = ("conjunction", "disjunction")
Rule = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Covering(Predictor):
    """Predicts the second class where all rules hold (a conjunction) or where any does (a disjunction)."""

    setup: Setup
    picked: Rows
    disjunction: bool
    hard: list[Rule]
    soft: list[Rule]
    scales: np.ndarray | None  # of the columns, if rules are balls

    def _source(self, table: CellTable, picked: CellTable, source: int) -> Cells:
        if self.scales is None:
            return table.column(source)
        return Cells.of_numbers(table.squared_distances(picked.row(source), self.scales))

    def _cell(self, picked: CellTable, row: int, source: int) -> Cell:
        return self._source(picked, picked, source).cell(row)

    def _undecided(self, X: Any, *, draw: bool) -> np.ndarray:
        """The chance that no rule settles the row: a false one settles a conjunction, and a true one a disjunction."""
        table, picked, chance = CellTable(X), CellTable(self.picked.X), np.ones(count_rows(X))
        for row, source, holds in self.hard:
            passes = self._source(table, picked, source).matches(self._cell(picked, row, source))
            chance *= passes if holds != self.disjunction else ~passes
        for source, holds, low, high in self.soft:
            places = thresholds.place(self._source(table, picked, source).numbers)
            passing = thresholds.chance(places, low, high)
            if draw:
                passing = places <= np.random.default_rng().integers(low, high + 1, size=len(places))
            chance *= passing if holds != self.disjunction else 1 - passing
        return chance

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        prediction = ((self._undecided(X, draw=True) > 0) != self.disjunction).astype(np.int64)
        return Outputs(prediction, self.scores(X) if self.soft else None)

    def scores(self, X: Any) -> np.ndarray:
        undecided = self._undecided(X, draw=False)
        return np.column_stack([undecided, 1 - undecided] if self.disjunction else [1 - undecided, undecided])

    def fingerprint(self, X: Any) -> np.ndarray:
        return self.scores(X)

    def rules(self, wording: Wording) -> list[str]:
        labels, picked = self.setup.task.labels.tolist(), CellTable(self.picked.X)
        tests = [
            self._test(wording, source, holds, self._cell(picked, row, source)) for row, source, holds in self.hard
        ]
        tests += [
            self._test(wording, source, holds, *map(thresholds.value, ends)) for source, holds, *ends in self.soft
        ]
        if not tests:
            return [f"always {labels[not self.disjunction]!r}"]
        lines = [f"if {tests[0]}", *(f"{'or' if self.disjunction else 'and'} {test}" for test in tests[1:])]
        return [*lines[:-1], f"{lines[-1]} then {labels[1]!r}, else {labels[0]!r}"]

    def _test(self, wording: Wording, source: int, holds: int, *cells: Any) -> str:
        """A test against one cell, or against a draw from between two."""
        if self.scales is not None:
            name = f"distance to row {self.picked.positions[source]}"
            values = [f"{math.sqrt(max(cell, 0)):.6g}" for cell in cells]
        elif len(cells) == 1:
            return wording.test(source, cells[0], bool(holds))
        else:
            name, values = wording.name(source), [wording.number(source, float(f"{cell:.8g}")) for cell in cells]
        limit = values[0] if len(values) == 1 else f"a draw from [{', '.join(values)}]"
        return f"{name} {'<=' if holds else '>'} {limit}"


@dataclass
class CoveringRules(Reconstruction):
    """The prior on r rules is ζ(r) / C(2·k·sources, r), halved if the message chooses the model type.

    With `soft`, a second set of s rules has the prior ζ(s) / C(2·sources, s), and a uniform one on each threshold.
    """

    balls: bool
    model_types: tuple[str, ...]
    max_rules: int
    soft: bool = False

    def sources(self, setup: Setup, k: int) -> int:
        return k if self.balls else setup.task.layout.width

    def _read(self, setup: Setup, k: int, message: Mapping[str, Any]) -> tuple[bool, list[Rule], list[Rule]]:
        model_type, listed, *more = messages.fields(message, "model_type", "rules", *["soft_rules"] * self.soft)
        if model_type not in self.model_types:
            raise messages.refusal(f"the model type must be {' or '.join(self.model_types)}")
        sources, ends = self.sources(setup, k), [thresholds.PLACES] * 2
        hard = [messages.choices(rule, [k, sources, 2]) for rule in messages.items(listed)]
        soft = [messages.choices(rule, [sources, 2, *ends]) for rule in messages.items(more[0] if more else [])]
        messages.check_distinct(hard)
        messages.check_distinct([rule[:2] for rule in soft])
        if any(low > high for _, _, low, high in soft):
            raise messages.refusal("a stretch of thresholds ends before it starts")
        if len(hard) + len(soft) > self.max_rules:
            raise messages.refusal("it has more rules than max_rules")
        return model_type == "disjunction", hard, soft

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Covering:
        scales = distance_scales(setup.prior, setup.task.layout.width) if self.balls else None
        return Covering(setup, picked, *self._read(setup, len(picked), message), scales)

    def message_nats(self, setup: Setup, k: int, message: Mapping[str, Any]) -> float:
        _, hard, soft = self._read(setup, k, message)
        sources = self.sources(setup, k)
        nats = [messages.nats(len(self.model_types)), _set_nats(2 * k * sources, len(hard))]
        if self.soft:
            nats.append(_set_nats(2 * sources, len(soft)))
            nats += [messages.nats(thresholds.PLACES, high - low + 1) for _, _, low, high in soft]
        return sum_up(*nats)


def _set_nats(options: int, size: int) -> float:
    return sum_up(bounds.log_choose(options, size), -bounds.log_zeta(size))
