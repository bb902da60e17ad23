"""Reads a predictor's arrays from an archive, trusting nothing about them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, Self

import numpy as np

from riskcert.errors import ArchiveError


@dataclass(frozen=True)
class Stored:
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

    def words(self, name: str) -> Any:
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


def as_bytes(words: Any) -> np.ndarray:
    """What `Stored.words` reads."""
    return np.frombuffer(json.dumps(words, separators=(",", ":")).encode(), dtype=np.uint8)


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}
