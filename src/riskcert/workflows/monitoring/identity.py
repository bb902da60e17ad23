"""Tells a batch that was counted before from a new one, by its values, in any container and any order of rows.

Two different batches can hold the same rows by chance, if they are tiny or have little but labels and predictions.
Passing over such a batch would bias the test. So a batch is known by its rows only while that chance is small, and the
test pays for it: where a new batch is passed over with probability q, every factor is multiplied by 1 - q.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln, xlogy

from riskcert.bounds import log_choose
from riskcert.data.row_hashes import short_hash

BY_ROWS, _BY_ORDER, _IN_ALL = 1e-3, 1e-9, 0.02  # the chances of a coincidence that are allowed
_SKETCH_ROWS, _LEAST_SKETCHED, _MOST_SKETCHES = 8, 32, 32


def sketch(hashes: np.ndarray) -> list[str]:
    """A few rows by which to notice these rows inside another batch; none, where rows recur anyway."""
    distinct = np.unique(hashes)
    telling = len(distinct) >= max(_LEAST_SKETCHED, 0.9 * len(hashes))
    return [f"{value:x}" for value in distinct[:_SKETCH_ROWS].tolist()] if telling else []


def holds_all(hashes: np.ndarray, sketches: Sequence[list[str]]) -> list[bool]:
    wanted = np.array([[int(value, 16) for value in rows] for rows in sketches], dtype=np.uint64)
    return [bool(found.all()) for found in np.isin(wanted, hashes)]


@dataclass
class Ledger:
    """The batches counted so far."""

    batches: int = 0
    known_by: dict[str, int] = field(default_factory=dict)  # a key that identifies a batch, and its number
    lookalikes: dict[str, int] = field(default_factory=dict)  # the same, where the rows alone prove nothing
    chance: float = 0.0  # at least the probability that a new batch has one of the keys in `known_by`
    sketches: list[tuple[int, list[str]]] = field(default_factory=list)

    def repeated(self, hashes: np.ndarray, name: str | None) -> int | None:
        """The number of the batch that this one is."""
        return next((self.known_by[key] for key in _keys(hashes, name) if key in self.known_by), None)

    def doubt(self, hashes: np.ndarray) -> str | None:
        """Why a batch that is not provably a repeat may not be new either."""
        if (number := self.lookalikes.get(_keys(hashes, None)[0])) is not None:
            return f"has the same values as batch {number}, but they are too few to rule out chance"
        for (number, _), held in zip(
            self.sketches, holds_all(hashes, [rows for _, rows in self.sketches]), strict=True
        ):
            if held:
                return f"seems to hold the rows of batch {number} again"
        return None

    def add(self, hashes: np.ndarray, name: str | None) -> None:
        self.batches += 1
        by_rows, by_order, *by_name = _keys(hashes, name)
        of_rows, of_order = _chances(hashes)
        if of_rows <= _BY_ORDER or (of_rows <= BY_ROWS and self.chance + of_rows <= _IN_ALL):
            keys, self.chance = [by_rows], self.chance + of_rows
        else:
            keys, self.chance = [*by_name, *[by_order] * (of_order <= _BY_ORDER)], self.chance + _BY_ORDER
            self.lookalikes.setdefault(by_rows, self.batches)
        self.known_by |= dict.fromkeys(keys, self.batches)
        if rows := sketch(hashes):
            self.sketches = [*self.sketches[1 - _MOST_SKETCHES :], (self.batches, rows)]


def _keys(hashes: np.ndarray, name: str | None) -> list[str]:
    named = [] if name is None else [b"name" + short_hash(name.encode(errors="backslashreplace")) + hashes.tobytes()]
    return [short_hash(key).hex() for key in (b"rows" + np.sort(hashes).tobytes(), b"order" + hashes.tobytes(), *named)]


def chance_of_counts(counts: np.ndarray) -> float:
    """The most that any distribution gives to drawing each value so many times. Their own shares give it."""
    rows = counts.sum()
    return math.exp(gammaln(rows + 1) - gammaln(counts + 1).sum() + xlogy(counts, counts / rows).sum())


def _chances(hashes: np.ndarray) -> tuple[float, float]:
    """Upper limits on the probability of these rows in any order, and in this one."""
    kinds, counts = np.unique(hashes, return_counts=True)
    # Rows may be sorted by anything. What no sorting settles is where others break the runs of the commonest row.
    commonest = hashes == kinds[counts.argmax()]
    runs = np.count_nonzero(np.diff(commonest, prepend=False) & commonest)
    of_rows = chance_of_counts(counts)
    return of_rows, of_rows * math.exp(-log_choose(int(counts.max()) - 1, int(runs) - 1))
