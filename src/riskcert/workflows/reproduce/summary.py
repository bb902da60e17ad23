"""From finished runs to the paper's tables: the best grid point, and its mean and spread over seeds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.workflows.reproduce.paper import DELTA, FIGURES, TABLES, published
from riskcert.workflows.reproduce.runs import Experiment, RunResult, Selection, Store

Figures = dict[str, tuple[float, float]]  # column: mean and standard deviation


@dataclass(frozen=True)
class Row:
    """Of `ours`, only "certificate" is a valid bound. The other bounds follow the paper, for comparison."""

    name: str
    paper: Figures
    ours: Figures  # empty until a run has finished
    seeds: tuple[int, ...] = ()
    settings: dict[str, Any] | None = None
    points_run: int = 0
    points: int = 0


@dataclass(frozen=True)
class Reproduction:
    preset: str
    tables: dict[int, list[Row]]
    figures: dict[int, dict[str, dict[int, list[tuple[int, float]]]]]  # data set, seed: (step, kl bound)
    finished: int
    planned: int
    cpu_seconds: float


@dataclass(frozen=True)
class _Best:
    settings: dict[str, Any]
    results: dict[int, RunResult]  # by seed
    points_run: int

    def figures(self, view: str) -> Figures:
        rows = [result[view] for result in self.results.values()]
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return {name: (float(np.mean(values)), float(np.std(values))) for name, values in columns.items()}


def summarise(selection: Selection, store: Store) -> Reproduction:
    tables: dict[int, list[Row]] = {}
    for number in selection.tables:
        table = TABLES[number]
        shown = [one for one in selection.experiments if one.model in table.models and one.dataset in table.datasets]
        if shown:
            tables[number] = [_row(number, experiment, store) for experiment in shown]
    figures: dict[int, dict[str, Any]] = {}
    for number in selection.figures:
        for experiment in selection.experiments:
            drawn = experiment.model == "cnn" and experiment.dataset in FIGURES[number]
            if drawn and (best := _best(experiment, store, "final", "p2l_bound", baseline=False)):
                curves = {seed: result["curve"] for seed, result in best.results.items()}
                figures.setdefault(number, {})[experiment.dataset] = curves
    results = [store.get(run) for run in selection.runs()]
    seconds = [result["cpu_seconds"] for result in results if result is not None]
    return Reproduction(selection.preset, tables, figures, len(seconds), len(results), sum(seconds))


def _row(number: int, experiment: Experiment, store: Store) -> Row:
    table, name = TABLES[number], experiment.dataset
    if name == "mnist":
        name = "pbb" if experiment.model == "pbb" else "p2l"
    paper = {column: (mean, spread) for column, (mean, spread) in published()["tables"][str(number)][name].items()}
    if "p2l_bound" in paper:
        # The printed column came from code with an error, which its authors have since corrected.
        n, k = published()["certified_rows"][name], round(paper["k"][0])
        paper["p2l_bound_corrected"] = (bounds.p2l(n=n, k=k, delta=DELTA, two_sided=True), 0.0)
    points = len(experiment.points(baseline=False))
    best = _best(experiment, store, table.view, table.chosen_by, baseline=False)
    if best is None:
        return Row(name, paper, {}, points=points)
    ours, view = best.figures(table.view), "cross_entropy" if table.view == "cross_entropy" else "final"
    if baseline := _best(experiment, store, "final", "validation_loss", baseline=True):
        ours["baseline_test_loss"] = baseline.figures(view)["test_loss"]
    return Row(name, paper, ours, tuple(best.results), best.settings, best.points_run, points)


def _best(experiment: Experiment, store: Store, view: str, column: str, *, baseline: bool) -> _Best | None:
    """Grid points are compared on the same seeds: those that have finished the grid, or else the furthest one."""
    finished: dict[int, dict[int, RunResult]] = {}
    for seed in experiment.seeds:
        results = enumerate(map(store.get, experiment.runs(seed, baseline=baseline)))
        finished[seed] = {point: result for point, result in results if result is not None}
    points = max(finished.values(), key=len).keys()
    if not points:
        return None
    seeds = [seed for seed, results in finished.items() if results.keys() == points]
    best = min(points, key=lambda point: sum(finished[seed][point][view][column] for seed in seeds))
    settings = experiment.points(baseline=baseline)[best]
    return _Best(settings, {seed: finished[seed][best] for seed in seeds}, len(points))
