"""Storing fitted models as plain arrays, against skops, and loading them, against fitting them.

python benchmarks/stored_models.py formats
python benchmarks/stored_models.py loading [--rows 200000]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.numpy
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from riskcert import load, save
from riskcert.data.inputs import task_of
from riskcert.estimators.presets import Request, preset
from riskcert.learners.stored import from_arrays, to_arrays


def timed(action: Callable[..., Any], *arguments: Any, repeats: int = 1, **keywords: Any) -> tuple[Any, float]:
    """The result, and the least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = action(*arguments, **keywords)
        times.append(time.process_time() - start)
    return result, min(times)


def formats() -> None:
    import skops.io

    X, y = make_classification(2000, 20, n_informative=10, random_state=0)
    models = {
        "scaler and logistic": make_pipeline(StandardScaler(), LogisticRegression()),
        "SVC": SVC(),
        "forest": RandomForestClassifier(random_state=0),
        "histogram boosting": HistGradientBoostingClassifier(random_state=0),
    }
    print("| Model | Arrays: kB, ms to read | skops: kB, ms to read | Two fits, same bytes: arrays, skops |")
    print("|---|---|---|---|")
    for name, estimator in models.items():
        fits = [clone(estimator).fit(X, y) for _ in range(2)]
        ours = [safetensors.numpy.save(to_arrays(model)) for model in fits]
        theirs = [skops.io.dumps(model) for model in fits]
        _, our_time = timed(lambda content: from_arrays(safetensors.numpy.load(content)), ours[0], repeats=2)
        trusted = skops.io.get_untrusted_types(data=theirs[0])
        _, their_time = timed(skops.io.loads, theirs[0], trusted=trusted, repeats=2)
        same = ", ".join("yes" if first == second else "no" for first, second in (ours, theirs))
        print(
            f"| {name} | {len(ours[0]) / 1e3:,.0f}, {our_time * 1e3:.1f} "
            f"| {len(theirs[0]) / 1e3:,.0f}, {their_time * 1e3:.1f} | {same} |"
        )


def loading(rows: int) -> None:
    X, y = make_classification(rows, 20, n_informative=10, random_state=0)
    print("| Learner | Fit, s | Load, s | Load / fit | Load without rows, s |")
    print("|---|---|---|---|---|")
    for name in ("logistic", "boosting", "xgboost", "lightgbm"):
        model = preset(name, Request(task_of(X, y, classification=True), rows))
        _, fit_time = timed(model.fit, X, y)
        with tempfile.TemporaryDirectory() as folder:
            times = []
            for with_rows in (True, False):
                save(model, path := Path(folder) / "model.riskcert", rows=with_rows)
                times.append(timed(load, path, repeats=2)[1])
        print(f"| {name} | {fit_time:.1f} | {times[0]:.2f} | {times[0] / fit_time:.3f} | {times[1]:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("formats", "loading"))
    parser.add_argument("--rows", type=int, default=200_000)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        formats() if arguments.table == "formats" else loading(arguments.rows)
