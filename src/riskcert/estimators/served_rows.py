"""Brings a frame, a dict or a list of dicts to the values that a trained model would have read from a file.

Reading twice changes nothing, so rows that have come through the file reader can pass through here again.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.columns import column_names, name_key, plain_cell, plain_column, plain_values
from riskcert.data.layout import Column, Layout
from riskcert.data.rows import is_pandas, is_polars, is_sparse
from riskcert.data.text_columns import MISSING_TEXT, MISSING_TO_PANDAS, MIXED, NUMBERS, TextColumn, spelled
from riskcert.errors import RiskcertError
from riskcert.protocol.certificate import Certificate

_FROM_PYTHON = MISSING_TO_PANDAS | MISSING_TEXT - {"?"}  # pandas and polars leave "?" as a value
_FEW_ROWS = 64
_DEFAULT_NAME = re.compile("(column_)?[0-9]+")


def as_trained(certificate: Certificate, X: Any) -> Any:
    """`X` with the cells of the model's columns read by the certificate's rules. `X` itself is not changed."""
    task, reading = certificate.task, certificate.reading or {}
    layout, X = task.layout, from_dicts(X, task.layout)
    framed = is_pandas(X) or is_polars(X)
    if not (framed and X.shape[0] and X.shape[1]):
        X = inputs.as_features(X)
    if not layout.columns or not (framed or (isinstance(X, np.ndarray) and X.shape[1:] == layout.shape)):
        return X
    X = _with_names(X, layout, reading) if framed else X
    names, own = column_names(X) if framed else None, [column.name for column in layout.columns]
    positions = range(len(own)) if names in (None, own) else layout.positions_by_name(names or [])
    texts = {one.name: one for one in task.text_columns or ()}
    entries = {entry["name"]: entry for entry in reading.get("columns") or ()}
    markers = _FROM_PYTHON if not reading else MISSING_TEXT
    markers = markers if reading.get("missing") is None else frozenset({"", *map(str.strip, reading["missing"])})
    dtypes = list(X.dtypes) if framed else [X.dtype] * len(own)
    # The file reader gives just such a frame, in which dates are already days and percentages are already points.
    was_read = is_polars(X) and names == own
    changed = {}
    for column, at in zip(layout.columns, positions, strict=True):
        entry, text = entries.get(column.name, {}), texts.get(column.name, TextColumn(column.name) if reading else None)
        if column.kind == "number" or (text and text.cells == NUMBERS):
            if was_read and str(dtypes[at]) == "Float64" and entry:
                entry = {"float32": entry.get("float32", False)}
            values = _numbers(X, at, dtypes[at], column, entry, reading)
        else:
            if reading and text and is_pandas(X) and (lost := MISSING_TO_PANDAS.intersection(text.words) - {""}):
                _check_nothing_lost(X.iloc[:, at], min(lost))
            values = _texts(X, at, text, markers) if text and text.cells != MIXED else None
        if values is not None:
            changed[at] = values
    return _with_columns(X, changed) if changed else X


def _with_names(X: Any, layout: Layout, reading: Mapping[str, Any]) -> Any:
    """A frame that pandas or polars read from a file with no header takes the training file's names, by position."""
    given, own = column_names(X), [column.name for column in layout.columns]
    if own[0] in given or not reading.get("columns") or not all(map(_DEFAULT_NAME.fullmatch, map(str, given))):
        return X
    whole = [entry["name"] for entry in reading["columns"]]
    unlabelled = [entry["name"] for entry in reading["columns"] if entry["role"] != "target"]
    names = next((names for names in (whole, unlabelled, own) if len(names) == len(given)), given)
    return X.set_axis(names, axis=1) if is_pandas(X) else X.rename(dict(zip(given, names, strict=True)))


def from_dicts(X: Any, layout: Layout) -> Any:
    """One dict is one row, unless all its values are lists, which are then columns."""
    if isinstance(X, Mapping) and not is_sparse(X):  # a DOK matrix is a dict too
        cells = list(X.values())
        are_columns = layout.columns and all(isinstance(cell, list | tuple) or np.ndim(cell) == 1 for cell in cells)
        if are_columns and len(set(map(len, cells))) != 1:
            raise RiskcertError("The dict's columns differ in length. Give one value for each, or lists of one length.")
        X = [dict(zip(X, row, strict=True)) for row in zip(*cells, strict=True)] if are_columns else [dict(X)]
    if not (isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X)):
        return X
    if not layout.columns:
        if layout.shape:
            raise RiskcertError(
                "This model was fitted on an array, so it knows no column by name. Give it an array of rows, such as "
                "[list(row.values())], or fit it on a data frame."
            )
        return X  # its pipeline takes the dicts themselves
    keys = list(dict.fromkeys(key for row in X for key in row))
    table = np.empty((len(X), len(layout.columns)), dtype=object)
    for at, (column, position) in enumerate(zip(layout.columns, layout.positions_by_name(keys), strict=True)):
        spellings = [keys[position], *(key for key in keys if name_key(key) == name_key(column.name))]
        spellings = spellings[:1] if keys[position] == column.name else spellings
        for row, cells in enumerate(X):
            table[row, at] = _cell(next((cells[key] for key in spellings if key in cells), None))
    return table


