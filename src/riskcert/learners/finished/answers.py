"""A finished model's answers as a matrix: the prediction in the first column, and any scores for the task's classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from riskcert.errors import RiskcertError
from riskcert.protocol.learner import Outputs, Predictor

_NO_MARGIN = -1e30


def class_scores(values: np.ndarray, output: str, order: Sequence[int], classes: int) -> np.ndarray:
    """A column for each of the task's classes. `order` places the model's; one column is the score of its second."""
    if values.dtype.kind not in "biuf" or values.ndim > 2 or not np.isfinite(values).all():
        raise RiskcertError("The scores must be finite numbers: one for each row, or one for each row and class.")
    values = values.astype(np.float64)
    if output == "logits":
        values = expit(values) if values.ndim == 1 else softmax(values, axis=1)
    if values.ndim == 1:
        values = np.column_stack([-values if output == "margins" else 1 - values, values])
    if values.shape[1] != len(order):
        raise RiskcertError(
            f"The model scores {values.shape[1]} classes, but there are {len(order)} labels. "
            "List the label of each score, in order, with classes= or --model-classes."
        )
    scores = np.full((len(values), classes), _NO_MARGIN if output == "margins" else 0.0)
    scores[:, order] = values
    return scores


def best_class(scores: np.ndarray, order: Sequence[int]) -> np.ndarray:
    """The first of the model's own order wins a tie, as in the libraries."""
    return np.asarray(order)[scores[:, order].argmax(axis=1)]


class AnswerReader(Predictor):
    """Reads answers that were given beforehand."""

    exact = True

    def __init__(self, classes: int | None, probabilistic: bool) -> None:
        self.classes, self.probabilistic = classes, probabilistic

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        if self.classes is None:
            return Outputs(X[:, 0].astype(np.float64))
        return Outputs(X[:, 0].astype(np.int64), X[:, 1:] if X.shape[1] > 1 else None)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"classes": np.array([self.classes or 0])}

    def derived_from_rows(self) -> tuple[str, ...]:
        return ()
