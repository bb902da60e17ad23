"""Notices rows that a model has seen, without keeping them.

The likeliest way to a false certificate is to test a model on the file that it was fitted on. So a model keeps a table
of bits, 16 for each row of that file, in which each row's hash has set one. A row of the file always finds its bit set,
and so does one unrelated row in 16. No row can be read back from the table, but a batch with many of them stands out.

The table covers the certified rows as well as the prior rows, because picks, posteriors and thresholds are chosen by
looking at them. In a table of a few categories, new rows often equal old ones by nature. How often is measured on the
file itself, by holding out each row in turn and looking for its equal among the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy  # it loads scipy.special, which is slow to import, only when that is used

from riskcert.data.layout import Layout
from riskcert.data.row_hashes import row_hashes
from riskcert.data.rows import count_rows, take
from riskcert.errors import RiskcertError

_BYTES_PER_ROW = 2
_FALSE_ALARM = 1e-6  # the chance that as many new rows match
_LOW_ESTIMATE = 1e-4  # the chance that the file understates how often rows are equal by nature
_DRIFT = 2  # new data may be less varied than the file, so the odds of an equal row may be this many times its own
# A larger file is sampled evenly, to bound the time and the size of the table.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 100_000, 1 << 24, 1_000
_CELLS_AT_A_TIME = 1 << 20


@dataclass(frozen=True, eq=False)
class SeenRows:
    bits: np.ndarray  # packed, eight to a byte
    repeated: int  # how many of the rows have an equal among the others
    representative: bool = True  # False for the rows of an older archive, where picks are mostly unlike one another

    @classmethod
    def of(cls, X: Any, *, representative: bool = True, copied: bool = False) -> Self:
        """`copied` says that the rows have copies. Where most have one, they say nothing of how new rows repeat."""
        hashes, counts = np.unique(_hashes(X), return_counts=True)
        counts = np.maximum(counts // int(np.median(counts)), 1) if copied else counts
        bits = np.zeros(8 * _BYTES_PER_ROW * int(counts.sum()), dtype=bool)
        bits[hashes % np.uint64(len(bits))] = True
        return cls(np.packbits(bits), int(counts[counts > 1].sum()), representative)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        bits, (repeated, representative) = arrays["bits"], map(int, arrays["counts"])
        rows = len(bits) // _BYTES_PER_ROW
        if bits.dtype != np.uint8 or bits.ndim != 1 or not rows or not 0 <= repeated <= rows:
            raise ValueError("its table of seen rows is not one")
        return cls(bits, repeated, bool(representative))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"bits": self.bits, "counts": np.array([self.repeated, self.representative], dtype=np.int64)}

    def overlap(self, X: Any) -> float:
        """Roughly the share of these rows that were seen, or 0 if new rows could well match as often."""
        # Copies of one row match together, so they count once.
        hashes, counts = np.unique(_hashes(X), return_counts=True)
        if not self.representative and len(hashes) < 0.8 * counts.sum():
            return 0.0
        bits = np.unpackbits(self.bits)
        matches, filled = int(bits[hashes % np.uint64(len(bits))].sum()), float(bits.mean())
        if (
            scipy.special.bdtrc(matches - 1, len(hashes), filled + (1 - filled) * self._most_equal_by_nature())
            > _FALSE_ALARM
        ):
            return 0.0
        return (matches / len(hashes) - filled) / (1 - filled)

    def _most_equal_by_nature(self) -> float:
        # Equal rows come at least in pairs, so the file is worth half as many independent trials.
        equal, unequal = self.repeated / 2, (len(self.bits) // _BYTES_PER_ROW - self.repeated) / 2
        return float(scipy.special.betaincinv(_DRIFT * equal + 1, unequal, 1 - _LOW_ESTIMATE)) if unequal else 1.0


def check_unseen_by(model: Any, X: Any) -> None:
    """Refuse rows from the file that a riskcert model was fitted on. Any other model passes, as it keeps no record."""
    seen = getattr(getattr(model, "fitted_", None), "seen", None)
    if seen is not None:
        check_other_rows(seen, model.certificate_.task.layout.conform(model._served(X)))


def check_other_rows(seen: SeenRows, X: Any) -> None:
    if share := seen.overlap(X):
        raise RiskcertError(
            f"About {share:.0%} of these rows are rows that the model has seen, since they are in the data that it was "
            "fitted on. A certificate on them would be false. Use rows that no model saw."
        )


def _hashes(X: Any) -> np.ndarray:
    rows, layout = count_rows(X), Layout.of(X)
    width = 1 + X.nnz // rows if layout.container == "sparse" and hasattr(X, "nnz") else layout.width
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // width))
    positions = np.arange(rows) if rows <= most else np.arange(most) * rows // most
    parts = np.array_split(positions, min(len(positions), 1 + len(positions) * width // _CELLS_AT_A_TIME))
    return np.concatenate([row_hashes(take(X, part), np.zeros(len(part))) for part in parts])
