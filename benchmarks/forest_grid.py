"""How much of the paper's forest bounds comes from its stopping rule, and how much from taking the best of a grid.

    python benchmarks/forest_grid.py concrete --settings 16

Each run is one sequence of picks, read off where each rule would stop it. The figure is the paper's kl column, which is
no certificate. The forest is plain bagging of scikit-learn's trees, since RandomForestRegressor spends most of its time
on checks when the rows are this few.
"""

import argparse
import random
import time
from itertools import product

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from riskcert import bounds
from riskcert.learners.table_encoder import TableEncoder
from riskcert.workflows.reproduce import data
from riskcert.workflows.reproduce.paper import DELTA, REGRESSION_SETS, SEEDS, published
from riskcert.workflows.reproduce.plan import GRIDS

TREES, PATIENCE = 50, 10
# The rows whose loss is watched, and the steps without a lower one that end the run.
RULES = {"Algorithm 2": ("unpicked", PATIENCE + 1), "validation": ("validation", PATIENCE)}


def forest_predictions(X, y, picks, settings, seeds):
    tree, total = DecisionTreeRegressor(random_state=np.random.RandomState(), **settings), np.zeros(len(y))
    rows, targets = X[picks], y[picks]
    for seed in seeds:
        tree.random_state.seed(seed)
        weights = np.bincount(tree.random_state.randint(len(picks), size=len(picks)), minlength=len(picks))
        total += tree.fit(rows, targets, weights.astype(float), check_input=False).tree_.predict(X).ravel()
    return total / len(seeds)


def stops(name, settings, seed):
    """For each rule, the number of picks and the kl column where it ends the run."""
    split, generator = data.split(name, seed), np.random.default_rng(seed)
    order, seeds = generator.permutation(len(split.y)), generator.integers(2**31, size=TREES).tolist()
    X = split.X if isinstance(split.X, np.ndarray) else TableEncoder().fit_transform(split.X)
    X, y, n = np.ascontiguousarray(X[order], np.float32), split.y[order].astype(float), len(order) - len(order) // 10
    low, high = published()["target_ranges"][name]
    picked, errors, found = np.zeros(n, dtype=bool), np.abs(y), {}
    losses = {"unpicked": [], "validation": []}
    while len(found) < len(RULES):
        picked[np.argmax(np.where(picked, -1, errors[:n]))] = True
        errors = np.abs(forest_predictions(X, y, np.flatnonzero(picked), settings, seeds) - y)
        for watched, part in (("unpicked", errors[:n][~picked]), ("validation", errors[n:])):
            losses[watched].append(np.sqrt(np.mean(np.square(part))))
        k, scaled = int(picked.sum()), losses["unpicked"][-1] / (high - low)
        for rule, (watched, patience) in RULES.items():
            if rule not in found and k - 1 - np.argmin(losses[watched]) >= patience:
                found[rule] = k, (high - low) * bounds.kl(n=n, k=k, mean_loss=scaled, delta=DELTA)
    return [found[rule] for rule in RULES]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", choices=REGRESSION_SETS)
    parser.add_argument("--settings", type=int, default=16, help="how many to draw from the paper's grid")
    arguments = parser.parse_args()
    grid = {name: values for name, values in GRIDS["full"]["tree"].items() if name != "patience"}
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    random.Random(0).shuffle(points)
    means = []
    for settings in points[: arguments.settings]:
        with config_context(skip_parameter_validation=True):
            means.append(np.mean([stops(arguments.dataset, settings, seed) for seed in SEEDS], axis=0))
        print(*settings.values(), means[-1].round(2).tolist(), f"{time.process_time():.0f} CPU s", flush=True)
    for rule, (k, kl) in zip(RULES, np.transpose(means, (1, 2, 0)), strict=True):
        print(
            f"{rule}: over {len(kl)} settings, k {k.mean():.1f} and kl {kl.mean():.2f} ± {kl.std():.2f}; "
            f"at the best, k {k[kl.argmin()]:.1f} and kl {kl.min():.2f}"
        )


if __name__ == "__main__":
    main()
