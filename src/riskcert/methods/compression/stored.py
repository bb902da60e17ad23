"""Cells as numeric arrays, and strict readers for what a stored predictor holds."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from riskcert.errors import ArchiveError
from riskcert.methods.compression.cells import Cell

Arrays = Mapping[str, np.ndarray]
Row = tuple[Cell, ...]
_NUMBER = -1


def damaged(name: str) -> ArchiveError:
    return ArchiveError(f"The stored predictor is damaged at {name!r}. Get the original file.")


def array(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """The array of this name, type and shape, where None is any length."""
    found = arrays.get(name)
    if found is None or found.dtype != dtype or found.ndim != len(shape):
        raise damaged(name)
    if any(wanted not in (None, length) for wanted, length in zip(shape, found.shape, strict=True)):
        raise damaged(name)
    return found


def table(arrays: Arrays, name: str, *options: range) -> np.ndarray:
    """A matrix of whole numbers, with a column for each of `options` that stays within it."""
    found = array(arrays, name, np.int64, None, len(options))
    if ((found < [one.start for one in options]) | (found >= [one.stop for one in options])).any():
        raise damaged(name)
    return found


def of_table(rows: Sequence[Sequence[int]], width: int) -> np.ndarray:
    return np.array(rows, dtype=np.int64).reshape(len(rows), width)


def scales(arrays: Arrays, width: int) -> np.ndarray:
    found = array(arrays, "scales", np.float64, width)
    if not (np.isfinite(found) & (found > 0)).all():
        raise damaged("scales")
    return found


def of_cells(name: str, cells: Sequence[Cell]) -> dict[str, np.ndarray]:
    others: dict[str | None, int] = {}
    codes = [_NUMBER if isinstance(cell, float) else others.setdefault(cell, len(others)) for cell in cells]
    return {
        f"{name}.codes": np.array(codes, dtype=np.int32),
        f"{name}.numbers": np.array([cell for cell in cells if isinstance(cell, float)], dtype=np.float64),
        f"{name}.texts": np.frombuffer(json.dumps(list(others)).encode(), dtype=np.uint8),
    }


def cells(arrays: Arrays, name: str, count: int | None = None) -> list[Cell]:
    codes = array(arrays, f"{name}.codes", np.int32, count)
    numbers = array(arrays, f"{name}.numbers", np.float64, int(np.count_nonzero(codes == _NUMBER)))
    try:
        others = json.loads(array(arrays, f"{name}.texts", np.uint8, None).tobytes())
    except (ValueError, RecursionError):
        raise damaged(name) from None
    if not isinstance(others, list) or not all(other is None or isinstance(other, str) for other in others):
        raise damaged(name)
    if ((codes < _NUMBER) | (codes >= len(others))).any() or np.isnan(numbers).any():
        raise damaged(name)
    remaining = iter(numbers.tolist())
    return [next(remaining) if code == _NUMBER else others[code] for code in codes.tolist()]


def of_rows(name: str, rows: Sequence[Row]) -> dict[str, np.ndarray]:
    return of_cells(name, [cell for row in rows for cell in row])


def rows(arrays: Arrays, name: str, width: int) -> list[Row]:
    flat = cells(arrays, name)
    if len(flat) % width:
        raise damaged(name)
    return [tuple(flat[start : start + width]) for start in range(0, len(flat), width)]
