"""The set covering machine of Marchand and Shawe-Taylor (2002): what its messages mean, and what they cost.

A rule is [row, source, holds]. Its source is a column, or the distance to another picked row, and the row's own value
there is the threshold, category or radius. `holds` says whether the rule is that test or its negation. A soft rule is
[source, holds, low, high]: its threshold is drawn from that interval of the scale below.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows, count_rows
from riskcert.data.task import Task
from riskcert.methods.compression import messages, stored
from riskcert.methods.compression.cells import Cell, Cells, CellTable, Wording, distance_scales
from riskcert.methods.compression.method import Reconstruction
from riskcert.protocol.budget import sum_up
from riskcert.protocol.learner import Outputs, Predictor, Revealing, Setup

# Drawn thresholds lie on a scale that needs no data, so that a prior can be uniform on it. For either sign, it has 2³²
# evenly spaced places between each two powers of two from 2⁻²⁰ to 2⁴⁴. The prior is therefore close to log-uniform, and
# the places are integers that every computer calculates alike.
_DROPPED_BITS = 52 - 32
_LEAST = int(np.float64(2.0**-20).view(np.int64)) >> _DROPPED_BITS
_PER_SIGN = 64 << 32
PLACES = 2 * _PER_SIGN
MODEL_TYPES = ("conjunction", "disjunction")
Rule = tuple[int, ...]


def threshold_place(values: np.ndarray) -> np.ndarray:
    """Each value's place, which never falls as the value grows. NaN lies past the last one."""
    size = np.clip((np.abs(values).view(np.int64) >> _DROPPED_BITS) - _LEAST, 0, _PER_SIGN - 1)
    return np.where(np.isnan(values), PLACES, np.where(values < 0, _PER_SIGN - 1 - size, _PER_SIGN + size))


def threshold_value(at: int) -> float:
    """A value at this place."""
    size = at - _PER_SIGN if at >= _PER_SIGN else _PER_SIGN - 1 - at
    magnitude = float(np.int64((size + _LEAST) << _DROPPED_BITS).view(np.float64)) if size else 0.0
    return magnitude if at >= _PER_SIGN else -magnitude


