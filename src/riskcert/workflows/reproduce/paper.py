"""What Bazinet et al. (2024) published: their figures, the experiment behind each table, and their data splits."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl

from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.io.downloads import fetch
from riskcert.protocol.seeds import random_keys

DELTA = 0.01
SEEDS = (1, 2, 3, 4, 42)
PAIRS = ("mnist08", "mnist17", "mnist23", "mnist49", "mnist56")
REGRESSION_SETS = ("powerplant", "infrared", "airfoil", "parkinson", "concrete")
DATASETS = (*PAIRS, "mnist", *REGRESSION_SETS)
FIGURES = {1: ("mnist49", "mnist56"), 2: ("mnist08", "mnist17", "mnist23")}  # both draw the runs of Table 1
VALIDATION_FRACTION = 0.1
_fetch = lru_cache(maxsize=1)(fetch)


@dataclass(frozen=True)
class PaperTable:
    title: str
    models: tuple[str, ...]
    datasets: tuple[str, ...]
    view: str  # which part of a run's result it shows
    chosen_by: str  # the column whose mean over seeds picks the grid point
    is_rate: bool = True


TABLES = {
    1: PaperTable("CNN on MNIST pairs, last step", ("cnn",), PAIRS, "final", "p2l_bound"),
    2: PaperTable("CNN on MNIST pairs, step with the least kl bound", ("cnn",), PAIRS, "least_kl", "kl_bound"),
    3: PaperTable("Ten classes, cross-entropy", ("cnn", "pbb"), ("mnist",), "cross_entropy", "kl_bound", False),
    6: PaperTable("MLP on MNIST pairs, last step", ("mlp",), PAIRS, "final", "p2l_bound"),
    7: PaperTable("MLP on MNIST pairs, step with the least kl bound", ("mlp",), PAIRS, "least_kl", "kl_bound"),
    8: PaperTable("Ten classes, error rate", ("cnn", "pbb"), ("mnist",), "final", "kl_bound"),
    9: PaperTable("Random forests, RMSE", ("forest",), REGRESSION_SETS, "final", "kl_bound", False),
    10: PaperTable("Decision trees, RMSE", ("tree",), REGRESSION_SETS, "final", "kl_bound", False),
}


@cache
def published() -> dict[str, Any]:
    return dict(json.loads((files(__package__) / "paper.json").read_text()))


@dataclass(frozen=True, eq=False)
class Split:
    X: Any
    y: np.ndarray
    test_X: Any
    test_y: np.ndarray


def split(name: str, seed: int) -> Split:
    """The paper's training and test rows. The estimators set aside its 10% of validation rows themselves.

    MNIST has its own test set. Of a regression set, a random tenth is used for testing.
    """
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
