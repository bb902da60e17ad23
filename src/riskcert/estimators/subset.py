"""Certifies any estimator on a compression set that the user gives, or that a search finds."""

import copy
import math
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor

from riskcert.data import inputs
from riskcert.data.rows import count_rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators.goals import ClaimsByName, ClassifierGoal, RegressorGoal, WrapsEstimator
from riskcert.learners.scikit import as_learner
from riskcert.methods.compression.method import Compression, Refit, Search, SearchSpace
from riskcert.methods.compression.search.subsets import SubsetSearch
from riskcert.methods.intake import KEYWORDS
from riskcert.methods.method import Method
from riskcert.protocol.budget import Budget
from riskcert.protocol.losses import REGRESSION_LOSSES
from riskcert.protocol.parameters import check_between, check_whole


class _SubsetEstimator(ClaimsByName, WrapsEstimator):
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

    Parameters
    ----------
    estimator : scikit-learn classifier or Learner
        Unfitted. It is fitted on the prior rows and the picks.
    prior_fraction : float, default=0.0
        Rows set aside, which every fit trains on at no cost to the bound.
    loss : str or CustomLoss, default="zero_one"
        The loss to certify, and to search by.
    also : sequence of str, default=()
        Further losses to certify.
    bound : str, default="auto"
        Or the name of a compression bound, such as "kl".
    delta, per_class, claims, positive, by, gap, two_sided, old_model
        As for `P2LClassifier`.
    trained_on_other_data, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = certify_subset(KNeighborsClassifier(1), X, y, [7, 78, 112])
    >>> isinstance(model, SubsetClassifier), model.certificate_.k
    (True, 3)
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
        claims: Any = None,
        positive: Any = None,
        by: Any = None,
        gap: bool = False,
        two_sided: bool = False,
        old_model: str | None = None,
        bound: str = "auto",
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())


class SubsetRegressor(RegressorGoal, _SubsetEstimator):
    """`SubsetClassifier` for real targets.

    Parameters
    ----------
    estimator, prior_fraction, also, bound
        As for `SubsetClassifier`.
    loss : str or CustomLoss, default="mae"
        The loss to certify, and to search by.
    target_range, tolerance, sigma
        As for `P2LRegressor`.
    delta, claims, by, gap, two_sided, old_model, trained_on_other_data, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = np.arange(200.0)[:, None], np.arange(200.0)
    >>> model = certify_subset(LinearRegression(), X, y, [0, 199], target_range=(0, 200))
    >>> isinstance(model, SubsetRegressor), model.certificate_.bound < 20
    (True, True)
    """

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
        claims: Any = None,
        by: Any = None,
        gap: bool = False,
        two_sided: bool = False,
        old_model: str | None = None,
        bound: str = "auto",
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        independent: bool = False,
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

    Parameters
    ----------
    estimator : scikit-learn estimator or Learner
        Unfitted, with parameters that were chosen without these rows.
    X : array, sparse matrix or data frame
    y : array of labels or numbers
    indices : array of int, or mask
        The rows, in any order. They may have been chosen by looking at all the data.
    groups : array, optional
        As for `fit`. Each of `indices` then brings its whole group.
    **parameters
        Those of `SubsetClassifier` or `SubsetRegressor`, such as `delta`, `loss` and `bound`.

    Returns
    -------
    SubsetClassifier or SubsetRegressor
        Fitted, with `certificate_`.

    Raises
    ------
    RiskcertError
        If `indices` repeats a row or lies outside X, or for `bound="stable"`, which is false for a chosen set.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> certify_subset(KNeighborsClassifier(1), X, y, [7, 78, 112]).certificate_.bound < 0.35
    True
    """

    def given(space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
        units = space.sample.units_at(row_positions(indices, len(space.sample.y)))
        return units[space.sample.is_certified(units)], {}  # prior rows are trained on anyway

    drawn = _sampling_among(parameters)
    return subset_estimator(estimator, **parameters).fit_with(given, X, y, groups=groups, **drawn)


def _sampling_among(parameters: dict[str, Any]) -> dict[str, Any]:
    """Takes out the keywords that are for `fit`, which refuses those that need a hold-out."""
    return {name: parameters.pop(name) for name in KEYWORDS if name in parameters and name != "independent"}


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


def search_subset(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    max_evaluations: int = 1000,
    max_time: float | None = None,
    start: Any = None,
    groups: Any = None,
    progress: Any = None,
    **parameters: Any,
) -> SubsetClassifier | SubsetRegressor:
    """Fit `estimator` on the rows that give it the least compression bound, and return it with that certificate.

    The bound holds for all subsets at once, so the search costs no share of δ and is no part of the recipe.

    Parameters
    ----------
    estimator : scikit-learn estimator or Learner
        Unfitted, with parameters that were chosen without these rows.
    X : array, sparse matrix or data frame
    y : array of labels or numbers
    max_evaluations : int, default=1000
        Each is one fit and one pass over the rows.
    max_time : float, optional
        A limit in seconds.
    start : array of int, optional
        Row positions to begin from, such as a Pick-to-Learn model's `compression_indices_`.
    groups : array, optional
    progress : callable, optional
        As for `fit`.
    **parameters
        Those of `SubsetClassifier` or `SubsetRegressor`, such as `delta`, `loss` and `bound`.

    Returns
    -------
    SubsetClassifier or SubsetRegressor
        Fitted, with `certificate_`.

    Raises
    ------
    RiskcertError
        For a limit that is not positive, or for `bound="stable"`, which is false for a searched set.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> search_subset(KNeighborsClassifier(1), X, y, max_evaluations=30).certificate_.k < 15
    True
    """
    drawn = _sampling_among(parameters)
    check_whole("max_evaluations", max_evaluations, 1)
    if max_time is not None:
        check_between("max_time", max_time, 0, math.inf, with_low=False)
    model, X = subset_estimator(estimator, **parameters), inputs.as_features(X)
    learner = as_learner(estimator, trained_on_other_data=model.trained_on_other_data)
    search = SubsetSearch(
        learner, max_evaluations, max_time, None if start is None else row_positions(start, count_rows(X))
    )
    return model.fit_with(search, X, y, groups=groups, progress=progress, **drawn)
