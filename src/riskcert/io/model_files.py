"""Opens a user's model file, and reads a data file for it with the cells as they are written."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from riskcert.data.copies import parts_of
from riskcert.data.rows import is_sparse
from riskcert.data.spill import SpilledRows
from riskcert.errors import RiskcertError
from riskcert.io.sources import Dataset, ReadOptions, read_dataset
from riskcert.io.sources.dataset import AS_WRITTEN, CLEANED
from riskcert.io.sources.names import TargetNote
from riskcert.io.sources.wording import listed, typed
from riskcert.models.answers import Answers
from riskcert.models.calls import Call
from riskcert.models.columns import position_of
from riskcert.models.files import open_model
from riskcert.models.scoring import ModelError, ask

_ROWS_TRIED = 64
_USUAL_REMEDY = "If a column was text in training and here looks like numbers or is empty, give --text COL."


def check_storable(model: Any) -> None:
    """A skops file may hold only those classes and functions that an archive may."""
    from riskcert.learners import stored

    stored.to_arrays(model)


def open_model_file(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Call:
    return open_model(path, check_storable, allow_pickle=allow_pickle)


def read_for_call(call: Call, path: str, options: ReadOptions) -> Dataset:
    """Labelled rows with just the columns that the model reads, so that no others need be certified or sent again."""
    first = read_dataset(path, replace(options, cells=options.cells or AS_WRITTEN))
    if isinstance(first.X, pl.DataFrame | SpilledRows):
        columns = call.columns_among(first.X.columns)
        texts = [columns[at] for name in call.text_inputs if (at := position_of(name, columns)) is not None]
        texts = columns if call.text_inputs and not call.inputs else texts
        texts = [name for name in texts if first.X.schema[name] != pl.String and name not in options.number]
        target = next(entry["name"] for entry in first.reading["columns"] if entry["role"] == "target")
        if texts or call.inputs or columns != first.X.columns:
            options = replace(options, target=target, text=(*options.text, *texts))
            options = replace(options, features=columns) if call.inputs or columns != first.X.columns else options
            again = read_dataset(path, replace(options, cells=options.cells or AS_WRITTEN))
            about_target = [note for note in first.notes if isinstance(note, TargetNote)]
            first = replace(again, notes=(*about_target, *again.notes))
    width = getattr(call, "width", None) or getattr(call.model, "n_features_in_", None)
    if is_sparse(first.X) and width not in (None, first.X.shape[1]):
        raise RiskcertError(
            f"The model takes {width} features, and {path} shows {first.X.shape[1]}, so its indices may count from "
            "0 or from 1. Load it as for training, and call certify from Python."
        )
    check_cells(call, first, None if options.cells else lambda: read_dataset(path, replace(options, cells=CLEANED)))
    return first


def check_cells(call: Call, written: Dataset, cleaned: Callable[[], Dataset] | None) -> None:
    """Ask which cells the model gets in use, if its answers depend on that. It needs no look inside the model."""
    if not isinstance(written.X, pl.DataFrame | SpilledRows):
        return
    X = next(parts_of(written.X))
    others = parts_of(cleaned().X) if cleaned is not None and pl.String in X.dtypes else ()
    if columns := next(filter(None, map(partial(matter, call), parts_of(written.X), others)), None):
        raise RiskcertError(
            f"Some cells of {listed(columns)} have outer spaces, units or the like, and {call.name} answers otherwise "
            "without them. Say which it gets in use: --cells as-written, as pandas.read_csv gives them, or "
            "--cells cleaned."
        )
    strays = {column.name: at for column in X if column.dtype == pl.String and (at := _stray(column)) is not None}
    try:
        ask(call, X[sorted({*range(min(X.height, _ROWS_TRIED)), *strays.values()})])
    except ModelError as error:
        hints = [
            f"Column {name!r} is text because of {X[name][at]!r:.40}; if that marks a missing value, give --missing "
            f"{typed(X[name][at])}."
            for name, at in list(strays.items())[:1]
        ]
        hints = hints or [_USUAL_REMEDY] * (error.__cause__ is not None)
        raise RiskcertError(" ".join([str(error), *hints])) from error.__cause__


def matter(call: Call, written: pl.DataFrame, cleaned: Any) -> list[str]:
    """The columns that cleaning changes, if it changes an answer or lets the model answer at all."""
    changed = {
        column.name: column.is_not_null() if column.dtype != other.dtype else column.ne_missing(other)
        for column, other in zip(written, cleaned, strict=True)
    }
    changed = {name: rows.to_numpy() for name, rows in changed.items() if rows.any()}
    if not changed:
        return []
    rows = np.flatnonzero(np.any(list(changed.values()), axis=0))
    before, after = (_answers_if_any(call, X[rows]) for X in (written, cleaned))
    return list(changed) if after is not None and (before is None or before.differ_from(after).any()) else []


def _answers_if_any(call: Call, rows: Any) -> Answers | None:
    try:
        return ask(call, rows)
    except ModelError:
        return None


def _stray(column: pl.Series) -> int | None:
    """The first cell that is no number, in a column of which most cells are."""
    words = column.is_not_null() & column.str.strip_chars().cast(pl.Float64, strict=False).is_null()
    return int(words.arg_true()[0]) if 0 < 2 * words.sum() < column.count() else None
