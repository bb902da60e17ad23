"""Searches for a compression set that needs no message: by annealing any learner's picks, or by support vectors."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from riskcert.methods.compression.cells import CellTable, distance_scales
from riskcert.methods.compression.method import Refit, SearchSpace
from riskcert.methods.method import Step
from riskcert.protocol.learner import Learner, Predictor
from riskcert.protocol.seeds import derive_seed

_MOST_CANDIDATE_UNITS = 20_000
_GROWTH = 0.15
_MOVES = {"drop": 0.15, "add": 0.1, "swap": 0.25, "nudge": 0.5}
_TEMPERATURE = 0.08
_MOST_FIRST_ROWS = 8_000
_MOST_ROUNDS = 8


@dataclass(frozen=True)
class SubsetSearch:
    """Grows a first set as Pick-to-Learn would, unless `start` gives one, and then anneals it."""

    learner: Learner
    max_evaluations: int = 1000
    max_time: float | None = None
    start: np.ndarray | None = None  # positions of rows

    def __call__(self, space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
        annealing = _Annealing(self, space)
        if self.start is None:
            annealing.grow(worst_first=True)
            annealing.grow(worst_first=False)
        else:
            units = space.sample.units_at(self.start)
            annealing.evaluate(frozenset(units[space.sample.is_certified(units)].tolist()))
        annealing.anneal()
        return np.array(sorted(annealing.best.units), dtype=np.int64), {}


@dataclass(eq=False)
class _Candidate:
    units: frozenset[int]
    bound: float
    loss: float = math.inf
    predictor: Predictor | None = None
    losses: np.ndarray | None = None  # on the rows that moves are drawn from, once needed


class _Annealing:
    def __init__(self, search: SubsetSearch, space: SearchSpace) -> None:
        sample = space.sample
        self.search, self.space, self.refit, self.began = search, space, Refit(search.learner), time.monotonic()
        self.random = np.random.default_rng(derive_seed(sample.seed, "search"))
        certified = sample.certified_units()
        self.rows = sample.rows(certified[np.argsort(sample.tags(certified))][:_MOST_CANDIDATE_UNITS])
        self.units = self.rows.positions if sample.groups is None else sample.groups[self.rows.positions]
        self.table = None if scipy.sparse.issparse(self.rows.X) else CellTable(self.rows.X)
        self.scales = np.ones(0) if self.table is None else distance_scales(self.rows, self.table.width)
        self.evaluations, self.known = 0, dict[frozenset[int], float]()
        self.best = _Candidate(frozenset(), math.inf)
        self.empty = self.evaluate(frozenset())

    def spent(self) -> float:
        """The share of the evaluations or of the time that is used up."""
        by_time = (time.monotonic() - self.began) / self.search.max_time if self.search.max_time else 0.0
        return max(self.evaluations / self.search.max_evaluations, by_time)

    def evaluate(self, units: frozenset[int]) -> _Candidate:
        space, picks = self.space, np.array(sorted(units), dtype=np.int64)
        self.evaluations += 1
        if len(units) == space.sample.n:
            return _Candidate(units, math.inf)
        predictor = self.refit.rebuild(space.sample.setup, space.sample.rows(picks), {})
        claim = space.price(space.tally(predictor, picks))
        candidate = _Candidate(units, claim.bound, claim.empirical_loss, predictor)
        self.known[units] = claim.bound
        if claim.bound < self.best.bound:
            self.best = candidate
            space.progress(
                Step(self.evaluations - 1, len(units), claim.empirical_loss, None, claim.bound, claim.method)
            )
        return candidate

    def _losses(self, candidate: _Candidate) -> np.ndarray:
        """Each row's loss, and 0 for the picked ones."""
        if candidate.losses is None:
            assert candidate.predictor is not None
            criteria = self.space.criteria
            outputs = self.space.scorer(candidate.predictor, self.units[:0]).outputs(self.rows.X)
            losses = criteria.steering.loss.scaled(outputs, self.rows.y)
            candidate.losses = np.where(np.isin(self.units, list(candidate.units)), 0.0, losses - min(0, losses.min()))
        return candidate.losses

    def _draw_by_loss(self, candidate: _Candidate, count: int = 1) -> set[int]:
        """Units drawn in proportion to their loss."""
        losses = self._losses(candidate)
        if not losses.any():
            return set()
        return set(self.units[self.random.choice(len(losses), count, p=losses / losses.sum())].tolist())

    def _draw_near(self, unit: int) -> set[int]:
        """A unit close to this one, and of its class if there are classes."""
        own = np.flatnonzero(self.units == unit)
        if self.table is None or not len(own):
            return {int(self.random.choice(self.units))}
        distances, y = self.table.squared_distances(self.table.row(own[0]), self.scales), self.rows.y
        if self.space.sample.task.is_classification:
            distances[y != y[own[0]]] = np.inf
        elif y.std():
            distances += self.table.width * ((y - y[own[0]]) / y.std()) ** 2
        rank = int(len(y) ** (0.75 * self.random.random()))
        return {int(self.units[np.argsort(distances, kind="stable")[min(rank, len(y) - 1)]])}

    def grow(self, *, worst_first: bool) -> None:
        current, least, size_at_least = self.empty, self.empty.bound, 0
        while self.spent() < 0.3 and current.predictor is not None and len(current.units) < 2 * size_at_least + 24:
            count, losses = max(1, int(_GROWTH * len(current.units))), self._losses(current)
            if not losses.any():
                return
            worst = np.argsort(-losses, kind="stable")[: min(count, np.count_nonzero(losses))]
            added = set(self.units[worst].tolist()) if worst_first else self._draw_by_loss(current, count)
            current = self.evaluate(current.units | added)
            if current.bound < least:
                least, size_at_least = current.bound, len(current.units)

    def _neighbour(self, current: _Candidate) -> frozenset[int]:
        move = self.random.choice(list(_MOVES), p=list(_MOVES.values())) if current.units else "add"
        if move == "add":
            return current.units | self._draw_by_loss(current)
        gone = int(self.random.choice(sorted(current.units)))
        added = set() if move == "drop" else self._draw_by_loss(current) if move == "swap" else self._draw_near(gone)
        return current.units - {gone} | added

    def anneal(self) -> None:
        current, repeats = self.best, 0
        while (spent := self.spent()) < 1 and repeats < 200:
            units = self._neighbour(current)
            # A worse set is sometimes taken, by about what one pick costs at first and by nothing at the end.
            pick_price = (self.best.bound - self.best.loss) / (len(self.best.units) + 1)
            allowed = current.bound + _TEMPERATURE * pick_price * (1 - spent) * self.random.exponential()
            if units == current.units or self.known.get(units, 0) > allowed:
                repeats += 1
                continue
            repeats, candidate = 0, self.evaluate(units)
            current = candidate if candidate.bound <= allowed else current


