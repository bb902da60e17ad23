"""Spreads work over the cores, where the result is the same to the bit however it is spread."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib

_MOST_THREADS = 4  # each holds a result as large as a linear system

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_threads() -> int:
    """Follows OMP_NUM_THREADS, which joblib and Dask also set for their workers."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked) if asked.isdecimal() else _MOST_THREADS, joblib.cpu_count(), _MOST_THREADS))


def ordered_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map`, with a few results computed at once."""
    threads = usable_threads() if len(items) > 1 else 1
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), threads):
            yield from pool.map(function, items[start : start + threads])
