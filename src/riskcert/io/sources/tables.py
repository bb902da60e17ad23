"""From a raw table to a Dataset, with the roles and kinds of its columns chosen afresh or as recorded."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.cells import CellReader, Typed
from riskcert.io.sources.dataset import Dataset, ReadOptions
from riskcert.io.sources.label_columns import Labels, read_labels, read_predictions
from riskcert.io.sources.labels import class_mask
from riskcert.io.sources.matching import match_columns
from riskcert.io.sources.model_cells import read_for_model
from riskcert.io.sources.names import find_column
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading, feature_names, new_reading
from riskcert.io.sources.roles import choose_roles, drop_spacers, named_features
from riskcert.io.sources.wording import listed, shown

Entry = dict[str, Any]


def table_dataset(table: RawTable, options: ReadOptions) -> Dataset:
    drop_spacers(table)
    columns = {column.name: column for column in table.columns}
    names = list(columns)
    kinds = {find_column(names, name, "--text"): "text" for name in options.text}
    kinds |= {
        find_column(names, name, "--number" if options.labelled else "The value"): "number" for name in options.number
    }
    with_labels = {find_column(names, name, "The column of labels") for name in options.label_features}
    entries: dict[str, Entry] = {
        name: {"name": name, "role": role} | ({"labels": True} if name in with_labels else {})
        for name, role in choose_roles(table, options, labelled=options.labelled).items()
    }
    reader = CellReader(table, options)
    read, empty = [], []
    for name in sorted(columns, key=with_labels.__contains__):  # these follow the target, so they come after it
        entry = entries[name]
        if entry["role"] != "dropped":
            kind = kinds.get(name) or _kind_of_labels(entry, entries.values())
            result = read_column(reader, columns[name], entry, kind, {})
            typed = result.typed if isinstance(result, Labels) else result
            entry |= description(columns[name], typed, options)
            read.append((entry, result))
            empty += [] if typed.values.count() else [name]
    if empty:
        table.notes.append(f"There are no values in {listed(empty)}.")
    side = {}
    for asked in options.side:
        entry = entries[name := find_column(names, asked, "The name")]
        kind = kinds.get(name) or _kind_of_labels(entry, entries.values())
        side[asked] = read_labels(reader, columns[name], kind, {}, renamed=name in with_labels)
        if entry["role"] == "dropped":
            entry |= description(columns[name], side[asked].typed, options)
    reading = new_reading("table", table.dialect, options, columns=list(entries.values()), header=table.has_header)
    if options.features is not None:
        reading["features"] = named_features(table, options)
    if side:
        reading["side"] = {asked: labels.kind for asked, labels in side.items()}
    return _assemble(read, side, reader, reading, fresh=True)


def table_like(table: RawTable, reading: Reading, options: ReadOptions, *, labelled: bool) -> Dataset:
    reader = CellReader(table, options, reading)
    match, side_match = match_columns(table, reading, options, labelled=labelled)
    read = []
    for entry, column in match:
        # Labels that are not the recorded kind are left for check_labels to explain.
        loose = (entry["role"] != "feature" or entry.get("labels")) and entry.get("kind") == "number"
        earlier = entry if "kind" in entry else {}
        read.append((entry, read_column(reader, column, entry, None if loose else entry.get("kind"), earlier)))
    kinds = reading.get("side") or {}
    side = {
        asked: read_labels(reader, column, kinds.get(asked), _undated(entry), renamed=entry.get("labels", False))
        for asked, (entry, column) in side_match.items()
    }
    return _assemble(read, side, reader, reading | {"dialect": table.dialect}, fresh=False)


def _undated(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if key != "dates"}


def _kind_of_labels(entry: Entry, entries: Iterable[Entry]) -> str | None:
    """Labels beside a target of text are text too, even if those in their own column all look like numbers."""
    as_text = entry.get("labels") and any(e["role"] == "target" and e.get("kind") == "text" for e in entries)
    return "text" if as_text else None


def description(column: pl.Series, typed: Typed, options: ReadOptions) -> Entry:
    """What a later file needs to be read onto the same scale."""
    narrow = (
        options.rules.keeps_scales
        and typed.values.dtype.is_float()
        and typed.kind == "number"
        and not typed.dates
        and _is_float32(column, typed.values)
    )
    described = {"kind": typed.kind, "dates": typed.dates, "unit": typed.unit, "float32": narrow}
    return {key: value for key, value in described.items() if value}


def _is_float32(column: pl.Series, values: pl.Series) -> bool:
    """Whether it holds 32-bit numbers, or ones that were widened from those, such as 0.10000000149011612."""
    if column.dtype == pl.Float32:
        return True
    head = values.head(100).to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.array_equal(head.astype(np.float32), head, equal_nan=True) or not (head % 2**-12 > 0).any():
            return False
    return bool((values.cast(pl.Float32).cast(pl.Float64) == values).all())


def read_column(
    reader: CellReader, column: pl.Series, entry: Entry, kind: str | None, earlier: Mapping[str, Any]
) -> Typed | Labels:
    if entry["role"] == "feature" and entry.get("labels"):  # predictions, of which some may be missing
        return read_predictions(reader, column, kind, earlier)
    if entry["role"] == "feature":
        return (read_for_model if reader.options.cells else CellReader.read)(reader, column, kind, earlier)
    return read_whole_labels(reader, column, entry["role"], kind, earlier)


def read_whole_labels(
    reader: CellReader, column: pl.Series, role: str, kind: str | None, earlier: Mapping[str, Any]
) -> Labels:
    """Labels or groups, of which every row must have one."""
    labels = read_labels(reader, column, kind, earlier, renamed=role != "group")
    if len(missing := labels.missing_rows()):
        cell = labels.cell(row := int(missing[0]))
        written = f" ({shown(cell)})" if isinstance(cell, str) else ""
        keep = f" If {shown(cell)} is a real value, give --missing '' so that it stays." if written else ""
        others = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise RiskcertError(
            f"The {role} {shown(column.name)} is missing{written} on {reader.table.place(row)}{others}. "
            f"Fill in or remove those rows, or choose another column with --{role}.{keep}"
        )
    return labels


def _assemble(
    read: list[tuple[Entry, Typed | Labels]],
    side: dict[str, Labels],
    reader: CellReader,
    reading: Reading,
    *,
    fresh: bool,
) -> Dataset:
    spilled = reader.table.spilled
    features = {
        entry["name"]: result.series(narrow=bool(spilled)) if isinstance(result, Labels) else result.values
        for entry, result in read
        if entry["role"] == "feature"
    }
    X = spilled.get("features") or pl.DataFrame([features[name].alias(name) for name in feature_names(reading)])
    others = {e["role"]: result for e, result in read if e["role"] != "feature" and isinstance(result, Labels)}
    notes = [*reader.table.notes, *reader.notes()]
    unused = (spilled["unused"] or None) if spilled else _unused(read, reader, X)
    if "target" in others and reader.options.classes:
        mask = class_mask(others["target"].array(), reader.options, notes, all_present=fresh)
        X, unused = X.filter(pl.Series(mask)), None if unused is None else unused.filter(pl.Series(mask))
        others, side = ({key: labels.kept(mask) for key, labels in part.items()} for part in (others, side))
    if fresh and "target" in others and (spellings := others["target"].spellings()):
        reading = reading | {"spelling": spellings}
    arrays, beside = ({key: own.array(narrow=bool(spilled)) for key, own in part.items()} for part in (others, side))
    y, groups = arrays.get("target"), arrays.get("group")
    return Dataset(X if spilled else X.rechunk(), y, groups, "table", tuple(notes), reading, side=beside, unused=unused)


def _unused(read: list[tuple[Entry, Typed | Labels]], reader: CellReader, X: pl.DataFrame) -> pl.DataFrame | None:
    """What shows how the rows were drawn, and `X` does not: the columns left out, and which numbers are dates."""
    if not reader.options.keep_unused:
        return None
    used = {result.written.name if isinstance(result, Labels) else entry.get("name") for entry, result in read}
    dated = [entry["name"] for entry, _ in read if entry["role"] == "feature" and entry.get("dates", "time") != "time"]
    columns = [column for column in reader.table.columns if column.name not in used]
    columns += [(X[name] * 86_400e3).cast(pl.Int64, strict=False).cast(pl.Datetime("ms")) for name in dated]
    return pl.DataFrame(list({column.name: column for column in columns}.values())) if columns else None
