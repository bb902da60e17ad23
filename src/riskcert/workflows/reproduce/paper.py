"""What Bazinet et al. (2024) published: their figures, and which experiment each table reports."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

DELTA = 0.01
SEEDS = (1, 2, 3, 4, 42)
PAIRS = ("mnist08", "mnist17", "mnist23", "mnist49", "mnist56")
REGRESSION_SETS = ("powerplant", "infrared", "airfoil", "parkinson", "concrete")
DATASETS = (*PAIRS, "mnist", *REGRESSION_SETS)
FIGURES = {1: ("mnist49", "mnist56"), 2: ("mnist08", "mnist17", "mnist23")}  # both draw the runs of Table 1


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
