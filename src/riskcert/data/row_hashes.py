"""A hash of each row's values, which is the same in any container and any process."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import is_sparse, take

_CELLS_AT_A_TIME = 1 << 20


def row_hashes(X: Any, y: np.ndarray, side: Iterable[np.ndarray] = ()) -> np.ndarray:
    """64 bits for each row, with numbers taken to 32-bit precision, which every file format keeps."""
    layout, columns, found = Layout.of(X), [y, *side], [np.empty(0, "<u8")]
    stride = 8192 if layout.container == "sparse" else max(1, _CELLS_AT_A_TIME // max(1, layout.width))
    for span in (np.arange(start, min(len(y), start + stride)) for start in range(0, len(y), stride)):
        pairs = zip(
            _row_bytes(take(X, span), layout), _single(np.column_stack([c[span] for c in columns])), strict=True
        )
        found.append(np.frombuffer(b"".join(short_hash(row + end.tobytes()) for row, end in pairs), "<u8"))
    return np.concatenate(found)


def _row_bytes(X: Any, layout: Layout) -> Iterator[bytes]:
    if is_sparse(X):
        X.sum_duplicates()
        X.eliminate_zeros()
        cells = np.column_stack([X.indices.astype("<u8"), _single(X.data)])
        return (row.tobytes() for row in np.split(cells, X.indptr[1:-1]))
    if not layout.columns and X.dtype.kind in "biuf":
        return (row.tobytes() for row in _single(X.reshape(len(X), -1)))
    X = X if layout.columns else X.reshape(len(X), -1)
    columns = (plain_column(X, position) for position in range(X.shape[1]))
    cells = np.column_stack([_texts(column) if column.dtype.kind == "O" else _single(column) for column in columns])
    return (row.tobytes() for row in cells.astype("<u8"))


def _single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = values.astype("<f4") + np.float32(0)  # adding zero turns -0.0 into 0.0
    return np.where(np.isnan(rounded), 0xFFFFFFFF, rounded.view("<u4")).astype("<u4")


def _texts(cells: np.ndarray) -> np.ndarray:
    texts = [cell if isinstance(cell, str) else json.dumps(cell, default=str) for cell in cells.tolist()]
    hashes = {text: short_hash(text.encode(errors="backslashreplace")) for text in set(texts)}
    return np.frombuffer(b"".join(map(hashes.__getitem__, texts)), "<u8")


def short_hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()
