"""Certifies a compression set that the user found in any way."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor

from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators.goals import ClassifierGoal, RegressorGoal, WrapsEstimator
from riskcert.learners.scikit import as_learner
from riskcert.methods.compression.method import Compression, Search, SearchSpace
from riskcert.methods.compression.refit import Refit
from riskcert.methods.compression.search.subsets import SubsetSearch
from riskcert.protocol.budget import Budget
from riskcert.protocol.losses import REGRESSION_LOSSES
from riskcert.protocol.method import Method


class _SubsetEstimator(WrapsEstimator):
    bound: str
    trained_on_other_data: bool
    _search: Search | None = None

    def fit_with(self, search: Search, X: Any, y: Any = None, **options: Any) -> Self:
        """Fit on the rows that `search` finds. How they were found is no part of the recipe: the bound pays for any."""
        searching = copy.copy(self)
        searching._search = search
        searching.fit(X, y, **options)
        return self.adopt(searching.certificate_, searching.fitted_)

    def method(self, task: Task, budget: Budget) -> Method:
        learner = as_learner(self.estimator, trained_on_other_data=self.trained_on_other_data)
        return Compression(Refit(learner), self._search or SubsetSearch(learner), self.goal(), budget, self.bound)


class SubsetClassifier(ClassifierGoal, _SubsetEstimator):
    """What `certify_subset` and `search_subset` return for a classifier; its own `fit` searches.

    Its parameters mean what they do in `P2LClassifier`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        delta: float = 0.01,
        prior_fraction: float = 0.0,
        loss: Any = "zero_one",
        also: Any = (),
        per_class: bool = False,
        bound: str = "auto",
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())


class SubsetRegressor(RegressorGoal, _SubsetEstimator):
    """`SubsetClassifier` for real targets. Its parameters mean what they do in `P2LRegressor`."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: Any = "mae",
        target_range: tuple[float, float] | str | None = None,
        tolerance: float | None = None,
        sigma: float | str | None = None,
        delta: float = 0.01,
        prior_fraction: float = 0.0,
        also: Any = (),
        bound: str = "auto",
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())


def subset_estimator(estimator: Any, **parameters: Any) -> SubsetClassifier | SubsetRegressor:
    """A regressor if `estimator` is one or the parameters ask for a regression loss, and else a classifier."""
    asked = parameters.get("loss") in REGRESSION_LOSSES or "target_range" in parameters
    regression = asked or (hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator))
    return (SubsetRegressor if regression else SubsetClassifier)(estimator, **parameters)


def certify_subset(
    estimator: Any, X: Any, y: Any, indices: Any, *, groups: Any = None, **parameters: Any
) -> SubsetClassifier | SubsetRegressor:
    """Fit `estimator` on the rows `indices` of X alone, and return it with a certificate.

    The rows may have been chosen by looking at all the data; the estimator's parameters may not. Their order does
    not matter, and with `groups` each brings its whole group. `parameters` are those of `SubsetClassifier` or
    `SubsetRegressor`, such as `delta` and `loss`.
    """

    def given(space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
        units = space.sample.units_at(row_positions(indices, len(space.sample.y)))
        return units[space.sample.is_certified(units)], {}  # prior rows are trained on anyway

    return subset_estimator(estimator, **parameters).fit_with(given, X, y, groups=groups)


def row_positions(indices: Any, rows: int) -> np.ndarray:
    positions = np.asarray(list(indices) if isinstance(indices, set) else indices)
    if positions.dtype.kind == "b" and positions.shape == (rows,):
        return np.flatnonzero(positions)
    if positions.ndim != 1 or (len(positions) and positions.dtype.kind not in "iu"):
        raise RiskcertError("indices must be a list of row positions, or a mask with one entry for each row.")
    if len(positions) and not 0 <= positions.min() <= positions.max() < rows:
        raise RiskcertError(f"indices must lie between 0 and {rows - 1}, the positions of the rows in X.")
    if len(np.unique(positions)) < len(positions):
        raise RiskcertError("indices names a row twice. A compression set holds each row once.")
    return positions.astype(np.int64)
