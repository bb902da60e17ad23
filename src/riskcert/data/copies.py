"""Finds the rows whose features are equal, and judges whether chance explains them.

Everything works from a hash of each row and from a sample of each column. A table that comes in parts can be hashed
part by part, since a row's hash depends on that row alone.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data.coded import counts_of
from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import RowSource, count_rows, is_pandas, is_polars, is_sparse, take
from riskcert.data.spill import SpilledRows, count_hashes

# A few examples come up twice by chance, as when sums are drawn at random. Where the average one is there more often
# than this, they were repeated on purpose.
REPEATS_BY_CHANCE = 1.1

_CELLS_PER_SLICE = 1 << 17
_SAMPLE_ROWS, _SAMPLE_CELLS = 5_000, 1 << 21
_MOST_COLUMNS_JUDGED = 2_000
_FEW_COLUMNS = 8
_FEW_VALUES, _MANY_TEXTS = 20, 100
_LONG_TEXT = 30  # characters; a category's name is shorter than a sentence
_PHRASE = 2.5  # words; a category's name has fewer, on average
_MOST_COLUMNS_VARIED = 100
_ROOM_IF_INDEPENDENT, _ROOM_IF_RELATED = 3, 8  # how far each estimate of chance may fall short


def _mixed(values: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values


def _salts(positions: np.ndarray) -> np.ndarray:
    return _mixed(positions.astype(np.uint64) + np.uint64(1))


def joined_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A hash of each pair. Both are arrays of 64-bit numbers."""
    return _mixed(_mixed(first.view(np.uint64) + np.uint64(1)) + second.view(np.uint64))


def _cell_hashes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "O":
        return _mixed(np.where(values != values, np.nan, values.astype(np.float64) + 0.0).view(np.uint64))
    places: dict[str, int] = {}
    codes = [places.setdefault(cell if type(cell) is str else _spelt(cell), len(places)) for cell in values]
    digests = (hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in places)
    return np.frombuffer(b"".join(digests), np.uint64)[np.array(codes, dtype=np.int64)]


def _spelt(cell: Any) -> str:
    return f"\0{cell.tolist() if isinstance(cell, np.ndarray) else cell!r}"


