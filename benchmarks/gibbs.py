"""Gibbs classifiers: the default on 2,000 mushrooms, and where drawing, voting and the best voter each win.

RISKCERT_DATA=data python benchmarks/gibbs.py [mushroom | ways]
"""

import sys
import time
from typing import Any

import numpy as np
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


def mushroom() -> None:
    print("| Seed | Gibbs | Vote | Best voter | Hold-out | CPU s | Wall s |\n|---|---|---|---|---|---|---|")
    runs = []
    for seed in SEEDS:
        X, y = some_rows("mushroom", seed)
        cpu, wall = time.process_time(), time.perf_counter()
        claims = GibbsClassifier(delta=DELTA, random_state=seed).fit(X, y).certificate_.claims
        seconds = time.process_time() - cpu, time.perf_counter() - wall
        runs.append([*(claim.bound for claim in claims), holdout(encoded_svm(), X, y), *seconds])
    for name, run in zip((*SEEDS, "Mean"), (*runs, np.mean(runs, axis=0)), strict=True):
        print(f"| {name} | {' | '.join(f'{bound:.3%}' for bound in run[:4])} | {run[4]:.1f} | {run[5]:.1f} |")


def ways() -> None:
    print("| Set | Voters | Gibbs | Vote | Best voter | CPU s, Gibbs |\n|---|---|---|---|---|---|")
    for name in ("mushroom", "banknote", "spambase"):
        for voters in (None, "stumps", "balls", "pairs"):
            compare_ways(name, voters, *some_rows(name, SEEDS[0]))
    X, y = load_iris(return_X_y=True)
    for voters in ("stumps", "balls", "pairs"):
        compare_ways("two irises", voters, X[y < 2], y[y < 2])


def compare_ways(name: str, voters: str | None, X: Any, y: np.ndarray) -> None:
    model, cpu = GibbsClassifier(voters, delta=DELTA, random_state=SEEDS[0]), time.process_time()
    gibbs, _, best = model.fit(X, y).certificate_.claims
    cpu = time.process_time() - cpu
    # With prediction="best" that voter has 17 times the share of δ.
    alone = bounds.BOUNDS[best.method](**{**best.arguments, "delta": 17 * best.arguments["delta"]})
    vote = model.set_params(prediction="vote").fit(X, y).certificate_
    mark = " (tandem)" if vote.method == "tandem" else ""
    figures = f"{gibbs.bound:.2%} | {vote.bound:.2%}{mark} | {alone:.2%} | {cpu:.1f}"
    print(f"| {name} | {voters or 'SVM pool'} | {figures} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("mushroom", "ways"):
        {"mushroom": mushroom, "ways": ways}[part]()
