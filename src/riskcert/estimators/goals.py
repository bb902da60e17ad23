"""The parameters that say what is certified, shared by the estimators that take any loss."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from riskcert.estimators.base import CertifiedClassifier, CertifiedEstimator
from riskcert.estimators.finished_recipe import listed as listed
from riskcert.protocol.catalogue import metric_name
from riskcert.protocol.goal import OWN_LOSS, Goal
from riskcert.protocol.plan import FIRST_CLAIM
from riskcert.protocol.ranges import widened


class StatesGoal(CertifiedEstimator):
    """Certifies its `loss` and those in `also`, or the error rate if it has no such parameters."""

    loss: Any = "zero_one"
    also: Any = ()

    def goal(self) -> Goal:
        return Goal(self.loss, listed(self.also), **self._goal_details())

    def _goal_details(self) -> dict[str, Any]:
        return {}


class WrapsEstimator(StatesGoal):
    """Certifies the model in its `estimator` parameter."""

    estimator: Any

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

    @available_if(lambda self: getattr(self, "sets", None) is not None)
    def predict_set(self, X: Any) -> np.ndarray:
        """The certified prediction sets, for an estimator with `sets`.

        Parameters
        ----------
        X : as for `predict`

        Returns
        -------
        ndarray of bool, of shape (rows, classes)
            Whether each of `classes_` is in the row's set. A set can be empty.

        Examples
        --------
        >>> from sklearn.datasets import load_digits
        >>> from sklearn.naive_bayes import MultinomialNB
        >>> from riskcert import P2LClassifier
        >>> X, y = load_digits(return_X_y=True)
        >>> model = P2LClassifier(MultinomialNB(), sets=0.9).fit(X, y)
        >>> model.classes_[model.predict_set(X[:1])[0]].tolist()
        [0]
        """
        members = self._outputs(X).members
        assert members is not None
        return members


class ClaimsByName(StatesGoal):
    """Also takes `claims`, `by`, `gap`, `two_sided` and `old_model`, and a classifier `positive`."""

    # A recipe leaves these out while they are unused, so that stored recipes, plans and journals keep their digests.
    _described_if_set: tuple[str, ...] = ("claims", "positive", "by", "gap", "two_sided", "old_model")

    claims: Any
    by: Any
    gap: bool
    two_sided: bool
    old_model: str | None

    def goal(self) -> Goal:
        own = ("positive", "threshold", "abstain", "sets") if is_classifier(self) else ("interval",)
        asked: dict[str, Any] = {name: getattr(self, name, None) for name in own}
        return replace(
            super().goal(),
            claims=listed(self.claims),
            gap=bool(self.gap),
            two_sided=bool(self.two_sided),
            old_model=self.old_model,
            **asked,
        )

    def _by(self) -> list[str]:
        return list(listed(self.by))

    def _add_claims(self, names: list[str]) -> None:
        goal = replace(ClaimsByName.goal(self), also=())
        if "gap" in (*names, *goal.claims):
            self.gap, names = True, [name for name in names if name != "gap"]
        claimed = [OWN_LOSS if name is goal.loss and not isinstance(name, str) else name for name in goal.names()]
        also = [metric_name(name) for name in listed(self.also) if isinstance(name, str)]
        if more := [name for name in dict.fromkeys(names) if name not in [*claimed, *also, FIRST_CLAIM]]:
            self.claims = [*claimed, *more]
        elif self.claims is not None:
            self.claims = claimed


class NamedClaims(ClaimsByName, WrapsEstimator):
    """Also takes a decision to choose for a target: `threshold`, `abstain` and `sets`, or `interval`."""

    _described_if_set = ("gap", "sets")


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

    @available_if(lambda self: getattr(self, "interval", None) is not None)
    def predict_interval(self, X: Any) -> np.ndarray:
        """The certified prediction intervals, for an estimator with `interval`.

        Parameters
        ----------
        X : as for `predict`

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper limit, both included.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from riskcert import P2LRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> P2LRegressor(Ridge(), interval=0.9).fit(X, y).predict_interval(X[:5]).shape
        (5, 2)
        """
        return self.fitted_.decision.intervals(self._outputs(X))

    def _assume_from_targets(self, y: np.ndarray) -> None:
        """The two assumptions of Bazinet et al. (2024), on request. `Goal` lists both in the certificate."""
        if isinstance(self.target_range, str) and self.target_range == "data":
            self.target_range = {"assumed": widened(y)}
        if isinstance(self.sigma, str) and self.sigma == "data":
            spread = float(y.max()) - float(y.min())
            self.sigma = (spread**2 if self.loss in ("mse", "rmse") else spread) / 2
