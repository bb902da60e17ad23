"""Where the file reader and a trained model's other inputs meet, so that both give it the same values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from riskcert.data import text_columns
from riskcert.data.text_columns import TextColumn
from riskcert.errors import RiskcertError
from riskcert.io.sources.cells import CellReader
from riskcert.io.sources.dataset import AS_WRITTEN, Dataset, ReadOptions
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.read import read_like
from riskcert.io.sources.rules import CURRENT, recorded_rules


def read_numbers(name: str, values: np.ndarray, entry: Mapping[str, Any], reading: Mapping[str, Any]) -> np.ndarray:
    """A frame's column of numbers, some of which may be text such as "$1,200" or "?", as a file's would be read.

    `entry` is the column's entry in the record `reading`. Both are empty for a model that was fitted from Python.
    """
    dialect = reading.get("dialect", {})
    flags = {flag: value for flag, value in dialect.get("flags", {}).items() if flag in ("date_format", "percent")}
    rules = recorded_rules(reading) if reading.get("rules") else CURRENT
    options = ReadOptions(missing=reading.get("missing"), rules=rules, **flags)
    # A number is never read through its text, where the training file's decimal comma could give it another meaning.
    is_text = (
        np.array([isinstance(cell, str) for cell in values])
        if values.dtype.kind == "O"
        else np.zeros(len(values), bool)
    )
    numbers = values[~is_text].astype(np.float64) if values.dtype.kind == "O" else values
    parts = [
        (is_text, pl.Series(name, values[is_text].tolist(), pl.String)),
        (~is_text, pl.Series(name, numbers, nan_to_null=True)),
    ]
    read = np.empty(len(values), dtype=object)
    for rows, column in parts:
        if not len(column):
            continue
        table = RawTable([column], True, np.flatnonzero(rows), {"delimiter": dialect.get("delimiter")}, line_word="row")
        # Without "kind", the entry says that the numbers are on the model's scale already.
        earlier = dict(reading) if reading and "kind" in entry else None
        try:
            read[rows] = (
                CellReader(table, options, earlier).read(column, "number", entry or {"kind": "number"}).values.to_list()
            )
        except RiskcertError as error:
            raise RiskcertError(
                f"{error} From Python, where no flag applies, write the cells as the training data did."
            ) from None
    return read


def with_cells_as_fitted(
    dataset: Dataset, path: str, columns: Sequence[TextColumn], options: ReadOptions, *, labelled: bool
) -> Dataset:
    """For a model that was fitted from Python: put back the outer spaces that its own rows had."""
    as_written = [str(one.name) for one in columns if one.cells == text_columns.AS_WRITTEN]
    if not as_written or not isinstance(dataset.X, pl.DataFrame):
        return dataset
    entries = [entry | {"kind": "text"} for entry in dataset.reading["columns"]]
    reading = dataset.reading | {"columns": entries, "cells": AS_WRITTEN, "dialect": {}}
    written = read_like(path, reading, replace(options, missing=()), labelled=labelled).X
    assert isinstance(written, pl.DataFrame)
    return replace(dataset, X=dataset.X.with_columns(written.select(as_written)))
