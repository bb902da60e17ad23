"""Time and memory as the rows grow tenfold: of the commands on a large table, and of one scoring pass of `fit`."""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from riskcert import P2LClassifier

FEATURES, PART_ROWS = 20, 1_000_000
BASELINES = {
    "read and SHA-256": """
import hashlib, pathlib, sys, polars as pl
digest = hashlib.sha256()
for part in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    digest.update(pl.read_parquet(part).write_ipc(None).getbuffer())
""",
    "read and row hash": """
import sys, polars as pl
pl.scan_parquet(sys.argv[1]).select(pl.struct(pl.all()).hash().max()).collect(engine="streaming")
""",
}
# For each case: the columns beside the label and the region, and the flags that name them.
CASES = {
    "predictions": (["predicted"], "--predictions predicted"),
    "words": (["predicted"], "--predictions predicted"),
    "ids": (["predicted", "id"], "--predictions predicted"),
    "groups": (["predicted", "patient"], "--predictions predicted --group patient"),
    "scores": (["score"], "--scores score"),
    "csv": (["predicted"], "--predictions predicted"),
    "model": (["a", "b"], "--model {model}"),
}


def write_parts(folder, rows, case, seed=0):
    folder.mkdir()
    for start in range(0, rows, PART_ROWS):
        size, generator = min(PART_ROWS, rows - start), np.random.default_rng([seed, start])
        a, b, noise = generator.standard_normal((3, size))
        part = {
            "label": (a + b + 0.3 * noise > 0).astype(int), "predicted": (a + b > 0).astype(int), "a": a, "b": b,
            "region": pl.Series(["north", "south", "east", "west"]).gather(generator.integers(4, size=size)),
            "score": 1 / (1 + np.exp(-a - b)), "id": start + np.arange(size),
            "patient": generator.integers(rows // 10, size=size),
        }  # fmt: skip
        if case == "words":
            part |= {name: pl.Series(["repaid", "default"]).gather(part[name]) for name in ("label", "predicted")}
        pl.DataFrame(part).select("label", "region", *CASES[case][0]).write_parquet(folder / f"{start:012}.parquet")
    return folder


def cost(*arguments):
    """The wall time, CPU time and peak MiB of a new Python process."""
    # A child's peak starts from its parent's, so a small process in between starts it.
    starter = "import os, sys; print(*os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, sys.argv[1:]), 0)[1:2], end=' ');"
    starter += "import resource as r; u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", starter, sys.executable, *map(str, arguments)], capture_output=True)
    status, seconds, kilobytes = map(float, done.stdout.splitlines()[-1].split())
    assert not status, done.stderr.decode()
    return time.perf_counter() - began, seconds, kilobytes / 1024


def commands(case, rows, folder):
    """What to time for a case, by name."""
    flags = CASES[case][1]
    data, archive, model = write_parts(folder / "parts", rows, case), folder / "a.riskcert", folder / "model.skops"
    runs = (
        {name: ["-c", script, data] for name, script in BASELINES.items()} if case in ("predictions", "words") else {}
    )
    if case == "csv":
        pl.scan_parquet(data).sink_csv(data := folder / "rows.csv")
    command = ["-m", "riskcert"]
    runs["certify"] = [*command, "certify", data, "--target", "label", "--by", "region", "--out", archive]
    runs["certify"] += [flag.format(model=model) for flag in flags.split()]
    if case in ("predictions", "model"):
        runs["verify"] = [*command, "verify", archive, "--data", data]
    if case == "model":
        import skops.io

        X = np.random.default_rng(0).standard_normal((1000, 2))
        fitted = LogisticRegression().fit(pl.DataFrame(X, ["a", "b"]), (X.sum(axis=1) > 0).astype(int))
        skops.io.dump(fitted, model)
        later = write_parts(folder / "later", rows, case, seed=1)
        runs["predict"] = [*command, "predict", archive, later, "--out", folder / "out.csv"]
        runs["monitor"] = [*command, "monitor", archive, later]
    return runs


def large_tables(cases, sizes):
    print("case | rows | run | wall s | CPU s | peak MiB")
    for case in cases:
        for rows in sizes:
            with tempfile.TemporaryDirectory() as folder:
                for name, arguments in commands(case, rows, Path(folder)).items():
                    print(
                        "{} | {:,} | {} | {:.1f} | {:.1f} | {:.0f}".format(case, rows, name, *cost(*arguments)),
                        flush=True,
                    )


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


def scoring_passes():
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["predictions"], help=f"fit, or any of {list(CASES)}")
    parser.add_argument("--millions", type=float, nargs="+", default=[10, 100], help="the numbers of rows")
    given = parser.parse_args()
    if given.cases == ["fit"]:
        scoring_passes()
    else:
        large_tables(given.cases, [int(millions * 1e6) for millions in given.millions])
