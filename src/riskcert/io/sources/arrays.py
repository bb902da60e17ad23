"""From raw arrays to a Dataset, and between arrays and tables when data were saved again in the other form."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.cells import CellReader
from riskcert.io.sources.dataset import Dataset, ReadOptions
from riskcert.io.sources.label_columns import read_labels
from riskcert.io.sources.labels import class_mask
from riskcert.io.sources.names import find_column, placeholder
from riskcert.io.sources.raw import RawArrays, RawTable
from riskcert.io.sources.record import Reading, feature_names, new_reading
from riskcert.io.sources.roles import choose_roles, drop_spacers
from riskcert.io.sources.tables import read_whole_labels, table_dataset, table_like
from riskcert.io.sources.wording import counted, listed


def array_dataset(raw: RawArrays, options: ReadOptions) -> Dataset:
    if raw.y is None:
        raise RiskcertError("It holds no labels. Save them beside the data: numpy.savez(path, X=X, y=y).")
    if options.drop or (options.group and raw.groups is None):
        raise RiskcertError("It has no columns, so --drop and --group do not apply. Save the data as a table.")
    if options.features is not None or options.label_features:
        raise RiskcertError("It has no named columns to give the model. Save the data as a table.")
    if raw.X.dtype.kind == "U":  # texts
        named = replace(options, target="y", group=None if raw.groups is None else "groups")
        dataset = _with_side(table_dataset(_as_table(raw, None), replace(named, side=())), raw, options)
    else:
        X = _channels_last(raw)
        images = X.dtype.kind in "iu" and X.ndim > 2 and X.shape[3:] in ((), (3,)) and _are_bytes(X)
        images &= not (options.cells and raw.dialect.get("format") == "npz")  # a finished model gets them as saved
        shape = list((X if images else raw.X).shape[1:])
        reading = new_reading("images" if images else "array", raw.dialect, options, shape=shape, group=options.group)
        narrow = {"float32": raw.X.dtype == np.float32, "target_float32": raw.y.dtype == np.float32}
        reading |= {key: True for key, holds in narrow.items() if holds} | ({"bits": raw.bits} if raw.bits else {})
        dataset = _build(raw, reading, options, labelled=True, all_classes=True)
    if raw.test is None:
        return dataset
    try:
        return replace(dataset, test=carried_test_set(raw.test, dataset.reading, options))
    except RiskcertError as error:
        raise RiskcertError(f"In its test set: {error}") from None


def carried_test_set(raw: RawArrays, reading: Reading, options: ReadOptions) -> Dataset:
    """The test set that a file carries. No claim is made on it, so it may lack side arrays."""
    return array_like(raw, reading, replace(options, side=list(raw.side)), labelled=True)


def array_like(raw: RawArrays, reading: Reading, options: ReadOptions, *, labelled: bool) -> Dataset:
    if labelled and raw.y is None:
        raise RiskcertError("It holds no labels. An npz needs an array y, and images need one subfolder per class.")
    if reading["kind"] == "table":
        entries = {entry["name"]: entry for entry in reading["columns"]}
        features = [entries[name] for name in feature_names(reading)]
        table = _as_table(raw, [entry["name"] for entry in features])
        others = [
            entry | {"name": table.names[len(features) + (entry["role"] == "group")]}
            for entry in reading["columns"]
            if labelled and (entry["role"] == "target" or (entry["role"] == "group" and raw.groups is not None))
        ]
        # An array cannot say that its numbers are dates, so they are taken as days since 1970.
        plain = [{key: value for key, value in entry.items() if key != "dates"} for entry in features]
        target = table.names[len(features)] if raw.y is not None else None
        named = replace(options, target=target, group=None if raw.groups is None else table.names[-1])
        as_named = reading | {"columns": plain + others, "header": True}
        dataset = table_like(table, as_named, replace(named, side=()), labelled=labelled)
        return _with_side(replace(dataset, reading=reading | {"dialect": raw.dialect}), raw, options)
    return _build(raw, reading | {"dialect": raw.dialect}, options, labelled=labelled, all_classes=False)


def table_as_arrays(table: RawTable, reading: Reading, options: ReadOptions, *, labelled: bool) -> Dataset:
    """A table for a model that was fitted on an array: every other column, in order, is a feature."""
    drop_spacers(table)
    roles = choose_roles(table, options, labelled=labelled)
    size = math.prod(reading.get("shape") or [0])
    if not labelled and options.target is None and size and list(roles.values()).count("feature") == size + 1:
        roles = choose_roles(table, options)
    reader = CellReader(table, options, {"dialect": {}})  # an array has no dialect to follow
    by_role: dict[str, list[pl.Series]] = {"feature": [], "target": [], "group": [], "dropped": []}
    for column in table.columns:
        by_role[roles[column.name]].append(column)
    X = np.column_stack([reader.read(column, "number").values.to_numpy() for column in by_role["feature"]])
    y, groups = (
        read_whole_labels(
            reader, by_role[role][0], role, kind, _target_entry(reading) if role == "target" else {}
        ).array()
        if labelled and by_role[role]
        else None
        for role, kind in (("target", "text" if reading.get("target_kind") == "text" else None), ("group", None))
    )
    columns = {column.name: column for column in table.columns}
    side = {
        asked: read_labels(
            reader, columns[find_column(table.names, asked, "The name")], None, {}, renamed=False
        ).array()
        for asked in options.side
    }
    raw = RawArrays(X, y, table.dialect, groups, [*table.notes, *reader.notes()], side=side)
    return array_like(raw, reading, replace(options, label_map=()), labelled=labelled)


def _as_table(raw: RawArrays, names: list[str] | None) -> RawTable:
    X = raw.X.reshape(len(raw.X), -1) if isinstance(raw.X, np.ndarray) else raw.X.toarray()
    limits.check_shape(*X.shape)
    names = names or [placeholder(at) for at in range(X.shape[1])]
    if X.shape[1] != len(names):
        raise RiskcertError(f"Its rows have {counted(X.shape[1], 'value')}, and the model needs {len(names)}.")
    columns = [_series(name, X[:, at]) for at, name in enumerate(names)]
    for name, values in (("y", raw.y), ("groups", raw.groups)):
        if values is not None:
            columns.append(_series(name + "_" * (name in names), values))
    return RawTable(columns, True, np.arange(1, len(X) + 1), raw.dialect, raw.notes, "row")


def _series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "UO":
        return pl.Series(name, values.tolist(), pl.String)
    return pl.Series(name, values.astype(np.float64) if values.dtype.kind == "f" and values.itemsize != 4 else values)


def _channels_last(raw: RawArrays) -> np.ndarray:
    X = raw.X
    if X.ndim == 4 and X.shape[1] in (1, 3) and X.shape[3] not in (1, 3):
        X = X.transpose(0, 2, 3, 1)
    return X[..., 0] if X.ndim == 4 and X.shape[3] == 1 else X


def _are_bytes(X: np.ndarray) -> bool:
    return X.dtype == np.uint8 or bool(X.min() >= 0 and X.max() <= 255 and (np.round(X) == X).all())


def _target_entry(reading: Reading) -> dict[str, Any]:
    """The target as a table's record would describe it. Empty if it has not been read before."""
    kind = reading.get("target_kind")
    return {"kind": kind, "float32": reading.get("target_float32", False)} if kind else {}


