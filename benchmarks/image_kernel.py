"""The image-kernel learner on MNIST, timed as whole `riskcert fit` processes.

RISKCERT_DATA=data python benchmarks/image_kernel.py
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from rounding import up
from scipy.stats import gmean

SEEDS = (1, 2, 3, 4, 42)
PAIRS = ("08", "17", "23", "49", "56")


def fit(classes: str, prior: float, seed: int) -> tuple[float, ...]:
    command = [sys.executable, "-c", "from riskcert.cli.main import run; run()", "fit"]
    command += [str(Path(os.environ["RISKCERT_DATA"], "mnist")), "--learner", "image-kernel", "--select", "final"]
    command += ["--prior", str(prior), "--seed", str(seed), "--json", *(["--classes", *classes] if classes else [])]
    cpu, wall = children_seconds(), time.perf_counter()
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return result["bound"], result["test_loss"], result["k"], children_seconds() - cpu, time.perf_counter() - wall


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    print("| Classes | Prior | Bound | Test error | Picks | CPU s | Wall s |\n|---|---|---|---|---|---|---|")
    bounds = []
    for classes, prior in [*((pair, 0.0) for pair in PAIRS), ("", 0.0), ("", 0.5)]:
        bound, error, k, cpu, wall = np.mean([fit(classes, prior, seed) for seed in SEEDS], axis=0)
        bounds.append(bound)
        figures = f"{up(bound, '.2%')} | {error:.2%} | {k:.0f} | {cpu:.1f} | {wall:.1f}"
        print(f"| {classes or 'all ten'} | {prior:g} | {figures} |", flush=True)
    print(f"\nGeometric mean of the pairs' bounds: {up(gmean(bounds[: len(PAIRS)]), '.3%')}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
