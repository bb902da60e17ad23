"""What is done with a predictor's outputs before they are certified and shipped: a threshold, abstention, sets."""

from dataclasses import dataclass, replace

import numpy as np

from riskcert.data.results import Outputs
from riskcert.errors import RiskcertError

# The probabilities that a threshold or a least confidence is chosen among. They are part of the archive format.
_TAIL = np.array([float(f"{value:.2g}") for value in 1 / (1 + np.exp(-np.arange(-14, -4.6, 0.25)))])
CANDIDATES = np.unique(np.round(np.concatenate([_TAIL, np.arange(401) / 400, 1 - _TAIL]), 12))
UNLIMITED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Decision:
    limits: tuple[float, float] | None = None  # a regressor's predictions are kept within these
    positive: int | None = None
    threshold: float | None = None  # the positive class is predicted where its score is at least this
    least_confidence: float | None = None  # a row is declined where the predicted class scores less
    half_width: float | None = None  # of an interval, in units of the predictor's spread if it has one
    least_score: float | None = None  # a class is in a row's prediction set where it scores at least this
    interval_limits: tuple[float, float] = UNLIMITED  # intervals end here, so a target beyond is never covered

    @property
    def reads_scores(self) -> bool:
        return any(cut is not None for cut in (self.threshold, self.least_confidence, self.least_score))

    def applied(self, outputs: Outputs) -> Outputs:
        if self.reads_scores and outputs.scores is None:
            raise RiskcertError("A threshold, abstention and sets need a score for each row. Give scores, or --scores.")
        if self.limits is not None:
            outputs = replace(outputs, prediction=np.clip(outputs.prediction, *self.limits))
        if self.threshold is not None and self.positive is not None and outputs.scores is not None:
            flagged = outputs.scores[:, self.positive] >= self.threshold
            labels = np.where(flagged, self.positive, 1 - self.positive)
            outputs = replace(outputs, prediction=np.where(outputs.unanswered, -1, labels))
        if self.least_confidence is not None:
            outputs = replace(outputs, declined=(confidence(outputs) < self.least_confidence) & ~outputs.unanswered)
        if self.least_score is not None and outputs.scores is not None:
            outputs = replace(outputs, members=(outputs.scores >= self.least_score) & ~outputs.unanswered[:, None])
        if self.half_width is not None:
            outputs = replace(outputs, spread=self.half_width * spread(outputs))
        return outputs

    def intervals(self, outputs: Outputs) -> np.ndarray:
        """Each row's lower and upper limit, from outputs that this decision was applied to."""
        assert outputs.spread is not None
        ends = np.column_stack([outputs.prediction - outputs.spread, outputs.prediction + outputs.spread])
        return np.clip(ends, *self.interval_limits)


def confidence(outputs: Outputs) -> np.ndarray:
    assert outputs.scores is not None
    return outputs.scores[np.arange(len(outputs.prediction)), outputs.prediction]


def spread(outputs: Outputs) -> np.ndarray:
    if outputs.spread is not None and not (np.isfinite(outputs.spread) & (outputs.spread > 0)).all():
        raise RiskcertError("The model's spread must be a positive number for every row.")
    return np.ones(len(outputs.prediction)) if outputs.spread is None else outputs.spread