def _reader(raw: RawArrays, options: ReadOptions) -> CellReader:
    return CellReader(RawTable([], True, range(1, raw.X.shape[0] + 1), raw.dialect, line_word="row"), options)


def _build(raw: RawArrays, reading: Reading, options: ReadOptions, *, labelled: bool, all_classes: bool) -> Dataset:
    X, y, groups, files, notes = _conform(raw, reading), None, None, raw.files, list(raw.notes)
    if labelled and raw.y is not None:
        reader, labels = _reader(raw, options), _series("y", raw.y)
        kind = "text" if reading.get("target_kind") == "text" else None
        target = read_whole_labels(reader, labels, "target", kind, _target_entry(reading))
        if raw.files and target.typed.values.n_unique() < labels.n_unique() and not options.label_map:
            target = read_whole_labels(reader, labels, "target", "text", {})  # "1" beside "1.0"
        if raw.groups is not None:
            groups = read_whole_labels(reader, _series("groups", raw.groups), "group", None, {}).array()
        if options.classes:
            mask = class_mask(target.array(), options, notes, all_present=all_classes)
            X, target, groups = X[mask], target.kept(mask), None if groups is None else groups[mask]
            files = files and tuple(name for name, kept in zip(files, mask, strict=True) if kept)
        y, reading = target.array(), {"target_kind": target.kind} | reading
        if all_classes and (spellings := target.spellings()):
            reading["spelling"] = spellings
    return _with_side(Dataset(X, y, groups, reading["kind"], tuple(notes), reading, files=files), raw, options)


