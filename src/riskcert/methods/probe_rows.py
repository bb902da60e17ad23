"""Made-up rows on which one predictor is told from another, so that an archive needs no real row for that."""

from typing import Any

import numpy as np

from riskcert.data.columns import plain_values
from riskcert.data.layout import Column, Layout
from riskcert.data.rows import Rows
from riskcert.protocol.seeds import random_keys

_MADE_UP_ROWS = 16


def made_up_rows(layout: Layout, target_type: Any) -> Rows:
    counted = np.arange(_MADE_UP_ROWS)
    return Rows(_made_up(layout), np.zeros(_MADE_UP_ROWS, target_type), counted, counted.astype(np.uint64))


def _made_up(layout: Layout) -> Any:
    """Rows that follow from the layout alone, of several sizes."""
    width = min(layout.width, 4096) if layout.container == "sparse" else layout.width
    digits = random_keys(0, "probe", np.arange(_MADE_UP_ROWS * width)).reshape(_MADE_UP_ROWS, -1) % np.uint64(10)
    numbers = digits.astype(np.float64) * (np.arange(_MADE_UP_ROWS) % 4 * 4 + 1)[:, None]
    if layout.container == "sparse":
        from scipy.sparse import csr_matrix

        X = csr_matrix(numbers.astype(layout.dtype))
        X.resize(_MADE_UP_ROWS, layout.width)
        return X
    if not layout.columns:
        return (_words(numbers) if layout.dtype == "object" else numbers.astype(layout.dtype)).reshape(
            -1, *layout.shape
        )
    return layout.frame_of([_made_up_column(column, numbers[:, at]) for at, column in enumerate(layout.columns)])


def _made_up_column(column: Column, numbers: np.ndarray) -> np.ndarray:
    if column.levels:
        return plain_values(np.array(column.levels, dtype=object)[numbers.astype(np.int64) % len(column.levels)])
    return (
        _words(numbers)
        if column.kind == "text"
        else numbers % 2
        if column.dtype.lower().startswith("bool")
        else numbers
    )


def _words(numbers: np.ndarray) -> np.ndarray:
    return np.array([f"probe {number:.0f}" for number in numbers.ravel()], dtype=object)
