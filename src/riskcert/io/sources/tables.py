"""From a raw table to a Dataset: roles for its columns, chosen afresh or as recorded."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.cells import CellReader, Typed
from riskcert.io.sources.dataset import Dataset, ReadOptions
from riskcert.io.sources.labels import class_mask, label_array, rename_labels
from riskcert.io.sources.matching import match_columns
from riskcert.io.sources.names import default_target, find_column
from riskcert.io.sources.native import as_text
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading, feature_names, new_reading
from riskcert.io.sources.wording import counted, listed, shown


def table_dataset(table: RawTable, options: ReadOptions) -> Dataset:
    drop_spacers(table)
    roles = choose_roles(table, options)
    kinds = {find_column(table.names, name, "--text"): "text" for name in options.text}
    kinds |= {find_column(table.names, name, "--number"): "number" for name in options.number}
    with_labels = {find_column(table.names, name, "The column of labels") for name in options.label_features}
    entries: dict[str, dict[str, Any]] = {
        name: {"name": name, "role": role} | ({"labels": True} if name in with_labels else {})
        for name, role in roles.items()
    }
    reader = CellReader(table, options)
    columns = {column.name: column for column in table.columns}
    read = {}
    for name in sorted(columns, key=with_labels.__contains__):  # these follow the target, so they come after it
        entry = entries[name]
        if entry["role"] != "dropped":
            kind = kinds.get(name) or _kind_of_labels(entry, entries.values())
            result = read_column(reader, columns[name], entry | {"kind": kind})
            entry |= {"kind": result.kind} | ({"dates": result.dates} if result.dates else {})
            read[name] = (entry, result)
    if empty := [name for name, (_, result) in read.items() if not result.values.count()]:
        table.notes.append(f"There are no values in {listed(empty)}.")
    side = {}
    for asked in options.side:
        entry = entries[name := find_column(table.names, asked, "The column")]
        kind = kinds.get(name) or _kind_of_labels(entry, entries.values())
        side[asked] = read_side(reader, columns[name], kind, labels=name in with_labels)
    reading = new_reading("table", table.dialect, options, columns=list(entries.values()), header=table.has_header)
    if options.features is not None:
        reading["features"] = _named_features(table, options)
    if side:
        reading["side"] = {asked: result.kind for asked, result in side.items()}
    return _assemble(list(read.values()), side, reader, reading, all_classes=True)


def _kind_of_labels(entry: dict[str, Any], entries: Iterable[dict[str, Any]]) -> str | None:
    """Labels beside a target of text are text too, even if those in their own column all look like numbers."""
    as_text = entry.get("labels") and any(e["role"] == "target" and e.get("kind") == "text" for e in entries)
    return "text" if as_text else None


def table_like(table: RawTable, reading: Reading, options: ReadOptions, *, labelled: bool) -> Dataset:
    reader = CellReader(table, options, reading)
    match, side_match = match_columns(table, reading, options, labelled=labelled)
    read = []
    for entry, column in match:
        # Labels that are not the recorded kind are left for check_labels to explain.
        loose = (entry["role"] != "feature" or entry.get("labels")) and entry.get("kind") == "number"
        read.append((entry, read_column(reader, column, entry | {"kind": None} if loose else entry)))
    side = {
        asked: read_side(reader, column, (reading.get("side") or {}).get(asked), labels=entry.get("labels", False))
        for asked, (entry, column) in side_match.items()
    }
    return _assemble(read, side, reader, reading | {"dialect": table.dialect}, all_classes=False)


def drop_spacers(table: RawTable) -> None:
    if not table.has_header and (kept := [column for column in table.columns if column.count()]):
        if len(kept) < len(table.columns):
            table.notes.append(f"Skipped {counted(len(table.columns) - len(kept), 'empty column')}.")
        table.columns = kept


def choose_roles(table: RawTable, options: ReadOptions, *, labelled: bool = True) -> dict[str, str]:
    names = table.names
    roles = {find_column(names, name, "--drop"): "dropped" for name in options.drop}
    for role, wanted in (("group", options.group), ("target", options.target)):
        if wanted is not None:
            name = find_column(names, wanted, f"--{role}")
            if name in roles and (role, roles[name]) != ("group", "dropped"):
                raise RiskcertError(f"Column {shown(name)} is both the target and named by --drop or --group.")
            roles[name] = role
    if options.features is not None:
        features = _named_features(table, options)
        if taken := [name for name in features if name in roles]:
            raise RiskcertError(
                f"Column {shown(taken[0])} is an input of the model, and also named by --target, --drop or --group."
            )
        others = [name for name in names if name not in roles and name not in features]
        if labelled and options.target is None:
            if not others:
                raise RiskcertError(f"No column is left to be the target: it has only {listed(names)}. Add the labels.")
            roles[default_target(others, table.notes)] = "target"
        return {name: "feature" if name in features else roles.get(name, "dropped") for name in names}
    for column in table.columns:
        if column.name not in roles and column.name not in options.number and _is_saved_index(column, table):
            roles[column.name] = "dropped"
            table.notes.append(f"Left out {shown(column.name)}, an unnamed column that only numbers the rows.")
    free = [name for name in names if name not in roles]
    if labelled and options.target is None and free:
        roles[default_target(free, table.notes)] = "target"
    if len(roles) == len(names):
        raise RiskcertError(
            f"No column is left to learn from: it has only {listed(names)}. "
            "If the columns were not split, give --delimiter; otherwise check --drop."
        )
    return {name: roles.get(name, "feature") for name in names}


def _named_features(table: RawTable, options: ReadOptions) -> list[str]:
    names = table.names
    features = [find_column(names, name, "The model's input") for name in options.features or ()]
    if not features or len(set(features)) < len(features):
        raise RiskcertError(f"The model's inputs must be one or more different columns, not {features}.")
    return features


def _is_saved_index(column: pl.Series, table: RawTable) -> bool:
    """The row labels that pandas and R save unless told not to."""
    if not table.has_header or len(table.columns) < 3:
        return False
    unnamed = column.name == table.dialect.get("unnamed_first") or re.fullmatch(
        r"Unnamed: 0|__index_level_0__", column.name
    )
    return bool(unnamed) and column.cast(pl.Int64, strict=False).drop_nulls().n_unique() == len(column)


def read_column(reader: CellReader, column: pl.Series, entry: dict[str, Any]) -> Typed:
    role = entry["role"]
    if role == "feature" and not entry.get("labels"):
        return reader.read(column, entry.get("kind"), dates=entry.get("dates"))
    result = read_side(reader, column, entry.get("kind"), labels=role != "group")
    if absent := result.values.null_count():
        row = result.values.is_null().arg_true()[0]
        cell = column[row]
        written = f" ({shown(cell)})" if isinstance(cell, str) else ""
        keep = f" If {shown(cell)} is a real value, give --missing '' so that it stays." if written else ""
        others = f" and {absent - 1:,} more" if absent > 1 else ""
        raise RiskcertError(
            f"The {'label in' if role == 'feature' else role} {shown(column.name)} is missing{written} on "
            f"{reader.table.place(row)}{others}. Fill in or remove those rows, or choose another column"
            f"{'' if role == 'feature' else f' with --{role}'}.{keep}"
        )
    return result


def read_side(reader: CellReader, column: pl.Series, kind: str | None, *, labels: bool = False) -> Typed:
    """A column typed as labels are, gaps allowed. If it holds the target's `labels`, they are renamed likewise."""
    if labels and reader.options.label_map:
        column = rename_labels(as_text(column, reader.table), reader.options.label_map)
    result = reader.read(column, kind, label=True)
    return replace(result, values=result.values.alias(column.name))


def _assemble(
    read: list[tuple[dict[str, Any], Typed]],
    side: dict[str, Typed],
    reader: CellReader,
    reading: Reading,
    *,
    all_classes: bool,
) -> Dataset:
    features = {entry["name"]: result.values for entry, result in read if entry["role"] == "feature"}
    X = pl.DataFrame([features[name].alias(name) for name in feature_names(reading)])
    others = {entry["role"]: result.values for entry, result in read if entry["role"] != "feature"}
    beside = {asked: result.values for asked, result in side.items()}
    notes = [*reader.table.notes, *reader.notes()]
    if "target" in others and reader.options.classes:
        y = label_array(others["target"])
        mask = pl.Series(class_mask(y, reader.options.classes, notes, all_present=all_classes))
        X = X.filter(mask)
        others, beside = ({key: values.filter(mask) for key, values in part.items()} for part in (others, beside))
    arrays: dict[str, np.ndarray] = {role: label_array(values) for role, values in others.items()}
    whole = {asked: label_array(values) for asked, values in beside.items()}
    return Dataset(X.rechunk(), arrays.get("target"), arrays.get("group"), "table", tuple(notes), reading, side=whole)
