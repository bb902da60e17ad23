"""One step's scan of the unpicked units: the tally that steers the run, and the top of the ranking."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskcert.data.rows import Rows, take
from riskcert.methods.pick_to_learn.ranking import Ranking, priorities
from riskcert.methods.sample import Chunk, Sample
from riskcert.methods.scoring import NO_PICKS, ChunkMap, Scorer
from riskcert.protocol.learner import Outputs
from riskcert.protocol.tally import Tally


@dataclass(frozen=True, eq=False)
class Scan:
    """What scoring some chunks found. The top units come best first."""

    rows: int
    tally: Tally
    units: np.ndarray
    priorities: np.ndarray
    tags: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls(0, Tally(), NO_PICKS, np.empty(0), np.empty(0, dtype=np.uint64))

    def top(self, count: int) -> Self:
        best = np.lexsort((self.tags, -self.priorities))[:count]
        return replace(self, units=self.units[best], priorities=self.priorities[best], tags=self.tags[best])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.tally + other.tally,
            np.concatenate([self.units, other.units]),
            np.concatenate([self.priorities, other.priorities]),
            np.concatenate([self.tags, other.tags]),
        )


@dataclass(frozen=True, eq=False)
class Scanner:
    scorer: Scorer
    wanted: int  # how many of the top inappropriate units to find
    ranking: Ranking
    picked: Rows
    tolerance: float | None

    def block(self, sample: Sample, block: int, blocks: int, chunk_map: ChunkMap) -> Scan:
        total = Scan.empty()
        for scan in chunk_map(
            self, (sample.chunk(index, block, blocks) for index in range(sample.chunk_count(blocks)))
        ):
            total = (total + scan).top(self.wanted)
        return total

    def __call__(self, chunk: Chunk) -> Scan:
        unpicked = self.scorer.unpicked(chunk)
        if not unpicked.any():
            return Scan.empty()
        X = chunk.features()
        outputs = self.scorer.outputs(X, chunk.memo)
        scan = replace(Scan.empty(), rows=len(chunk.y), tally=self.scorer.tallies(outputs, chunk)[0])
        return self._rank(scan, X, outputs, chunk, unpicked) if self.wanted else scan

    def _rank(self, scan: Scan, X: Any, outputs: Outputs, chunk: Chunk, unpicked: np.ndarray) -> Scan:
        unit_of_row = np.arange(len(chunk.y))
        if chunk.starts is not None:
            unit_of_row = np.searchsorted(chunk.starts, unit_of_row, side="right") - 1
        inappropriate = np.abs(outputs.prediction - chunk.y) > (self.tolerance or 0)
        which = np.flatnonzero(inappropriate & unpicked[unit_of_row])
        if not len(which):
            return scan
        tags = chunk.tags[unit_of_row[which]]
        ranked = priorities(
            self.ranking, X, which, lambda: self._badness(X, outputs, chunk.y, which), self.picked, tags
        )
        # A group ranks as its first row does.
        units, starts = np.unique(unit_of_row[which], return_index=True)
        ranked = np.maximum.reduceat(np.nan_to_num(ranked, nan=0.0), starts)
        return replace(scan, units=chunk.units[units], priorities=ranked, tags=chunk.tags[units]).top(self.wanted)

    def _badness(self, X: Any, outputs: Outputs, y: np.ndarray, which: np.ndarray) -> np.ndarray:
        """The absolute error; the cross-entropy; the margin of the best class over the true one; or else 1."""
        if outputs.prediction.dtype.kind == "f":
            return np.abs(outputs.prediction[which] - y[which])
        predictor = self.scorer.predictor
        scores = predictor.scores(take(X, which)) if outputs.scores is None else outputs.scores[which]
        if scores is None:
            return np.ones(len(which))
        true = scores[np.arange(len(which)), y[which]].astype(np.float64)
        return -np.log(np.maximum(true, 1e-300)) if predictor.probabilistic else scores.max(axis=1) - true
