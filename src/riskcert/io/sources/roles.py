"""Say which columns of a table are features, which is the target, and which are left out."""

import re

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.names import default_target, find_column
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.wording import counted, listed, shown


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
        features = named_features(table, options)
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
    roles = {find_column(names, name, "The name"): "dropped" for name in options.not_features} | roles
    free = [name for name in names if name not in roles]
    if labelled and options.target is None and free:
        roles[default_target(free, table.notes)] = "target"
    if len(roles) == len(names):
        raise RiskcertError(
            f"No column is left to learn from: it has only {listed(names)}. "
            "If the columns were not split, give --delimiter; otherwise check --drop."
        )
    return {name: roles.get(name, "feature") for name in names}


def named_features(table: RawTable, options: ReadOptions) -> list[str]:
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
