"""All randomness, derived from the recipe's seed by functions that no library upgrade can change."""

import functools
import hashlib

import numpy as np

from riskcert.protocol.rules import CURRENT, Rules


def _key(seed: int, purpose: tuple[object, ...]) -> int:
    text = "/".join(str(part) for part in (seed, *purpose))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def run_key(seed: int, data_digest: str, rules: Rules = CURRENT) -> int:
    """The key behind the split, the tags and the voters' sets.

    A seed alone always sets the same positions aside, and in a sorted file a position tells the label. Hashing the
    data in makes the shuffle as good as drawn afresh, if SHA-256 is as good as random.
    """
    if rules.split == "by_position":
        return seed
    return int(hashlib.sha256(f"{seed}/{data_digest}".encode()).hexdigest(), 16)


@functools.lru_cache(maxsize=16)
def _offset(seed: int, purpose: str) -> np.uint64:
    return np.uint64(_key(seed, (purpose,)))


def derive_seed(seed: int, *purpose: object) -> int:
    """A 31-bit seed for one purpose, such as `derive_seed(seed, "dropout", step)`."""
    return _key(seed, purpose) >> 33


def random_keys(seed: int, purpose: str, positions: np.ndarray) -> np.ndarray:
    """One random uint64 for each position, all distinct (SplitMix64 is a bijection).

    A key needs no other position's, so any slice of a large table can be handled by itself.
    """
    keys = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + _offset(seed, purpose)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
