"""The arrays of a stored model: its structure as JSON, and all its numbers end to end, in one pool for each type."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.errors import ArchiveError

NUMBER_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)
_PREFIX, _STRUCTURE = "model.", "model.structure"


def require(condition: Any, fault: str) -> None:
    """Refuse a stored model, unless `condition` holds. `fault` says what is wrong with it otherwise."""
    if not condition:
        raise ArchiveError(f"The stored model is damaged: {fault}. Get the original file.")


class PoolWriter:
    def __init__(self) -> None:
        self.pools: dict[str, list[np.ndarray]] = defaultdict(list)

    def put(self, array: np.ndarray) -> list[Any]:
        """Add an array of numbers, and give what `PoolReader.take` needs to get it back."""
        # A product's rounding depends on the order in memory, so that is kept.
        by_columns = array.ndim > 1 and not array.flags.c_contiguous and array.strides[0] < array.strides[-1]
        pool = "uint8" if array.dtype == bool else array.dtype.name
        if array.dtype.kind in "iu" and array.itemsize > 4:
            fits = int(array.min(initial=0)) >= -(2**31) and int(array.max(initial=0)) < 2**31
            pool = "int32" if fits else pool
        self.pools[pool].append(array.ravel("F" if by_columns else "C").astype(pool, copy=False))
        return [array.dtype.name, list(array.shape), "F" if by_columns else "C", pool]

    def arrays(self, structure: Any) -> dict[str, np.ndarray]:
        text = json.dumps(structure, separators=(",", ":"), allow_nan=False).encode()
        pools = {_PREFIX + name: np.concatenate(parts) for name, parts in sorted(self.pools.items())}
        return {_STRUCTURE: np.frombuffer(text, np.uint8).copy(), **pools}


class PoolReader:
    """Hands out each number once, in order, so that a small file cannot unfold into a large model."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        require(_STRUCTURE in arrays, "it has no structure")
        self.structure = json.loads(arrays[_STRUCTURE].tobytes())
        self.pools = {name.removeprefix(_PREFIX): pool for name, pool in arrays.items() if name != _STRUCTURE}
        require(all(pool.dtype.name == name and pool.ndim == 1 for name, pool in self.pools.items()), "a stray array")
        self.used = dict.fromkeys(self.pools, 0)

    def take(self, entry: list[Any]) -> np.ndarray:
        dtype, shape, order, pool = entry
        require(dtype in NUMBER_TYPES and all(type(side) is int and side >= 0 for side in shape), "an array's type")
        start = self.used[pool]
        self.used[pool] = end = start + math.prod(shape)
        require(end <= len(self.pools[pool]), "an array is cut short")
        return self.pools[pool][start:end].astype(dtype).reshape(shape, order=order)

    def check_used_up(self) -> None:
        require(all(self.used[name] == len(pool) for name, pool in self.pools.items()), "numbers are left over")
