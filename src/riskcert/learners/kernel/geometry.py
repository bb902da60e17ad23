"""Where a table's encoded rows lie in the kernel's space, so that distance between them means something."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riskcert.learners.kernel.arithmetic import PORTABLE, Arithmetic
from riskcert.learners.kernel.expansion import Points, snap
from riskcert.learners.kernel.stored import ArrayReader

_IMPORTANCE_ROWS = 2000
_IMPORTANCE_OUTPUTS = 16
_MOST_UNSCREENED = 800


@dataclass(frozen=True)
class Style:
    """`knee` is how many mean deviations from its median a column turns logarithmic; None leaves all in their units."""

    knee: float | None = 3.0
    weighted: bool = False  # whether columns count by how much they tell about the target


STYLES = (Style(), Style(1.0), Style(None), Style(3.0, True), Style(1.0, True))


@dataclass(frozen=True, eq=False)
class Geometry:
    centre: np.ndarray
    knees: np.ndarray | None
    weights: np.ndarray
    arithmetic: Arithmetic

    @classmethod
    def fit(
        cls, matrix: np.ndarray, style: Style, arithmetic: Arithmetic, importances: np.ndarray | None = None
    ) -> Self:
        """Scaled so that the mean squared distance between two of these rows is 1."""
        centre, varies = np.median(matrix, axis=0), np.ptp(matrix, axis=0) > 0
        values, knees, weights = matrix - centre, None, np.ones(len(centre))
        if style.knee is not None:
            indicator = ((matrix == 0) | (matrix == 1)).all(axis=0)
            deviation = np.where(varies, np.abs(values).mean(axis=0), np.abs(centre))
            knees = np.where(indicator | (deviation < 1e-100), 1.0, style.knee * deviation)
            values = arithmetic.arcsinh(values / knees)
            spread = values.std(axis=0)
            # Scaling a rare category to variance 1 would put its rows far from all others.
            spread = np.where(indicator, np.maximum(spread, 0.22 if style.weighted else 0.63), spread)
            weights /= np.where(spread > 1e-6, spread, 1.0)
        if style.weighted and importances is not None and importances.any():
            # No column is shut out, since a pick may differ from the prior rows in nothing else.
            weights *= np.sqrt(importances + 0.01 * importances.mean())
        total = float(np.sqrt(2 * (values.var(axis=0) * weights**2).sum()))
        return cls(centre, knees, weights / (total if total > 1e-100 else 1.0), arithmetic)

    def __call__(self, matrix: np.ndarray) -> Points:
        values = matrix - self.centre
        if self.knees is not None:
            values /= self.knees
            values = self.arithmetic.arcsinh(values)
        values *= self.weights
        return Points.of(snap(values))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"centre": self.centre + 0.0, "weights": self.weights} | (
            {} if self.knees is None else {"knees": self.knees}
        )

    @classmethod
    def read(cls, stored: ArrayReader, width: int) -> Self:
        knees = stored.read("knees", width) if "knees" in stored else None
        stored.require(knees is None or (knees >= 1e-100).all(), "knees")
        return cls(stored.read("centre", width), knees, stored.read("weights", width), PORTABLE)


def column_importances(matrix: np.ndarray, targets: np.ndarray, seed: int, arithmetic: Arithmetic) -> np.ndarray:
    """Each column's share of the variance that a small forest explains."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and images never need it

    matrix, targets = matrix[:_IMPORTANCE_ROWS], targets[:_IMPORTANCE_ROWS]
    if targets.shape[1] > _IMPORTANCE_OUTPUTS:
        mixtures = np.random.default_rng(seed).standard_normal((targets.shape[1], _IMPORTANCE_OUTPUTS))
        targets = arithmetic.product(targets, mixtures)
    wide = matrix.shape[1] > _MOST_UNSCREENED
    columns = _screened(matrix, targets, arithmetic) if wide else np.arange(matrix.shape[1])
    tried = max(1, int(0.3 * len(columns)))
    forest = ExtraTreesRegressor(24, max_features=tried, min_samples_leaf=2, max_depth=32, random_state=seed)
    forest.fit(matrix[:, columns], targets[:, 0] if targets.shape[1] == 1 else targets)
    importances = np.zeros(matrix.shape[1])
    importances[columns] = np.maximum(forest.feature_importances_, 0)
    return importances


def _screened(matrix: np.ndarray, targets: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    """The columns most correlated with the targets. Among thousands, a forest would seldom try the few that matter."""
    centred = matrix - matrix.mean(axis=0)
    explained = np.linalg.norm(arithmetic.product(centred.T, targets), axis=1)
    explained /= np.linalg.norm(centred, axis=0) + 1e-100
    return np.argsort(-explained, kind="stable")[: min(max(8, len(matrix) // 4), _MOST_UNSCREENED)]
