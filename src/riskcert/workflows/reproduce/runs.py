"""The runs that a preset and a selection of tables stand for, their order, and the folder that keeps their results."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError
from riskcert.io.atomic import check_writable, write_text
from riskcert.workflows.reproduce.paper import DATASETS, FIGURES, PAIRS, REGRESSION_SETS, SEEDS, TABLES

Grid = Mapping[str, Sequence[Any]]

_PAIR_GRID: Grid = {"dropout": (0.1, 0.2), "learning_rate": (1e-2, 1e-3, 5e-3, 1e-4), "blocks": (1,)}
_TREE_GRID: Grid = {
    "max_depth": (5, 10),
    "min_samples_split": (2, 3, 4),
    "min_samples_leaf": (1, 2, 3),
    "ccp_alpha": (0.0, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0),
    "patience": (10, 20),
}
_REDUCED_PAIR_GRID: Grid = {"dropout": (0.2,), "learning_rate": (1e-3,), "blocks": (1,)}
GRIDS: dict[str, dict[str, Grid]] = {
    "full": {
        "tree": _TREE_GRID,
        "forest": {**_TREE_GRID, "n_estimators": (50, 100)},
        "mlp": _PAIR_GRID,
        "cnn": _PAIR_GRID,
        "cnn, ten classes": {
            "prior_fraction": (0.1, 0.2, 0.5),
            "pretrain_epochs": (50, 100),
            "pretrain_learning_rate": (1e-2, 1e-3, 1e-4),
            "dropout": (0.1, 0.2),
            "learning_rate": (1e-3, 5e-3, 1e-4),
            "blocks": (1,),
        },
        "pbb, ten classes": {
            "prior_sigma": (0.1, 0.05, 0.04, 0.03, 0.02, 0.01, 0.005),
            "learning_rate": (1e-3, 5e-3, 1e-2),
            "prior_learning_rate": (1e-3, 5e-3, 1e-2),
            "momentum": (0.95, 0.99),
            "dropout": (0.1, 0.2),
            "loss_scale": (11.51,),
            "prior_optimiser": ("sgd",),
            "prior_epochs": (100,),
            "epochs": (100,),
            "batch_size": (250,),
            "sampling": ("per_pass",),
            "draws": (5000,),
        },
    },
    "reduced": {
        "tree": {"max_depth": (10,), "min_samples_leaf": (1, 2, 3), "patience": (10, 20)},
        "forest": {"max_depth": (10,), "n_estimators": (50,), "patience": (10,)},
        "mlp": _REDUCED_PAIR_GRID,
        "cnn": {**_REDUCED_PAIR_GRID, "blocks": (16,)},  # a full pass of this network is slow
        "cnn, ten classes": {  # the paper's best setting, with the shorter of its two pretrainings
            "prior_fraction": (0.5,),
            "pretrain_epochs": (50,),
            "pretrain_learning_rate": (1e-3,),
            "dropout": (0.1,),
            "learning_rate": (1e-4,),
            "blocks": (1,),
        },
        "pbb, ten classes": {"dropout": (0.2,), "prior_epochs": (4,), "epochs": (1,), "draws": (120_000,)},
    },
}
# The most epochs of a network trained on all rows: on a pair, and on ten classes.
_BASELINE_EPOCHS = {"full": (200, 200), "reduced": (10, 3)}
_LOOP_ONLY = ("patience", "blocks", "prior_fraction", "pretrain_epochs", "pretrain_learning_rate")
RunResult = dict[str, Any]
# This goes into every file's name. Raise it when the same settings come to compute something else, so that older
# results are not mixed with newer ones.
_RESULTS_VERSION = 3


@dataclass(frozen=True)
class GridRun:
    """One fit. A baseline is the same model trained on all training rows, with no certificate."""

    model: str
    dataset: str
    settings: Mapping[str, Any]
    seed: int
    baseline: bool
    grid_size: int  # its certificate takes this fraction of δ, so that the best grid point's is valid

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        return f"{self.model}{' baseline' * self.baseline} on {self.dataset}, seed {self.seed} ({settings})"


@dataclass(frozen=True)
class Experiment:
    """One model on one data set, over a grid and some seeds."""

    preset: str
    model: str
    dataset: str
    seeds: tuple[int, ...]

    def points(self, *, baseline: bool) -> list[dict[str, Any]]:
        grid = GRIDS[self.preset][f"{self.model}, ten classes" if self.dataset == "mnist" else self.model]
        if baseline and self.model == "pbb":
            return []
        if baseline:
            grid = {name: values for name, values in grid.items() if name not in _LOOP_ONLY}
            if self.dataset not in REGRESSION_SETS:
                grid["max_epochs"] = (_BASELINE_EPOCHS[self.preset][self.dataset == "mnist"],)
        return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]

    def runs(self, seed: int, *, baseline: bool) -> list[GridRun]:
        points = self.points(baseline=baseline)
        return [GridRun(self.model, self.dataset, point, seed, baseline, len(points)) for point in points]


@dataclass(frozen=True)
class Selection:
    preset: str
    tables: tuple[int, ...]
    figures: tuple[int, ...]
    experiments: tuple[Experiment, ...]

    def runs(self) -> Iterator[GridRun]:
        """The quick regressions first. Then every row gets its first seed before any row gets a second."""
        quick = [experiment for experiment in self.experiments if experiment.dataset in REGRESSION_SETS]
        for group in (quick, [experiment for experiment in self.experiments if experiment not in quick]):
            most_seeds = max((len(experiment.seeds) for experiment in group), default=0)
            for turn, baseline, experiment in product(range(most_seeds), (False, True), group):
                for seed in experiment.seeds[turn : turn + 1]:
                    yield from experiment.runs(seed, baseline=baseline)


def select(
    preset: str, tables: Sequence[int], figures: Sequence[int], datasets: Sequence[str], seeds: Sequence[int]
) -> Selection:
    """With nothing selected, all of the paper; "reduced" then gives networks one seed, and the CNN one pair."""
    _check("preset", [preset], GRIDS)
    _check("table", tables, TABLES)
    _check("figure", figures, FIGURES)
    _check("data set", datasets, DATASETS)
    if any(isinstance(seed, bool) or not isinstance(seed, int) or seed < 0 for seed in seeds):
        raise RiskcertError(f"Seeds must be whole numbers of at least 0, not {list(seeds)}.")
    asked = [("cnn", dataset) for figure in figures for dataset in FIGURES[figure]]
    if not tables and not figures:
        tables = tuple(TABLES)
    rows = [row for number in tables for row in product(TABLES[number].models, TABLES[number].datasets)]
    if datasets:
        rows = [row for row in rows + asked if row[1] in datasets]
    else:
        rows = asked + [row for row in rows if preset == "full" or row[0] != "cnn" or row[1] not in PAIRS[1:]]
    if not rows:
        raise RiskcertError(f"No selected table or figure is about {', '.join(datasets)}. Select fewer things.")
    cheapest_first = ("tree", "forest", "mlp", "cnn", "pbb")
    experiments = []
    for model, dataset in sorted(set(rows), key=lambda row: (cheapest_first.index(row[0]), DATASETS.index(row[1]))):
        usual = SEEDS if preset == "full" or dataset in REGRESSION_SETS else SEEDS[:1]
        experiments.append(Experiment(preset, model, dataset, tuple(dict.fromkeys(seeds)) or usual))
    drawn = figures or (tuple(FIGURES) if 1 in tables else ())
    return Selection(preset, tuple(sorted(set(tables))), tuple(sorted(set(drawn))), tuple(experiments))


def _check(what: str, values: Sequence[Any], known: Collection[Any]) -> None:
    for value in values:
        if value not in known:
            raise RiskcertError(f"There is no {what} {value!r} to reproduce. Use {', '.join(map(str, known))}.")


class Store:
    """Finished runs, one JSON file each, written whole or not at all."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder) / "runs"

    def create(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RiskcertError(f"Cannot create {self.folder}: {error.strerror}. Name another folder.") from error
        check_writable(self.folder / "run.json")

    def get(self, run: GridRun) -> RunResult | None:
        """None for a run that has not finished, or whose file is damaged."""
        try:
            record = json.loads(self._path(run).read_bytes())
            return dict(record["result"]) if record["run"] == asdict(run) else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def put(self, run: GridRun, result: RunResult) -> None:
        write_text(self._path(run), json.dumps({"run": asdict(run), "result": result}) + "\n")

    def _path(self, run: GridRun) -> Path:
        kind = "baseline" if run.baseline else "certified"
        digest = digest_json([_RESULTS_VERSION, asdict(run)])[:12]
        return self.folder / f"{run.dataset}-{run.model}-{kind}-{run.seed}-{digest}.json"
