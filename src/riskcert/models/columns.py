"""Finds a model's named inputs among the columns of a table, and hands them over in the form that a library takes."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from riskcert.data.columns import column_names
from riskcert.data.rows import is_pandas, is_polars
from riskcert.errors import RiskcertError, import_extra

Source = tuple[int, str | None]  # a column's position, and the value that the input indicates, if it is an indicator


def is_frame(rows: Any) -> bool:
    return is_pandas(rows) or is_polars(rows)


def _key(name: object) -> str:
    """Libraries respell names: LightGBM writes a space as an underscore, and skl2onnx does so with any sign."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", str(name)).strip()).casefold()


def position_of(name: str, columns: Sequence[Any]) -> int | None:
    found = [at for at, column in enumerate(columns) if str(column) == name]
    found = found or [at for at, column in enumerate(columns) if _key(column) == _key(name)]
    if len(found) > 1:
        raise RiskcertError(
            f"The model's input {name!r} could be any of the columns {[columns[at] for at in found]}. Rename one."
        )
    return found[0] if found else None


def are_only_positions(inputs: Sequence[str]) -> bool:
    """Whether a library made these names up, for a model that was trained on an array or on a file without a header."""
    return all(re.fullmatch(r"(Column_)?[0-9]+", name) for name in inputs)


def sources_of(inputs: Sequence[str], columns: Sequence[Any]) -> list[Source]:
    """The column behind each input.

    A model that was trained on `pandas.get_dummies(frame)` has inputs such as "colour_red" in place of the column
    "colour". That function removes the column and puts its indicators side by side. An input that breaks this pattern
    is no indicator but a column that the data lack.
    """
    exact = {str(column): at for at, column in enumerate(columns)}
    plain = [exact[name] if name in exact else position_of(name, columns) for name in inputs]
    if None in plain and are_only_positions(inputs):
        check_width(len(columns), len(inputs))
        return [(at, None) for at in range(len(inputs))]
    sources: list[Source] = []
    for name, position in zip(inputs, plain, strict=True):
        cuts = [cut for cut, letter in enumerate(name) if letter == "_"][::-1] if position is None else []
        stems = ((position_of(name[:cut], columns), name[cut + 1 :]) for cut in cuts)
        position, value = next((stem for stem in stems if stem[0] is not None), (position, None))
        if position is None or (value is not None and position in plain):
            raise _lacking(name)
        sources.append((position, value))
    runs = [position for position, _ in groupby(position for position, _ in sources)]
    if len(runs) > len(set(runs)):
        raise _lacking(next(name for name, (at, _) in zip(inputs, sources, strict=True) if runs.count(at) > 1))
    return sources


def _lacking(name: str) -> RiskcertError:
    return RiskcertError(f"The model needs the column {name!r}, which the data lack. Add or rename it.")


def check_width(given: int, width: int) -> None:
    if given != width:
        raise RiskcertError(
            f"The model takes {width} columns and does not name them, but the data have {given}. "
            "Leave the others out with --drop, and keep the order of training."
        )


def select(frame: Any, inputs: Sequence[str]) -> Any:
    """The model's inputs under its own names and in its own order, with the types and the index that they have."""
    columns = column_names(frame)
    if list(map(str, columns)) == list(inputs):
        return frame
    sources = sources_of(inputs, columns)
    if all(value is None for _, value in sources):
        chosen = frame[[columns[at] for at, _ in sources]]
        chosen.columns = list(inputs)
        return chosen
    frame = as_pandas(frame)
    built = [frame.iloc[:, at] if value is None else _indicator(frame.iloc[:, at], value) for at, value in sources]
    return import_extra("pandas", "pandas").DataFrame(dict(zip(inputs, built, strict=True)))


def _indicator(column: Any, value: str) -> Any:
    texts = column.astype(object).where(column.notna(), "nan").map(str)
    return (texts == value) | (texts.str.replace(" ", "_") == value)


def check_indicators(frame: Any, inputs: Sequence[str]) -> bool:
    """Whether any input is an indicator. If none of a column's indicators is ever true, they are not its indicators."""
    sources = sources_of(inputs, column_names(frame))
    indicators = [(name, at) for name, (at, value) in zip(inputs, sources, strict=True) if value is not None]
    if indicators:
        built = select(frame, inputs)
        seen = {at for name, at in indicators if built[name].any()}
        if unseen := [name for name, at in indicators if at not in seen]:
            raise _lacking(unseen[0])
    return bool(indicators)


def as_pandas(frame: Any) -> Any:
    """A polars frame with the types that `pandas.read_csv` gives: NaN for a missing value, also among texts."""
    if not is_polars(frame):
        return frame
    pandas, columns = import_extra("pandas", "pandas"), {}
    for column in frame:
        cells = column.to_numpy(writable=True)
        if cells.dtype.kind == "O":
            cells[column.is_null().to_numpy()] = np.nan
        declared = str(column.dtype.base_type()) == "Enum"
        columns[column.name] = pandas.Categorical(cells, list(column.dtype.categories)) if declared else cells
    return pandas.DataFrame(columns)


def as_matrix(rows: Any) -> np.ndarray:
    """A frame or a sparse matrix as one array of numbers."""
    if not is_frame(rows):
        return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
    return np.column_stack([numbers_in(rows, name) for name in rows.columns])


def numbers_in(frame: Any, name: Any) -> np.ndarray:
    cells = frame[name].to_numpy()
    if cells.dtype.kind == "O":
        cells = np.array([np.nan if cell is None or type(cell).__name__ == "NAType" else cell for cell in cells])
    if cells.dtype.kind not in "biuf":
        raise RiskcertError(
            f"Column {name!r} holds text, and the model does not record how that was turned into numbers. "
            "Encode it as for training, or certify the whole pipeline, or a column of its predictions."
        )
    return np.asarray(cells)
