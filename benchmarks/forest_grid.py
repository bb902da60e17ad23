"""How much of the paper's forest bounds comes from its stopping rule, and how much from taking the best of a grid.

    python benchmarks/forest_grid.py results.jsonl [DATASET ...]

It runs every distinct setting of the paper's grid that has 50 trees and a patience of 10, and resumes from the results
file. The figure is the paper's kl column, which is no certificate. The forest is plain bagging of scikit-learn's trees,
since RandomForestRegressor spends most of its time on checks when the rows are this few.
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from riskcert import bounds
from riskcert.learners.table_encoder import TableEncoder
from riskcert.workflows.reproduce import paper
from riskcert.workflows.reproduce.paper import DELTA, REGRESSION_SETS, SEEDS, published
from riskcert.workflows.reproduce.runs import GRIDS

TREES, PATIENCE = 50, 10
REDUCED = {"max_depth": 10, "min_samples_split": 2, "min_samples_leaf": 1, "ccp_alpha": 0.0}


def distinct_settings():
    """A node that cannot fill two leaves is never split, so most values of min_samples_split change nothing."""
    grid = {name: values for name, values in GRIDS["full"]["tree"].items() if name != "patience"}
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return [one for one in points if not 2 < one["min_samples_split"] <= 2 * one["min_samples_leaf"]]


def forest_predictions(X, y, picks, settings, seeds):
    tree, total = DecisionTreeRegressor(random_state=np.random.RandomState(), **settings), np.zeros(len(y))
    rows, targets = X[picks], y[picks]
    for seed in seeds:
        tree.random_state.seed(seed)
        weights = np.bincount(tree.random_state.randint(len(picks), size=len(picks)), minlength=len(picks))
        total += tree.fit(rows, targets, weights.astype(float), check_input=False).tree_.predict(X).ravel()
    return total / len(seeds)


def last_step(name, settings, rule, seed):
    """The number of picks and the kl column. Algorithm 2 watches the unpicked rows, and waits one step more."""
    split, generator = paper.split(name, seed), np.random.default_rng(seed)
    order, seeds = generator.permutation(len(split.y)), generator.integers(2**31, size=TREES).tolist()
    X = split.X if isinstance(split.X, np.ndarray) else TableEncoder().fit_transform(split.X)
    X, y, n = np.ascontiguousarray(X[order], np.float32), split.y[order].astype(float), len(order) - len(order) // 10
    picked, errors, losses = np.zeros(n, dtype=bool), np.abs(y), []
    while not losses or len(losses) - 1 - np.argmin(losses) < PATIENCE + (rule == "Algorithm 2"):
        picked[np.argmax(np.where(picked, -1, errors[:n]))] = True
        errors = np.abs(forest_predictions(X, y, np.flatnonzero(picked), settings, seeds) - y)
        unpicked, validation = (np.sqrt(np.mean(np.square(part))) for part in (errors[:n][~picked], errors[n:]))
        losses.append(validation if rule == "validation" else unpicked)
    low, high = published()["target_ranges"][name]
    return len(losses), (high - low) * bounds.kl(n=n, k=len(losses), mean_loss=unpicked / (high - low), delta=DELTA)


def measured(results, name, settings, rule):
    run = {"dataset": name, "settings": settings, "rule": rule}
    for record in map(json.loads, results.read_text().splitlines()):
        if record["run"] == run:
            return record
    began = time.process_time()
    with config_context(skip_parameter_validation=True):
        k, kl = np.transpose([last_step(name, settings, rule, seed) for seed in SEEDS]).tolist()
    record = {"run": run, "k": k, "kl": kl, "seconds": time.process_time() - began}
    with results.open("a") as file:
        print(json.dumps(record), file=file)
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("datasets", nargs="*", default=REGRESSION_SETS)
    arguments = parser.parse_args()
    arguments.results.touch()
    for name in arguments.datasets:
        by_rule = {rule: measured(arguments.results, name, REDUCED, rule) for rule in ("Algorithm 2", "validation")}
        grid = [measured(arguments.results, name, settings, "validation") for settings in distinct_settings()]
        means = [np.mean(record["kl"]) for record in grid]
        print(f"{name}: the paper has {published()['tables']['9'][name]['kl_bound'][0]}")
        for label, record in (by_rule | {f"best of {len(grid)}": grid[np.argmin(means)]}).items():
            print(f"  {label}: kl {np.mean(record['kl']):.2f} ± {np.std(record['kl']):.2f}, k {np.mean(record['k'])}")
        least, seconds = min(min(record["kl"]) for record in grid), sum(record["seconds"] for record in grid)
        print(f"  median setting {np.median(means):.2f}, least of any run {least:.2f}, {seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
