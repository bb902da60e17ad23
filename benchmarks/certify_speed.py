"""`riskcert certify` on predictions in Parquet, beside reading them with polars and taking their SHA-256."""

import argparse
import contextlib
import hashlib
import io
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from riskcert.cli.main import main

KINDS = {
    "whole numbers": np.array([0, 1]),
    "short texts": np.array(["<=50K", ">50K"]),
    "booleans": np.array([False, True]),
}


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, with the time of child processes."""
    times = []
    for _ in range(repeats):
        before = sum(os.times()[:4])
        work()
        times.append(sum(os.times()[:4]) - before)
    return statistics.median(times)


def write(path: Path, labels: np.ndarray, rows: int) -> None:
    generator = np.random.default_rng(0)
    y = (generator.random(rows) < 0.25).astype(int)
    names = pl.Series(labels)
    pl.DataFrame({"y": names.gather(y), "predicted": names.gather(y ^ (generator.random(rows) < 0.1))}).write_parquet(
        path
    )


def read_and_hash(path: Path) -> str:
    columns = io.BytesIO()
    pl.read_parquet(path).write_ipc(columns)
    return hashlib.sha256(columns.getbuffer()).hexdigest()


def certify(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert main(["certify", str(path), "--target", "y", "--predictions", "predicted", "--json"]) == 0


def run() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Labels | polars and SHA-256, s | Start-up, s | certify beyond that, s | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        few, many = Path(folder, "few.parquet"), Path(folder, "many.parquet")
        for kind, labels in KINDS.items():
            write(few, labels, 1000)
            write(many, labels, arguments.rows)
            certify(few)
            start = cpu_seconds(lambda: certify(few), arguments.repeats)
            ours = cpu_seconds(lambda: certify(many), arguments.repeats) - start
            baseline = cpu_seconds(lambda: read_and_hash(many), arguments.repeats)
            print(f"| {kind} | {baseline:.2f} | {start:.2f} | {ours:.2f} | {ours / baseline:.1f} |", flush=True)


if __name__ == "__main__":
    run()
