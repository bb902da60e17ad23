"""Tells the rows that were counted before from new ones, by their values, in any container and any order.

Different rows can agree by chance, if they have little but labels and predictions. Passing over those would bias the
test. So a batch is known by its rows only while that chance is small, and the test pays for it: where a new batch is
passed over with probability q, every factor is multiplied by 1 - q.
"""

import base64
import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtrc, gammaln, xlogy

from riskcert.bounds import log_choose
from riskcert.data.row_hashes import short_hash
from riskcert.errors import RiskcertError

SMALL_CHANCE, NO_CHANCE, _IN_ALL = 1e-3, 1e-9, 0.02  # of a coincidence
_RECENT_CHARACTERS, _MOST_KEPT = 22_000, 1 << 18  # about 2,000 units, unless the last batch has more
_SKETCH_UNITS, _LEAST_SKETCHED, _MOST_SKETCHES = 8, 32, 32


@dataclass
class Ledger:
    """The batches given so far. `units` below are a hash for each row or group, and `rows` one for each row."""

    batches: int = 0
    known_by: str = ""  # " key:number" for each batch
    lookalikes: str = ""  # the same, where the rows alone prove nothing
    chance: float = 0.0  # at least the probability that a new batch has one of the keys in `known_by`
    last: tuple[int, str, float] = (0, "", 0.0)  # the last batch's rows, their key, and the chance of their order
    recent: list[str] = field(default_factory=list)  # the units of the last batch, and of a few small ones before it
    sketches: list[tuple[int, list[str]]] = field(default_factory=list)  # a few units of each of the latest batches

    def repeated(self, units: np.ndarray, name: str | None) -> int | None:
        """The number of the batch that this one is."""
        return next(filter(None, (_number(self.known_by, key) for key in _keys(units, name))), None)

    def lookalike(self, units: np.ndarray) -> int | None:
        return _number(self.lookalikes, _keys(units, None)[0])

    def last_batch_in(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Which rows are the last batch, as at either end of a growing log; and the chance that new rows seem to be."""
        (size, key, chance), found = self.last, np.zeros(len(rows), dtype=bool)
        ends = (slice(size), slice(-size, None)) if 0 < size < len(rows) else ()
        found[next((at for at in ends if short_hash(rows[at].tobytes()).hex() == key), slice(0))] = True
        return found, 2 * chance

    def recent_in(self, units: np.ndarray) -> np.ndarray:
        """Which units came recently, as in a log that is sorted anew or has lost its oldest rows.

        A value that occurs twice by nature has both in the new batch, both before it, or one in each, at known odds.
        Units are taken for old ones only if far more values have one in each than those odds allow.
        """
        old, order = np.sort(unpacked(*self.recent)), np.argsort(units, kind="stable")
        own = units[order]
        before, rank = _occurrences(own, old), np.arange(len(own)) - np.searchsorted(own, own)
        twice = np.count_nonzero(np.unique(np.append(old, own), return_counts=True)[1] == 2)
        split, pooled = np.count_nonzero((before == 1) & (_occurrences(own, own) == 1)), len(old) + len(own)
        if not split or bdtrc(split - 1, twice, 2 * len(old) * len(own) / (pooled * (pooled - 1))) > NO_CHANCE:
            return np.zeros(len(units), dtype=bool)
        return np.asarray((rank < before)[np.argsort(order)])

    def check_new(self, units: np.ndarray, new: np.ndarray) -> None:
        """Refuse a batch in which an earlier one shows, unless all of that one's units have been set aside."""
        wanted = np.array([int(unit, 16) for _, some in self.sketches for unit in some], dtype=np.uint64)
        given, left = (_occurrences(wanted, np.sort(own)).reshape(-1, _SKETCH_UNITS) == 1 for own in (units, new))
        if (held := given.all(axis=1) & left.any(axis=1)).any() and hardly_repeat(units):
            raise RiskcertError(
                f"The batch holds the rows of batch {self.sketches[held.argmax()][0]} again, among others, and the "
                "record no longer tells them all apart. Give only the new rows."
            )

    def add(self, rows: np.ndarray, units: np.ndarray, new: np.ndarray, name: str | None) -> None:
        """`new` are the units that were counted."""
        self.batches += 1
        by_rows, by_order, *by_name = _keys(units, name)
        of_rows, of_order = chances(units)
        if of_rows <= NO_CHANCE or (of_rows <= SMALL_CHANCE and self.chance + of_rows <= _IN_ALL):
            keys, self.chance = [by_rows], self.chance + of_rows
        else:
            keys, self.chance = [*by_name, *[by_order] * (of_order <= NO_CHANCE)], self.chance + NO_CHANCE
            self.lookalikes += "" if self.lookalike(units) else f" {by_rows}:{self.batches}"
        self.known_by += "".join(f" {key}:{self.batches}" for key in keys)
        self.last = len(rows), short_hash(rows.tobytes()).hex(), of_order
        # A log holds the batches before it, which must not stand twice among the recent units.
        kept = [one for one in self.recent if len(new) == len(units) or not np.isin(unpacked(one), units).any()]
        self.recent = [*kept[1 - _MOST_SKETCHES :], packed(units[-_MOST_KEPT:])]
        while len(self.recent) > 1 and sum(map(len, self.recent)) > _RECENT_CHARACTERS:
            del self.recent[0]
        if hardly_repeat(new):
            sketch = [f"{unit:x}" for unit in np.unique(new)[:_SKETCH_UNITS].tolist()]
            self.sketches = [*self.sketches[1 - _MOST_SKETCHES :], (self.batches, sketch)]


def packed(numbers: np.ndarray, dtype: str = "<u8") -> str:
    """As one text, which is far quicker to read and write than a list."""
    return base64.b64encode(numbers.astype(dtype).tobytes()).decode()


def unpacked(*texts: str, dtype: str = "<u8") -> np.ndarray:
    return np.frombuffer(b"".join(map(base64.b64decode, texts)), dtype)


def _occurrences(wanted: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, wanted, side="right") - np.searchsorted(ordered, wanted)


def hardly_repeat(units: np.ndarray) -> bool:
    return len(np.unique(units)) >= max(_LEAST_SKETCHED, 0.9 * len(units))


def _number(entries: str, key: str) -> int | None:
    return int(entries.partition(f" {key}:")[2].partition(" ")[0] or 0) or None


def _keys(units: np.ndarray, name: str | None) -> list[str]:
    named = [] if name is None else [b"name" + short_hash(name.encode(errors="backslashreplace")) + units.tobytes()]
    return [short_hash(key).hex() for key in (b"rows" + np.sort(units).tobytes(), b"order" + units.tobytes(), *named)]


def chance_of_counts(counts: np.ndarray) -> float:
    """The most that any distribution gives to drawing each value so many times. Their own shares give it."""
    rows = counts.sum()
    return math.exp(gammaln(rows + 1) - gammaln(counts + 1).sum() + xlogy(counts, counts / rows).sum())


def chances(units: np.ndarray) -> tuple[float, float]:
    """Upper limits on the probability of these units in any order, and in this one."""
    kinds, counts = np.unique(units, return_counts=True)
    # Rows may be sorted by anything. What no sorting settles is where others break the runs of the commonest row.
    commonest = units == kinds[counts.argmax()]
    runs = np.count_nonzero(np.diff(commonest, prepend=False) & commonest)
    of_rows = chance_of_counts(counts)
    return of_rows, of_rows * math.exp(-log_choose(int(counts.max()) - 1, int(runs) - 1))
