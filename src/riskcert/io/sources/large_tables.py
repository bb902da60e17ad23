"""Reads a large table a piece at a time, into the same Dataset as the whole table would give.

Labels, predictions, groups and subgroups are gathered as narrow columns, and typed once, so that their meaning cannot
differ from piece to piece. A model's features, and the columns that are left out, go to a temporary file.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from riskcert.data.passes import mapped
from riskcert.data.spill import SpilledRows
from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import Dataset, ReadOptions
from riskcert.io.sources.matching import match_columns
from riskcert.io.sources.pieces import Piece
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading
from riskcert.io.sources.tables import table_like

_MOST_CODES = 10_000


def gathered(
    pieces: Sequence[Piece],
    options: ReadOptions,
    known: list[str] | None,
    read: Callable[[RawTable, ReadOptions], Dataset],
) -> RawTable:
    """The table for `read`, with its narrow columns whole. Of the others it has the first piece, for their kinds."""
    head = pieces[0].raw(options, known)
    first = read(_copy(head), replace(options, classes=()))
    spills_features = options.cells is not None or "features" not in first.reading
    match, side = match_columns(_copy(head), first.reading, options, labelled=True)
    held = [(entry, column) for entry, column in match if entry["role"] != "feature" or not spills_features]
    reader = _PieceReader(
        options, known, first.reading if spills_features else None,
        _narrow(pl.DataFrame({column.name: column for _, column in [*held, *side.values()]}), {}).schema,
        [] if first.unused is None else first.unused.columns,
        [column.name for column in head.columns if not head.has_header and not column.count()],
    )  # fmt: skip
    table = replace(head, line_word="row", spilled={"features": SpilledRows(), "unused": SpilledRows()})
    columns: dict[str, list[pl.Series]] = {name: [] for name in reader.held}
    for narrow, wide, notes in mapped(reader, pieces, len(pieces), f"Reading {pieces[0].path.name}"):
        for column in narrow:
            columns[column.name].append(column)
        for name, frames in wide.items():
            table.spilled[name].append(*frames)
        table.notes += [note for note in notes if note not in table.notes and len(table.notes) < 20]
    whole = {name: _joined(columns.pop(name)) for name in reader.held}
    table.columns = [whole.get(column.name, column) for column in head.columns]
    table.lines = range(1, max(map(len, whole.values())) + 1)
    return table


def _copy(table: RawTable) -> RawTable:
    return replace(table, notes=[], dialect=dict(table.dialect))


@dataclass(frozen=True)
class _PieceReader:
    options: ReadOptions
    known: list[str] | None
    reading: Reading | None  # of the features, if they are spilled
    held: pl.Schema  # the narrow types that the first piece had
    unused: list[str]
    spacers: list[str]  # empty in the first piece, and so not counted among the positions

    def __call__(self, piece: Piece) -> tuple[pl.DataFrame, dict[str, tuple[pl.DataFrame, pl.DataFrame]], list[str]]:
        table, wide = piece.raw(self.options, self.known), dict[str, Any]()
        cells = {column.name: column for column in table.columns}
        if late := [name for name in self.spacers if name in cells and cells[name].count()]:
            row = cells[late[0]].is_not_null().arg_true()[0]
            raise RiskcertError(
                f"It has no header, and one of its columns is empty until {table.place(row)}. A large table's first "
                "rows settle the positions of its columns. Add a header, and give the columns by name."
            )
        narrow = _narrow(pl.DataFrame([cells[name] for name in self.held]), self.held)
        if self.reading is not None:
            decimal = self.reading["dialect"].get("decimal") or self.options.decimal  # no piece may settle it afresh
            options = replace(self.options, side=(), classes=(), decimal=decimal)
            try:
                rows = table_like(_copy(table), self.reading, options, labelled=False)
            except RiskcertError as error:
                raise RiskcertError(f"{error} A large table's first rows settle how each column is read.") from None
            wide["features"] = (rows.X, rows.X.clear())  # type: ignore[union-attr]
            cells |= {} if rows.unused is None else rows.unused.to_dict()
        if self.unused:
            absent = pl.Series(dtype=pl.String).clear(narrow.height)  # a column with no name, and no values here
            unused = pl.DataFrame({name: cells.get(name, absent) for name in self.unused})
            coded = [one for one in narrow if one.name in self.unused and not unused[one.name].dtype.is_temporal()]
            wide["unused"] = (unused.with_columns(coded), unused.clear())
        return narrow, wide, table.notes


def _narrow(frame: pl.DataFrame, likely: "pl.Schema | dict[str, pl.DataType]") -> pl.DataFrame:
    """Whole numbers in as few bytes as they need, and texts as codes where they are few."""

    def narrowed(column: pl.Series) -> pl.Series:
        if column.dtype.is_integer():
            return column.shrink_dtype()
        if column.dtype not in (pl.String, pl.Categorical) or likely.get(column.name) == pl.String:
            return column
        with suppress(KeyError, pl.exceptions.InvalidOperationError):  # it has a text that the first piece lacks
            return column.cast(likely[column.name])
        distinct = column.unique().drop_nulls().cast(pl.String).sort()
        return column.cast(pl.Enum(distinct) if len(distinct) <= _MOST_CODES else pl.String)

    return pl.DataFrame(list(map(narrowed, frame)))


def _joined(pieces: list[pl.Series]) -> pl.Series:
    if texts := [one.dtype.categories for one in pieces if isinstance(one.dtype, pl.Enum)]:
        distinct = pl.concat(texts).unique().sort()
        dtype = pl.Enum(distinct) if len(texts) == len(pieces) and len(distinct) <= _MOST_CODES else pl.String
        pieces = [one if one.dtype == dtype else one.cast(pl.String).cast(dtype) for one in pieces]
    return pl.concat([one.to_frame() for one in pieces], how="vertical_relaxed", rechunk=True).to_series()
