"""A long column with few distinct values, such as labels or subgroups, held in a byte or two for each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

_SLICE = 1 << 16


@dataclass(frozen=True, eq=False)
class Coded:
    """It stands for the array `values[codes]`, and becomes that wherever NumPy needs it. Every value occurs."""

    values: np.ndarray
    codes: np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values[self.codes], dtype)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape


def slices(rows: int) -> Iterator[slice]:
    return (slice(start, start + _SLICE) for start in range(0, rows, _SLICE))


def recoded(indices: Any, codes: np.ndarray) -> np.ndarray:
    """`indices[codes]`, for indices of -1 or more. Codes of one byte give indices of one byte, where those fit."""
    table = np.asarray(indices, dtype=np.int64)
    if codes.itemsize > 1 or len(table) > 127 or table.max() > 127:
        return np.asarray(table[codes])
    if np.array_equal(table, np.arange(len(table))):
        return codes.view(np.int8)
    return np.concatenate([table.astype(np.int8).take(codes[at]) for at in slices(len(codes))])


def counts_of(indices: np.ndarray, length: int = 0) -> np.ndarray:
    """`np.bincount`, which would first widen all the indices to eight bytes."""
    length = max(length, int(indices.max()) + 1)
    if length <= 4:  # comparing is several times quicker
        return np.array([sum(np.count_nonzero(indices[at] == i) for at in slices(len(indices))) for i in range(length)])
    return np.sum([np.bincount(indices[at], minlength=length) for at in slices(len(indices))], axis=0)
