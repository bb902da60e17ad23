"""SHA-256 digests of values, not bytes: the same numbers and texts give the same digest in any container."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.data.coded import slices
from riskcert.data.columns import may_round, plain_column, plain_values
from riskcert.data.layout import Layout
from riskcert.data.rows import count_rows, is_sparse, take

_CELLS_PER_SLICE = 1 << 20


def digest_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def digest_arrays(arrays: Mapping[str, np.ndarray], *, as_wide: bool = False) -> str:
    """A digest of named numeric arrays, exact to the bit. `as_wide` takes narrow indices for 64-bit ones."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        dtype = np.dtype(np.int64) if as_wide and array.dtype.kind == "i" else array.dtype
        digest.update(f"{name}:{dtype.name}:{array.shape}".encode())
        for at in slices(len(flat := array.reshape(-1))):
            digest.update(flat[at].astype(dtype, copy=False).tobytes())
    return digest.hexdigest()


def digest_data(X: Any, y: np.ndarray, groups: np.ndarray | None = None, *, stacked: bool = True) -> str:
    """A digest of the rows in order, read a slice at a time. `y` and `groups` are numbers (indices, for labels)."""
    rows, layout = count_rows(X), Layout.of(X)
    digest = hashlib.sha256(f"{rows}:{layout.width}".encode())
    stride = 8192 if layout.container == "sparse" else max(1, _CELLS_PER_SLICE // max(1, layout.width))
    for start in range(0, rows, stride):
        stop = min(rows, start + stride)
        parts = _parts(X[start:stop] if type(X) is np.ndarray else take(X, np.arange(start, stop)), layout)
        if (
            stacked
            and layout.container != "sparse"
            and len(parts) > 1
            and all(part.dtype.kind == "f" for part in parts)
        ):
            parts = [np.column_stack(parts).ravel()]  # as an array of the same numbers, which must get the same split
        for part in (*parts, y[start:stop], *([] if groups is None else [groups[start:stop]])):
            digest.update(_canonical_bytes(part))
    return digest.hexdigest()


def _parts(X: Any, layout: Layout) -> list[np.ndarray]:
    if is_sparse(X):
        X.sum_duplicates()
        X.eliminate_zeros()
        return [X.indptr, X.indices, X.data]
    if layout.columns or (X.ndim == 2 and X.dtype.kind == "O"):
        return [plain_column(X, position) for position in range(X.shape[1])]
    return [X.ravel() if X.dtype.kind in "biuf" else plain_values(X.ravel())]


def _canonical_bytes(values: np.ndarray) -> bytes:
    values = plain_values(values) if may_round(values) else values
    if values.dtype.kind == "O":
        return b"text" + json.dumps(values.tolist(), default=str).encode()
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    if np.array_equal(small, values):  # images hash eight times faster this way
        return b"byte" + small.tobytes()
    wide = values.astype("<f8") + 0.0  # adding zero turns -0.0 into 0.0
    wide[np.isnan(wide)] = np.nan
    return b"real" + wide.tobytes()
