"""Read a Parquet file, or a folder of parts as one table."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import visible
from riskcert.io.sources.names import tidy_names
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.wording import counted, listed

_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
Keys = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Part:
    """One Parquet file. `keys` are the columns that the name=value folders above it stand for."""

    source: Path | bytes
    keys: Keys = ()

    def scan(self) -> pl.LazyFrame:
        source = io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source
        return pl.scan_parquet(source, glob=False, hive_partitioning=False)

    def folder_columns(self) -> dict[str, str | None]:
        """The keys that the file does not hold itself. Some writers keep them in it, and others leave them out."""
        own = self.scan().collect_schema().names() if self.keys else ()
        return {name: value for name, value in self.keys if name not in own}

    def whole(self) -> pl.LazyFrame:
        """All its columns, with those of its folders as text."""
        columns = self.folder_columns().items()
        return self.scan().with_columns(pl.lit(value, pl.String).alias(name) for name, value in columns)

    def size(self) -> int:
        return self.source.stat().st_size if isinstance(self.source, Path) else len(self.source)

    def stamp(self) -> int:
        """Changes when the file is rewritten."""
        return self.source.stat().st_mtime_ns if isinstance(self.source, Path) else 0

    def count_rows(self) -> int:
        """From the footer alone."""
        return int(self.scan().select(pl.len()).collect().item())


def parquet_parts(folder: Path, keys: Keys = ()) -> list[Part]:
    """The parts in a folder and in its name=value subfolders, in the order of their names."""
    parts = []
    for entry in visible(folder):
        name, is_key, value = map(unquote, entry.name.partition("="))
        if entry.is_dir() and is_key and name not in dict(keys):  # a link back up would repeat its name
            parts += parquet_parts(entry, (*keys, (name, None if value == _MISSING_KEY else value)))
        elif entry.suffix.lower() in (".parquet", ".pq") and entry.is_file():
            parts.append(Part(entry.resolve(), keys))
    return parts


def column_names(parts: Sequence[Part]) -> list[str]:
    names = parts[0].whole().collect_schema().names()
    for part in parts[1:]:
        if differing := sorted(set(names) ^ set(part.whole().collect_schema().names())):
            raise RiskcertError(
                f"The part {part.source!s} differs from the first in the columns {listed(differing)}. "
                "A folder must hold the parts of one table."
            )
    return names


def read_parquet(parts: Sequence[Part]) -> RawTable:
    names, rows = column_names(parts), sum(part.count_rows() for part in parts)
    limits.check_shape(rows, len(names))
    if not rows or not names:
        raise RiskcertError("It has no rows of data. Check the export that wrote it.")
    frame = pl.concat([part.whole().collect()[names] for part in parts], how="vertical_relaxed")
    limits.check_unpacked(sum(map(_text_bytes, frame)), sum(part.size() for part in parts))
    notes = [f"Read {counted(len(parts), 'Parquet part')} in the order of their names."] if len(parts) > 1 else []
    if from_folders := parts[0].folder_columns():
        notes.append(f"Took the values of {listed(list(from_folders))} from the names of the subfolders.")
    columns = [column.alias(name) for column, name in zip(frame, tidy_names(names, notes), strict=True)]
    return RawTable(columns, True, np.arange(1, frame.height + 1), {"format": "parquet"}, notes, "row")


def _text_bytes(column: pl.Series) -> int:
    """What its texts take once spelt out. Parquet stores a repeated one once."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return int(column.cat.len_bytes().cast(pl.Int64).sum())
    return int(column.str.len_bytes().cast(pl.Int64).sum()) if column.dtype == pl.String else 0
