"""A Parquet table that stays on disk, read a window at a time by whichever machine scores it."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from riskcert.data.rows import RowSource
from riskcert.errors import RiskcertError
from riskcert.io.sources.cells import CellReader, Typed
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.dates import days_of
from riskcert.io.sources.files import damaged
from riskcert.io.sources.label_columns import Labels
from riskcert.io.sources.names import find_column, name_key, tidy_names
from riskcert.io.sources.parquet import Part, column_names, joined, part_notes
from riskcert.io.sources.parquet_folders import parquet_parts
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.record import Reading, check_reading, feature_names, new_reading
from riskcert.io.sources.roles import choose_roles
from riskcert.io.sources.rules import CURRENT, ReadingRules, recorded_rules
from riskcert.io.sources.tables import description, read_whole_labels

_WINDOW_ROWS = 1 << 16


class ParquetRows(RowSource):
    """The rows of a Parquet file, or of a folder of parts in the order of their names, left on disk.

    They are the rows that `read_dataset` gives. Only the target column is held in memory. On a cluster, every worker
    must see the files at the same path.

    Parameters
    ----------
    path : str or path
        The file or folder. Subfolders called name=value give the column `name`.
    target : str, optional
        The column to predict, if it is among them.
    drop : sequence of str
        Columns to leave out.

    Attributes
    ----------
    columns : tuple of str
        The features.
    reading : dict
        The record of how they are read, for `ParquetRows.like` and `read_like`.
    notes : list of str
        What was skipped or converted.

    Raises
    ------
    RiskcertError
        If there is no such file or column, or a part is damaged.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pl.DataFrame({"size": [1, 2], "label": ["a", "b"]}).write_parquet(Path(folder, "0.parquet"))
    ...     rows = ParquetRows(folder, target="label")
    ...     rows.take(np.array([1])).rows(), rows.targets().tolist()
    ([(2.0,)], ['a', 'b'])
    """

    stays_on_disk = True

    def __init__(self, path: str | os.PathLike[str], target: str | None = None, drop: Sequence[str] = ()) -> None:
        self._open(path, CURRENT)
        options = ReadOptions(target=target, drop=drop)
        with damaged("Parquet"):
            head = self._whole(list(self.sources)).head(_WINDOW_ROWS).collect()
        table = _table(head.get_columns(), 0)
        roles = choose_roles(table, options, labelled=target is not None)
        reader = CellReader(table, options)
        entries = [
            {"name": name, "role": role} | (self._describe(reader, head[name]) if role == "feature" else {})
            for name, role in roles.items()
            if role != "target"
        ]
        self.target = next((name for name, role in roles.items() if role == "target"), None)
        self.reading = new_reading("table", table.dialect, options, columns=entries, header=True)
        if self.target is not None:
            labels = self._labels(self.target, {})
            entries.append(
                {"name": self.target, "role": "target"} | description(head[self.target], labels.typed, options)
            )
            self.reading |= {"out_of_core": True} | ({"spelling": typed} if (typed := labels.spellings()) else {})
        self.notes += [*table.notes, *reader.notes()]
        self._follow(self.reading)

    @classmethod
    def like(cls, path: str | os.PathLike[str], reading: Mapping[str, Any], target: str | None = None) -> Self:
        """Open rows as an earlier `reading` says.

        Parameters
        ----------
        path : str or path
            The file or folder.
        reading : mapping
            A certificate's record of rows that were fitted out of core.
        target : str, optional
            The column that the user takes for the target.

        Returns
        -------
        ParquetRows
            The recorded features and target.

        Raises
        ------
        RiskcertError
            If a recorded column is absent, or `target` is not the recorded one.
        """
        self = cls.__new__(cls)
        record = check_reading(reading)
        if record["kind"] != "table":
            raise RiskcertError("The model was not fitted on a table, so it cannot read Parquet out of core.")
        self._open(path, recorded_rules(record))
        names = list(self.sources)
        self.sources = {
            entry["name"]: self.sources[find_column(names, entry["name"], "The model's column", by_position=False)]
            for entry in record["columns"]
            if entry["role"] != "dropped"
        }
        self.target = next((entry["name"] for entry in record["columns"] if entry["role"] == "target"), None)
        if target is not None and name_key(find_column(names, target, "--target")) != name_key(self.target or ""):
            raise RiskcertError(
                f"--target {target!r} is not the model's target, which is {self.target!r}. Leave it out."
            )
        self._follow(record)
        return self

    def _open(self, path: str | os.PathLike[str], rules: ReadingRules) -> None:
        path = Path(path).resolve()
        self.parts, self.notes = parquet_parts(path, rules) if path.is_dir() else ([Part(path)], [])
        if not self.parts or not path.exists():
            raise RiskcertError(f"There is no Parquet file at {path}. Name one, or a folder of parts.")
        with damaged("Parquet"):
            names = column_names(self.parts)
            self.starts = np.cumsum([0, *(part.count_rows() for part in self.parts)])
            self.notes[:0] = part_notes(self.parts)
        if not len(self):
            raise RiskcertError(f"{path} has no rows of data. Check the export that wrote it.")
        self.sources = dict(zip(tidy_names(names, self.notes), names, strict=True))
        self.stamps = [part.stamp() for part in self.parts]

    def _follow(self, reading: Reading) -> None:
        self.reading, self.columns = reading, tuple(feature_names(reading))
        self._typing = json.dumps([self.sources, reading])  # as text, it can be the key of a worker's cache

    def _whole(self, names: list[str]) -> pl.LazyFrame:
        return joined(self.parts, [self.sources[name] for name in names]).select(
            pl.nth(at).alias(name) for at, name in enumerate(names)
        )

    def _describe(self, reader: CellReader, head: pl.Series) -> dict[str, Any]:
        """The first rows settle a column's kind, unless a later cell could make it text."""
        typed = reader.read(head, None)
        if (
            typed.kind == "number"
            and len(self) > len(head)
            and head.dtype in (pl.String, pl.Categorical, pl.Int64, pl.UInt64)
        ):
            column = pl.first()
            odd = column.filter(~column.cast(pl.String).str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$"))
            telling = (
                column.min().append(column.max()) if head.dtype.is_integer() else odd.unique().sort().head(_WINDOW_ROWS)
            )
            with damaged("Parquet"):
                later = self._whole([head.name]).select(telling).collect(engine="streaming").to_series()
            cells = pl.concat([head, later])
            typed = CellReader(replace(reader.table, lines=range(1, len(cells) + 1)), reader.options).read(cells, None)
        return description(head, typed, reader.options)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def take(self, positions: np.ndarray) -> pl.DataFrame:
        if not len(positions):
            return self.take(np.arange(1)).clear()
        order = np.argsort(positions, kind="stable")
        parts = np.searchsorted(self.starts, positions[order], side="right") - 1
        windows, offsets = np.divmod(positions[order] - self.starts[parts], _WINDOW_ROWS)
        breaks = np.flatnonzero((np.diff(parts) != 0) | (np.diff(windows) != 0)) + 1
        pieces = []
        with damaged("Parquet"):
            for run in np.split(np.arange(len(order)), breaks):
                at, start = parts[run[0]], int(windows[run[0]]) * _WINDOW_ROWS
                window = _window(self.parts[at], self.stamps[at], start, int(self.starts[at]), self._typing)
                pieces.append(window[offsets[run]])
            return pl.concat(pieces)[np.argsort(order)]

    def targets(self) -> np.ndarray | None:
        if self.target is None:
            return None
        return self._labels(self.target, next(e for e in self.reading["columns"] if e["role"] == "target")).array()

    def _labels(self, name: str, entry: Mapping[str, Any]) -> Labels:
        with damaged("Parquet"):
            column = self._whole([name]).collect().to_series()
            if not recorded_rules(self.reading).typed_out_of_core:
                return Labels(column, Typed(_cast(column, entry["kind"])), None)
        reader = CellReader(_table([column], 0), ReadOptions(), self.reading if entry else None)
        return read_whole_labels(reader, column, "target", entry.get("kind"), entry)


def _table(columns: list[pl.Series], start: int) -> RawTable:
    return RawTable(columns, True, range(start + 1, start + len(columns[0]) + 1), {"format": "parquet"}, [], "row")


@functools.lru_cache(maxsize=2)
def _window(part: Part, stamp: int, start: int, rows_before: int, typing: str) -> pl.DataFrame:
    """Consecutive chunks mostly fall in one window. `stamp` keeps a rewritten file from being served stale."""
    sources, reading = json.loads(typing)
    entries = {entry["name"]: entry for entry in reading["columns"] if entry["role"] == "feature"}
    stored = (
        part.whole().slice(start, _WINDOW_ROWS).select(pl.selectors.by_name([sources[n] for n in entries])).collect()
    )
    columns = [stored[sources[name]].alias(name) for name in entries]
    if not recorded_rules(reading).typed_out_of_core:
        return pl.DataFrame([_cast(column, entries[column.name]["kind"]) for column in columns])
    options = ReadOptions(decimal=reading["dialect"].get("decimal"))  # no window may settle it afresh
    reader = CellReader(_table(columns, rows_before + start), options, reading)
    return pl.DataFrame({c.name: reader.read(c, entries[c.name]["kind"], entries[c.name]).values for c in columns})


def _cast(column: pl.Series, kind: str) -> pl.Series:
    """As the first rules read a column out of core."""
    if column.dtype in (pl.Date, pl.Datetime):
        return days_of(column.dt.epoch("us")).alias(column.name)
    return column.cast(pl.Float64).fill_nan(None) if kind == "number" else column.cast(pl.String)
