"""The record of how a file was read, which a certificate carries and a later reading follows.

`columns` lists the file's columns in order, each with a name and a role (feature, target, group or dropped) and,
unless dropped, a kind. It is null for arrays and images, which have the `shape` of one row instead. `rules` numbers
the rules that the file was read by; a record without it was made by the first. `side` gives each side column's kind,
or only lists them if no file has been read yet.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from riskcert.data.text_columns import MISSING_TEXT
from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import AS_WRITTEN, CLEANED, ReadOptions
from riskcert.io.sources.rules import CURRENT, ReadingRules

Reading = dict[str, Any]

# The options that describe one file's bytes rather than the task, with their types in a record.
_FILE_FLAGS = {
    **dict.fromkeys(("sheet", "delimiter", "decimal", "encoding", "date_format", "percent"), (str,)),
    "no_quotes": (bool,),
    "header": (str, int),
    "skip_rows": (int,),
    "skip_lines": (list,),
}


def file_flags(options: ReadOptions) -> dict[str, Any]:
    """The options about the file's dialect that the user gave."""
    values = {name: getattr(options, name) for name in _FILE_FLAGS}
    values["skip_lines"] = [int(line) for line in options.skip_lines]
    return {name: value for name, value in values.items() if value and value != getattr(ReadOptions, name)}


def new_reading(kind: str, dialect: Mapping[str, Any], options: ReadOptions, **fields: Any) -> Reading:
    return {
        "kind": kind,
        "rules": options.rules.number,
        "dialect": dict(dialect),
        "classes": [str(label) for label in options.classes],
        "label_map": [[str(old), str(new)] for old, new in options.label_map],
        "missing": None if options.missing is None else list(options.missing),
        "columns": None,
        "shape": None,
        **({"cells": options.cells} if options.cells else {}),
        **fields,
    }


def reading_for_columns(
    columns: Sequence[tuple[str, str]] | None,
    *,
    shape: Sequence[int] | None = None,
    images: bool = False,
    rules: ReadingRules = CURRENT,
) -> Reading:
    """A record for a model that was fitted from Python, so that files can be read for it.

    `columns` has each feature's name and kind ("number" or "text"). It is None for a plain array, whose rows have the
    `shape`, if that is known, and may be `images` of uint8. Among text, "?" stays a value, as pandas and polars leave
    it.
    """
    options = ReadOptions(rules=rules)
    if columns is None:
        return new_reading("images" if images else "array", {}, options, shape=shape and [int(n) for n in shape])
    features = [{"name": str(name), "role": "feature", "kind": kind} for name, kind in columns]
    reading = new_reading("table", {}, options, columns=features, header=True)
    return check_reading(reading | {"missing_text": sorted(MISSING_TEXT - {"?"})})


def has_names(reading: Reading) -> bool:
    """Whether its columns are named by a header. The names tell, for the record's own word on it could be false."""
    generated = all(re.fullmatch(r"col[0-9]+", entry["name"]) for entry in reading["columns"])
    return bool(reading.get("header")) or not generated


def feature_names(reading: Reading) -> list[str]:
    """A table's features, in the order in which the model takes them."""
    return list(reading.get("features") or (e["name"] for e in reading["columns"] if e["role"] == "feature"))


def check_reading(reading: Any) -> Reading:
    """A record may come from anyone's archive, so check its form before following it."""

    def texts(value: Any) -> bool:
        return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)

    def column(entry: Any) -> bool:
        return (
            isinstance(entry, dict)
            and isinstance(entry.get("name"), str)
            and entry.get("role") in ("feature", "target", "group", "dropped")
            and (entry["role"] == "dropped" or entry.get("kind") in ("number", "text"))
            and all(isinstance(entry.get(key, ""), str) for key in ("dates", "unit"))
            and all(isinstance(entry.get(key, False), bool) for key in ("labels", "float32"))
        )

    def columns(value: Any) -> bool:
        if reading.get("kind") != "table":
            return value is None
        if not (isinstance(value, list) and all(map(column, value)) and len({e["name"] for e in value}) == len(value)):
            return False
        roles = [entry["role"] for entry in value]
        target_in_place = not reading.get("out_of_core") or roles[-1:] == ["target"]
        return "feature" in roles and roles.count("target") <= 1 and roles.count("group") <= 1 and target_in_place

    def features(value: Any) -> bool:
        named = [entry["name"] for entry in reading.get("columns") or () if entry["role"] == "feature"]
        return texts(value) and sorted(value) == sorted(named)

    def side(value: Any) -> bool:
        kinds = isinstance(value, dict) and texts(list(value)) and all(k in ("number", "text") for k in value.values())
        return kinds or texts(value)

    def flags(value: Any) -> bool:
        typed = isinstance(value, dict) and all(type(item) in _FILE_FLAGS.get(name, ()) for name, item in value.items())
        return typed and all(type(line) is int for line in value.get("skip_lines", ()))

    def shape(value: Any) -> bool:
        return isinstance(value, list) and 0 < len(value) < 9 and all(type(n) is int and n > 0 for n in value)

    checks = {
        "kind": lambda value: value in ("table", "images", "array"),
        "rules": lambda value: value is None or (type(value) is int and 1 <= value <= CURRENT.number),
        "dialect": lambda value: isinstance(value, dict) and flags(value.get("flags", {})),
        "classes": texts,
        "label_map": lambda value: isinstance(value, list) and all(texts(pair) and len(pair) == 2 for pair in value),
        "missing": lambda value: value is None or texts(value),
        "missing_text": lambda value: value is None or texts(value),
        "columns": columns,
        "features": lambda value: value is None or features(value),
        "side": lambda value: value is None or side(value),
        "shape": lambda value: value is None or shape(value),
        "cells": lambda value: value in (None, AS_WRITTEN, CLEANED),
        "spelling": lambda value: value is None or texts(value),
        **dict.fromkeys(("float32", "target_float32"), lambda value: value is None or isinstance(value, bool)),
        "bits": lambda value: value is None or (type(value) is int and 8 <= value <= 16),
        "target_kind": lambda value: value in (None, "number", "text"),
        "group": lambda value: value is None or isinstance(value, str),
    }
    for name, check in checks.items():
        if not isinstance(reading, Mapping) or not check(reading.get(name)):
            raise RiskcertError(f"The record of how the data were read has a bad {name!r}. Fit the model again.")
    return dict(reading)
