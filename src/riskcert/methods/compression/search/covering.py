"""Finds the rules of a set covering machine: greedy covers for several penalties, of which the bound chooses one.

A disjunction is the negation of a conjunction of negated rules, so the search knows only conjunctions: `kept` is the
class of the rows that pass every test.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.methods.compression.cells import Cells, CellTable, distance_scales
from riskcert.methods.compression.covering import MODEL_TYPES, PLACES, CoveringRules, chance_of_passing, threshold_place
from riskcert.methods.compression.method import SearchSpace
from riskcert.methods.compression.search.bins import Bins
from riskcert.methods.compression.search.drafts import Columns, Draft, Estimate, size_nats

# Small tables get a wider beam and more finalists, and balls more centres, within these amounts of work.
_BEAM_CELLS, _WIDEST_BEAM = 4_000_000, 8
_FINALIST_ROWS, _MOST_FINALISTS = 200_000, 16
_CENTRE_CELLS, _MOST_CENTRES = 200_000_000, 512
_VALUES_OF_C = 8  # about how many share δ in Catoni's bound
_WIDENING_ROUNDS = 3
# An interval may end this many distinct values away from the best threshold.
_OFFSETS = np.unique(np.geomspace(1, 1e7, 80).astype(np.int64))
Key = tuple[int, bool]  # a column, and whether a row must pass its test


@dataclass(frozen=True, eq=False)
class Cover:
    rules: tuple[tuple[int, bool], ...]  # a test of `Bins`, and whether a row must pass it or fail it
    rows: np.ndarray  # those that meet every rule
    totals: np.ndarray  # their number in each class
    counts: np.ndarray  # how many of each class pass each test

    def extended(self, bins: Bins, test: int, passing: bool) -> "Cover":
        stays = bins.passes(test, self.rows) == passing
        rows, gone = self.rows[stays], self.rows[~stays]
        # Counting the smaller side keeps a whole cover within one pass over the table.
        counts = bins.counts(rows) if len(rows) < len(gone) else self.counts - bins.counts(gone)
        return Cover((*self.rules, (test, passing)), rows, np.bincount(bins.y[rows], minlength=2), counts)


class CoverDraft(Draft):
    def __init__(self, search: "_Covers", kept: int, rules: Sequence[tuple[int, bool]]) -> None:
        super().__init__(search.columns, [search.bins.test(test) for test, _ in rules], search.estimate)
        self.search, self.kept, self.passing = search, kept, [passing for _, passing in rules]
        self.positive = search.bins.y == kept

    def wrong(self) -> np.ndarray:
        meets = np.ones(len(self.positive), dtype=bool)
        for passes, passing in zip(self.passes, self.passing, strict=True):
            meets &= passes if passing else ~passes
        return meets != self.positive

    def picks(self) -> list[int]:
        return sorted({*self.rows, *(self.features if self.search.balls else ())})

    def tests(self) -> list[tuple[int, int, bool]]:
        return list(zip(self.rows, self.features, self.passing, strict=True))

    def message_nats(self, k: int) -> float:
        return self.search.message_nats(k, len(self.rows))


class _Covers:
    def __init__(self, space: SearchSpace, reconstruction: CoveringRules) -> None:
        sample = space.sample
        units = sample.certified_units()
        self.rows = sample.rows(units[np.argsort(sample.tags(units))])
        self.balls, self.max_rules, self.estimate = reconstruction.balls, reconstruction.max_rules, Estimate.of(space)
        table = CellTable(self.rows.X)
        self.width, read = table.width, table.column
        if self.balls:
            scales = distance_scales(sample.setup.prior, table.width)
            self.width = min(table.rows, _MOST_CENTRES, max(32, _CENTRE_CELLS // (table.rows * table.width)))

            def read(feature: int) -> Cells:
                return Cells.of_numbers(table.squared_distances(table.row(feature), scales))

        else:
            table.read_all()
        self.columns, self.bins = Columns(read), Bins(read, self.width, self.rows.y, 2)
        everything = np.arange(sample.n)
        self.root = Cover((), everything, np.bincount(self.rows.y, minlength=2), self.bins.counts(everything))
        self.found: dict[tuple[int, frozenset[tuple[int, bool]]], tuple[float, tuple[tuple[int, bool], ...]]] = {}
        self.least = 1.0

    def message_nats(self, k: int, rules: int) -> float:
        options = 2 * k * (k if self.balls else self.width)
        return math.log(math.comb(options, min(rules, options))) + size_nats(rules)

    def _bound(self, rules: int, errors: int, rows_per_rule: float = 1.0) -> float:
        k = math.ceil(rules * rows_per_rule * (1 + self.balls))
        return self.estimate.bound(k, errors, self.message_nats(k, rules))

    def explore(self, kept: int, penalty: float) -> None:
        """Note every cover in a beam that ranks them by rows still to cover, plus `penalty` for each row given up."""
        width = int(np.clip(_BEAM_CELLS // (self.bins.width * max(self.estimate.n, 2048)), 1, _WIDEST_BEAM))
        beam = [self.root]
        while beam:
            for cover in beam:
                bound = self._bound(len(cover.rules), self._given_up(cover, kept) + cover.totals[1 - kept])
                self.found.setdefault((kept, frozenset(cover.rules)), (bound, cover.rules))
                self.least = min(self.least, bound)
            steps = sorted(self._steps(beam, kept, penalty, width), key=lambda step: step[0])
            distinct = {frozenset((*beam[at].rules, rule)): (beam[at], rule) for _, at, rule in steps}
            beam = [cover.extended(self.bins, *rule) for cover, rule in list(distinct.values())[:width]]

    def _given_up(self, cover: Cover, kept: int) -> int:
        return int(self.root.totals[kept] - cover.totals[kept])

    def _steps(
        self, beam: list[Cover], kept: int, penalty: float, width: int
    ) -> Iterator[tuple[float, int, tuple[int, bool]]]:
        for at, cover in enumerate(beam):
            given_up, rules = self._given_up(cover, kept), len(cover.rules) + 1
            if rules > self.max_rules or self._bound(rules, given_up, 0.5) >= self.least:
                continue
            # A rule's usefulness: the rows that it covers, less the penalty for those that it gives up.
            of_passing = cover.counts[1 - kept] - penalty * cover.counts[kept]
            of_all = cover.totals[1 - kept] - penalty * cover.totals[kept]
            useful = np.where(self.bins.exists, [of_passing, of_all - of_passing], 0).ravel()
            for _ in range(width):
                best = int(np.argmax(useful))
                if useful[best] <= 0:
                    break
                passing, test = divmod(best, len(of_passing))
                yield cover.totals[1 - kept] + penalty * given_up - useful[best], at, (test, bool(passing))
                # Neighbouring thresholds would fill the beam with one rule.
                useful[passing * len(of_passing) :][self.bins.like(test)] = 0

    def finalists(self) -> Iterator[CoverDraft]:
        ranked = sorted(self.found.items(), key=lambda item: item[1][0])
        for (kept, _), (_, rules) in ranked[: int(np.clip(_FINALIST_ROWS // self.estimate.n, 2, _MOST_FINALISTS))]:
            draft = CoverDraft(self, kept, rules)
            draft.refine()
            draft.share_rows()
            yield draft


def search_cover(
    reconstruction: CoveringRules, penalties: Sequence[float], theorem_4: bool, space: SearchSpace
) -> tuple[np.ndarray, dict[str, Any]]:
    covers = _Covers(space, reconstruction)
    for model_type in reconstruction.model_types:
        for penalty in penalties:
            covers.explore(int(model_type == "conjunction"), penalty)
    if reconstruction.soft:
        width = None if reconstruction.balls else covers.width
        extra_nats = math.log(space.sample.n + 1 if theorem_4 else _VALUES_OF_C)
        drafts = (
            Widened(covers.columns, covers.estimate, d.tests(), covers.rows.y, d.kept, width, extra_nats)
            for d in covers.finalists()
        )
        widened = min(drafts, key=Widened.bound)
        kept, hard, soft = widened.kept, widened.hard, widened.soft
    else:
        draft = min(covers.finalists(), key=CoverDraft.bound)
        kept, hard, soft = draft.kept, draft.tests(), {}
    centres = [rule[1] for rule in hard] + [feature for feature, _ in soft] if reconstruction.balls else []
    picks = sorted({*(rule[0] for rule in hard), *centres})
    source = picks.index if reconstruction.balls else int
    rules = dict.fromkeys((picks.index(row), source(at), int(passing == kept)) for row, at, passing in hard)
    message: dict[str, Any] = {"model_type": MODEL_TYPES[1 - kept], "rules": list(map(list, rules))}
    if reconstruction.soft:
        message["soft_rules"] = [[source(at), int(passing == kept), *ends] for (at, passing), ends in soft.items()]
    return covers.rows.positions[picks], message


class Widened:
    """A conjunction in which each threshold or radius is widened into the interval with the least PAC-Bayes bound.

    Each of `tests` is the row that defines it, its column, and whether rows must pass it. `width` is the number of
    columns, or None if the columns are distances to centres.
    """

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
            places, passes = threshold_place(column.numbers), column.matches(column.cell(row))
            # A category has no place, and the scale cannot tell apart values that are tiny, huge or very close.
            if (at := int(places[row])) < PLACES and np.array_equal(places <= at, passes):
                self.places[feature] = places
                # Of two thresholds on one side of a column, only the stricter matters.
                self.soft[feature, passing] = (min if passing else max)(
                    (at, at), self.soft.get((feature, passing), (at, at))
                )
            else:
                self.hard.append((row, feature, passing))
                self.meets_hard *= passes == passing
        for key in list(self.soft) * _WIDENING_ROUNDS:
            self.soft[key] = self._best_interval(key)

    def _meets(self, without: Key | None = None) -> np.ndarray:
        chance = self.meets_hard.copy()
        for key, ends in self.soft.items():
            if key != without:
                passes = chance_of_passing(self.places[key[0]], *ends)
                chance *= passes if key[1] else 1 - passes
        return chance

    def _evidence(self) -> tuple[int, float, float]:
        centres = [] if self.width else [*(rule[1] for rule in self.hard), *(feature for feature, _ in self.soft)]
        k = len({*(rule[0] for rule in self.hard), *centres})
        sources = self.width or k
        nats = self.extra_nats + sum(math.log(PLACES / (high - low + 1)) for low, high in self.soft.values())
        for options, count in ((2 * k * sources, len(set(self.hard))), (2 * sources, len(self.soft))):
            nats += math.log(math.comb(options, count)) + size_nats(count)
        return k, float(np.abs(self._meets() - self.positive).sum()), nats

    def bound(self) -> float:
        return self.estimate.bound(*self._evidence())

    def _best_interval(self, key: Key) -> tuple[int, int]:
        cost = self._meets(without=key) * np.where(self.positive == key[1], -1.0, 1.0)
        # As the threshold rises, the errors change at each of these places and are level in between.
        starts, which = np.unique(np.append(self.places[key[0]][cost != 0], [0, PLACES]), return_inverse=True)
        errors = np.cumsum(np.bincount(which[:-2], cost[cost != 0], minlength=len(starts)))[:-1]
        best = int(np.argmin(errors))
        area = np.concatenate([[0.0], np.cumsum((errors - errors[best]) * np.diff(starts))])
        lows = np.unique(np.maximum(best + 1 - _OFFSETS, 0))[:, None]
        highs = np.unique(np.minimum(best + _OFFSETS, len(errors)))[None, :]
        lengths = starts[highs] - starts[lows]
        costs = (area[highs] - area[lows]) / lengths - self.estimate.errors_per_nat(*self._evidence()) * np.log(lengths)
        low, high = np.unravel_index(np.argmin(costs), costs.shape)
        return int(starts[lows[low, 0]]), int(starts[highs[0, high]]) - 1
