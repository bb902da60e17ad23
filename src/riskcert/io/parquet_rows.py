"""A Parquet table that stays on disk, read a window at a time by whichever machine scores it."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from riskcert.data.rows import RowSource
from riskcert.errors import RiskcertError
from riskcert.io.sources.dates import days_of
from riskcert.io.sources.files import damaged
from riskcert.io.sources.labels import label_array
from riskcert.io.sources.parquet import Part, column_names, parquet_parts

_WINDOW_ROWS = 1 << 16


class ParquetRows(RowSource):
    """The rows of a Parquet file, or of a folder of parts in the order of their names: `model.fit(ParquetRows(…))`.

    Subfolders called name=value give the column `name`. Only the target column is held in memory. On a cluster, every
    worker must see the files at the same path.
    """

    stays_on_disk = True

    def __init__(self, path: str | os.PathLike[str], target: str | None = None, drop: Sequence[str] = ()) -> None:
        path = Path(path).resolve()
        self.parts = parquet_parts(path) if path.is_dir() else [Part(path)]
        if not self.parts or not path.exists():
            raise RiskcertError(f"There is no Parquet file at {path}. Name one, or a folder of parts.")
        with damaged("Parquet"):
            names = column_names(self.parts)
            self.starts = np.cumsum([0, *(part.count_rows() for part in self.parts)])
            self.numeric_keys = _numeric_keys(self.parts)
        self.stamps = [part.stamp() for part in self.parts]
        others = [*drop, *([] if target is None else [target])]
        if missing := [name for name in others if name not in names]:
            raise RiskcertError(f"{path} has no column {missing[0]!r}. Its columns are {', '.join(names[:30])}.")
        self.target, self.columns = target, tuple(name for name in names if name not in others)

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
                at, index = parts[run[0]], int(windows[run[0]])
                window = _window(self.parts[at], self.stamps[at], index, self.columns, self.numeric_keys)
                pieces.append(window[offsets[run]])
            return pl.concat(pieces)[np.argsort(order)]

    def targets(self) -> np.ndarray | None:
        if self.target is None:
            return None
        with damaged("Parquet"):
            pieces = [_plain(part.whole(), (self.target,), self.numeric_keys) for part in self.parts]
            values = pl.concat(pieces).to_series()
        if values.null_count():
            raise RiskcertError(f"Row {values.is_null().arg_max()} has no {self.target!r}. Fill it in or remove it.")
        return label_array(values)


def _numeric_keys(parts: Sequence[Part]) -> frozenset[str]:
    """The columns from folder names whose values are all numbers."""
    keys = pl.DataFrame([part.folder_columns() for part in parts], infer_schema_length=None).cast(pl.String)
    return frozenset(key.name for key in keys if key.cast(pl.Float64, strict=False).null_count() == key.null_count())


@functools.lru_cache(maxsize=2)
def _window(part: Part, stamp: int, index: int, columns: tuple[str, ...], numeric: frozenset[str]) -> pl.DataFrame:
    """Consecutive chunks mostly fall in one window. `stamp` keeps a rewritten file from being served stale."""
    return _plain(part.whole().slice(index * _WINDOW_ROWS, _WINDOW_ROWS), columns, numeric)


def _plain(rows: pl.LazyFrame, columns: tuple[str, ...], numeric: frozenset[str]) -> pl.DataFrame:
    """Numbers and texts, as the readers of whole files give them."""
    frame = rows.select(pl.selectors.by_name(columns)).collect()
    return pl.DataFrame([_plain_column(frame[name], is_number=name in numeric) for name in columns])


def _plain_column(column: pl.Series, *, is_number: bool) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        return days_of(column.dt.epoch("us")).alias(column.name)
    if is_number or column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64).fill_nan(None)
    return column.cast(pl.String)
