"""The default settings against a plain hold-out, on nine public classification sets.

RISKCERT_DATA=data python benchmarks/against_holdout.py RESULTS.jsonl

Each comparison is added to RESULTS.jsonl as it finishes, and those already there are not run again.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean
from sklearn.datasets import load_breast_cancer, load_digits

from riskcert import P2LClassifier, compare
from riskcert.io.downloads import fetch
from riskcert.workflows.compare import LABELS

SEEDS = (1, 2, 3, 4, 42)
BUNDLED = {"breast cancer": load_breast_cancer, "digits": load_digits}
SETS = (*BUNDLED, "banknote", "mushroom", "spambase", "adult", "MNIST 08", "MNIST 49", "MNIST 56")


def rows_of(name: str) -> tuple[Any, Any, Any]:
    """X, y and the published test set, if there is one."""
    if name in BUNDLED:
        return *BUNDLED[name](return_X_y=True), None
    data = fetch(name.split()[0].lower())
    if data.test is None:
        return data.X, data.y, None
    train, test = (np.isin(part.y, [int(digit) for digit in name[-2:]]) for part in (data, data.test))
    return data.X[train], data.y[train], (data.test.X[test], data.test.y[test])


def run(path: Path) -> dict[tuple[str, int], dict[str, Any]]:
    lines = path.read_text().splitlines() if path.exists() else []
    done = {(record["set"], record["seed"]): record["entries"] for record in map(json.loads, lines)}
    for seed, name in [(seed, name) for seed in SEEDS for name in SETS if (name, seed) not in done]:
        X, y, test = rows_of(name)
        comparison = compare(P2LClassifier(random_state=seed), X, y, test=test)
        done[name, seed] = {entry["name"]: entry for entry in comparison.to_json()["entries"]}
        with path.open("a") as file:
            print(json.dumps({"set": name, "seed": seed, "entries": done[name, seed]}), file=file)
    return done


def tables(done: dict[tuple[str, int], dict[str, Any]]) -> Iterator[list[str]]:
    def mean(name: str, entry: str, field: str) -> float:
        return float(np.mean([done[name, seed][entry][field] for seed in SEEDS]))

    def header(*cells: str) -> list[list[str]]:
        return [[], ["Set", *cells], ["---"] * (len(cells) + 1)]

    bounded = [entry for entry in LABELS if entry != "uncertified"]
    ratios = np.array(
        [[mean(name, entry, "bound") / mean(name, "holdout", "bound") for entry in bounded] for name in SETS]
    )
    yield from header(*bounded)
    for name, row in zip(SETS, ratios, strict=True):
        yield [
            name,
            *(f"{mean(name, entry, 'bound'):.2%} ({ratio:.2f})" for entry, ratio in zip(bounded, row, strict=True)),
        ]
    yield ["Geometric mean", *(f"{ratio:.3f}" for ratio in gmean(ratios))]
    for field, form in (("test_loss", ".2%"), ("cpu_seconds", ".1f")):
        yield from header(*(f"{entry} {field}" for entry in LABELS))
        yield from ([name, *(format(mean(name, entry, field), form) for entry in LABELS)] for name in SETS)
    yield from header("step 0 chosen", "stop reasons", "final picks")
    for name in SETS:
        runs = [done[name, seed]["certified"] for seed in SEEDS]
        zeros, reasons = sum(run["chosen_step"] == 0 for run in runs), sorted({run["stop_reason"] for run in runs})
        yield [name, f"{zeros} of {len(runs)}", ", ".join(reasons), f"{mean(name, 'final', 'k'):.0f}"]


if __name__ == "__main__":
    for cells in tables(run(Path(sys.argv[1]))):
        print(f"| {' | '.join(cells)} |" if cells else "")
