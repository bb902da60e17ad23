"""Read a Parquet file, or a folder of parts as one table."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import damaged, visible
from riskcert.io.sources.names import tidy_names
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.wording import counted, listed


def parquet_parts(folder: Path) -> list[Path]:
    entries = visible(folder)
    if any(entry.is_dir() and "=" in entry.name and next(entry.rglob("*.parquet"), None) for entry in entries):
        raise RiskcertError("It is partitioned into name=value subfolders. Save the parts in one flat folder.")
    return [entry for entry in entries if entry.suffix.lower() in (".parquet", ".pq") and entry.is_file()]


def read_parquet(parts: Sequence[Path | bytes]) -> RawTable:
    with damaged("Parquet"):
        scans = [
            pl.scan_parquet(io.BytesIO(part) if isinstance(part, bytes) else part.resolve(), glob=False)
            for part in parts
        ]
        names = scans[0].collect_schema().names()
        for part, scan in zip(parts, scans, strict=True):
            if differing := sorted(set(names) ^ set(scan.collect_schema().names())):
                raise RiskcertError(
                    f"The part {getattr(part, 'name', '')!r} differs from the first in the columns "
                    f"{listed(differing)}. A folder must hold the parts of one table."
                )
        rows = sum(scan.select(pl.len()).collect().item() for scan in scans)  # from the footers alone
        limits.check_shape(rows, len(names))
        if not rows or not names:
            raise RiskcertError("It has no rows of data. Check the export that wrote it.")
        frame = pl.concat([scan.collect()[names] for scan in scans], how="vertical_relaxed")
    notes = [f"Read {counted(len(parts), 'Parquet part')} in the order of their names."] if len(parts) > 1 else []
    columns = [column.alias(name) for column, name in zip(frame, tidy_names(names, notes), strict=True)]
    return RawTable(columns, True, np.arange(1, frame.height + 1), {"format": "parquet"}, notes, "row")
