"""Checks what users pass to `fit` and `predict`, and brings it to the few forms that the protocol works with."""

import functools
import sys
import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from riskcert.data.coded import Coded, slices
from riskcert.data.layout import Layout
from riskcert.data.rows import RowSource, count_rows, is_pandas, is_polars, is_sparse
from riskcert.data.task import FEW_CLASSES, SLICE, Task
from riskcert.errors import RiskcertError, RiskcertWarning

_FEW_GROUPS = 7


class DatasetRows(RowSource):
    """A map-style data set, such as PyTorch's, whose items are features or (features, target) pairs."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        if not len(dataset):
            raise RiskcertError("The data set is empty. Pass at least one row.")
        item = dataset[0]
        parts = item if isinstance(item, tuple | list) else (item,)
        if len(parts) > 2 or isinstance(parts[0], Mapping) or any(as_array(target).size != 1 for target in parts[1:]):
            raise RiskcertError(
                "Each item of the data set must be one array of features, or (features, target) with a single target. "
                "Join further inputs, such as a mask, into the features."
            )
        some = np.arange(min(len(dataset), 16))
        if not np.array_equal(self.take(some), self.take(some), equal_nan=self.take(some[:1]).dtype.kind == "f"):
            raise RiskcertError(
                "The data set gives other values each time an item is read, so its rows cannot be certified or "
                "verified. Move random augmentation out of it and into the learner."
            )

    def __len__(self) -> int:
        return len(self.dataset)

    def take(self, positions: np.ndarray) -> np.ndarray:
        items = (self.dataset[position] for position in positions.tolist() or [0])
        rows = np.stack([as_array(item[0] if isinstance(item, tuple | list) else item).copy() for item in items])
        return rows[: len(positions)]

    def targets(self) -> np.ndarray | None:
        if not isinstance(self.dataset[0], tuple | list) or len(self.dataset[0]) < 2:
            return None
        return np.array([as_array(self.dataset[position][1]).item() for position in range(len(self))])


def as_features(X: Any) -> Any:
    """An array, a CSR matrix, a data frame or a lazy source, with at least one row and one feature."""
    if isinstance(X, str) or X is None:
        raise RiskcertError(f"X must hold the rows themselves, not {X!r:.60}. Read a file with pandas or polars first.")
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data is not None and isinstance(X, torch_data.Dataset):
        if not hasattr(X, "__len__"):
            raise RiskcertError("The data set has no length. Use a map-style Dataset, with __len__ and __getitem__.")
        return DatasetRows(X)
    if is_sparse(X):
        X = X.tocsr()
    elif not (isinstance(X, RowSource | np.memmap) or is_pandas(X) or is_polars(X)):
        X = as_array(X)
        if X.dtype.kind == "c":
            raise RiskcertError("Complex data not supported. Split it into real and imaginary parts.")
        if X.ndim == 0 or (X.ndim == 1 and len(X) and not any(isinstance(cell, str | dict) for cell in X[:1000])):
            raise RiskcertError("Expected 2D array, got 1D array instead. Reshape your data with X.reshape(-1, 1).")
    if not count_rows(X):
        raise RiskcertError("Found array with 0 sample(s) while a minimum of 1 is required. Pass at least one row.")
    if not Layout.of(X).width:
        shape = (count_rows(X), 0)
        raise RiskcertError(f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return X


def check_same_order(*given: Any) -> None:
    """Refuse pandas objects, also within a mapping, that hold the same rows in different orders.

    Values are paired by position. Two columns that were each sorted by their own values would seem to agree, and
    shuffled groups would seem independent.
    """
    columns = (column for one in given for column in (one.values() if isinstance(one, Mapping) else [one]))
    for one, other in combinations([column.index for column in columns if hasattr(column, "iloc")], 2):
        if len(one) == len(other) and not one.equals(other) and set(one) == set(other):
            raise RiskcertError(
                "Two pandas columns have the same index in different orders, and values are paired by position. To "
                "pair them by the index, call sort_index() on each. If the positions are right, call to_numpy()."
            )


def as_targets(y: Any, X: Any, *, classification: bool | None) -> np.ndarray:
    """`classification` is None where that is still open."""
    y = X.targets() if y is None and isinstance(X, RowSource) else y
    if y is None:
        raise RiskcertError("This estimator requires y to be passed, but the target y is None. Pass the targets.")
    if isinstance(y, Coded) and classification is not False and y.dtype.kind in "biU" and len(y) == count_rows(X):
        return y  # type: ignore[return-value]
    y = as_array(y, keep_text=isinstance(y, np.ndarray | Coded))
    if y.dtype.kind == "c" or y.ndim == 0 or y.shape[1:] not in ((), (1,)):
        raise RiskcertError(f"y should be a 1d array of labels or real numbers, not {y.dtype} of shape {y.shape}.")
    if y.ndim == 2:
        from sklearn.utils.validation import column_or_1d  # for the warning that scikit-learn's users expect

        y = column_or_1d(y, warn=True)
    if len(y) != count_rows(X):
        raise RiskcertError(f"Inconsistent numbers of samples: X has {count_rows(X)} rows and y has {len(y)}.")
    if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
        y = _numeric_targets(y)
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        position = int(np.flatnonzero(~np.isfinite(y))[0])
        raise _missing_target(position, y[position])
    if classification and y.dtype.kind == "f" and (y != np.round(y)).any():
        raise RiskcertError("Unknown label type: continuous. These targets are real numbers, so use a regressor.")
    if classification is False and y.dtype.kind not in "biuf":
        raise RiskcertError(f"A regressor needs numeric targets, not {y[0]!r:.40}. For labels, use a classifier.")
    if y.dtype.kind not in "biufOU":
        raise RiskcertError(f"Unknown label type: {y.dtype}. Use numbers or strings as labels.")
    return y


def _numeric_targets(y: np.ndarray) -> np.ndarray:
    for position, label in enumerate(y):
        if label is None or str(label) in ("nan", "<NA>", "NaT"):
            raise _missing_target(position, label)
    numbers = np.array(y.tolist())
    if numbers.dtype.kind not in "biuf":
        raise RiskcertError("Unknown label type: y mixes text with other values. Use one kind of label.")
    return numbers


def _missing_target(position: int, value: Any) -> RiskcertError:
    return RiskcertError(
        f"y contains NaN, infinity or a missing value: the target of row {position} (counting from 0) is {value}. "
        "Fill it in, or remove the rows that have no target."
    )


def as_groups(groups: Any, rows: int) -> np.ndarray | None:
    """Each row's group as a number, counted in order of first appearance."""
    if groups is None:
        return None
    names = as_array(groups, keep_text=isinstance(groups, np.ndarray | Coded))
    if names.shape != (rows,):
        raise RiskcertError(f"groups must name one group for each of the {rows} rows, but has shape {names.shape}.")
    if names.dtype.kind in "iu":
        _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
        numbered = np.argsort(np.argsort(firsts))[places]
    else:
        numbers: dict[Any, int] = {}
        pieces = ([numbers.setdefault(name, len(numbers)) for name in names[at].tolist()] for at in slices(rows))
        numbered = np.concatenate([np.array(piece, dtype=np.int64) for piece in pieces])
        if any(name is None or str(name) in ("nan", "<NA>") for name in numbers):
            raise RiskcertError("Some row has no group. Give every row one.")
    if (count := int(numbered.max()) + 1) <= _FEW_GROUPS and rows >= 20 * count:
        warnings.warn(
            f"There are only {count} groups, and the bound counts groups as it would rows. "
            "For a claim about each "
            "value of a column such as sex or region, use by= or --by instead.",
            RiskcertWarning,
            stacklevel=4,
        )
    return numbered


