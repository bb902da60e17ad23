"""Widths that vary by row against one width, at the same guarantee, with the default learner.

RISKCERT_DATA=data python benchmarks/intervals.py [SET ...]

Each seed keeps a tenth of the rows back, on which the widths and the coverage are measured.
"""

import sys
import time

import numpy as np

from riskcert import P2LRegressor
from riskcert.data.rows import take
from riskcert.io.downloads import fetch

SEEDS = (1, 2, 3)
SETS = ("powerplant", "concrete", "airfoil")
COVERAGE = 0.95


def measured(name: str, width: str) -> np.ndarray:
    """For each seed: the mean width, the share of test targets covered, and the CPU seconds of the fit."""
    data, found = fetch(name), []
    for seed in SEEDS:
        test, train = np.split(np.random.default_rng(seed).permutation(len(data.y)), [len(data.y) // 10])
        model, began = P2LRegressor(interval=COVERAGE, interval_width=width, random_state=seed), time.process_time()
        model.fit(take(data.X, train), data.y[train])
        seconds, (low, high) = time.process_time() - began, model.predict_interval(take(data.X, test)).T
        found.append(((high - low).mean(), np.mean((low <= data.y[test]) & (data.y[test] <= high)), seconds))
    return np.array(found).T


if __name__ == "__main__":
    print("| Set | Constant width | Varying, mean | Ratio, each seed | Covered | CPU s |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or SETS:
        constant, varying = measured(name, "constant"), measured(name, "varying")
        cells = [
            name, f"{constant[0].mean():.2f}", f"{varying[0].mean():.2f}",
            ", ".join(f"{ratio:.3f}" for ratio in varying[0] / constant[0]),
            f"{constant[1].mean():.1%}, {varying[1].mean():.1%}", f"{constant[2].mean():.1f}, {varying[2].mean():.1f}",
        ]  # fmt: skip
        print(f"| {' | '.join(cells)} |", flush=True)
