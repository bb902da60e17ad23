"""Gibbs classifiers: the default on mushrooms and banknotes, and where drawing, voting and the best voter each win.

RISKCERT_DATA=data python benchmarks/gibbs.py [mushroom | banknote | ways]

Every row counts as an independent draw, as it does for the hold-out beside it.
"""

import sys
import time
from typing import Any

import numpy as np
from rounding import up
from sklearn.base import clone
from sklearn.datasets import load_iris

from riskcert import GibbsClassifier, bounds
from riskcert.estimators.gibbs import encoded_svm
from riskcert.io.downloads import fetch

SEEDS = (1, 2, 3, 4, 42)
DELTA = 0.05


def some_rows(name: str, seed: int, most: int = 2000) -> tuple[Any, np.ndarray]:
    data = fetch(name)
    rows = np.random.default_rng(seed).permutation(len(data.y))[:most]
    return data.X[rows], data.y[rows]


def holdout(estimator: Any, X: Any, y: np.ndarray) -> float:
    """The bound from training on the first half of shuffled rows and testing on the second."""
    half = len(y) // 2
    errors = np.count_nonzero(clone(estimator).fit(X[:half], y[:half]).predict(X[half:]) != y[half:])
    return bounds.holdout(n=len(y) - half, errors=errors, delta=DELTA)


def best_alone(claim: Any) -> float:
    """The best voter's bound with prediction="best", which gives it 17 times the share of δ."""
    return float(bounds.BOUNDS[claim.method](**{**claim.arguments, "delta": 17 * claim.arguments["delta"]}))


def seeds(name: str) -> None:
    print("| Set | Seed | Gibbs | Theorem 4 | Best voter | Hold-out | CPU s |\n|---|---|---|---|---|---|---|")
    runs = []
    for seed in SEEDS:
        X, y = some_rows(name, seed)
        cpu = time.process_time()
        gibbs, _, best = GibbsClassifier(delta=DELTA, independent=True, random_state=seed).fit(X, y).certificate_.claims
        cpu = time.process_time() - cpu
        evidence = {key: value for key, value in gibbs.arguments.items() if key not in ("c", "delta")}
        theorem_4 = bounds.gibbs(**evidence, delta=0.9 * DELTA)
        runs.append([gibbs.bound, theorem_4, best_alone(best), holdout(encoded_svm(), X, y), cpu])
    for seed_name, run in zip((*SEEDS, "Mean"), (*runs, np.mean(runs, axis=0)), strict=True):
        print(
            f"| {name} | {seed_name} | {' | '.join(up(bound, '.3%') for bound in run[:4])} | {run[4]:.1f} |", flush=True
        )


def ways() -> None:
    print("| Set | Voters | Gibbs | Vote | Best voter | CPU s, Gibbs |\n|---|---|---|---|---|---|")
    for name in ("mushroom", "banknote", "spambase"):
        for voters in (None, "stumps", "balls", "pairs"):
            compare_ways(name, voters, *some_rows(name, SEEDS[0]))
    X, y = load_iris(return_X_y=True)
    for voters in ("stumps", "balls", "pairs"):
        compare_ways("two irises", voters, X[y < 2], y[y < 2])


def compare_ways(name: str, voters: str | None, X: Any, y: np.ndarray) -> None:
    model, cpu = GibbsClassifier(voters, delta=DELTA, independent=True, random_state=SEEDS[0]), time.process_time()
    gibbs, _, best = model.fit(X, y).certificate_.claims
    cpu = time.process_time() - cpu
    vote = model.set_params(prediction="vote").fit(X, y).certificate_
    mark = " (tandem)" if vote.method == "tandem" else ""
    figures = f"{up(gibbs.bound, '.2%')} | {up(vote.bound, '.2%')}{mark} | {up(best_alone(best), '.2%')}"
    print(f"| {name} | {voters or 'SVM pool'} | {figures} | {cpu:.1f} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("mushroom", "banknote", "ways"):
        ways() if part == "ways" else seeds(part)
