"""The default classifier beside what one would do instead: LightGBM's defaults, an 80/20 split and SciPy's bound.

OMP_NUM_THREADS=1 RISKCERT_DATA=data python benchmarks/default_speed.py [--rows N] [--seeds S...] [--serving] TABLE...

A table is a synthetic one, a public one that riskcert can fetch, or FILE:TARGET. Each line is printed as soon as it is
measured and depends on no other, so an interrupted run is resumed by naming the tables that are left.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import scipy.stats
import sklearn.ensemble  # noqa: F401  (imports are timed on neither side)
from sklearn.datasets import make_classification

from riskcert import P2LClassifier, load, save
from riskcert.io.downloads import fetch
from riskcert.io.sources import ReadOptions, read_dataset

DELTA = 0.01
SYNTHETIC = ("clusters", "plain", "interactions", "linear")
CORE = "import numpy, polars, scipy.linalg, sklearn.base"
LIBRARIES = f"{CORE}, sklearn.metrics, sklearn.pipeline, filelock, flint, jsonschema, safetensors.numpy"


def table(name, rows):
    if name not in SYNTHETIC:
        path, _, target = name.rpartition(":")
        data = read_dataset(path, ReadOptions(target=target)) if path else fetch(name)
        return data.X, np.asarray(data.y)
    if name in ("clusters", "plain"):
        return make_classification(rows, 20, n_informative=10 if name == "clusters" else 2, random_state=0)
    generator = np.random.default_rng(0)
    X, noise = generator.standard_normal((rows, 20)), generator.standard_normal(rows)
    if name == "linear":
        return X, (X[:, 0] + X[:, 1] + 0.3 * noise > 0).astype(int)
    return X, (X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] - np.abs(X[:, 4]) + 0.8 + 0.5 * noise > 0).astype(int)


def fit_peer(X, y, seed):
    """LightGBM's model, the array of codes that it reads, and its bound."""
    categories = []
    if isinstance(X, pl.DataFrame):
        categories = [at for at, kind in enumerate(X.dtypes) if kind == pl.String]
        X = X.with_columns(pl.col(pl.String).rank("dense")).to_numpy()
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 4 // 5])
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X[train], y[train], categorical_feature=categories)
    errors = int((model.predict(X[test]) != y[test]).sum())
    return model, X, scipy.stats.beta.ppf(1 - DELTA, errors + 1, len(test) - errors)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def predicting_seconds(model, X):
    calls, repeat = (10, 30) if len(X) == 1 else (1, 3)
    return min(timeit.repeat(lambda: model.predict(X), timer=time.process_time, number=calls, repeat=repeat)) / calls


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
    parser.add_argument("tables", nargs="+", help=f"{', '.join(SYNTHETIC)}, adult, mushroom or FILE:TARGET")
    parser.add_argument("--rows", type=int, default=200_000, help="of the synthetic tables")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--prior", type=float, help="train on this fixed share of the rows, and make no picks")
    parser.add_argument("--serving", action="store_true", help="also time loading, and one row through the command")
    arguments = parser.parse_args()
    settings = {} if arguments.prior is None else {"prior_fraction": arguments.prior, "max_steps": 0}
    print("table | seed | rows | LightGBM CPU s | ours | times as long | one row | 10,000 rows | its bound | ours")
    fit_peer(*table("plain", 1000), 0)  # LightGBM's first fit in a process is slower, which would flatter riskcert
    for name in arguments.tables:
        X, y = table(name, arguments.rows)
        for seed in arguments.seeds:
            (peer, codes, peer_bound), peer_seconds = timed(fit_peer, X, y, seed)
            model, seconds = timed(P2LClassifier(delta=DELTA, random_state=seed, **settings).fit, X, y)
            # LightGBM predicts from its array of codes, while riskcert also has to encode the frame.
            one, many = (predicting_seconds(model, X[:n]) / predicting_seconds(peer, codes[:n]) for n in (1, 10_000))
            times = f"{peer_seconds:.2f} | {seconds:.2f} | {seconds / peer_seconds:.1f} | {one:.2f} | {many:.2f}"
            bounds = f"{peer_bound:.2%} | {model.certificate_.bound:.2%}"
            print(f"{name} | {seed} | {len(y):,} | {times} | {bounds}", flush=True)
        if arguments.serving:
            report_serving(model, X, seconds)


if __name__ == "__main__":
    main()
