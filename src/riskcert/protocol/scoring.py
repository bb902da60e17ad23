"""Scores a predictor on the unpicked units, a chunk at a time, keeping only the tallies."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.protocol.decision import Decision
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.learner import Outputs, Predictor, Runtime
from riskcert.protocol.sample import Chunk, Sample
from riskcert.protocol.tally import Tally

NO_PICKS = np.empty(0, dtype=np.int64)
_MOST_CONFUSED_CLASSES = 30

ChunkMap = Callable[[Callable[[Chunk], Any], Iterable[Chunk]], Iterator[Any]]
"""Applies a scorer to chunks, in any order: `map` here, or a cluster's."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores one chunk. It holds no unpicked row, so it is small enough to send to another machine."""

    predictor: Predictor
    decision: Decision
    estimands: tuple[Estimand, ...]
    picked_units: np.ndarray
    classes: int = 0

    @classmethod
    def of(
        cls,
        sample: Sample,
        predictor: Predictor,
        decision: Decision,
        estimands: Iterable[Estimand],
        picks: np.ndarray = NO_PICKS,
    ) -> "Scorer":
        return cls(predictor, decision, tuple(estimands), picks, len(sample.task.classes or ()))

    def __call__(self, chunk: Chunk) -> tuple[Tally, ...]:
        return self.tallies(self.outputs(chunk.features()), chunk) if len(chunk.y) else self.nothing()

    def nothing(self) -> tuple[Tally, ...]:
        return (Tally(),) * len(self.estimands)

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None, *, scored: bool = False) -> Outputs:
        """The predictor's outputs, with probabilities if some loss needs them."""
        soft = [estimand.loss.name for estimand in self.estimands if estimand.loss.needs_probabilities]
        if soft and not self.predictor.probabilistic:
            raise RiskcertError(
                f"The loss {soft[0]!r} needs class probabilities, and this model gives none. "
                "Use a model with predict_proba, or the zero_one loss."
            )
        return self.decision.outputs(self.predictor, X, scored=scored or bool(soft), memo=memo)

    def unpicked(self, chunk: Chunk) -> np.ndarray:
        return ~np.isin(chunk.units, self.picked_units)

    def tallies(self, outputs: Outputs, chunk: Chunk) -> tuple[Tally, ...]:
        unpicked = self.unpicked(chunk)
        first, *others = (estimand.tally(outputs, chunk, unpicked) for estimand in self.estimands)
        if 0 < self.classes <= _MOST_CONFUSED_CLASSES and chunk.starts is None:
            cells = chunk.y * self.classes + outputs.prediction
            counted = unpicked if outputs.declined is None else unpicked & ~outputs.declined
            counts = np.bincount(cells if counted.all() else cells[counted], minlength=self.classes**2)
            first = replace(first, confusion=counts.reshape(self.classes, -1))
        return (first, *others)


def add(first: tuple[Tally, ...], second: tuple[Tally, ...]) -> tuple[Tally, ...]:
    return tuple(mine + theirs for mine, theirs in zip(first, second, strict=True))


def tally_unpicked(sample: Sample, scorer: Scorer, blocks: int = 1, chunk_map: ChunkMap = map) -> tuple[Tally, ...]:
    """Each estimand's losses over all unpicked units, by the predictor as it ships."""
    total = scorer.nothing()
    for tallies in chunk_map(scorer, sample.chunks(blocks)):
        total = add(total, tallies)
    return total


def all_outputs(sample: Sample, scorer: Scorer) -> tuple[Outputs, Chunk]:
    """The outputs on all certified rows at once, for what must sort them, and a chunk without features to match."""
    scored = sample.task.is_classification
    pairs = [
        (scorer.outputs(chunk.features(), scored=scored), replace(chunk, X=None))
        for chunk in sample.chunks()
        if len(chunk.y)
    ]
    outputs = Outputs.joined([part for part, _ in pairs])
    units = np.concatenate([chunk.units for _, chunk in pairs])
    side = {name: values[units] for name, values in sample.side.items()}
    return outputs, Chunk(units, sample.key, None, units, sample.y[units], None, side)


def in_session(chunk_map: ChunkMap, runtime: Runtime, environment: Mapping[str, Any]) -> ChunkMap:
    """`chunk_map`, scoring under the run's own settings in whichever process it does the work."""
    if chunk_map is map:
        return map
    return lambda scorer, chunks: chunk_map(partial(_score_in_session, runtime, environment, scorer), chunks)


def _score_in_session(
    runtime: Runtime, environment: Mapping[str, Any], scorer: Callable[[Chunk], Any], chunk: Chunk
) -> Any:
    with runtime.session(environment):
        return scorer(chunk)
