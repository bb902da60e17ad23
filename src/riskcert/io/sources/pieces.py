"""Cuts a large Parquet table or delimited file into pieces that can be read alone, here or on a cluster's workers."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import idx, limits
from riskcert.io.sources.arff import is_arff
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.decoding import to_utf8
from riskcert.io.sources.delimited import read_delimited
from riskcert.io.sources.files import damaged
from riskcert.io.sources.json_lines import is_json
from riskcert.io.sources.layout import to_table
from riskcert.io.sources.libsvm import is_libsvm
from riskcert.io.sources.names import tidy_names
from riskcert.io.sources.parquet import Needed, Part, column_names, joined, part_notes, positions_meant
from riskcert.io.sources.parquet_folders import is_parquet, parquet_parts
from riskcert.io.sources.raw import RawTable

# A table of more than two pieces is large.
PIECE_CELLS, PIECE_BYTES = 1 << 22, 1 << 23
_HEAD_SHARE = 4  # the first piece of a text file is this much smaller, since every other piece reads it again
_MOST_ROWS = 1_000_000_000


@dataclass(frozen=True)
class Piece(ABC):
    """Consecutive rows of a table. The readers take one in place of a path."""

    path: Path

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @abstractmethod
    def raw(self, options: ReadOptions, known: list[str] | None) -> RawTable:
        """`known` holds the column names that are expected."""


@dataclass(frozen=True)
class _ParquetPiece(Piece):
    part: Part
    rows: range  # within the part
    before: int  # the rows of earlier parts
    schema: pl.Schema  # of the whole table
    needed: Needed | None
    notes: tuple[str, ...]

    def raw(self, options: ReadOptions, known: list[str] | None) -> RawTable:
        notes, first, stored = list(self.notes), self.before + self.rows.start + 1, self.schema.names()
        names = tidy_names(stored, notes)
        wanted = positions_meant(names, self.needed.columns) if self.needed else range(len(names))
        with damaged("Parquet"):
            piece = self.part.whole().slice(self.rows.start, len(self.rows))
            frame = piece.select(pl.selectors.by_name([stored[at] for at in wanted])).collect()
            found = {names[at]: frame[stored[at]].cast(self.schema[stored[at]]) for at in wanted}
        limits.check_unpacked(int(frame.estimated_size()), self.part.size())
        columns = [found.get(name, pl.Series(dtype=pl.Null).clear(len(self.rows))).alias(name) for name in names]
        return RawTable(columns, True, range(first, first + len(self.rows)), {"format": "parquet"}, notes, "row")


@dataclass(frozen=True)
class _TextPiece(Piece):
    span: range  # of bytes
    before: int  # the lines of earlier pieces
    head_bytes: int
    is_last: bool

    def raw(self, options: ReadOptions, known: list[str] | None) -> RawTable:
        """The first piece settles the dialect. Each later one is read below a copy of the lines down to the header."""
        with self.path.open("rb") as file:
            head, _, own = file.read(self.head_bytes), file.seek(self.span.start), file.read(len(self.span))
        head, encoding, notes = to_utf8(head, options.encoding, options.rules)
        grid = read_delimited(head, options, one_column=len(known or ()) == 1 and b"," not in head.partition(b"\n")[0])
        table = to_table(grid, options, known, is_whole=False)
        if self.span.start:
            top = table.dialect["header_line"] or 0
            shift = self.before - top
            options = replace(
                options, delimiter=table.dialect["delimiter"], header=top or "none",
                skip_rows=min(options.skip_rows, top),
                skip_lines=[at - shift * (at > top) for at in options.skip_lines if at <= top or at > self.before],
            )  # fmt: skip
            own = to_utf8(own, encoding, options.rules, lines_before=self.before)[0]
            grid = read_delimited(b"\n".join([*head.split(b"\n", top)[:top], own]), options)
            grid.lines[grid.lines > top] += shift
            table = to_table(grid, options, known, is_whole=self.is_last)
        table.dialect["encoding"], table.notes[:0] = encoding, notes
        return table


def pieces_of(path: str | os.PathLike[str], options: ReadOptions, needed: Needed | None = None) -> list[Piece]:
    """Empty unless the table is large, and in a format that can be cut."""
    path = Path(path).resolve()
    if path.is_dir() or is_parquet(path):
        parts, notes = parquet_parts(path, options.rules) if path.is_dir() else ([Part(path)], [])
        with damaged("Parquet"):
            return _parquet_pieces(path, parts, needed, notes) if parts else []
    if not path.is_file() or path.stat().st_size <= 2 * PIECE_BYTES or not _is_delimited(path, options):
        return []
    cuts = list(_cuts(path, quotes=not options.no_quotes))
    _check_rows(cuts[-1][1])
    pieces: list[Piece] = [
        _TextPiece(path, range(start, stop), lines, cuts[0][0], stop == cuts[-1][0])
        for (start, lines), (stop, _) in zip([(0, 0), *cuts], cuts, strict=False)
    ]
    return pieces if len(pieces) > 1 else []


def _parquet_pieces(path: Path, parts: list[Part], needed: Needed | None, notes: list[str]) -> list[Piece]:
    counts, schema = [part.count_rows() for part in parts], joined(parts, column_names(parts)).collect_schema()
    size, pieces, before = max(1, PIECE_CELLS // max(4, len(schema))), list[Piece](), 0
    if sum(counts) <= 2 * size:
        return []
    _check_rows(sum(counts))
    limits.check_shape(1, len(schema))
    said = (*part_notes(parts), *notes)
    for part, count in zip(parts, counts, strict=True):
        spans = (range(start, min(count, start + size)) for start in range(0, count, size))
        pieces += [_ParquetPiece(path, part, rows, before, schema, needed, said) for rows in spans]
        before += count
    return pieces


def _check_rows(rows: int) -> None:
    if rows > _MOST_ROWS:
        raise RiskcertError(f"It has {rows:,} rows, and the limit is {_MOST_ROWS:,}. Use a part of the data.")


def _is_delimited(path: Path, options: ReadOptions) -> bool:
    """Whether it is delimited text in which a byte of 10 always ends a line. Binary formats and UTF-16 have zeros."""
    with path.open("rb") as file:
        start = file.read(1 << 16).rpartition(b"\n")[0].removeprefix(b"\xef\xbb\xbf")
    if not start or re.search(rb"[\x00-\x08]|^\s*<|^%PDF", start) or idx.is_idx(start):
        return False
    return not (is_json(start) or (options.delimiter is None and (is_arff(start) or is_libsvm(start))))


def _cuts(path: Path, *, quotes: bool) -> Iterator[tuple[int, int]]:
    """Where each piece ends, and the lines up to there. No cut lies inside quotes, or leaves only a short end."""
    size, lines, wanted = path.stat().st_size, 0, PIECE_BYTES // _HEAD_SHARE
    with path.open("rb") as file:
        while block := file.read(wanted) + file.readline():
            lines, is_open = lines + block.count(b"\n"), quotes and b'"' in block and block.count(b'"') % 2
            # A quote that no cell could be long enough to close is a stray one, as in 12" pipe.
            end = file.tell()
            if is_open and b'"' in (rest := file.read(limits.MAX_CELL_BYTES) + file.readline()):
                for line in rest.splitlines(keepends=True):
                    end, lines, is_open = end + len(line), lines + line.count(b"\n"), (is_open + line.count(b'"')) % 2
                    if not is_open and line.endswith(b"\n"):
                        break
            file.seek(end)
            if size - end > PIECE_BYTES // _HEAD_SHARE or end == size:
                yield end, lines
            wanted = PIECE_BYTES
