"""The record of how a file was read, which a certificate carries and a later reading follows.

`columns` lists the file's columns in order, each with a name and a role (feature, target, group or dropped) and,
unless dropped, a kind. It is null for arrays and images, which have the `shape` of one row instead.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.missing import MISSING_TEXT

Reading = dict[str, Any]

# The options that describe one file's bytes rather than the task, with their types in a record.
_FILE_FLAGS = {
    **dict.fromkeys(("sheet", "delimiter", "decimal", "encoding", "date_format"), (str,)),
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
        "dialect": dict(dialect),
        "classes": [str(label) for label in options.classes],
        "label_map": [[str(old), str(new)] for old, new in options.label_map],
        "missing": None if options.missing is None else list(options.missing),
        "columns": None,
        "shape": None,
        **fields,
    }


def reading_for_columns(
    columns: Sequence[tuple[str, str]] | None, *, shape: Sequence[int] | None = None, images: bool = False
) -> Reading:
    """A record for a model that was fitted from Python.

    `columns` holds each feature's name and kind ("number" or "text"), or is None for a plain array, whose rows have
    `shape` if that is known. `images` asks for uint8. Among text, "?" stays a value, as pandas and polars leave it.
    """
    if columns is None:
        return new_reading("images" if images else "array", {}, ReadOptions(), shape=shape and [int(n) for n in shape])
    features = [{"name": str(name), "role": "feature", "kind": kind} for name, kind in columns]
    reading = new_reading("table", {}, ReadOptions(), columns=features, header=True)
    return check_reading(reading | {"missing_text": sorted(MISSING_TEXT - {"?"})})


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
            and isinstance(entry.get("dates", ""), str)
            and isinstance(entry.get("labels", False), bool)
        )

    def columns(value: Any) -> bool:
        if reading.get("kind") != "table":
            return value is None
        whole = isinstance(value, list) and all(map(column, value))
        return whole and len({e["name"] for e in value}) == len(value) and any(e["role"] == "feature" for e in value)

    def features(value: Any) -> bool:
        named = [entry["name"] for entry in reading.get("columns") or () if entry["role"] == "feature"]
        return texts(value) and sorted(value) == sorted(named)

    def side(value: Any) -> bool:
        return isinstance(value, dict) and texts(list(value)) and all(k in ("number", "text") for k in value.values())

    def flags(value: Any) -> bool:
        typed = isinstance(value, dict) and all(type(item) in _FILE_FLAGS.get(name, ()) for name, item in value.items())
        return typed and all(type(line) is int for line in value.get("skip_lines", ()))

    def shape(value: Any) -> bool:
        return isinstance(value, list) and 0 < len(value) < 9 and all(type(n) is int and n > 0 for n in value)

    checks = {
        "kind": lambda value: value in ("table", "images", "array"),
        "dialect": lambda value: isinstance(value, dict) and flags(value.get("flags", {})),
        "classes": texts,
        "label_map": lambda value: isinstance(value, list) and all(texts(pair) and len(pair) == 2 for pair in value),
        "missing": lambda value: value is None or texts(value),
        "missing_text": lambda value: value is None or texts(value),
        "columns": columns,
        "features": lambda value: value is None or features(value),
        "side": lambda value: value is None or side(value),
        "shape": lambda value: value is None or shape(value),
        "target_kind": lambda value: value in (None, "number", "text"),
        "group": lambda value: value is None or isinstance(value, str),
    }
    for name, check in checks.items():
        if not isinstance(reading, Mapping) or not check(reading.get(name)):
            raise RiskcertError(f"The record of how the data were read has a bad {name!r}. Fit the model again.")
    return dict(reading)
