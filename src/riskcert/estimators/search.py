"""Searches for the compression set that minimises the bound."""

import math
from typing import Any

from riskcert.data import inputs
from riskcert.data.rows import count_rows
from riskcert.estimators.subset import SubsetClassifier, SubsetRegressor, row_positions, subset_estimator
from riskcert.learners.scikit import as_learner
from riskcert.methods.compression.search.subsets import SubsetSearch
from riskcert.protocol.parameters import check_between, check_whole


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
    check_whole("max_evaluations", max_evaluations, 1)
    if max_time is not None:
        check_between("max_time", max_time, 0, math.inf, with_low=False)
    model, X = subset_estimator(estimator, **parameters), inputs.as_features(X)
    learner = as_learner(estimator, trained_on_other_data=model.trained_on_other_data)
    search = SubsetSearch(
        learner, max_evaluations, max_time, None if start is None else row_positions(start, count_rows(X))
    )
    return model.fit_with(search, X, y, groups=groups, progress=progress)
