"""What is done with a predictor's outputs before they are certified and shipped: a threshold, abstention, intervals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from riskcert.errors import RiskcertError
from riskcert.protocol.learner import Outputs, Predictor, checked_outputs

# The probabilities that a threshold or a least confidence is chosen among. They are part of the archive format.
_TAIL = np.array([float(f"{value:.2g}") for value in expit(np.arange(-14, -4.6, 0.25))])
CANDIDATES = np.unique(np.round(np.concatenate([_TAIL, np.arange(401) / 400, 1 - _TAIL]), 12))


@dataclass(frozen=True)
class Decision:
    limits: tuple[float, float] | None = None  # a regressor's predictions are kept within these
    positive: int | None = None
    threshold: float | None = None  # the positive class is predicted where its score is at least this
    least_confidence: float | None = None  # a row is declined where the predicted class scores less
    half_width: float | None = None  # of an interval, in units of the predictor's spread if it has one

    def outputs(self, predictor: Predictor, X: Any, *, scored: bool = False, memo: Any = None) -> Outputs:
        """The outputs that are both certified and shipped. `scored` asks for the scores too."""
        outputs = checked_outputs(predictor, X, self.limits, memo)
        if scored or self.threshold is not None or self.least_confidence is not None:
            scores = predictor.scores(X) if outputs.scores is None else outputs.scores
            if scores is None or not np.isfinite(scores).all():
                raise RiskcertError(
                    "A threshold, abstention and the AUC need a finite score for each row, and this model gives none. "
                    "Use a model with predict_proba or decision_function, or give --scores."
                )
            outputs = replace(outputs, scores=np.asarray(scores, dtype=np.float64))
        return self.applied(outputs)

    def applied(self, outputs: Outputs) -> Outputs:
        if self.threshold is not None and self.positive is not None and outputs.scores is not None:
            flagged = outputs.scores[:, self.positive] >= self.threshold
            outputs = replace(outputs, prediction=np.where(flagged, self.positive, 1 - self.positive))
        if self.least_confidence is not None:
            outputs = replace(outputs, declined=confidence(outputs) < self.least_confidence)
        if self.half_width is not None:
            outputs = replace(outputs, spread=self.half_width * spread(outputs))
        return outputs


def confidence(outputs: Outputs) -> np.ndarray:
    assert outputs.scores is not None
    return outputs.scores[np.arange(len(outputs.prediction)), outputs.prediction]


def spread(outputs: Outputs) -> np.ndarray:
    if outputs.spread is not None and not (np.isfinite(outputs.spread) & (outputs.spread > 0)).all():
        raise RiskcertError("The model's spread must be a positive number for every row.")
    return np.ones(len(outputs.prediction)) if outputs.spread is None else outputs.spread
