"""Reads a column for a model that riskcert did not train, with the values that `pandas.read_csv` would give it.

Such a model most likely had its rows from pandas, and will again. Tidying a cell could hide a fault that it has in use:
a pipeline that knows "red" does not know "red ". So outer spaces, units and "?" stay unless the user says otherwise.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import polars as pl

from riskcert.data.text_columns import MISSING_TO_PANDAS
from riskcert.errors import RiskcertError
from riskcert.io.sources.cells import TRUTH, CellReader, Typed, without
from riskcert.io.sources.dataset import CLEANED
from riskcert.io.sources.native import as_text

_WITH_EITHER_MARK = r"^[-+]?[0-9]*[.,]?[0-9]*([eE][-+]?[0-9]+)?$"


def read_for_model(reader: CellReader, column: pl.Series, kind: str | None, earlier: Mapping[str, Any]) -> Typed:
    """`kind` is required if given, and `earlier` is the column's entry in a record."""
    table, given = reader.table, list(reader.options.missing or ())
    if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        if kind != "text":
            return Typed(_native(column, given))
        column = as_text(column, table)
    elif column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        as_text(column, table)  # which refuses lists and bytes
    cells = table.written.get(column.name, column).cast(pl.String).alias(column.name)
    if reader.options.cells == CLEANED:
        cells = cells.str.normalize("NFC").str.replace_all("\u00a0", " ").str.strip_chars()
    # Parquet and Arrow say which columns are text and which cells are missing. So does JSON, of the missing cells.
    spelt = table.dialect.get("format") not in ("parquet", "arrow", "json")
    usual = sorted(MISSING_TO_PANDAS) if spelt else []
    texts = without(cells, usual if reader.options.missing is None else [*usual[:1], *given])
    present = without(cells, [*usual, *given])
    if kind == "text":
        return Typed(texts)
    typed = spelt or table.dialect.get("format") == "json" or kind == "number"
    if typed and (values := _plain_values(reader, present)) is not None:
        return Typed(_native(values, given))
    stripped = present.str.strip_chars()
    shown_as_percent = table.dialect.get("format") == "workbook" and stripped.str.ends_with("%").all()
    if shown_as_percent and (numbers := stripped.str.strip_suffix("%").cast(pl.Float64, strict=False)).count():
        return Typed(numbers / 100)  # what the cell holds, and what pandas reads
    if reader.options.cells == CLEANED or kind == "number":
        with contextlib.suppress(*([] if kind else [RiskcertError])):
            read = reader.read(without(stripped, [""]), kind, earlier)
            if reader.options.cells == CLEANED and read.kind == "number" and read.values.count() == present.count():
                return read
    if kind == "number":
        strange = present.filter(stripped.cast(pl.Float64, strict=False).is_null()).drop_nulls()[0]
        raise RiskcertError(
            f"Column {column.name!r} has {strange!r:.40}, where the model takes plain numbers. Write it as "
            "a plain number, name it with --missing if it marks a missing value, or certify with --cells cleaned."
        )
    return Typed(texts)


def _plain_values(reader: CellReader, cells: pl.Series) -> pl.Series | None:
    """Truth values, or numbers with nothing but the file's decimal mark. None if the column is text."""
    if cells.count() and cells.drop_nulls().is_in(list(TRUTH)).all():
        return cells.replace_strict(TRUTH, default=None, return_dtype=pl.Float64).cast(pl.Boolean)
    bare = cells.str.strip_chars(" \t")
    if (whole := bare.cast(pl.Int64, strict=False)).count() == cells.count():
        return whole
    numbers = bare.cast(pl.Float64, strict=False)
    if numbers.count() == cells.count() and not reader.decimal.may_group(bare):
        return numbers
    if reader.table.dialect.get("delimiter") == "," and reader.options.decimal != ",":
        return None
    if not bare.str.contains(_WITH_EITHER_MARK).all() or not bare.str.contains("[0-9]").all():
        return None
    return reader.read(bare, "number").values


def _native(column: pl.Series, missing: list[str]) -> pl.Series:
    """As in pandas, whole numbers become real ones in a column with missing values."""
    if column.dtype.is_numeric():
        markers = pl.Series(missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        if len(markers) and (marked := column.cast(pl.Float64).is_in(markers.implode())).any():
            column = column.cast(pl.Float64).set(marked.fill_null(False), None)
        if column.dtype.is_float():
            return column.fill_nan(None)
        return column.cast(pl.Float64 if column.has_nulls() or column.dtype.is_decimal() else pl.Int64, strict=False)
    return column
