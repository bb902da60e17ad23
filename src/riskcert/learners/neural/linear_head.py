"""A ridge head on embeddings, for classes or a real target."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.special

from riskcert.protocol.learner import Outputs, Predictor

# Turns scores fitted to 0 and 1 into probabilities: a lead of a half is 95%.
SHARPNESS = 6.0


@dataclass(frozen=True, eq=False)
class LinearHead(Predictor):
    weights: np.ndarray  # a row for each class, or one for a real target
    offsets: np.ndarray
    probabilistic: bool  # true for classes

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, classes: int | None, ridge: float) -> Self:
        """`ridge` is in units of the rows' mean squared distance from their centre, which differs between encoders."""
        targets = y[:, None] if classes is None else np.eye(classes)[y]
        centre, level = X.mean(axis=0, dtype=np.float64), targets.mean(axis=0)
        rows, targets = X - centre, targets - level
        wide = len(rows) < rows.shape[1]
        gram = rows @ rows.T if wide else rows.T @ rows
        gram[np.diag_indices_from(gram)] += ridge * max(np.trace(gram) / len(rows), 1e-9)
        solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), targets if wide else rows.T @ targets)
        weights = np.ascontiguousarray((rows.T @ solved if wide else solved).T)
        return cls(weights, level - weights @ centre, classes is not None)

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        # einsum sums each row in one order, where BLAS would choose an order by the size of the batch.
        scores = np.einsum("rd,cd->rc", X.astype(np.float64), self.weights) + self.offsets
        if not self.probabilistic:
            return Outputs(scores[:, 0])
        return Outputs(scores.argmax(axis=1), scipy.special.softmax(SHARPNESS * scores, axis=1))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights, "offsets": self.offsets}
