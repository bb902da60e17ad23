"""The examples of a design problem, which may be an array, a frame, or a list of any objects."""

import copy
import hashlib
import numbers
import os
from collections.abc import Iterable, Mapping
from itertools import groupby, islice
from typing import Any

import numpy as np

from riskcert.data.copies import REPEATS_BY_CHANCE, find_copies
from riskcert.data.rows import count_rows, is_pandas, is_polars, is_sparse, private_copy
from riskcert.errors import RiskcertError

_FEW_RUNS = 16


class Examples:
    def __init__(self, given: Any) -> None:
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable) or _shape(given) == ():
            raise RiskcertError(
                f"The examples must be an array, a data frame or a list, not a {type(given).__name__}. "
                "Give one row or one item for each example."
            )
        if isinstance(given, tuple) and len(given) < 5 and all(_shape(part) for part in given):
            raise RiskcertError(
                f"This tuple would be {len(given)} example(s). If it holds the parts of many, such as (X, y), join "
                "them with numpy.column_stack or list(zip(X, y)). If not, make it a list."
            )
        self.items: Any = given if _shape(given) else list(given)
        if is_sparse(given):
            self.items = given.tocsr()  # type: ignore[attr-defined]
        elif type(given) is np.ndarray:  # a copy, in case a function writes to the original by another name
            self.items = given.copy(order="C")
        if not len(self):
            raise RiskcertError("There are no examples. Give some.")
        hasher = _Hasher()
        self.digest, self.digest_is_whole = hasher.of(self.items).hex(), hasher.whole

    def __len__(self) -> int:
        return count_rows(self.items)

    def take(self, positions: np.ndarray) -> Any:
        """A copy of these examples in the user's own type, so that a function may write to what it is given."""
        if type(self.items) is np.ndarray and not self.items.dtype.hasobject:
            return self.items.take(positions, axis=0)
        if isinstance(self.items, list):
            some = [self.items[at] for at in positions.tolist()]
            if all(type(item) is np.ndarray and item.dtype.kind != "O" for item in some):
                return [item.copy() for item in some]
            try:
                return copy.deepcopy(some)
            except (TypeError, RuntimeError, copy.Error):  # such as an object that holds an open file
                return some
        # A frame keeps its index, since the user's functions may read it.
        return private_copy(getattr(self.items, "iloc", self.items)[positions])

    def check_not_copied(self) -> None:
        """Copies would pass for further draws, so ten of each example would make a bound ten times too small."""
        rows = self.items
        if not (is_pandas(rows) or is_polars(rows) or is_sparse(rows)):
            if all(isinstance(item, numbers.Real) for item in rows):
                rows = np.array(rows, dtype=float)
            elif not (isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"):
                rows = item_digests(rows)
            rows = rows.reshape(len(rows), -1)
        copies = find_copies(rows, None, None, None)
        if copies is not None and np.bincount(copies)[copies].mean() > REPEATS_BY_CHANCE:
            raise RiskcertError(
                f"Only {copies.max() + 1:,} of the {len(self):,} examples are distinct, which chance does not explain. "
                "If they were copied or resampled, give each one once. If equal examples are separate draws, as "
                "rounded measurements can be, say so with independent=True."
            )

    @property
    def can_key_a_shuffle(self) -> bool:
        """Whether a shuffle that follows from the digest is as good as one drawn afresh.

        That needs a digest that differs from one draw of the data to the next. It does not for objects that cannot be
        read, or for file names and running numbers that only point to the data. It hardly does for a sorted list of a
        few values.
        """
        if not self.digest_is_whole:
            return False
        rows = self.items.to_numpy() if hasattr(self.items, "to_numpy") else self.items
        rows = rows[:, 0] if isinstance(rows, np.ndarray) and rows.shape[1:] == (1,) else rows
        if isinstance(rows[0], str | os.PathLike):
            return False
        if all(isinstance(item, numbers.Integral) for item in rows):
            steps = np.diff(np.array(rows, dtype=float))
            return bool((steps > 0).any() and (steps < 0).any())
        plain = isinstance(rows, np.ndarray) and not rows.dtype.hasobject
        runs = groupby(rows, (lambda row: row.tobytes()) if plain else _Hasher().of)
        return len(list(islice(runs, _FEW_RUNS))) == min(_FEW_RUNS, len(self))


def item_digests(items: Iterable[Any]) -> np.ndarray:
    """A digest of each item's value, as text."""
    return np.array([_Hasher().of(item).hex() for item in items], dtype=object)


def _shape(value: Any) -> tuple[int, ...] | None:
    return None if (shape := getattr(value, "shape", None)) is None else tuple(shape)


class _Hasher:
    """SHA-256 of an object's value, the same in any process. `whole` is False once a part could not be read."""

    def __init__(self) -> None:
        self.whole = True
        self._known: dict[int, tuple[Any, bytes]] = {}  # the object is kept, so that no other takes its id

    def of(self, value: Any) -> bytes:
        if id(value) not in self._known:
            self._known[id(value)] = value, b"cycle"
            try:
                content = self._content(value)
            except Exception:  # a user's object may raise anything when asked for its state
                content, self.whole = b"unread", False
            self._known[id(value)] = value, hashlib.sha256(content).digest()
        return self._known[id(value)][1]

    def _content(self, value: Any) -> bytes:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return repr(value.item() if isinstance(value, np.generic) else value).encode()
        if isinstance(value, type):
            return value.__qualname__.encode()
        if isinstance(value, list | tuple):
            return b"list" + b"".join(map(self.of, value))
        if isinstance(value, set | frozenset | Mapping):
            return b"set" + b"".join(sorted(map(self.of, value.items() if isinstance(value, Mapping) else value)))
        if is_pandas(value):
            return self.of([value.index, *value.items()])
        if is_polars(value):
            return self.of([(column.name, column) for column in value])
        if is_sparse(value):
            rows = value.tocsr()
            return self.of([rows.shape, rows.indptr, rows.indices, rows.data])
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype.hasobject:
                return self.of([array.shape, array.ravel().tolist()])
            return f"{array.dtype.str}{array.shape}".encode() + array.tobytes()
        # The protocol behind `copy` gives an object's state. It refuses a function, whose closure could hide anything.
        _, *state = value.__reduce_ex__(4)
        return self.of([type(value), *state[:2], *(list(items or ()) for items in state[2:4])])