def chance_of_passing(places: np.ndarray, low: int, high: int) -> np.ndarray:
    """The probability that a threshold drawn evenly from low to high, both included, is at or above each place."""
    return np.clip((high + 1 - places) / (high + 1 - low), 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Covering(Predictor):
    """Predicts the second class where all rules hold (a conjunction) or where any does (a disjunction)."""

    task: Task
    disjunction: bool
    hard: list[tuple[int, int, Cell]]  # a source, `holds`, and the threshold, category or radius
    soft: list[Rule]
    centres: list[tuple[int, stored.Row]]  # positions in the data and rows; with none, sources are columns
    scales: np.ndarray
    is_stored: bool = True  # format 1 rebuilds it from its rows

    def _source(self, table: CellTable, source: int) -> Cells:
        if not self.centres:
            return table.column(source)
        return Cells.of_numbers(table.squared_distances(self.centres[source][1], self.scales))

    def _undecided(self, X: Any, *, draw: bool) -> np.ndarray:
        """The chance that no rule settles the row: a false one settles a conjunction, and a true one a disjunction."""
        table, chance = CellTable(X), np.ones(count_rows(X))
        for source, holds, cell in self.hard:
            passes = self._source(table, source).matches(cell)
            chance *= passes if holds != self.disjunction else ~passes
        for source, holds, low, high in self.soft:
            places = threshold_place(self._source(table, source).numbers)
            passing = chance_of_passing(places, low, high)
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

    def arrays(self) -> dict[str, np.ndarray]:
        if not self.is_stored:
            return {}
        return {
            "disjunction": np.array([self.disjunction], dtype=np.int64),
            "rules": stored.of_table([rule[:2] for rule in self.hard], 2),
            "soft_rules": stored.of_table(self.soft, 4),
            "positions": np.array([position for position, _ in self.centres], dtype=np.int64),
            "scales": self.scales,
            **stored.of_cells("cells", [rule[2] for rule in self.hard]),
            **stored.of_rows("centres", [row for _, row in self.centres]),
        }

    def derived_from_rows(self) -> tuple[str, ...]:
        if self.centres:
            return (
                Revealing(f"{len(self.centres)} whole row(s) and their positions, as centres"),
                "the radii, and each column's spread in the prior rows",
            )
        named = (Revealing("each rule's threshold or category, which is one cell of a row"),) * bool(self.hard)
        drawn = (Revealing("the ends of each drawn threshold's interval, which lie at cells of rows"),) * bool(
            self.soft
        )
        return (*named, *drawn) or ("the commoner class",)

    def rules(self, wording: Wording) -> list[str]:
        labels, tests = self.task.labels.tolist(), [self._test(wording, *rule) for rule in self.hard]
        tests += [self._test(wording, source, holds, *map(threshold_value, ends)) for source, holds, *ends in self.soft]
        if not tests:
            return [f"always {labels[not self.disjunction]!r}"]
        lines = [f"if {tests[0]}", *(f"{'or' if self.disjunction else 'and'} {test}" for test in tests[1:])]
        return [*lines[:-1], f"{lines[-1]} then {labels[1]!r}, else {labels[0]!r}"]

    def _test(self, wording: Wording, source: int, holds: int, *cells: Any) -> str:
        """A test against one cell, or against a draw from between two."""
        if self.centres:
            name = f"distance to row {self.centres[source][0]}"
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
        sources, ends = self.sources(setup, k), [PLACES] * 2
        hard = [messages.choices(rule, [k, sources, 2]) for rule in messages.items(listed)]
        soft = [messages.choices(rule, [sources, 2, *ends]) for rule in messages.items(more[0] if more else [])]
        messages.check_distinct(hard)
        messages.check_distinct([rule[:2] for rule in soft])
        if any(low > high for _, _, low, high in soft):
            raise messages.refusal("an interval of thresholds ends before it starts")
        if len(hard) + len(soft) > self.max_rules:
            raise messages.refusal("it has more rules than max_rules")
        return model_type == "disjunction", hard, soft

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Covering:
        disjunction, hard, soft = self._read(setup, len(picked), message)
        table, width = CellTable(picked.X), setup.task.layout.width
        # Only the centres are kept whole. A border row leaves nothing but its radius.
        used = sorted({*(rule[1] for rule in hard), *(rule[0] for rule in soft)}) if self.balls else []
        scales, place = (distance_scales(setup.prior, width), used.index) if used else (np.ones(width), int)

        def cell(row: int, source: int) -> Cell:
            if self.balls:
                return float(table.squared_distances(table.row(source), scales)[row])
            return table.column(source).cell(row)

        return Covering(
            setup.task,
            disjunction,
            [(place(source), holds, cell(row, source)) for row, source, holds in hard],
            [(place(source), *rest) for source, *rest in soft],
            [(int(picked.positions[row]), table.row(row)) for row in used],
            scales,
            setup.rules.stored_models,
        )

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Covering:
        width = setup.task.layout.width
        rows = stored.rows(arrays, "centres", width)
        sources, either, ends = range(len(rows) if self.balls else width), range(2), range(PLACES)
        hard = stored.table(arrays, "rules", sources, either).tolist()
        soft = stored.table(arrays, "soft_rules", sources, either, ends, ends).tolist()
        cells = stored.cells(arrays, "cells", len(hard))
        fits = all(isinstance(cell, float) for cell in cells) if self.balls else not rows
        if not fits or any(low > high for _, _, low, high in soft) or (soft and not self.soft):
            raise stored.damaged("rules")
        return Covering(
            setup.task,
            bool(stored.array(arrays, "disjunction", np.int64, 1)[0]),
            [(source, holds, cell) for (source, holds), cell in zip(hard, cells, strict=True)],
            list(map(tuple, soft)),
            list(zip(stored.array(arrays, "positions", np.int64, len(rows)).tolist(), rows, strict=True)),
            stored.scales(arrays, width),
        )

    def message_nats(self, setup: Setup, k: int, message: Mapping[str, Any]) -> float:
        _, hard, soft = self._read(setup, k, message)
        sources = self.sources(setup, k)
        nats = [messages.nats(len(self.model_types)), _set_nats(2 * k * sources, len(hard))]
        if self.soft:
            nats.append(_set_nats(2 * sources, len(soft)))
            nats += [messages.nats(PLACES, high - low + 1) for _, _, low, high in soft]
        return sum_up(*nats)


def _set_nats(options: int, size: int) -> float:
    return sum_up(bounds.log_choose(options, size), -bounds.log_zeta(size))
