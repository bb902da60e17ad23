"""Taking and joining rows, whatever holds them: an array, a sparse matrix, a data frame or a lazy source."""

import copy
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


class RowSource(ABC):
    """Features that are read on demand, because they need not fit in memory."""

    stays_on_disk = False  # whether to read rows afresh at every pass even if they are few

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: np.ndarray) -> Any:
        """These rows, in this order, as an array or a data frame."""

    def targets(self) -> np.ndarray | None:
        """The targets, if the source holds them too."""
        return None


def is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def is_polars(X: Any) -> bool:
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame)


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if is_sparse(X) else len(X)


def take(X: Any, positions: np.ndarray) -> Any:
    """A copy of these rows that carries nothing of the others: no index, and no category that they lack."""
    if isinstance(X, RowSource):
        return X.take(positions)
    if is_pandas(X):
        frame = X.iloc[positions].reset_index(drop=True)
        for name, dtype in frame.dtypes.items():
            if dtype.name == "category":
                frame[name] = _own_categories(frame[name])
        return frame
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(np.take(X, positions, axis=0) if X.flags.c_contiguous else X[positions])
    return X[positions]


def private_copy(X: Any) -> Any:
    """For code that may write to its rows. What one model fills in must not stay in the rows that score another."""
    if is_pandas(X):
        X = X.copy()
        for at in np.flatnonzero([dtype.name == "object" for dtype in X.dtypes]).tolist():
            if _holds_containers(cells := X.iloc[:, at].to_numpy()):
                # Without the type, pandas would infer one and turn None into NaN.
                X.isetitem(at, sys.modules["pandas"].Series(copy.deepcopy(cells), X.index, dtype=object))
        return X
    if isinstance(X, np.ndarray) and _holds_containers(X):
        return copy.deepcopy(X)
    return X.copy() if is_sparse(X) else copy.copy(X)


def _holds_containers(cells: np.ndarray) -> bool:
    return cells.dtype.kind == "O" and not set(map(type, cells.ravel())) <= {str, int, float, bool, type(None)}


def take_as_given(X: Any, positions: np.ndarray) -> Any:
    """A copy of these rows with their index and categories, for a model that learns nothing here and may read both."""
    return private_copy(X.iloc[positions] if is_pandas(X) else take(X, positions))


def _own_categories(column: Any) -> Any:
    """Ordered levels are declared, and part of the task. Unordered ones, and their order, come from other rows."""
    if column.cat.ordered:
        return column
    column = column.cat.remove_unused_categories()
    return column.cat.reorder_categories(sorted(column.cat.categories, key=str))


def join(first: Any, second: Any) -> Any:
    """The rows of `first`, then those of `second`, as a copy."""
    if is_sparse(first):
        return sys.modules["scipy.sparse"].vstack([first, second], format="csr")
    if is_polars(first):
        return first.vstack(second).rechunk()
    if is_pandas(first):
        pandas = sys.modules["pandas"]
        frame = pandas.concat([part for part in (first, second) if len(part)] or [first], ignore_index=True)
        for name, dtype in first.dtypes.items():
            if dtype.name == "category":
                frame[name] = _own_categories(frame[name].astype("category"))
        return frame
    return np.concatenate([first, second])


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of the data. `y` holds class indices or real targets; `tags` are the rows' seeded random keys."""

    X: Any
    y: np.ndarray
    positions: np.ndarray
    tags: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            join(self.X, other.X),
            np.concatenate([self.y, other.y]),
            np.concatenate([self.positions, other.positions]),
            np.concatenate([self.tags, other.tags]),
        )

    def take(self, which: np.ndarray) -> Self:
        return type(self)(take(self.X, which), self.y[which], self.positions[which], self.tags[which])

    def in_tag_order(self) -> Self:
        """The fixed order of a set of rows, which tells a learner nothing about how they were found."""
        return self.take(np.argsort(self.tags, kind="stable"))
