"""Finds a finished model's inputs among the columns of a table."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.data.columns import column_names, name_key, plain_column
from riskcert.data.rows import is_pandas, is_polars
from riskcert.errors import RiskcertError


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
    return np.array([value in (cell, str(cell).replace(" ", "_")) for cell in cells], dtype=np.float64)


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
            codes = _codes(categories[at], labels[at], exact=is_pandas(X) and X.dtypes.iloc[source].name == "category")
            columns[at] = np.array([codes.get(_cell_key(cell), np.nan) for cell in cells.tolist()])
        elif cells.dtype.kind == "O":
            raise RiskcertError(
                f"Column {labels[at]!r} holds text, and the model does not record how that was turned into numbers. "
                "Encode it as for training, or certify the whole pipeline, or a column of its predictions."
            )
    return np.column_stack(columns)


def _codes(levels: list[Any], name: Any, *, exact: bool) -> dict[Any, float]:
    """A column of categories is matched as the booster does. Another may come from a file, which respells them."""
    codes = {_cell_key(level): float(code) for code, level in enumerate(levels)}
    for code, level in enumerate(() if exact else levels):
        if (other := codes.setdefault(_as_read(level), float(code))) != code:
            raise RiskcertError(
                f"The model tells {levels[int(other)]!r:.40} from {level!r:.40} in column {name!r}, which a file does "
                "not. Pass a pandas frame in which it has the category type, or certify a column of its predictions."
            )
    return codes


def _as_read(level: Any) -> Any:
    """Without its outer spaces, and as a number if it is one."""
    if not isinstance(level, str):
        return _cell_key(level)
    text = level.strip()
    for number in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            return _cell_key(number(text)) or text
    return {"false": "0", "true": "1"}.get(text.lower(), text)


def _cell_key(cell: Any) -> Any:
    """A category that is a number may come as one or as its text."""
    if isinstance(cell, str):
        return cell
    return None if cell is None or cell != cell else str(int(cell)) if float(cell).is_integer() else str(cell)
