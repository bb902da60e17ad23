"""The fallback for a model that cannot be fitted yet."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from riskcert.data.rows import count_rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError
from riskcert.protocol.learner import Outputs, Predictor, Setup

_ARRAY = "constant"


class Constant(Predictor):
    """Predicts the commonest class of `y`, or its mean; with no rows, the first class or zero.

    `why` says why there is no real model. If it is `stored`, `arrays` gives the constant, and the learner's `restore`
    must try `restored_constant` first.
    """

    probabilistic = True

    def __init__(
        self, task: Task, y: np.ndarray, why: str = "it has no rows to learn from", *, stored: bool = False
    ) -> None:
        self.fallback, self.stored = why, stored
        self.probabilities: np.ndarray | None = None
        if task.classes is None:
            self.value: float = float(y.mean()) if len(y) else 0.0
        else:
            counts = np.bincount(y, minlength=len(task.classes)) + 1
            self.value, self.probabilities = int(counts.argmax()), counts / counts.sum()

    @classmethod
    def of(cls, setup: Setup, y: np.ndarray, why: str = "it has no rows to learn from") -> Self:
        """A constant that is stored wherever the archive's format stores predictors."""
        return cls(setup.task, y, why, stored=setup.rules.stored_models)

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        rows = count_rows(X)
        scores = None if self.probabilities is None else np.tile(self.probabilities, (rows, 1))
        return Outputs(np.full(rows, self.value), scores)

    def arrays(self) -> dict[str, np.ndarray]:
        if not self.stored:
            return {}
        return {_ARRAY: np.array([self.value]) if self.probabilities is None else self.probabilities}

    def derived_from_rows(self) -> tuple[str, ...]:
        return ("the mean of the targets" if self.probabilities is None else "the shares of the classes",)


def restored_constant(task: Task, arrays: Mapping[str, np.ndarray]) -> Constant | None:
    """The `Constant` that gave these arrays, or None if they are those of another kind of predictor."""
    if set(arrays) != {_ARRAY}:
        return None
    values = arrays[_ARRAY]
    if values.dtype != np.float64 or values.shape != (len(task.classes or (0,)),) or not np.isfinite(values).all():
        raise ArchiveError("The stored constant does not suit the archive's task. Get the original file.")
    constant = Constant(task, np.empty(0, np.int64), "it had too few rows to learn from", stored=True)
    if task.classes is None:
        constant.value = float(values[0])
    else:
        constant.value, constant.probabilities = int(values.argmax()), values
    return constant