def _with_side(dataset: Dataset, raw: RawArrays, options: ReadOptions) -> Dataset:
    if not options.side:
        return dataset
    if absent := [asked for asked in options.side if asked not in raw.side]:
        raise RiskcertError(f"It has no column or array {listed(absent)}. Save it in an npz beside X, or use a table.")
    reader, kinds = _reader(raw, options), dataset.reading.get("side") or {}
    side = {
        asked: read_labels(reader, _series(asked, raw.side[asked]), kinds.get(asked), {}, renamed=False)
        for asked in options.side
    }
    if dataset.X.shape[0] < raw.X.shape[0] and raw.y is not None:
        kind = "text" if dataset.y is not None and dataset.y.dtype.kind == "U" else "number"
        y = read_whole_labels(reader, _series("y", raw.y), "target", kind, {}).array()
        mask = class_mask(y, options, [], all_present=False)
        side = {asked: labels.kept(mask) for asked, labels in side.items()}
    reading = {"side": {asked: labels.kind for asked, labels in side.items()}} | dataset.reading
    return replace(dataset, side={asked: labels.array() for asked, labels in side.items()}, reading=reading)


def _conform(raw: RawArrays, reading: Reading) -> np.ndarray:
    """The rows in the recorded shape and type."""
    images = reading["kind"] == "images"
    X = _channels_last(raw) if images else raw.X
    if reading.get("cells") and not images and X.dtype.kind != "U" and list(X.shape[1:]) == reading.get("shape"):
        return X
    X = X if isinstance(X, np.ndarray) else X.toarray()
    if X.dtype.kind == "U":
        raise RiskcertError("It holds text, and the model needs numbers.")
    shape = tuple(reading.get("shape") or X.shape[1:])
    if shape != X.shape[1:]:
        # Flat rows can be folded and folded rows flattened, but height and width cannot change places.
        sides = [[side for side in each if side > 1] for each in (shape, X.shape[1:])]
        if math.prod(shape) != X[0].size or (sides[0] != sides[1] and min(map(len, sides)) > 1):
            raise RiskcertError(f"Its rows have the shape {X.shape[1:]}, and the model needs {shape}.")
        X = X.reshape(len(X), *shape)
    if images:
        if not _are_bytes(X):
            raise RiskcertError("The model needs images whose pixels are whole numbers from 0 to 255.")
        return np.require(X, np.uint8, ["C", "W"])
    limits.check_shape(len(X), 1)
    limits.check_bytes(X.size * 4)
    with np.errstate(invalid="ignore", over="ignore"):
        X = X.astype(np.float32, copy=False) if reading.get("float32") else X
        X = np.add(X, 0.0, dtype=np.float64, order="C", casting="unsafe")  # -0.0 becomes 0.0
    if np.isinf(X).any():
        row = np.isinf(X).reshape(len(X), -1).any(axis=1).argmax() + 1
        raise RiskcertError(f"Row {row} holds an infinite value. Correct it, or write NaN for a missing value.")
    X[np.isnan(X)] = np.nan  # one bit pattern for every NaN
    return X
