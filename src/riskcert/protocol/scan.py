"""Scores a predictor on the unpicked units, a chunk at a time, keeping only the tallies and the top of the ranking."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from riskcert.data.rows import Rows, take
from riskcert.errors import RiskcertError
from riskcert.methods.pick_to_learn.ranking import Ranking, priorities
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Outputs, Predictor, Runtime, checked_outputs
from riskcert.protocol.sample import Chunk, Sample
from riskcert.protocol.tally import Tally

_NO_UNITS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Scan:
    """What scoring some chunks found. The top units come best first."""

    rows: int
    tallies: tuple[Tally, ...]
    units: np.ndarray
    priorities: np.ndarray
    tags: np.ndarray

    @classmethod
    def empty(cls, quantities: int) -> Self:
        return cls(0, (Tally(),) * quantities, _NO_UNITS, np.empty(0), np.empty(0, dtype=np.uint64))

    def top(self, count: int) -> Self:
        best = np.lexsort((self.tags, -self.priorities))[:count]
        return replace(self, units=self.units[best], priorities=self.priorities[best], tags=self.tags[best])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            tuple(mine + theirs for mine, theirs in zip(self.tallies, other.tallies, strict=True)),
            np.concatenate([self.units, other.units]),
            np.concatenate([self.priorities, other.priorities]),
            np.concatenate([self.tags, other.tags]),
        )


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores one chunk. It holds no unpicked row, so it is small enough to send to another machine."""

    predictor: Predictor
    criteria: Criteria
    picked_units: np.ndarray
    wanted: int = 0  # how many of the top inappropriate units to find
    ranking: Ranking = "tag"
    picked: Rows | None = None
    use_memo: bool = False

    def __call__(self, chunk: Chunk) -> Scan:
        nothing = Scan.empty(len(self.criteria.quantities))
        unpicked = ~np.isin(chunk.units, self.picked_units)
        if not unpicked.any():
            return nothing
        X = chunk.features()
        outputs = self.outputs(X, chunk.memo if self.use_memo else None)
        tallies = tuple(self._tally(index, outputs, chunk, unpicked) for index in range(len(nothing.tallies)))
        scan = replace(nothing, rows=len(chunk.y), tallies=tallies)
        return self._rank(scan, X, outputs, chunk, unpicked) if self.wanted else scan

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        """The predictor's outputs, with probabilities if some loss needs them."""
        outputs = checked_outputs(self.predictor, X, self.criteria.limits, memo)
        soft = [quantity.loss.name for quantity in self.criteria.quantities if quantity.loss.needs_probabilities]
        if soft and not self.predictor.probabilistic:
            raise RiskcertError(
                f"The loss {soft[0]!r} needs class probabilities, and this model gives none. "
                "Use a model with predict_proba, or the zero_one loss."
            )
        return replace(outputs, scores=self.predictor.scores(X)) if soft and outputs.scores is None else outputs

    def _tally(self, index: int, outputs: Outputs, chunk: Chunk, unpicked: np.ndarray) -> Tally:
        quantity = self.criteria.quantities[index]
        values = quantity.loss.scaled(outputs, chunk.y)
        if chunk.starts is not None:
            values = np.add.reduceat(values, chunk.starts) / np.diff(chunk.starts, append=len(values))
        elif quantity.only_class is not None:
            unpicked = unpicked & (chunk.y == quantity.only_class)
        if quantity.loss.binary and chunk.starts is None:
            return Tally.of_errors(int(np.count_nonzero(values[unpicked])), int(unpicked.sum()))
        return Tally.of_losses(values[unpicked], bounded=quantity.loss.sigma is None)

    def _rank(self, scan: Scan, X: Any, outputs: Outputs, chunk: Chunk, unpicked: np.ndarray) -> Scan:
        assert self.picked is not None
        unit_of_row = np.arange(len(chunk.y))
        if chunk.starts is not None:
            unit_of_row = np.searchsorted(chunk.starts, unit_of_row, side="right") - 1
        inappropriate = np.abs(outputs.prediction - chunk.y) > (self.criteria.tolerance or 0)
        which = np.flatnonzero(inappropriate & unpicked[unit_of_row])
        if not len(which):
            return scan
        ranked = priorities(self.ranking, X, which, lambda: self._badness(X, outputs, chunk.y, which), self.picked)
        # A group ranks as its first row does.
        units, starts = np.unique(unit_of_row[which], return_index=True)
        ranked = np.maximum.reduceat(np.nan_to_num(ranked, nan=0.0), starts)
        return replace(scan, units=chunk.units[units], priorities=ranked, tags=chunk.tags[units]).top(self.wanted)

    def _badness(self, X: Any, outputs: Outputs, y: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The absolute error; the cross-entropy; the margin of the best class over the true one; or else 1."""
        if outputs.prediction.dtype.kind == "f":
            return np.abs(outputs.prediction[which] - y[which])
        scores = self.predictor.scores(take(X, which)) if outputs.scores is None else outputs.scores[which]
        if scores is None:
            return np.ones(len(which))
        true = scores[np.arange(len(which)), y[which]].astype(np.float64)
        return -np.log(np.maximum(true, 1e-300)) if self.predictor.probabilistic else scores.max(axis=1) - true


ChunkMap = Callable[[Callable[[Chunk], Scan], Iterable[Chunk]], Iterator[Scan]]
"""Applies a scorer to chunks, in any order: `map` here, or a cluster's."""


def in_session(chunk_map: ChunkMap, runtime: Runtime, environment: Mapping[str, Any]) -> ChunkMap:
    """`chunk_map`, scoring under the run's own settings in whichever process it does the work."""
    if chunk_map is map:
        return map
    return lambda scorer, chunks: chunk_map(partial(_score_in_session, runtime, environment, scorer), chunks)


def _score_in_session(
    runtime: Runtime, environment: Mapping[str, Any], scorer: Callable[[Chunk], Scan], chunk: Chunk
) -> Scan:
    with runtime.session(environment):
        return scorer(chunk)


def scan_block(sample: Sample, scorer: Scorer, block: int = 0, blocks: int = 1, chunk_map: ChunkMap = map) -> Scan:
    chunks = (sample.chunk(index, block, blocks) for index in range(sample.chunk_count(blocks)))
    total = Scan.empty(len(scorer.criteria.quantities))
    for scan in chunk_map(scorer, chunks):
        total = (total + scan).top(scorer.wanted)
    return total


def tally_unpicked(
    sample: Sample,
    predictor: Predictor,
    criteria: Criteria,
    picked_units: np.ndarray,
    blocks: int = 1,
    chunk_map: ChunkMap = map,
) -> tuple[Tally, ...]:
    """Each quantity's losses over all unpicked units, by the predictor as it ships."""
    scorer = Scorer(predictor, criteria, picked_units)
    scans = (scan_block(sample, scorer, block, blocks, chunk_map) for block in range(blocks))
    return sum(scans, Scan.empty(len(criteria.quantities))).tallies
