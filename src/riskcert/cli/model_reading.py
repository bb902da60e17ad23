"""Reads a table for a finished model, which most likely had its own rows from pandas."""

import contextlib
from dataclasses import replace
from typing import Any

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import Dataset, ReadOptions, read_dataset, read_like
from riskcert.io.sources.missing import MISSING_TEXT
from riskcert.io.sources.record import feature_names
from riskcert.io.sources.wording import listed
from riskcert.learners.finished.columns import source_of
from riskcert.learners.finished.levels import respelt
from riskcert.learners.finished.model import FinishedModel

_VALUES_TO_PANDAS = {"?", "\\N", "NaT"}


def columns_behind(inputs: list[str], path: str, options: ReadOptions) -> list[str] | None:
    """The file's columns that a finished model reads, so that no others need be typed, certified or sent again."""
    with contextlib.suppress(RiskcertError):
        return feature_names(read_dataset(path, replace(options, features=inputs)).reading)
    columns = read_dataset(path, options).reading["columns"]
    names = [entry["name"] for entry in columns or () if entry["role"] != "target"]
    return list(dict.fromkeys(names[source_of(name, names)[0]] for name in inputs)) if columns else None


def as_the_model_would(model: FinishedModel, path: str, options: ReadOptions, dataset: Dataset) -> Dataset:
    """`dataset` again, with the model's categories as text, and with the gaps that pandas would find among text."""
    if not isinstance(dataset.X, pl.DataFrame):
        return dataset
    levels = model.levels_of(dataset.X.columns)
    numbers = [name for name in _with_texts(levels) if dataset.X[name].dtype != pl.String]
    if numbers:
        written: Any = read_dataset(path, replace(options, text=(*options.text, *numbers))).X
        texts = [name for name in numbers if not written[name].count() or _holds_any(written[name], levels[name])]
        options = replace(options, text=(*options.text, *texts))
        dataset = read_dataset(path, options)
    if options.missing is not None or pl.String not in dataset.X.dtypes:  # type: ignore[union-attr]
        return dataset
    reading = {**dataset.reading, "missing_text": sorted(_gaps(dataset, levels))}
    again = read_like(path, reading, options, labelled=True)
    return replace(again, reading=reading, notes=tuple(one for one in again.notes if not one.startswith("Ignored")))


def unknown_categories(model: FinishedModel, X: Any) -> tuple[str, ...]:
    """A warning, and no refusal, since a model may change its text before it looks it up."""
    levels = model.levels_of(X.columns) if isinstance(X, pl.DataFrame) else {}
    names = [name for name, known in levels.items() if X[name].count() and not _holds_any(X[name], known)]
    return (f"The model knows none of the categories in {listed(names)}, as they were read.",) * bool(names)


def check_same_rows(model: FinishedModel, path: str, options: ReadOptions, rows: Dataset) -> None:
    """A model and its surrogate get the same rows, which are read as the surrogate's were."""
    if not isinstance(X := rows.X, pl.DataFrame):
        return
    levels = model.levels_of(X.columns)
    reading = {**rows.reading, "missing_text": sorted(_gaps(rows, levels))}
    own: Any = read_like(path, reading, options, labelled=False).X
    names = [name for name in model.columns_among(X.columns) if not own[name].equals(X[name])]
    names += [name for name in _with_texts(levels) if X[name].count() and not _holds_any(X[name], levels[name])]
    if names:
        raise RiskcertError(
            f"The surrogate reads {listed(dict.fromkeys(names))} otherwise than the model would: it takes other cells "
            "for gaps or for numbers. Fit it again with the gaps of the model's training, such as --missing NA None, "
            "which keeps '?' as a value, and with --text for the model's categories."
        )


def _gaps(dataset: Dataset, levels: dict[str, list[Any]]) -> set[str]:
    known = {str(level).strip() for column in levels.values() for level in column}
    labels = [column for column in (dataset.y, dataset.groups, *dataset.side.values()) if column is not None]
    spelt = dataset.reading["dialect"].get("format") in ("text", "workbook")
    none = {"None"} if spelt and not any("None" in column for column in labels if column.dtype.kind in "UO") else set()
    return {""} | ((set(MISSING_TEXT) | none) - _VALUES_TO_PANDAS - known)


def _with_texts(levels: dict[str, list[Any]]) -> list[str]:
    return [name for name, known in levels.items() if any(isinstance(level, str) for level in known)]


def _holds_any(column: pl.Series, levels: list[Any]) -> bool:
    return not set(levels).isdisjoint(respelt(column.unique().to_list(), levels, column.name))
