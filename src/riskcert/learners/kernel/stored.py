"""The arrays that store a kernel model and its encoder. On reading them from an archive, nothing is trusted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, Self

import numpy as np

from riskcert.errors import ArchiveError
from riskcert.learners.table_encoder import TableEncoder


@dataclass(frozen=True)
class ArrayReader:
    arrays: Mapping[str, np.ndarray]
    prefix: str = ""

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def within(self, prefix: str) -> Self:
        return type(self)(self.arrays, self.prefix + prefix)

    def series(self, prefix: str, name: str) -> list[Self]:
        """The parts numbered from 0 under a prefix, for as long as they have an array of this name."""
        return list(takewhile(lambda part: name in part, (self.within(f"{prefix}{index}.") for index in count())))

    def read(self, name: str, *shape: int | None, types: tuple[type, ...] = (np.float64,)) -> np.ndarray:
        """A finite array of this shape, where None stands for any length."""
        self.require(name in self, name)
        array = self.arrays[self.prefix + name]
        fits = array.ndim == len(shape) and all(
            want in (None, has) for want, has in zip(shape, array.shape, strict=True)
        )
        self.require(fits and array.dtype in types and np.isfinite(array).all(), name)
        return array

    def indices(self, name: str, lowest: int, limit: int) -> np.ndarray:
        array = self.read(name, None, types=(np.int16, np.int32))
        self.require(not len(array) or lowest <= int(array.min()) <= int(array.max()) < limit, name)
        return array

    def json(self, name: str) -> Any:
        content = self.read(name, None, types=(np.uint8,)).tobytes()
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise self._damaged(name) from None

    def require(self, condition: Any, name: str) -> None:
        if not condition:
            raise self._damaged(name)

    def _damaged(self, name: str) -> ArchiveError:
        return ArchiveError(
            f"The model's array {self.prefix + name!r} is missing or damaged. Use an unaltered archive."
        )


def as_bytes(value: Any) -> np.ndarray:
    """What `ArrayReader.json` reads."""
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), dtype=np.uint8)


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def encoder_arrays(encoder: TableEncoder) -> dict[str, np.ndarray]:
    """A fitted encoder that does not standardize."""
    return {
        "categories": as_bytes([[position, list(values)] for position, values in encoder.categories_.items()]),
        "crowded": encoder.crowded_.astype(np.int32),
        "numeric": encoder.numeric_.astype(np.int32),
        "gappy": encoder.gappy_.astype(np.int32),
        "fill": encoder.fill_ + 0.0,  # which of two equal zeros is the median depends on the sorting routine
    }


def read_encoder(stored: ArrayReader, columns: int) -> TableEncoder:
    """The encoder of a table with this many columns."""
    encoder, listed = TableEncoder(), stored.json("categories")
    stored.require(isinstance(listed, list) and all(_is_vocabulary(entry, columns) for entry in listed), "categories")
    encoder.n_features_in_ = columns
    encoder.categories_ = {at: {value: code for code, value in enumerate(values)} for at, values in listed}
    encoder.crowded_ = stored.indices("crowded", 0, columns)
    encoder.numeric_ = stored.indices("numeric", 0, columns)
    encoder.gappy_ = stored.indices("gappy", 0, len(encoder.numeric_))
    for name, positions in (("numeric", encoder.numeric_), ("gappy", encoder.gappy_)):
        stored.require((np.diff(positions) > 0).all(), name)
    encoder.fill_ = stored.read("fill", len(encoder.numeric_))
    return encoder


def _is_vocabulary(entry: Any, columns: int) -> bool:
    match entry:
        case [int(position), list(values)] if 0 <= position < columns:
            plain = all(value is None or isinstance(value, str | float) for value in values)
            return plain and len(set(values)) == len(values) <= TableEncoder().max_categories
    return False
