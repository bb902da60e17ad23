"""Time and working memory of one scoring pass as the rows grow tenfold, and memory as the steps do."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from riskcert import P2LClassifier

FEATURES = 20


def table(rows, path):
    X = np.lib.format.open_memmap(path, "w+", np.float32, (rows, FEATURES))
    y, generator = np.empty(rows, dtype=np.int64), np.random.default_rng(0)
    for start in range(0, rows, 100_000):
        X[start : start + 100_000] = block = generator.standard_normal((100_000, FEATURES), dtype=np.float32)
        y[start : start + 100_000] = block[:, 0] + block[:, 1] + 0.3 * generator.standard_normal(100_000) > 0
    X.flush()
    return np.load(path, mmap_mode="r"), y


def watch(X, y, steps, read):
    """`read()` after each step of a run, leaving out the steps before the model first fits."""
    readings = []
    model = P2LClassifier(LogisticRegression(), prior_fraction=0, select="final", max_steps=steps, ranking="tag")
    model.set_params(batch_size=10, batch_growth=0, blocks=1, patience=None)
    model.fit(X, y, progress=lambda step: readings.append(read()))
    return np.array(readings[2:])


def seconds_a_pass(X, y):
    return np.median(np.diff(watch(X, y, 8, time.process_time)))


def megabytes(X, y, steps=4):
    """The most that a pass allocates beyond what is held between passes, and how much that held memory grows."""

    def read():
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        return held, peak - held

    tracemalloc.start()
    held, working = watch(X, y, steps, read).T / 1e6
    tracemalloc.stop()
    return working.max(), held[0], held[-1] - held[0]


def main():
    earlier = None
    print("rows | held as | CPU s a pass | times the row above | working MB | MB held | MB grown over 38 steps")
    with tempfile.TemporaryDirectory() as folder:
        for rows, mapped in ((100_000, False), (1_000_000, False), (10_000_000, True)):
            X, y = table(rows, Path(folder) / f"{rows}.npy")
            X = X if mapped else np.array(X)
            seconds, (working, held, grown) = seconds_a_pass(X, y), megabytes(X, y, 4 if mapped else 40)
            ratio, growth = f"{seconds / earlier:.1f}" if earlier else "-", "-" if mapped else f"{grown:.2f}"
            kind = "memory map" if mapped else "array"
            print(f"{rows:,} | {kind} | {seconds:.3f} | {ratio} | {working:.1f} | {held:.1f} | {growth}", flush=True)
            earlier = seconds


if __name__ == "__main__":
    main()
