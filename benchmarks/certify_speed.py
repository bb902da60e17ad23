"""The time of `riskcert certify --predictions` on 6,500 rows, as a whole process.

It is set beside a script that finds the same bound with polars and `scipy.special`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

SCRIPT = """
import sys
import polars as pl
from scipy.special import betaincinv
rows = pl.read_csv(sys.argv[1])
errors = (rows["y"] != rows["predicted"]).sum()
print(betaincinv(errors + 1, rows.height - errors, 0.99))
"""


def cpu_seconds(command: list[str]) -> float:
    before = sum(os.times()[:4])
    subprocess.run(command, capture_output=True, check=True)
    return sum(os.times()[:4]) - before


def measure(folder: str, repeats: int) -> None:
    """The two take turns, so that both meet the same load on the machine."""
    generator, labels, path = np.random.default_rng(0), np.array(["<=50K", ">50K"]), Path(folder, "small.csv")
    y = (generator.random(6500) < 0.25).astype(int)
    results = pl.DataFrame({"y": labels[y], "predicted": labels[y ^ (generator.random(6500) < 0.1)]})
    results.hstack(pl.from_numpy(generator.normal(size=(6500, 8)).round(3))).write_csv(path)
    command = [sys.executable, "-m", "riskcert", "certify", str(path), "--target", "y", "--predictions", "predicted"]
    commands = {
        "The script": [sys.executable, "-c", SCRIPT, str(path)],
        "certify": command,
        "certify --out": [*command, "--out", str(Path(folder, "small.riskcert"))],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, words in commands.items():
            times[name].append(cpu_seconds(words))
    print("| Process | CPU time, s | Ratio |\n|---|---|---|")
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"| {name} | {median:.2f} | {median / statistics.median(times['The script']):.2f} |", flush=True)


def run() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=11)
    with tempfile.TemporaryDirectory() as folder:
        measure(folder, parser.parse_args().repeats)


if __name__ == "__main__":
    run()
