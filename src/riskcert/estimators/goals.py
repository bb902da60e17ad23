"""The parameters that say what is certified, shared by the estimators that take any loss."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags

from riskcert.estimators.base import CertifiedClassifier, CertifiedEstimator
from riskcert.protocol.goal import Goal, widened_range


class WrapsEstimator(CertifiedEstimator):
    """Certifies the model in its `estimator` parameter, for its `loss` and for those in `also`."""

    estimator: Any
    loss: Any
    also: Any

    def goal(self) -> Goal:
        return Goal(
            self.loss, (self.also,) if isinstance(self.also, str) else tuple(self.also or ()), **self._goal_details()
        )

    def _goal_details(self) -> dict[str, Any]:
        return {}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is None:  # the default learners encode any table
            tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        elif hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


class ClassifierGoal(CertifiedClassifier, WrapsEstimator):
    per_class: bool

    def _goal_details(self) -> dict[str, Any]:
        return {"per_class": bool(self.per_class)}


class RegressorGoal(RegressorMixin, WrapsEstimator):
    target_range: Any
    tolerance: float | None
    sigma: Any

    def _goal_details(self) -> dict[str, Any]:
        return {"target_range": self.target_range, "tolerance": self.tolerance, "sigma": self.sigma}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Without prior rows, the tightest bound is that of a model fitted on a handful of picks.
        tags.regressor_tags.poor_score = self.prior_fraction == 0
        return tags

    def _assume_from_targets(self, y: np.ndarray) -> None:
        """The two assumptions of Bazinet et al. (2024), on request. `Goal` lists both in the certificate."""
        if isinstance(self.target_range, str) and self.target_range == "data":
            self.target_range = {"assumed": widened_range(y)}
        if isinstance(self.sigma, str) and self.sigma == "data":
            spread = float(y.max()) - float(y.min())
            self.sigma = (spread**2 if self.loss in ("mse", "rmse") else spread) / 2