def distinct_labels(y: np.ndarray) -> list[Any]:
    y = y.values if isinstance(y, Coded) else y
    if y.dtype.kind in "biu" and int(y.max()) - int(y.min()) <= 1:
        return sorted({y.min().item(), y.max().item()})
    if y.dtype.kind == "U" and len(y) > SLICE and len(few := np.unique(y[:: len(y) // 1024]).tolist()) <= FEW_CLASSES:
        others = functools.reduce(np.logical_and, (y != label for label in few))
        return sorted({*few, *np.unique(y[others]).tolist()})
    slices = (y[start : start + SLICE] for start in range(0, len(y), SLICE))
    return sorted({label for part in slices for label in (part if y.dtype.kind == "O" else np.unique(part)).tolist()})


def task_of(X: Any, y: np.ndarray, *, classification: bool, labels: Sequence[Any] = ()) -> Task:
    """`labels` are classes besides those of `y`."""
    if not classification:
        return Task(Layout.of(X))
    found = set(distinct_labels(y))
    if labels and {isinstance(label, str) for label in labels} != {y.dtype.kind in "OU"}:
        raise RiskcertError(
            f"The model predicts {labels[0]!r:.40} and the like, but the labels are such as {min(found)!r:.40}. "
            "Spell them the same way."
        )
    classes = sorted(found | set(labels))
    return Task(Layout.of(X), tuple(classes), "object" if y.dtype.kind == "U" else y.dtype.name)


def as_array(values: Any, *, keep_text: bool = False) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if "bfloat16" in str(values.dtype) else values).numpy()
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():  # NumPy would give the values under the mask
        missing: Any = np.nan if values.dtype.kind in "biuf" else None
        values = np.where(values.mask, missing, values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise RiskcertError(f"The rows do not form an array ({error}). Give every row the same length.") from error
    # Lists that mix numbers and text would turn into text throughout.
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" and not keep_text else array
