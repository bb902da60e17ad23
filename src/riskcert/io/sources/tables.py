"""From a raw table to a Dataset: roles for its columns, chosen afresh or as recorded."""

import re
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
from riskcert.io.sources.record import Reading, new_reading
from riskcert.io.sources.wording import counted, listed, shown


def table_dataset(table: RawTable, options: ReadOptions) -> Dataset:
    drop_spacers(table)
    roles = choose_roles(table, options)
    kinds = {find_column(table.names, name, "--text"): "text" for name in options.text}
    kinds |= {find_column(table.names, name, "--number"): "number" for name in options.number}
    reader = CellReader(table, options)
    entries, read = [], []
    for column in table.columns:
        entry: dict[str, Any] = {"name": column.name, "role": roles[column.name]}
        if entry["role"] != "dropped":
            result = read_column(reader, column, entry | {"kind": kinds.get(column.name)})
            entry |= {"kind": result.kind} | ({"dates": result.dates} if result.dates else {})
            read.append((entry, result))
        entries.append(entry)
    if empty := [entry["name"] for entry, result in read if not result.values.count()]:
        table.notes.append(f"There are no values in {listed(empty)}.")
    reading = new_reading("table", table.dialect, options, columns=entries, header=table.has_header)
    return _assemble(read, reader, reading, all_classes=True)


def table_like(table: RawTable, reading: Reading, options: ReadOptions, *, labelled: bool) -> Dataset:
    reader = CellReader(table, options, reading)
    read = []
    for entry, column in match_columns(table, reading, options, labelled=labelled):
        # Labels that are not the recorded kind are left for check_labels to explain.
        loose = entry["role"] != "feature" and entry.get("kind") == "number"
        read.append((entry, read_column(reader, column, entry | {"kind": None} if loose else entry)))
    return _assemble(read, reader, reading | {"dialect": table.dialect}, all_classes=False)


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


def _is_saved_index(column: pl.Series, table: RawTable) -> bool:
    """The row labels that pandas and R save unless told not to."""
    if not table.has_header or len(table.columns) < 3:
        return False
    unnamed = column.name == table.dialect.get("unnamed_first") or re.fullmatch(
        r"Unnamed: 0|__index_level_0__", column.name
    )
    return bool(unnamed) and column.cast(pl.Int64, strict=False).drop_nulls().n_unique() == len(column)


def read_column(reader: CellReader, column: pl.Series, entry: dict[str, Any]) -> Typed:
    if entry["role"] == "feature":
        return reader.read(column, entry.get("kind"), dates=entry.get("dates"))
    if entry["role"] == "target" and reader.options.label_map:
        column = rename_labels(as_text(column, reader.table), reader.options.label_map)
    result = reader.read(column, entry.get("kind"), label=True)
    if absent := result.values.null_count():
        row = result.values.is_null().arg_true()[0]
        cell = column[row]
        written = f" ({shown(cell)})" if isinstance(cell, str) else ""
        keep = f" If {shown(cell)} is a real value, give --missing '' so that it stays." if written else ""
        others = f" and {absent - 1:,} more" if absent > 1 else ""
        raise RiskcertError(
            f"The {entry['role']} {shown(column.name)} is missing{written} on {reader.table.place(row)}{others}. "
            f"Fill in or remove those rows, or choose another column with --{entry['role']}.{keep}"
        )
    return replace(result, values=result.values.alias(column.name))


def _assemble(
    read: list[tuple[dict[str, Any], Typed]], reader: CellReader, reading: Reading, *, all_classes: bool
) -> Dataset:
    X = pl.DataFrame([result.values.alias(entry["name"]) for entry, result in read if entry["role"] == "feature"])
    others = {entry["role"]: result.values for entry, result in read if entry["role"] != "feature"}
    notes = [*reader.table.notes, *reader.notes()]
    if "target" in others and reader.options.classes:
        mask = class_mask(label_array(others["target"]), reader.options.classes, notes, all_present=all_classes)
        X = X.filter(pl.Series(mask))
        others = {role: values.filter(pl.Series(mask)) for role, values in others.items()}
    arrays: dict[str, np.ndarray] = {role: label_array(values) for role, values in others.items()}
    return Dataset(X.rechunk(), arrays.get("target"), arrays.get("group"), "table", tuple(notes), reading)
