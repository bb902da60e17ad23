"""Turns a table of numbers, text and missing values into a matrix, using only the rows that it is fitted on."""

import math
import numbers
from collections import Counter
from itertools import accumulate, chain, repeat
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import is_pandas, is_polars
from riskcert.errors import RiskcertError

_LARGEST = 1e30  # trees add up their input in float32


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode a polars or pandas frame, an array or a sparse matrix as finite float64 columns.

    Numbers come first, with the median for a missing value; then an indicator for each numeric column that had missing
    values; then an indicator for each category of each text column, where a missing value is a category and an unseen
    value is all zeros. Columns are matched by position.

    Parameters
    ----------
    standardize : bool, default=False
        Give numbers mean 0 and variance 1. Indicators stay 0 or 1.
    max_categories : int, default=48
        A text column with more values keeps the commonest that occur at least twice, so identifiers add nothing.
    max_sparse_columns : int, default=4096
        A sparse matrix keeps this many of its fullest columns.

    Attributes
    ----------
    categories_ : dict of int to dict
        For each text column's position, the values kept and their order. None is a missing value.
    crowded_ : ndarray of int
        The positions of the text columns that had more than `max_categories` values.

    Examples
    --------
    >>> from riskcert import TableEncoder
    >>> encoder = TableEncoder().fit([[1.0, "red"], [None, "red"], [3.0, "blue"]])
    >>> encoder.transform([[None, "blue"]]).tolist()
    [[2.0, 1.0, 0.0, 1.0]]
    """

    def __init__(self, *, standardize: bool = False, max_categories: int = 48, max_sparse_columns: int = 4096) -> None:
        self.standardize = standardize
        self.max_categories = max_categories
        self.max_sparse_columns = max_sparse_columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the medians, scales and categories.

        Parameters
        ----------
        X : data frame, array or sparse matrix
        y : ignored

        Returns
        -------
        TableEncoder
            This encoder.

        Raises
        ------
        RiskcertError
            If a limit is not a whole number of at least 1, or X is not a table.
        """
        for name in ("max_categories", "max_sparse_columns"):
            if not isinstance(value := getattr(self, name), numbers.Integral) or value < 1:
                raise RiskcertError(f"{name} must be a whole number of at least 1, not {value!r}.")
        X = _as_table(X)
        self.n_features_in_ = X.shape[1]
        counts = {at: Counter(_cells(X, at)) for at in _text_positions(X)}
        self.categories_ = {at: self._vocabulary(values) for at, values in counts.items()}
        self.crowded_ = np.array([at for at in counts if len(counts[at]) > self.max_categories], dtype=np.int64)
        self.numeric_ = np.setdiff1d(np.arange(X.shape[1]), list(self.categories_))
        if scipy.sparse.issparse(X) and X.shape[1] > self.max_sparse_columns:
            filled = np.asarray((X != 0).sum(axis=0)).ravel()
            self.numeric_ = np.sort(np.argsort(-filled, kind="stable")[: self.max_sparse_columns])
        values = _numbers(X, self.numeric_)
        missing = np.isnan(values)
        self.gappy_ = np.flatnonzero(missing.any(axis=0))  # stored models hold it under this name
        self.fill_ = np.zeros(len(self.numeric_))
        known = ~missing.all(axis=0)
        self.fill_[known] = np.nanmedian(values[:, known], axis=0) if known.any() else 0.0
        self.mean_, self.scale_ = np.zeros_like(self.fill_), np.ones_like(self.fill_)
        if self.standardize and len(values):
            values = np.where(missing, self.fill_, values)
            self.mean_, self.scale_ = values.mean(axis=0), values.std(axis=0)
            self.scale_[(np.ptp(values, axis=0) == 0) | (self.scale_ == 0)] = 1.0
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Encode rows, each by itself.

        Parameters
        ----------
        X : data frame, array or sparse matrix

        Returns
        -------
        ndarray of shape (rows, width_)

        Raises
        ------
        RiskcertError
            If X has another number of columns than the table that was fitted.
        """
        check_is_fitted(self)
        X = _as_table(X)
        if X.shape[1] != self.n_features_in_:
            raise RiskcertError(
                f"X has {X.shape[1]} features, but TableEncoder is expecting {self.n_features_in_} features as input. "
                "Pass the columns that it was fitted on."
            )
        values = _numbers(X, self.numeric_)
        missing, start = np.isnan(values), values.shape[1] + len(self.gappy_)
        encoded = np.zeros((len(values), self.width_))
        np.copyto(values, self.fill_, where=missing)
        if self.standardize:
            values = np.clip((values - self.mean_) / self.scale_, -_LARGEST, _LARGEST)
        encoded[:, : values.shape[1]] = values
        encoded[:, values.shape[1] : start] = missing[:, self.gappy_]
        found = (map(vocabulary.get, _cells(X, at), repeat(-1)) for at, vocabulary in self.categories_.items())
        codes = np.fromiter(chain.from_iterable(found), np.intp).reshape(len(self.categories_), len(encoded))
        starts = np.array([*accumulate(map(len, self.categories_.values()), initial=start)])[:-1, None]
        encoded.put((codes + starts + np.arange(0, encoded.size, self.width_))[codes >= 0], 1.0)
        return encoded

    @property
    def width_(self) -> int:
        """How many columns `transform` gives."""
        # No learner takes a matrix without columns, which is what a table of identifiers alone would give.
        return max(1, len(self.numeric_) + len(self.gappy_) + sum(map(len, self.categories_.values())))

    def _vocabulary(self, counts: Counter[Any]) -> dict[Any, int]:
        if len(counts) > self.max_categories:
            counts = Counter({value: count for value, count in counts.items() if count > 1})
        commonest = sorted(counts, key=lambda value: (-counts[value], repr(value)))[: self.max_categories]
        return {value: code for code, value in enumerate(commonest)}


def _as_table(X: Any) -> Any:
    if is_pandas(X) or is_polars(X):
        return X
    if scipy.sparse.issparse(X):
        return X.tocsr()
    array = np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # lists that mix numbers and text keep their numbers
    if array.ndim == 0 or array.dtype.kind == "c":
        raise RiskcertError("X must be a table of real numbers and text, with one row for each example.")
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _is_numeric_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def _text_positions(X: Any) -> list[int]:
    if scipy.sparse.issparse(X) or _is_numeric_array(X):
        return []
    if isinstance(X, np.ndarray):
        return [at for at in range(X.shape[1]) if plain_column(X, at).dtype.kind == "O"]
    # A pandas column of objects may hold nothing but numbers.
    return [
        at
        for at, column in enumerate(Layout.of(X).columns)
        if column.kind == "text" and (column.dtype != "object" or plain_column(X, at).dtype.kind == "O")
    ]


def _cells(X: Any, position: int) -> list[Any]:
    """A text column as hashable values. A cell's value must not depend on whether its neighbours are numbers."""
    column = plain_column(X, position)
    if column.dtype.kind == "f":
        return [None if math.isnan(cell) else cell for cell in column.tolist()]
    if set(map(type, cells := column.tolist())) <= {str, type(None)}:
        return cells
    return [cell if cell is None or isinstance(cell, str) else _key(cell) for cell in cells]


def _key(cell: Any) -> float | str:
    return float(cell) if isinstance(cell, numbers.Real | np.bool_) else str(cell)


def _numbers(X: Any, positions: np.ndarray) -> np.ndarray:
    """These columns as a new float64 matrix, with NaN for a missing value and for text in place of a number."""
    if scipy.sparse.issparse(X):
        values = X[:, positions].toarray().astype(np.float64, copy=False)
    elif _is_numeric_array(X):
        values = (X if len(positions) == X.shape[1] else X[:, positions]).astype(np.float64, order="C")
    else:
        values = np.empty((len(X), len(positions)))
        for index, position in enumerate(positions.tolist()):
            column = plain_column(X, position)
            plain = column.dtype.kind == "f"
            values[:, index] = column if plain else [_number_or_nan(cell) for cell in column]
    return np.clip(values, -_LARGEST, _LARGEST, out=values)


def _number_or_nan(cell: Any) -> float:
    return float(cell) if isinstance(cell, numbers.Real | np.bool_) else math.nan
