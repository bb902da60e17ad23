"""The default classifier beside what one would do instead: LightGBM's defaults, an 80/20 split and SciPy's bound.

OMP_NUM_THREADS=1 RISKCERT_DATA=data python benchmarks/default_speed.py [--rows N] [--prior F] [--serving] TABLE...
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import scipy.stats
import sklearn.ensemble  # noqa: F401  (imports are timed on neither side)
from sklearn.datasets import make_classification

from riskcert import P2LClassifier, load, save
from riskcert.io.downloads import fetch

DELTA = 0.01
TABLES = ("clusters", "plain", "interactions", "linear", "adult")
CORE = "import numpy, polars, scipy.linalg, sklearn.base"
LIBRARIES = f"{CORE}, sklearn.metrics, sklearn.pipeline, filelock, flint, jsonschema, safetensors.numpy"


def table(name, rows):
    if name == "adult":
        data = fetch("adult")
        return data.X, np.asarray(data.y)
    if name in ("clusters", "plain"):
        return make_classification(rows, 20, n_informative=10 if name == "clusters" else 2, random_state=0)
    generator = np.random.default_rng(0)
    X, noise = generator.standard_normal((rows, 20)), generator.standard_normal(rows)
    if name == "linear":
        return X, (X[:, 0] + X[:, 1] + 0.3 * noise > 0).astype(int)
    return X, (X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] - np.abs(X[:, 4]) + 0.8 + 0.5 * noise > 0).astype(int)


def peer_bound(X, y):
    categories = []
    if isinstance(X, pl.DataFrame):
        categories = [at for at, kind in enumerate(X.dtypes) if kind == pl.String]
        X = X.with_columns(pl.col(pl.String).rank("dense")).to_numpy()
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X[train], y[train], categorical_feature=categories)
    errors = int((model.predict(X[test]) != y[test]).sum())
    return scipy.stats.beta.ppf(1 - DELTA, errors + 1, len(test) - errors)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def command_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report_serving(model, X, fit_seconds):
    with tempfile.TemporaryDirectory() as folder:
        archive, row = Path(folder, "model.riskcert"), Path(folder, "row.csv")
        save(model, archive)
        pl.DataFrame(X[:1]).write_csv(row)
        loading = timed(load, archive)[1]
        commands = [("-m", "riskcert", "predict", archive, row), ("-c", LIBRARIES), ("-c", CORE)]
        one_row, every, core = np.median([[command_seconds(*one) for one in commands] for _ in range(3)], axis=0)
    print(f"  load {loading:.2f} s, {loading / fit_seconds:.3f} of the fit")
    print(f"  one row {one_row:.2f} s, {one_row / every:.2f} times the import of its libraries", end=", ")
    print(f"{one_row / core:.2f} times `{CORE}`", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--rows", type=int, default=200_000, help="of the synthetic tables")
    parser.add_argument("--prior", type=float, help="train on this fixed share of the rows, and make no picks")
    parser.add_argument("--serving", action="store_true", help="also time loading, and one row through the command")
    arguments = parser.parse_args()
    settings = {} if arguments.prior is None else {"prior_fraction": arguments.prior, "max_steps": 0}
    print("table | rows | LightGBM CPU s | its bound | our CPU s | our bound | times as long")
    for name in arguments.tables:
        X, y = table(name, arguments.rows)
        peer, peer_seconds = timed(peer_bound, X, y)
        model, seconds = timed(P2LClassifier(delta=DELTA, **settings).fit, X, y)
        ours = f"{seconds:.1f} | {model.certificate_.bound:.2%} | {seconds / peer_seconds:.1f}"
        print(f"{name} | {len(y):,} | {peer_seconds:.1f} | {peer:.2%} | {ours}", flush=True)
        if arguments.serving:
            report_serving(model, X, seconds)


if __name__ == "__main__":
    main()
