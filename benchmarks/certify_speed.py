"""The time of `riskcert certify --predictions`, on a small file and on a large one.

On 6,500 rows, its whole process is set beside a script that finds the same bound with polars and `scipy.special`. On
ten million rows of Parquet, it is set beside reading them with polars and taking their SHA-256.
"""

import argparse
import contextlib
import hashlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from riskcert.cli.main import main

KINDS = {
    "whole numbers": np.array([0, 1]),
    "short texts": np.array(["<=50K", ">50K"]),
    "booleans": np.array([False, True]),
}
SCRIPT = """
import sys
import polars as pl
from scipy.special import betaincinv
rows = pl.read_csv(sys.argv[1])
errors = (rows["y"] != rows["predicted"]).sum()
print(betaincinv(errors + 1, rows.height - errors, 0.99))
"""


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


def small_file(folder: str, repeats: int) -> None:
    """The two take turns, so that both meet the same load on the machine."""
    write(path := Path(folder, "small.parquet"), KINDS["short texts"], 6500)
    features = np.random.default_rng(1).normal(size=(6500, 8)).round(3)
    pl.read_parquet(path).hstack(pl.from_numpy(features)).write_csv(path := path.with_suffix(".csv"))
    command = [sys.executable, "-m", "riskcert", "certify", str(path), "--target", "y", "--predictions", "predicted"]
    commands = {
        "The script": [sys.executable, "-c", SCRIPT, str(path)],
        "certify": command,
        "certify --out": [*command, "--out", str(Path(folder, "small.riskcert"))],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, words in commands.items():
            times[name].append(cpu_seconds(partial(subprocess.run, words, capture_output=True, check=True), 1))
    print("| Process | CPU time, s | Ratio |\n|---|---|---|")
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"| {name} | {median:.2f} | {median / statistics.median(times['The script']):.2f} |", flush=True)


def run() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the large file; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small_file(folder, 2 * arguments.repeats + 1)
        if not arguments.rows:
            return
        print(
            "\n| Labels | polars and SHA-256, s | Start-up, s | certify beyond that, s | Ratio |\n|---|---|---|---|---|"
        )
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
