"""Find a recorded reading's columns in another table."""

from collections import defaultdict
from typing import Any

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.names import default_target, find_column, name_key, suggestion
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading, has_names
from riskcert.io.sources.wording import counted, listed, shown

Pair = tuple[dict[str, Any], pl.Series]  # a recorded column, and the table's column that stands for it
Match = list[Pair]


def match_columns(
    table: RawTable, reading: Reading, options: ReadOptions, *, labelled: bool
) -> tuple[Match, dict[str, Pair]]:
    """The features and, if `labelled`, the target and group. Then the side columns, by the names asked for."""
    recorded = reading["columns"]
    roles = ("feature", "target", "group") if labelled else ("feature",)
    by_name = table.has_header and has_names(reading)
    found = _by_name(table, recorded, roles) if by_name else _by_position(table, recorded, options, roles)
    match = [(entry, found[entry["name"]]) for entry in recorded if entry["role"] in roles and entry["name"] in found]
    side = {asked: _side_column(table, reading, found, asked) for asked in options.side}
    taken = {column.name for column in (*found.values(), *(column for _, column in side.values()))}
    spare = [column for column in table.columns if column.name not in taken and column.count()]
    if labelled:
        match += _unrecorded_roles(table, recorded, match, spare, options)
    used = {column.name for _, column in match}
    if extra := [column.name for column in spare if column.name not in used]:
        table.notes.append(f"Ignored {listed(extra)}, which the model does not use.")
    return match, side


def _side_column(table: RawTable, reading: Reading, found: dict[str, pl.Series], asked: str) -> Pair:
    """A recorded one is looked up among the recorded columns, so that a position means what it did then."""
    entries = {entry["name"]: entry for entry in reading["columns"]}
    if asked in (reading.get("side") or ()):
        name = find_column(list(entries), asked, "The recorded column")
        if name not in found:
            raise RiskcertError(f"It lacks the column {shown(name)}, which a claim needs. Add or rename it.")
        return entries[name], found[name]
    return {}, table.columns[table.names.index(find_column(table.names, asked, "The name"))]


def _by_name(table: RawTable, recorded: list[dict[str, Any]], roles: tuple[str, ...]) -> dict[str, pl.Series]:
    columns = {column.name: column for column in table.columns}
    found = {entry["name"]: columns.pop(entry["name"]) for entry in recorded if entry["name"] in columns}
    alike = defaultdict(list)
    for name, column in columns.items():
        alike[name_key(name)].append(column)
    absent = []
    for entry in recorded:
        if entry["name"] not in found:
            candidates = alike[name_key(entry["name"])]
            if len(candidates) == 1:
                found[entry["name"]] = candidates.pop()
            elif entry["role"] in roles and entry["role"] != "target":
                absent.append(entry["name"])
    if absent:
        raise RiskcertError(
            f"It lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, which the model needs."
            f"{suggestion(absent[0], list(columns))} It has {listed(table.names, 30)}. Add or rename what is "
            "missing, or match by position with --header none --skip-rows 1."
        )
    return found


def _by_position(
    table: RawTable, recorded: list[dict[str, Any]], options: ReadOptions, roles: tuple[str, ...]
) -> dict[str, pl.Series]:
    """The table may hold all the recorded columns, or lack the target, or hold only those that are needed."""
    layouts = [
        recorded,
        [entry for entry in recorded if entry["role"] in roles or entry["role"] != "target"],
        [entry for entry in recorded if entry["role"] in roles],
    ]
    filled = [column for column in table.columns if column.count() or table.has_header]
    # In a long table an empty column is a spacer; in a short one it is more likely a missing value.
    for columns in (filled, table.columns) if len(table.lines) >= 20 else (table.columns, filled):
        features_only = all(entry["role"] == "feature" for entry in recorded)
        if features_only and len(columns) > len(recorded):
            names = [column.name for column in columns]
            aside = {find_column(names, options.target or "-1", "--target")}
            aside |= {find_column(names, name, "--drop") for name in options.drop}
            aside |= {find_column(names, options.group, "--group")} if options.group else set()
            columns = [column for column in columns if column.name not in aside]
        if layout := next((layout for layout in layouts if len(layout) == len(columns)), None):
            found = {entry["name"]: column for entry, column in zip(layout, columns, strict=True)}
            absent = [entry["name"] for entry in recorded if entry["name"] not in found]
            taking = f", taking {listed(absent)} to be absent" if absent else ""
            table.notes.append(f"One of the files has no header, so columns were matched by position{taking}.")
            for entry in layout:
                if entry["role"] == "target" and "target" in roles:
                    table.notes.append(
                        f"The target is the column at position {table.names.index(found[entry['name']].name)}."
                    )
            return found
    needed = len(layouts[-1])
    raise RiskcertError(
        f"It has {counted(len(filled), 'column')}, and the model needs {needed}"
        f"{f' or all {len(recorded)} of the training file' if needed < len(recorded) else ''}. "
        "Without a header in both files, columns are matched by position."
    )


def _check_target(table: RawTable, target: Pair, asked: str | None) -> None:
    entry, column = target
    if asked is None or (not table.has_header and name_key(asked) == name_key(entry["name"])):
        return
    if find_column(table.names, asked, "--target") != column.name:
        raise RiskcertError(
            f"--target {shown(asked)} is not the model's target, which is {shown(column.name)}. "
            "Leave out --target, or use a model of that column."
        )


def _unrecorded_roles(
    table: RawTable, recorded: list[dict[str, Any]], match: Match, spare: list[pl.Series], options: ReadOptions
) -> Match:
    """The target and group, where the record has none or this table calls them something else."""
    columns = {column.name: column for column in table.columns}
    roles = {entry["role"] for entry, _ in match}
    added: Match = []
    if options.group and "group" not in roles:
        added.append(({"role": "group"}, columns[find_column(table.names, options.group, "--group")]))
    if "target" in roles:
        _check_target(table, next(pair for pair in match if pair[0]["role"] == "target"), options.target)
        return added
    if not options.labelled:
        return added
    entry = next((entry for entry in recorded if entry["role"] == "target"), None)
    left = [column.name for column in spare if not added or column.name != added[0][1].name]
    if options.target is not None:
        name = find_column(table.names, options.target, "--target")
    elif entry is None and left:
        name = left[0] if len(left) == 1 else default_target(left, table.notes)
    else:
        called = f" {shown(entry['name'])}" if entry else ""
        raise RiskcertError(f"It lacks the target column{called}. Add it, or name it with --target.")
    if any(column.name == name for _, column in match):
        raise RiskcertError(f"--target {shown(name)} is one of the model's features. Name the column of labels.")
    return [*added, (entry or {"role": "target"}, columns[name])]