def search_support(learner: Any, space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
    """The support vectors of a fit on all rows, or a later set with a lower bound.

    A refit on them is not the same model: the intercept of a soft margin, the scaling and `gamma="scale"` all move.
    So each round keeps the refit's own support vectors, and adds the rows that it newly gets wrong.
    """
    sample, setup = space.sample, space.sample.setup
    certified = sample.certified_units()
    everything = sample.rows(certified)

    def fit(units: np.ndarray) -> tuple[Any, np.ndarray]:
        rows = setup.prior + sample.rows(units).in_tag_order()
        predictor = learner.fit(setup, rows)
        support = [len(rows) - 1] if predictor.fallback else predictor.model[-1].support_
        found = sample.units_at(rows.positions[support])
        return predictor, np.sort(found[sample.is_certified(found)])

    first = certified[np.argsort(sample.tags(certified))][: max(2, _MOST_FIRST_ROWS * sample.units // len(sample.y))]
    # A rare class may have no row among those.
    unseen = np.flatnonzero(~np.isin(everything.y, sample.y[sample.positions_of(first)]))
    one_of_each = unseen[np.unique(everything.y[unseen], return_index=True)[1]]
    first = np.concatenate([first, sample.units_at(everything.positions[one_of_each])])
    units, tried, best = fit(first)[1], set[bytes](), (np.inf, first)
    while units.tobytes() not in tried and len(tried) < _MOST_ROUNDS:
        tried.add(units.tobytes())
        predictor, support = fit(units)
        claim = space.price(space.tally(predictor, units))
        space.progress(
            Step(len(tried) - 1, len(units), claim.empirical_loss, None, claim.bound, claim.method, sample.n)
        )
        if claim.bound > 1.5 * best[0] or (claim.bound >= best[0] > 0.5):
            break
        best = min(best, (claim.bound, units), key=lambda pair: pair[0])
        wrong = sample.units_at(everything.positions[predictor.outputs(everything.X).prediction != everything.y])
        wrong = np.setdiff1d(wrong, units)
        units = np.union1d(support, wrong[np.argsort(sample.tags(wrong))][: len(support) // 4 + 1])
    # With prior rows, no pick at all is a plain hold-out, which wins where the support vectors are many.
    nothing = certified[:0]
    if len(setup.prior) and space.price(space.tally(learner.start(setup), nothing)).bound < best[0]:
        return nothing, {}
    return best[1], {}
