"""Fills the table of results with a predictor's outputs on the certified units, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.data.results import Outputs, Results
from riskcert.data.rows import Rows, count_rows
from riskcert.errors import RiskcertError
from riskcert.methods.sample import Chunk, Sample
from riskcert.protocol.claiming import Tallier, Tallies
from riskcert.protocol.decision import Decision
from riskcert.protocol.learner import Learner, Predictor, Runtime, Setup
from riskcert.protocol.metrics import Metric

NO_PICKS = np.empty(0, dtype=np.int64)

ChunkMap = Callable[[Callable[[Chunk], Any], Iterable[Chunk]], Iterator[Any]]
"""Applies a scorer to chunks, in any order: `map` here, or a cluster's."""


def not_among(units: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """For a few picks, comparing with each takes a fraction of the time of `np.isin`."""
    return (units != picks[:, None]).all(axis=0) if len(picks) < 32 else np.isin(units, picks, invert=True)


def refit(learner: Learner, setup: Setup, start: Predictor, picked: Rows) -> Predictor:
    """The predictor for a set of rows, whatever their order."""
    return learner.update(setup, start, picked.in_tag_order(), len(picked)) if len(picked) else start


def checked_outputs(predictor: Predictor, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
    """A predictor's outputs, with one finite prediction for each row."""
    outputs = predictor.outputs(X, memo)
    prediction = outputs.prediction
    if prediction.shape != (count_rows(X),):
        raise RiskcertError(
            f"The model gave predictions of shape {prediction.shape} for {count_rows(X)} rows. "
            "Use a model that predicts one value for each row."
        )
    if prediction.dtype.kind != "f":
        return outputs
    if not np.isfinite(prediction).all():
        raise RiskcertError(
            "The model made an infinite or NaN prediction, which has no loss. "
            "Scale the features, remove infinite values, or regularise the model."
        )
    plain = prediction.dtype == np.float64 and outputs.scores is None
    return outputs if plain else replace(outputs, prediction=prediction.astype(np.float64), scores=None)


def decided_outputs(
    predictor: Predictor, decision: Decision, X: Any, *, scored: bool = False, memo: dict[Any, Any] | None = None
) -> Outputs:
    """The outputs that are both certified and shipped. `scored` asks for the scores too."""
    outputs = checked_outputs(predictor, X, memo)
    if scored or decision.reads_scores:
        scores = predictor.scores(X) if outputs.scores is None else outputs.scores
        if scores is None or not np.isfinite(scores).all():
            raise RiskcertError(
                "A threshold, abstention, sets and the AUC need a finite score for each row, and this model gives "
                "none. Use a model with predict_proba or decision_function, or give --scores."
            )
        outputs = replace(outputs, scores=np.asarray(scores, dtype=np.float64))
    return decision.applied(outputs)


def needs_probabilities(metrics: Iterable[Metric], *, available: bool) -> bool:
    soft = [metric.loss.name for metric in metrics if metric.loss.needs_probabilities]
    if soft and not available:
        raise RiskcertError(
            f"{soft[0]!r} needs class probabilities, and this model gives none. Use a model with predict_proba, give "
            "its probabilities as scores= (--scores), or certify the error rate instead."
        )
    return bool(soft)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores and tallies one chunk. It holds no unpicked row, so it is small enough to send to another machine."""

    predictor: Predictor
    decision: Decision
    tallier: Tallier
    picked_units: np.ndarray

    @classmethod
    def of(
        cls,
        sample: Sample,
        predictor: Predictor,
        decision: Decision,
        metrics: Iterable[Metric],
        picks: np.ndarray = NO_PICKS,
    ) -> "Scorer":
        return cls(predictor, decision, Tallier(tuple(metrics), sample.sampling, len(sample.task.classes or ())), picks)

    def __call__(self, chunk: Chunk) -> Tallies:
        return self.tallies(self.outputs(chunk.features()), chunk) if len(chunk.y) else self.tallier.total(())

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None, *, scored: bool = False) -> Outputs:
        """The predictor's outputs, with probabilities if some loss needs them."""
        soft = needs_probabilities(self.tallier.metrics, available=self.predictor.probabilistic)
        return decided_outputs(self.predictor, self.decision, X, scored=scored or soft, memo=memo)

    def unpicked(self, chunk: Chunk) -> np.ndarray:
        return not_among(chunk.units, self.picked_units)

    def tallies(self, outputs: Outputs, chunk: Chunk) -> Tallies:
        return self.tallier(chunk.results(outputs, self.picked_units))

    def table(self, sample: Sample, *, scored: bool) -> Results:
        """The results on all certified units at once, for the claims that sort or pair them."""
        chunks = (chunk for chunk in sample.chunks() if len(chunk.y))
        return Results.joined(
            [one.results(self.outputs(one.features(), scored=scored), self.picked_units, tagged=True) for one in chunks]
        )


def tally_unpicked(sample: Sample, scorer: Scorer, blocks: int = 1, chunk_map: ChunkMap = map) -> Tallies:
    """Each metric's losses over all unpicked units, by the predictor as it ships."""
    return scorer.tallier.total(chunk_map(scorer, sample.chunks(blocks)))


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