def parts_of(X: Any) -> Iterator[Any]:
    """The table itself, or its rows a slice at a time if they are read on demand."""
    if not isinstance(X, RowSource):
        return iter([X])
    if isinstance(X, SpilledRows):
        return X.frames()
    stride = max(1, 8 * _CELLS_PER_SLICE // max(1, Layout.of(X).width))
    return (X.take(np.arange(start, min(len(X), start + stride))) for start in range(0, len(X), stride))


def column_hashes(X: Any, position: int) -> np.ndarray:
    if is_polars(X) and not (series := X.to_series(position)).dtype.is_object():
        return np.asarray(series.hash().to_numpy())
    return _cell_hashes(plain_column(X, position))


def feature_hashes(X: Any, columns: Sequence[int] | None = None) -> np.ndarray:
    """A 64-bit hash of each row, or of these columns of a table."""
    rows = count_rows(X)
    if is_pandas(X) or is_polars(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "O"):
        hashes = np.zeros(rows, np.uint64)
        for position in range(X.shape[1]) if columns is None else columns:
            hashes = _mixed(hashes + column_hashes(X, position))
        return hashes
    if is_sparse(X):
        X = X if X.has_canonical_format else X.tocoo().tocsr()
        cells = _mixed(_cell_hashes(X.data) + _salts(X.indices)) * (X.data != 0)
        return np.diff(np.append(np.uint64(0), np.cumsum(cells))[X.indptr])
    if isinstance(X, RowSource):
        return np.concatenate([feature_hashes(part, columns) for part in parts_of(X)])
    stride = max(1, _CELLS_PER_SLICE // max(1, Layout.of(X).width))
    if X.dtype.kind not in "biuf":
        cells = _cell_hashes(X.ravel().astype(object)).reshape(rows, -1)
        return _array_hashes(cells)
    parts = (X[start : start + stride] for start in range(0, rows, stride))
    return np.concatenate([_array_hashes(part if columns is None else part[:, list(columns)]) for part in parts])


def _array_hashes(values: np.ndarray) -> np.ndarray:
    values = values + values.dtype.type(0) if values.dtype.kind == "f" else values  # turns -0.0 into 0.0
    raw = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    words = (np.pad(raw, ((0, 0), (0, -raw.shape[1] % 8))) if raw.shape[1] % 8 else raw).view(np.uint64)
    return np.asarray(_mixed(words + _salts(np.arange(words.shape[1]))).sum(axis=1, dtype=np.uint64))


def count_distinct(hashes: np.ndarray) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(hashes))


def first_of_each(values: np.ndarray) -> np.ndarray:
    """The position at which each distinct value first appears, in ascending order."""
    return np.sort(np.unique(values, return_index=True)[1])


def spread_out(positions: np.ndarray | range, most: int) -> np.ndarray:
    """At most this many of them, from all over the table and in its order. No period in the rows can bias them."""
    if len(positions) <= most:
        return np.asarray(positions)
    step = len(positions) // most
    places = np.arange(most) * len(positions) // most + (_salts(np.arange(most)) % step).astype(np.int64)
    return places if isinstance(positions, range) else positions[places]


def find_copies(
    X: Any, columns: Sequence[int] | None, y: np.ndarray | None, groups: np.ndarray | None
) -> np.ndarray | None:
    """For each row a number that it shares with its copies alone, or None if no repeat needs explaining.

    Equal rows within one group are one unit already. Targets in `y` never make or unmake a copy. They only help to
    see that one class has been copied.
    """
    if isinstance(X, SpilledRows) and _plainly_has_none(X, columns, y, grouped=groups is not None):
        return None
    hashes, rows = feature_hashes(X, columns), np.arange(count_rows(X))
    if (distinct := count_distinct(hashes)) == len(hashes):
        return None
    if groups is not None:
        rows = first_of_each(joined_hashes(hashes, groups))
    if len(rows) == distinct or _chance_explains(X, columns, rows, hashes[rows], None if y is None else y[rows]):
        return None
    return np.unique(hashes, return_inverse=True)[1]


def _plainly_has_none(X: SpilledRows, columns: Sequence[int] | None, y: np.ndarray | None, *, grouped: bool) -> bool:
    """The two usual cases of `find_copies`, in little memory: few rows are possible at all, or no row repeats."""
    if not grouped and len(columns or X.columns) <= _MOST_COLUMNS_JUDGED:
        whole = _Table.of(X, columns, range(len(X)))
        if whole.possible_rows <= len(X) and not (whole.is_roomy and _may_be_multiplied(X, columns, y)):
            return True
    return count_hashes(map(feature_hashes, X.frames(columns)))[1] == len(X)


def _may_be_multiplied(X: SpilledRows, columns: Sequence[int] | None, y: np.ndarray | None) -> bool:
    """It counts one distinct row in 64. If those counts have no common factor, then neither have all the counts."""
    if y is not None and y.dtype.kind == "f":
        return True
    found, start = [], 0
    for hashes in map(feature_hashes, X.frames(columns)):
        some = np.flatnonzero(hashes % np.uint64(64) == 0)
        found.append((hashes[some], np.zeros(len(some), np.int8) if y is None else y[start + some]))
        start += len(hashes)
    hashes, classes = map(np.concatenate, zip(*found, strict=True))
    labels = [0] if y is None else np.flatnonzero(counts_of(y))
    return any(np.gcd.reduce(np.unique(hashes[classes == label], return_counts=True)[1]) != 1 for label in labels)


def _chance_explains(
    X: Any, columns: Sequence[int] | None, rows: np.ndarray, hashes: np.ndarray, y: np.ndarray | None
) -> bool:
    """Whether independent draws would repeat about as often as these rows do, in every class."""
    if (Layout.of(X).width if columns is None else len(columns)) > _MOST_COLUMNS_JUDGED:
        return False
    whole = _Table.of(X, columns, rows)
    classes = np.zeros(len(rows), np.int64) if y is None or y.dtype.kind == "f" else y
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    examples = hashes if y is None else joined_hashes(hashes, y.astype(np.float64))
    if whole.is_roomy and any(_is_multiplied(examples[own]) for own in members):
        return False
    if whole.possible_rows <= len(rows):
        return True
    # One or two amounts are often zero or missing. In a wider table, such a row is more likely to be padding.
    if len(whole.fine) <= 2 and all(whole.fine) and not (kept := ~_are_blank(X, columns, rows, hashes)).all():
        return _chance_explains(X, columns, rows[kept], hashes[kept], None if y is None else y[kept])
    for own in members + [np.arange(len(rows))] * (len(members) > 1):  # copies may differ in their labels
        if pairs := _equal_pairs(hashes[own]):
            table = whole if len(own) < _FEW_VALUES or len(own) == len(rows) else _Table.of(X, columns, rows[own])
            expected = table.chance_of_a_pair() * len(own) * (len(own) - 1) / 2
            if pairs > expected + 3 * math.sqrt(expected):
                return False
    return True


def _are_blank(X: Any, columns: Sequence[int] | None, rows: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Which rows equal the commonest one, if that holds nothing but zeros and missing numbers."""
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    commonest = firsts[[counts.argmax()]]
    cells = _plain_columns(take(X, rows[commonest]), columns)
    blank = all(cell.dtype.kind != "O" and not np.nan_to_num(cell).any() for cell in cells)
    return np.asarray((hashes == hashes[commonest]) & blank)


def _plain_columns(some: Any, columns: Sequence[int] | None) -> list[np.ndarray]:
    some = some.toarray() if is_sparse(some) else some
    some = some.reshape(len(some), -1) if isinstance(some, np.ndarray) else some
    return [as_numbers(plain_column(some, at)) for at in (range(some.shape[1]) if columns is None else columns)]


def _is_multiplied(hashes: np.ndarray) -> bool:
    """Rows that were written out several times are each there a multiple of that many times."""
    counts = np.unique(hashes, return_counts=True)[1]
    return bool(len(counts) >= _FEW_VALUES and 1 < np.gcd.reduce(counts) <= _FEW_VALUES)


def _equal_pairs(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float((counts * (counts - 1)).sum() / 2)


def _agreement(values: np.ndarray) -> float:
    """The chance that two different rows have the same value."""
    return _equal_pairs(values) / max(1, math.comb(len(values), 2))


@dataclass(frozen=True, eq=False)
class _Table:
    """A sample of the rows, as a hash of each cell of the columns that vary, the most varied first."""

    cells: list[np.ndarray]
    levels: list[int]
    fine: list[bool]
    distinct: np.ndarray  # the places of the different rows
    has_text: bool  # whether a column has many texts, such as words or addresses, of which there are always more
    by_rounding: list[float]  # for each fine column, the chance that two rows are rounded to the same number

    @classmethod
    def of(cls, X: Any, columns: Sequence[int] | None, rows: np.ndarray | range) -> "_Table":
        some = take(X, spread_out(rows, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns or range(Layout.of(X).width)))))
        hashes, values = feature_hashes(some, columns), _plain_columns(some, columns)
        cells = [_cell_hashes(column) for column in values]
        levels = list(map(count_distinct, cells))
        varied = sorted((at for at, count in enumerate(levels) if count > 1), key=lambda at: -levels[at])
        fine, distinct = [_is_fine(values[at]) for at in varied], np.unique(hashes, return_index=True)[1]
        has_text = any(values[at].dtype.kind == "O" and levels[at] > _MANY_TEXTS for at in varied)
        rounded = [_equal_by_rounding(values[at]) if is_fine else 0.0 for at, is_fine in zip(varied, fine, strict=True)]
        return cls([cells[at] for at in varied], [levels[at] for at in varied], fine, distinct, has_text, rounded)

    @property
    def is_roomy(self) -> bool:
        """Whether many possible rows are absent. A designed experiment has them all, and equally often."""
        return self.has_text or (len(self.cells) >= 3 and math.prod(self.levels) >= 2 * len(self.distinct))

    @cached_property
    def _informative(self) -> list[int]:
        """The columns, less any of a few discrete ones that another determines, as a town determines its region."""
        kept: list[int] = []
        for at, cells in enumerate(self.cells):
            rivals = [] if self.fine[at] or len(self.cells) > _FEW_COLUMNS else [k for k in kept if not self.fine[k]]
            if all(count_distinct(joined_hashes(self.cells[k], cells)) > self.levels[k] for k in rivals):
                kept.append(at)
        return kept

    @property
    def possible_rows(self) -> float:
        return math.inf if any(self.fine) else math.prod(self.levels[at] for at in self._informative)

    def chance_of_a_pair(self) -> float:
        """A generous estimate of the chance that two independent rows are equal, which copies do not inflate.

        If the columns were independent, it would be the product of their own chances. A fine column repeats mostly
        where rows were copied, so it is judged on the distinct rows. Related columns agree more often than that, but
        then many pairs also differ in just one column, and copying makes no such pairs more likely.
        """
        own = [_agreement(one[self.distinct] if fine else one) for one, fine in zip(self.cells, self.fine, strict=True)]
        own = list(map(max, own, self.by_rounding))
        independent = _ROOM_IF_INDEPENDENT * math.prod(own[at] for at in self._informative)
        coarse = [at for at, fine in enumerate(self.fine) if not fine and own[at]][:_MOST_COLUMNS_VARIED]
        if not coarse:
            return independent
        salted = [_mixed(one + salt) for one, salt in zip(self.cells, _salts(np.arange(len(own))), strict=True)]
        rows = np.asarray(np.sum(salted, axis=0, dtype=np.uint64))
        near = sum(_agreement(rows - salted[at]) for at in coarse) - len(coarse) * _agreement(rows)
        return max(independent, _ROOM_IF_RELATED * near / sum((1 - own[at]) / own[at] for at in coarse))


def as_numbers(values: np.ndarray) -> np.ndarray:
    """A plain column as numbers if it is numbers written as text, as a file's unused columns are."""
    if values.dtype.kind != "O":
        return values
    try:
        return np.array([math.nan if cell is None else float(cell.replace(",", ".")) for cell in values])
    except (AttributeError, ValueError):
        return values


def _equal_by_rounding(values: np.ndarray) -> float:
    """Two rounded measurements are equal half as often as they are one step apart, and copying makes no such pairs."""
    if values.dtype.kind == "O":
        return 0.0
    distinct, steps = np.unique(values[np.isfinite(values)]), 5
    reach = np.searchsorted(distinct, distinct + (steps + 0.5) * np.diff(distinct).min())
    return float(np.maximum(reach - np.arange(len(distinct)) - 1, 0).sum()) / (2 * steps * math.comb(len(distinct), 2))


def _is_fine(values: np.ndarray) -> bool:
    """Whether a column could take far more values than it does: measurements to many digits, or free text."""
    if values.dtype.kind == "O":
        texts = {cell if isinstance(cell, str) else _spelt(cell) for cell in values}
        letters, words = sum(map(len, texts)), sum(len(text.split()) for text in texts)
        return len(texts) > _FEW_VALUES and (letters > _LONG_TEXT * len(texts) or words > _PHRASE * len(texts))
    distinct = np.unique(values[np.isfinite(values)])
    gaps = np.diff(distinct)
    return bool(len(distinct) > _FEW_VALUES and np.median(gaps) > 5 * gaps.min())