def _cell(value: Any) -> Any:
    if hasattr(value, "isoformat") and not hasattr(value, "days") and value == value:
        return value.isoformat()
    return None if type(value).__name__ in ("NAType", "NaTType") else plain_cell(value)


def _numbers(
    X: Any, at: int, dtype: Any, column: Column, entry: Mapping[str, Any], reading: Mapping[str, Any]
) -> np.ndarray | None:
    """The column as numbers, or None if it can stay as it is."""
    if is_polars(X):
        is_time, is_plain = dtype.is_temporal(), dtype.is_numeric() or str(dtype) == "Boolean"
    else:
        is_time, is_plain = dtype.kind in "Mm", dtype.kind in "biuf"
    has_rules = bool(reading) and (
        reading.get("missing") or entry.get("float32") or "dates" in entry or entry.get("unit") == "%"
        or (str(dtype).lower() == "float32" and "kind" in entry)
    )  # fmt: skip
    if is_time or (is_plain and not has_rules):
        return None
    values = plain_column(X, at)
    if not has_rules and not (values.dtype.kind == "O" and any(isinstance(cell, str) for cell in values)):
        return None
    from riskcert.io.sources.trained_cells import read_numbers

    values = values.astype(np.float32) if str(dtype).lower() == "float32" else values
    return read_numbers(str(column.name), values, entry, reading)


def _texts(X: Any, at: int, text: TextColumn, markers: Collection[str]) -> np.ndarray | None:
    """The column as the model's texts, or None if it is that already."""
    if is_polars(X):
        series = X.to_series(at)
        distinct = (series if len(series) <= _FEW_ROWS else series.unique()).to_list()
    else:
        distinct = (X.iloc[:, at] if is_pandas(X) else X[:, at]).tolist()
    try:
        distinct = set(distinct)
    except TypeError:  # lists and the like are for the model's own pipeline to take or refuse
        return None
    others = [cell for cell in distinct if not isinstance(cell, str)]
    only_missing = all(cell is None or (isinstance(cell, float) and cell != cell) for cell in others)
    read = {cell: text.read(cell, markers) for cell in distinct if isinstance(cell, str)}
    if only_missing and not (others and text.blank) and all(cell == value for cell, value in read.items()):
        return None
    cells = plain_column(X, at).tolist()
    return np.array([read[cell] if cell in read else _as_text(cell, text, markers) for cell in cells], dtype=object)


def _check_nothing_lost(series: Any, word: str) -> None:
    if series.isna().any() and not series.isin([word]).any():
        raise RiskcertError(
            f"In column {series.name!r}, {word!r} is a value that the model knows, but pandas reads it as missing, and "
            "this frame has missing cells there. Read the file with keep_default_na=False, or use a polars frame or "
            "dicts if these cells are truly missing."
        )


def _as_text(cell: Any, text: TextColumn, markers: Collection[str]) -> str | None:
    if cell is None or cell != cell:
        return text.read(None, markers)
    if text.codes and not isinstance(cell, str):
        raise RiskcertError(
            f"Column {text.name!r} held codes such as '007' in training, and here it has the number {spelled(cell)}, "
            f"which may have lost digits. Give it as text: with pandas, read_csv(..., dtype={{{text.name!r}: str}})."
        )
    return text.read(cell if isinstance(cell, str) else spelled(cell), markers)


def _with_columns(X: Any, columns: Mapping[int, np.ndarray]) -> Any:
    if is_polars(X):
        import polars as pl

        plain = {X.columns[at]: plain_values(values) for at, values in columns.items()}
        return X.with_columns(
            pl.Series(name, values.tolist() if values.dtype.kind == "O" else values) for name, values in plain.items()
        )
    X = X.copy(deep=False) if is_pandas(X) else X.astype(object)
    for at, values in columns.items():
        if is_pandas(X):
            X.isetitem(at, values)
        else:
            X[:, at] = values
    return X
