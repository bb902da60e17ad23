"""Decode a Parquet file, a folder of parts or an Arrow file as one frame. This runs in a process of its own."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.names import name_key, tidy_names
from riskcert.io.sources.wording import counted, listed

_GLIMPSE_ROWS = 20_000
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


@dataclass(frozen=True)
class Needed:
    """The columns to decode, by name or position, and those among them that hold labels."""

    columns: tuple[str, ...]
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Decoded:
    """`columns` has the file's columns by their tidy names, and None for one that was not needed."""

    columns: dict[str, pl.Series | None]
    rows: int
    notes: list[str]


def column_names(parts: Sequence[Part]) -> list[str]:
    names = parts[0].whole().collect_schema().names()
    for part in parts[1:]:
        if differing := sorted(set(names) ^ set(part.whole().collect_schema().names())):
            raise RiskcertError(
                f"The part {part.source!s} differs from the first in the columns {listed(differing)}. "
                "A folder must hold the parts of one table."
            )
    return names


def joined(parts: Sequence[Part], names: Sequence[str]) -> pl.LazyFrame:
    return pl.concat([part.whole().select(pl.selectors.by_name(names)) for part in parts], how="vertical_relaxed")


def part_notes(parts: Sequence[Part]) -> list[str]:
    notes = [f"Read {counted(len(parts), 'Parquet part')} in the order of their names."] if len(parts) > 1 else []
    if from_folders := parts[0].folder_columns():
        notes.append(f"Took the values of {listed(list(from_folders))} from the names of the subfolders.")
    return notes


def read_parquet(parts: Sequence[Part], needed: Needed | None) -> Decoded:
    rows, packed = sum(part.count_rows() for part in parts), sum(part.size() for part in parts)
    return _decoded(joined(parts, column_names(parts)), rows, packed, needed, part_notes(parts))


def read_arrow(data: bytes, needed: Needed | None) -> Decoded:
    frame = (pl.read_ipc if data.startswith(b"ARROW1") else pl.read_ipc_stream)(io.BytesIO(data))
    return _decoded(frame.lazy(), frame.height, len(data), needed, [])


def _decoded(table: pl.LazyFrame, rows: int, packed: int, needed: Needed | None, notes: list[str]) -> Decoded:
    schema = table.collect_schema()
    names = tidy_names(schema.names(), notes)
    wanted = positions_meant(names, needed.columns) if needed else set(range(len(names)))
    labels = positions_meant(names, needed.labels) if needed else set()
    limits.check_shape(rows, len(wanted))
    if not rows or not names:
        raise RiskcertError("It has no rows of data. Check the export that wrote it.")
    columns = {names[at]: pl.nth(at) for at in sorted(wanted)}
    coded = [names[at] for at in labels if schema.dtypes()[at] == pl.String or schema.dtypes()[at].is_integer()]
    found = _collected(table.select(column.alias(name) for name, column in columns.items()), coded).rechunk().to_dict()
    limits.check_unpacked(sum(_text_bytes(column, bool(labels)) for column in found.values()), packed)
    return Decoded({name: found.get(name) for name in names}, rows, notes)


def positions_meant(names: Sequence[str], asked: Sequence[str]) -> set[int]:
    """Every column that could be meant. Which one is, the caller settles."""
    keys = {name_key(str(name)) for name in asked}
    numbers = {int(key) for key in keys if re.fullmatch(r"-?[0-9]{1,9}", key)}
    return {at for at, name in enumerate(names) if name_key(name) in keys or {at, at - len(names)} & numbers}


def _collected(table: pl.LazyFrame, coded: list[str]) -> pl.DataFrame:
    """The `coded` columns come as small codes, made while streaming, so that their wide form is never held."""
    if not coded:
        return table.collect()
    head = table.select(coded).head(_GLIMPSE_ROWS).collect()
    guess = {c.name: _enum_of(c) if c.dtype == pl.String else c.shrink_dtype().dtype for c in head}
    with suppress(pl.exceptions.InvalidOperationError):  # a later row has a label that the first ones lack
        return table.cast(guess).collect(engine="streaming")  # type: ignore[arg-type]
    texts = [column.name for column in head if column.dtype == pl.String]
    frame = table.cast(dict.fromkeys(texts, pl.Categorical)).collect(engine="streaming")
    return frame.with_columns(
        frame[name].cast(_enum_of(frame[name])) if name in texts else frame[name].shrink_dtype() for name in coded
    )


def _enum_of(column: pl.Series) -> pl.Enum:
    return pl.Enum(column.unique().drop_nulls().cast(pl.String).sort())


def _text_bytes(column: pl.Series, coded: bool) -> int:
    """What its texts take once spelt out. Parquet stores a repeated one once."""
    if coded and isinstance(column.dtype, pl.Enum) and (column.dtype.categories.str.len_bytes() <= 100).all():
        return 0  # short labels pack without limit, and the limit on rows bounds them
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return int(column.cat.len_bytes().cast(pl.Int64).sum())
    return int(column.str.len_bytes().cast(pl.Int64).sum()) if column.dtype == pl.String else 0
