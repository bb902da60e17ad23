"""What Pick-to-Learn adds to the bare work of a 100-tree forest on the concrete data, and how fast --help answers."""

import subprocess
import sys
import time

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from riskcert import P2LRegressor
from riskcert.io.downloads import fetch

STEPS = 60


def forest():
    return RandomForestRegressor(100, random_state=0)


def step_cost():
    data = fetch("concrete")
    X, y = data.X.to_numpy(), data.y
    marks, bare = [], []

    # A bare fit and predict of the same size follows every step, so that both meet the same load on the machine.
    def between_steps(step):
        began = time.process_time()
        if step.k:
            forest().fit(X[: step.k], y[: step.k]).predict(X)
        bare.append(time.process_time() - began)
        marks.append(time.process_time() - sum(bare))

    paper = {"prior_fraction": 0, "select": "final", "batch_size": 1, "batch_growth": 0, "patience": None}
    began = time.process_time()
    P2LRegressor(forest(), target_range=(0, 90.63), max_steps=STEPS, **paper).fit(X, y, progress=between_steps)
    whole = time.process_time() - began - sum(bare)
    print(f"bare fit and predict: {1000 * sum(bare) / STEPS:.0f} ms of CPU")
    print(f"one step / bare: {(marks[-1] - marks[0]) / sum(bare):.2f}")
    print(f"whole fit, with its final checks / bare: {whole / sum(bare):.2f}")


def help_time():
    def seconds(*arguments):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        return time.perf_counter() - began

    ours, empty = np.median([(seconds("-m", "riskcert", "--help"), seconds("-c", "")) for _ in range(11)], axis=0)
    print(f"riskcert --help: {ours:.3f} s, {ours / empty:.1f} times an empty Python")


if __name__ == "__main__":
    step_cost()
    help_time()
