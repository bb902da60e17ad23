"""The default settings against hold-outs of fixed splits, on twelve public classification sets.

RISKCERT_DATA=data python benchmarks/against_holdout.py RESULTS.jsonl [SET ...] [--entries ENTRY ...]

Each run is added to RESULTS.jsonl as it finishes, and those already there are not run again. So after a change
that affects one set, delete that set's lines. With --entries, only their mean bounds are printed.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from rounding import up
from scipy.stats import gmean
from sklearn.datasets import load_breast_cancer, load_digits

from riskcert import P2LClassifier
from riskcert.io.downloads import fetch
from riskcert.io.sources import ReadOptions, read_dataset
from riskcert.workflows.contest import PickContest, Result

SEEDS = (1, 2, 3, 4, 42)
BUNDLED = {"breast cancer": load_breast_cancer, "digits": load_digits}
FIRST_NINE = (*BUNDLED, "banknote", "mushroom", "spambase", "adult", "MNIST 08", "MNIST 49", "MNIST 56")
SETS = (*FIRST_NINE, "vowel", "MNIST 1,000", "MNIST 5,000")
SHARES = {"20%": 0.2, "40%": 0.4, "60%": 0.6, "80%": 0.8}
WITH_PICKS = {"Final model": {"select": "final"}, "No prior rows": {"prior_fraction": 0}}
ENTRIES = ("default", "everything", *SHARES, *WITH_PICKS)

Runs = dict[tuple[str, int, str], dict[str, Any]]


@lru_cache(1)
def rows_of(name: str) -> tuple[Any, Any, Any]:
    """X, y and the published test set, if there is one."""
    if name in BUNDLED:
        return *BUNDLED[name](return_X_y=True), None
    if name == "vowel":  # the Vowel table of R's mlbench, as CSV
        data = read_dataset(Path(os.environ["RISKCERT_DATA"], "uci", "vowel.csv"), ReadOptions(target="Class"))
        return data.X, data.y, None
    data, part = fetch(name.split()[0].lower()), name.split()[-1]
    if data.test is None:
        return data.X, data.y, None
    if "," in part:
        rows = int(part.replace(",", ""))
        return data.X[:rows], data.y[:rows], (data.test.X, data.test.y)
    train, test = (np.isin(one.y, [int(digit) for digit in part]) for one in (data, data.test))
    return data.X[train], data.y[train], (data.test.X[test], data.test.y[test])


def result(name: str, seed: int, entry: str) -> Result:
    X, y, test = rows_of(name)
    contest = PickContest(P2LClassifier(random_state=seed), X, y, None, test, 0.2)
    if entry == "default" or entry in WITH_PICKS:
        return contest.fitted(contest.model.set_params(**WITH_PICKS.get(entry, {})))
    return contest.uncertified() if entry == "everything" else contest.holdout(SHARES[entry])


def run(path: Path, names: list[str], entries: tuple[str, ...] = ENTRIES) -> Runs:
    lines = path.read_text().splitlines() if path.exists() else []
    done = {(record["set"], record["seed"], record["entry"]): record for record in map(json.loads, lines)}
    for key in [(name, seed, entry) for name in names for seed in SEEDS for entry in entries]:
        if key not in done:
            began, found = time.process_time(), asdict(result(*key))
            done[key] = dict(zip(("set", "seed", "entry"), key, strict=True), **found, cpu=time.process_time() - began)
            with path.open("a") as file:
                print(json.dumps(done[key]), file=file)
    return done


def tables(done: Runs, names: list[str]) -> Iterator[list[str]]:
    def mean(entry: str, field: str) -> np.ndarray:
        return np.array([np.mean([done[name, seed, entry][field] for seed in SEEDS]) for name in names])

    def table(columns: dict[str, np.ndarray], first: str, shown: Callable = up) -> Iterator[list[str]]:
        """Each figure with its ratio to the first column's. A set where that is 0 has no ratio."""
        usable = columns[first] > 0
        ratios = {title: values / np.where(usable, columns[first], np.nan) for title, values in columns.items()}
        yield from ([], ["Set", *columns], ["---"] * (len(columns) + 1))
        for at, name in enumerate(names):
            cells = (f"{shown(columns[title][at], '.2%')} ({ratios[title][at]:.2f})" for title in columns)
            yield [name, *(cell.replace(" (nan)", "") for cell in cells)]
        for label, among in (("first nine", np.isin(names, FIRST_NINE)), ("all", True)):
            yield [f"Geometric mean, {label}", *(f"{gmean(one[usable & among]):.3f}" for one in ratios.values())]

    fixed = np.array([mean(entry, "bound") for entry in SHARES])
    bounds = {"80/20": fixed[-1], "Default": mean("default", "bound"), "Fixed 40%": mean("40%", "bound")}
    yield from table(bounds | {"Best fixed": fixed.min(axis=0), "Out of reach": mean("everything", "limit")}, "80/20")
    yield from table(
        {entry: mean(entry, "test_loss") for entry in ("everything", "80%", "default", "40%")}, "everything", format
    )
    yield from table({"80/20": fixed[-1]} | {entry: mean(entry, "bound") for entry in WITH_PICKS}, "80/20")
    yield from ([], ["Set", "Default's share", "Best fixed share", "Runs with picks"], ["---"] * 4)
    for name, share, best in zip(names, mean("default", "training_share"), fixed.argmin(axis=0), strict=True):
        picked = sum(done[name, seed, "default"]["stop_reason"] != "no_picks" for seed in SEEDS)
        yield [name, f"{share:.0%}", list(SHARES)[best], str(picked)]


def bounds_of(done: Runs, names: list[str], entries: list[str]) -> Iterator[list[str]]:
    for name in names:
        for entry in entries:
            found = [done[name, seed, entry] for seed in SEEDS]
            yield [name, entry, up(np.mean([run["bound"] or run["limit"] for run in found]), ".3%")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--entries", nargs="+", choices=ENTRIES)
    asked = parser.parse_args()
    runs = run(asked.results, asked.sets, asked.entries or ENTRIES)
    for cells in bounds_of(runs, asked.sets, asked.entries) if asked.entries else tables(runs, asked.sets):
        print(f"| {' | '.join(cells)} |" if cells else "")
