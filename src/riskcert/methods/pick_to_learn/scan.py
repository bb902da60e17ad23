"""One step's scan of the unpicked units: the tally that steers the run, and the top of the ranking."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.data.rows import Rows, take
from riskcert.methods.pick_to_learn.ranking import Ranking, priorities
from riskcert.methods.sample import Chunk, Sample
from riskcert.methods.scoring import NO_PICKS, ChunkMap, Scorer, not_among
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

    def top(self, count: int) -> "Scan":
        if len(self.units) <= min(count, 1):
            return self
        best = np.lexsort((self.tags, -self.priorities))[:count]
        return Scan(self.rows, self.tally, self.units[best], self.priorities[best], self.tags[best])

    def __add__(self, other: "Scan") -> "Scan":
        if not self.rows:
            return other
        return Scan(
            self.rows + other.rows,
            self.tally + other.tally,
            np.concatenate([self.units, other.units]),
            np.concatenate([self.priorities, other.priorities]),
            np.concatenate([self.tags, other.tags]),
        )


NOTHING = Scan(0, Tally(), NO_PICKS, np.empty(0), np.empty(0, dtype=np.uint64))


@dataclass(frozen=True, eq=False)
class Scanner:
    scorer: Scorer
    wanted: int  # how many of the top inappropriate units to find
    ranking: Ranking
    picked: Rows
    tolerance: float | None

    def block(self, sample: Sample, block: int, blocks: int, chunk_map: ChunkMap) -> Scan:
        total = NOTHING
        for scan in chunk_map(
            self, (sample.chunk(index, block, blocks) for index in range(sample.chunk_count(blocks)))
        ):
            total = (total + scan).top(self.wanted)
        return total

    def __call__(self, chunk: Chunk) -> Scan:
        picks = self.scorer.picked_units
        if len(picks) >= len(chunk.units) and not not_among(chunk.units, picks).any():
            return NOTHING
        X = chunk.features()
        outputs = self.scorer.outputs(X, chunk.memo)
        tally = self.scorer.tallies(outputs, chunk)[0] if self.scorer.tallier.metrics else NOTHING.tally
        (which,) = (np.abs(outputs.prediction - chunk.y) > (self.tolerance or 0)).nonzero()
        units = which if chunk.starts is None else np.searchsorted(chunk.starts, which, "right") - 1
        unpicked = not_among(chunk.units[units], picks)
        which, units, tags = which[unpicked], units[unpicked], chunk.tags
        if not self.wanted or not len(which):
            return Scan(len(chunk.y), tally, NO_PICKS, NOTHING.priorities, NOTHING.tags)
        ranked = priorities(
            self.ranking, X, which, lambda: self._badness(X, outputs, chunk.y, which), self.picked, tags[units]
        )
        ranked = np.where(np.isnan(ranked), 0.0, ranked)
        if chunk.starts is not None:  # a group ranks as its first row does
            units, starts = np.unique(units, return_index=True)
            ranked = np.maximum.reduceat(ranked, starts)
        if self.wanted == 1:  # which spares sorting the rest
            units, ranked = units[best := ranked == ranked.max()], ranked[best]
        return Scan(len(chunk.y), tally, chunk.units[units], ranked, tags[units]).top(self.wanted)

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
