"""A Parquet table that stays on disk, read a window at a time by whichever machine scores it."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources.files import damaged
from riskcert.io.sources.labels import label_array
from riskcert.io.sources.parquet import parquet_parts
from riskcert.protocol.rows import RowSource

_WINDOW_ROWS = 1 << 16


class ParquetRows(RowSource):
    """The rows of a Parquet file, or of a folder of parts in the order of their names: `model.fit(ParquetRows(…))`.

    Only the target column is held in memory. On a cluster, every worker must see the files at the same path.
    """

    stays_on_disk = True

    def __init__(self, path: str | os.PathLike[str], target: str | None = None, drop: Sequence[str] = ()) -> None:
        path = Path(path).resolve()
        self.parts = parquet_parts(path) if path.is_dir() else [path]
        if not self.parts or not path.exists():
            raise RiskcertError(f"There is no Parquet file at {path}. Name one, or a folder of parts.")
        with damaged("Parquet"):
            names = _scan(self.parts[0]).collect_schema().names()
            self.starts = np.cumsum([0, *(_scan(part).select(pl.len()).collect().item() for part in self.parts)])
        self.stamps = [part.stat().st_mtime_ns for part in self.parts]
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
        pieces = [
            _window(self.parts[parts[run[0]]], self.stamps[parts[run[0]]], int(windows[run[0]]), self.columns)[
                offsets[run]
            ]
            for run in np.split(np.arange(len(order)), breaks)
        ]
        with damaged("Parquet"):
            return pl.concat(pieces)[np.argsort(order)]

    def targets(self) -> np.ndarray | None:
        if self.target is None:
            return None
        with damaged("Parquet"):
            values = pl.concat([_plain(_scan(part).select(self.target).collect()) for part in self.parts]).to_series()
        if values.null_count():
            raise RiskcertError(f"Row {values.is_null().arg_max()} has no {self.target!r}. Fill it in or remove it.")
        return label_array(values)


def _scan(part: Path) -> pl.LazyFrame:
    return pl.scan_parquet(part, glob=False)


@functools.lru_cache(maxsize=2)
def _window(part: Path, stamp: int, index: int, columns: tuple[str, ...]) -> pl.DataFrame:
    """Consecutive chunks mostly fall in one window. `stamp` keeps a rewritten file from being served stale."""
    with damaged("Parquet"):
        return _plain(
            _scan(part).select(pl.selectors.by_name(columns)).slice(index * _WINDOW_ROWS, _WINDOW_ROWS).collect()
        )


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    """Numbers and texts, as the readers of whole files give them."""
    return pl.DataFrame([_plain_column(column) for column in frame])


def _plain_column(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us") / 86_400e6
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64).fill_nan(None)
    return column.cast(pl.String)
