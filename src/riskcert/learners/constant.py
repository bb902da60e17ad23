"""The fallback for a model that cannot be fitted yet."""

from typing import Any

import numpy as np

from riskcert.data.rows import count_rows
from riskcert.data.task import Task
from riskcert.protocol.learner import Outputs, Predictor


class Constant(Predictor):
    """Predicts the commonest class of `y`, or its mean; with no rows, the first class or zero."""

    probabilistic = True

    def __init__(self, task: Task, y: np.ndarray, why: str = "it has no rows to learn from") -> None:
        self.fallback = why
        self.probabilities: np.ndarray | None = None
        if task.classes is None:
            self.value: float = float(y.mean()) if len(y) else 0.0
        else:
            counts = np.bincount(y, minlength=len(task.classes)) + 1
            self.value, self.probabilities = int(counts.argmax()), counts / counts.sum()

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        rows = count_rows(X)
        scores = None if self.probabilities is None else np.tile(self.probabilities, (rows, 1))
        return Outputs(np.full(rows, self.value), scores)
