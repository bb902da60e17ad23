"""Finds a finished model's inputs among the columns of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.data.columns import column_names, name_key, plain_column
from riskcert.data.rows import is_pandas, is_polars
from riskcert.errors import RiskcertError
from riskcert.learners.finished.levels import cell_key, respelt, text_as_read


def is_frame(X: Any) -> bool:
    return is_pandas(X) or is_polars(X)


def _key(name: object) -> str:
    return name_key(str(name).replace("_", " "))  # LightGBM writes a space as an underscore


def position_of(name: str, names: Sequence[Any]) -> int | None:
    exact = [at for at, known in enumerate(names) if str(known) == name]
    return next(iter(exact or [at for at, known in enumerate(names) if _key(known) == _key(name)]), None)


def source_of(name: str, names: Sequence[Any]) -> tuple[int, str | None]:
    """The column behind an input, and the value if the input is an indicator named as pandas.get_dummies does."""
    if (at := position_of(name, names)) is not None:
        return at, None
    for cut in reversed([cut for cut, letter in enumerate(name) if letter == "_"]):
        if (at := position_of(name[:cut], names)) is not None:
            return at, name[cut + 1 :]
    raise RiskcertError(f"The model needs the column {name!r}, which the data lack. Add or rename it.")


def input_column(X: Any, name: str) -> np.ndarray:
    at, value = source_of(name, column_names(X))
    cells = plain_column(X, at)
    if value is None:
        return cells
    if cells.dtype.kind != "O" and not np.isnan(cells).all():
        raise RiskcertError(f"The model needs the column {name!r}, which the data lack. Add or rename it.")
    spellings = [value, text_as_read(value), text_as_read(value.replace("_", " "))] if is_polars(X) else [value]
    texts = ["nan" if cell is None or cell != cell else str(cell) for cell in cells]
    return np.array([text in spellings or text.replace(" ", "_") == value for text in texts], dtype=np.float64)


def numeric_matrix(X: Any, names: Sequence[str] | None, width: int | None, categories: Mapping[int, list[Any]]) -> Any:
    """The inputs by name, or else by position. A category becomes its code, and an unknown one a gap."""
    if not (is_frame(X) and names) and width is not None and X.shape[1:] != (width,):
        raise RiskcertError(
            f"The model takes {width} columns and does not name them, but the data have {X.shape[1:]}. "
            "Leave the others out with --drop, and keep the order of training."
        )
    if not is_frame(X) and X.dtype.kind != "O":
        return X
    labels: list[Any] = (
        list(names) if is_frame(X) and names else column_names(X) if is_frame(X) else list(range(X.shape[1]))
    )
    columns = [
        input_column(X, name) if is_frame(X) and names else plain_column(X, at) for at, name in enumerate(labels)
    ]
    for at, cells in enumerate(columns):
        if at in categories:
            source = source_of(labels[at], column_names(X))[0] if is_frame(X) and names else at
            typed = is_pandas(X) and X.dtypes.iloc[source].name == "category"  # matched exactly, as the booster does
            codes = {cell_key(level): float(code) for code, level in enumerate(categories[at])}
            spelt = cells.tolist() if typed else respelt(cells.tolist(), categories[at], labels[at])
            columns[at] = np.array([codes.get(cell_key(cell), np.nan) for cell in spelt])
        elif cells.dtype.kind == "O":
            raise RiskcertError(
                f"Column {labels[at]!r} holds text, and the model does not record how that was turned into numbers. "
                "Encode it as for training, or certify the whole pipeline, or a column of its predictions."
            )
    return np.column_stack(columns)
