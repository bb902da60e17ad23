"""The paper's training and test rows. The estimators split off its 10% of validation rows themselves."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.io.downloads import fetch
from riskcert.protocol.seeds import random_keys
from riskcert.workflows.reproduce.paper import PAIRS, REGRESSION_SETS

VALIDATION_FRACTION = 0.1
_fetch = lru_cache(maxsize=1)(fetch)


@dataclass(frozen=True, eq=False)
class Split:
    X: Any
    y: np.ndarray
    test_X: Any
    test_y: np.ndarray


def split(name: str, seed: int) -> Split:
    """MNIST has its own test set. A regression set gives a random tenth of its rows."""
    data = _fetch(name if name in REGRESSION_SETS else "mnist")
    assert data.y is not None
    if name in REGRESSION_SETS:
        assert isinstance(data.X, pl.DataFrame)
        X = data.X if pl.String in data.X.dtypes else data.X.to_numpy()
        shuffled = np.argsort(random_keys(seed, "test", np.arange(len(data.y))))
        test, rest = np.sort(shuffled[: len(shuffled) // 10]), np.sort(shuffled[len(shuffled) // 10 :])
        return Split(take(X, rest), data.y[rest], take(X, test), data.y[test])
    if data.test is None or data.test.y is None:
        raise RiskcertError("The mnist folder has no test set. Put the two t10k files in it.")
    digits = [int(digit) for digit in name[-2:]] if name in PAIRS else list(range(10))
    rest, test = (np.flatnonzero(np.isin(y.astype(int), digits)) for y in (data.y, data.test.y))
    return Split(take(data.X, rest), data.y[rest], take(data.test.X, test), data.test.y[test])
