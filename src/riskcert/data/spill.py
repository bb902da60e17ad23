"""The wide columns of a large table, kept in a temporary file while a command runs."""

import copy
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from riskcert.data.rows import RowSource, take_as_given
from riskcert.errors import RiskcertError

_BUCKET_CELLS = 1 << 22  # shuffled in memory at a time
_HASH_BUCKETS = 64


class Spill:
    """Lists of objects in a file with no name, which only this process can open and which ends with it."""

    def __init__(self) -> None:
        self._file, self.places = tempfile.TemporaryFile(), defaultdict[int, list[int]](list)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, key: int, value: Any) -> None:
        try:
            self.places[key].append(self._file.seek(0, 2))
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise RiskcertError(
                f"A large table needs room in {tempfile.gettempdir()} ({error.strerror}). Free some, or set TMPDIR."
            ) from None

    def __getitem__(self, key: int) -> list[Any]:
        return [self._load(place) for place in self.places[key]]

    def _load(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)


class SpilledRows(RowSource):
    """A polars frame that came in pieces. It has as much of a frame's interface as the checks of a sample need."""

    stays_on_disk = True

    def __init__(self) -> None:
        self._spill, self._starts = Spill(), [0]
        self._empty: Any = None
        self._last: tuple[int, Any] = (-1, None)

    def append(self, frame: Any, empty: Any) -> None:
        """`frame` may be stored in narrower types than those of `empty`, which has no rows."""
        import polars

        self._empty = empty if self._empty is None else polars.concat([self._empty, empty], how="vertical_relaxed")
        self._spill.add(len(self._starts) - 1, frame)
        self._starts.append(len(self) + len(frame))

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def columns(self) -> list[str]:
        return list(self._empty.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self._empty.width

    @property
    def schema(self) -> Any:
        return self._empty.schema

    def drop(self, names: Sequence[str], *, strict: bool = True) -> Self:
        fewer = copy.copy(self)
        fewer._empty = self._empty.drop(names, strict=strict)
        return fewer

    def filter(self, mask: Any) -> "SpilledRows":
        kept = SpilledRows()
        for at, start in enumerate(self._starts[:-1]):
            kept.append(self._piece(at).filter(mask[start : self._starts[at + 1]]), self._empty)
        return kept

    def _piece(self, at: int) -> Any:
        if self._last[0] != at:
            self._last = at, self._spill[at][0]
        return self._last[1][self.columns]

    def frames(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        """All the rows in order, a piece at a time."""
        empty = self._empty if columns is None else self._empty[:, list(columns)]
        return (self._piece(at)[empty.columns].cast(empty.schema) for at in range(len(self._starts) - 1))

    def take(self, positions: np.ndarray) -> Any:
        import polars

        order = np.argsort(positions, kind="stable")
        runs = enumerate(np.split(positions[order], np.searchsorted(positions[order], self._starts[1:-1])))
        found = [self._piece(at)[run - self._starts[at]].cast(self.schema) for at, run in runs if len(run)]
        return polars.concat([self._empty, *found])[np.argsort(order, kind="stable")]

    def shuffled(self, positions: np.ndarray, size: int) -> Iterator[Any]:
        """The rows at these distinct positions, in that order, `size` at a time.

        Each batch may have a row of every piece. So one pass deals the rows into buckets of consecutive batches, and
        each bucket is then put in order by itself.
        """
        import polars

        ranks, buckets = np.full(len(self), -1, np.int32), Spill()
        ranks[positions] = np.arange(len(positions), dtype=np.int32)
        bucket_rows = size * max(1, _BUCKET_CELLS // (size * self.shape[1]))
        for start, frame in zip(self._starts, self.frames(), strict=False):
            own = ranks[start : start + len(frame)]
            order = np.argsort(own)[np.count_nonzero(own < 0) :]
            keys, firsts = np.unique(own[order] // bucket_rows, return_index=True)
            for key, rows in zip(keys.tolist(), np.split(order, firsts[1:]), strict=False):
                buckets.add(key, (own[rows], frame[rows]))
        for key in sorted(buckets.places):
            places, frames = zip(*buckets[key], strict=True)
            yield from polars.concat(frames)[np.argsort(np.concatenate(places))].iter_slices(size)


def in_batches(rows: Any, positions: np.ndarray, size: int) -> Iterator[Any]:
    """Fresh copies of the rows at these positions, in that order, `size` at a time."""
    if isinstance(rows, SpilledRows):
        return rows.shuffled(positions, size)
    return (take_as_given(rows, positions[start : start + size]) for start in range(0, len(positions), size))


def count_hashes(pieces: Iterable[np.ndarray]) -> tuple[int, int]:
    """How many hashes there are, and how many distinct ones. Equal hashes meet in one bucket, wherever they lie."""
    buckets, total = Spill(), 0
    edges = np.arange(1, _HASH_BUCKETS, dtype=np.uint64) * np.uint64(2**64 // _HASH_BUCKETS)
    for hashes in map(np.sort, pieces):
        total += len(hashes)
        for key, own in enumerate(np.split(hashes, np.searchsorted(hashes, edges))):
            buckets.add(key, _without_repeats(own))
    return total, sum(len(_without_repeats(np.sort(np.concatenate(buckets[key])))) for key in buckets.places)


def _without_repeats(ordered: np.ndarray) -> np.ndarray:
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
