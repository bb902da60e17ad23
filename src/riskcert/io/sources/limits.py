"""Limits on what is read. Each is checked before the memory that it guards is allocated."""

from riskcert.errors import RiskcertError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 1_000_000_000
MAX_CELL_BYTES = 1_000_000
MAX_BYTES = 4 << 30
MAX_IMAGE_PIXELS = 64_000_000

# Real data rarely packs tighter than 50 to 1. Small files may, so the ratio binds only above FREE_BYTES.
MAX_PACKING_RATIO = 300
FREE_BYTES = 128 << 20

# Padding turns a few far-apart cells into a huge table. Small tables may be as sparse as they like.
MAX_PADDING_RATIO = 50
FREE_CELLS = 5_000_000


def check_shape(rows: int, columns: int) -> None:
    for count, limit, noun in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise RiskcertError(f"It has {count:,} {noun}, and the limit is {limit:,}. Use a part of the data.")


def check_padding(rows: int, columns: int, filled: int) -> None:
    check_shape(rows, columns)
    if rows * columns > max(FREE_CELLS, MAX_PADDING_RATIO * filled):
        raise RiskcertError(
            f"It spans {rows:,} rows and {columns:,} columns with only {filled:,} cells, which is past the limit "
            "on empty space. Remove the stray cells that lie far from the table."
        )


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise RiskcertError(f"It takes {size:,} bytes, and the limit is {MAX_BYTES:,}. Use a part of the data.")


def check_unpacked(unpacked: int, packed: int) -> None:
    check_bytes(unpacked)
    if unpacked > max(FREE_BYTES, MAX_PACKING_RATIO * packed):
        raise RiskcertError(
            f"It unpacks to more than {MAX_PACKING_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it or save it without compression."
        )


def check_cell(size: int, place: str) -> None:
    if size > MAX_CELL_BYTES:
        raise RiskcertError(
            f"A cell on {place} takes {size:,} bytes, and the limit is {MAX_CELL_BYTES:,}. "
            "Shorten it, or look for a quote that is never closed."
        )
