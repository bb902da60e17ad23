"""A threshold for a target, beside MAPIE's `BinaryClassificationController` on the same scores and δ.

RISKCERT_DATA=data python benchmarks/thresholds.py

One model is trained on a third of each set. The other rows are split 20 times into halves, to choose and to test.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np
from mapie.risk_control import BinaryClassificationController
from sklearn.ensemble import HistGradientBoostingClassifier

from riskcert import TableEncoder, certify_predictions
from riskcert.errors import TargetNotMetError
from riskcert.io.downloads import fetch

SPLITS = 20
MANY_ROWS = 50_000
DELTAS = (0.1, 0.01)
TARGETS = {"adult": {"recall": 0.9, "precision": 0.8}, "spambase": {"recall": 0.9, "precision": 0.95}}

Chooser = Callable[[np.ndarray, np.ndarray, str, float, float], float | None]


def by_riskcert(scores: np.ndarray, y: np.ndarray, metric: str, target: float, delta: float) -> float | None:
    try:
        return certify_predictions(y, scores=scores, threshold={metric: target}, delta=delta).threshold
    except TargetNotMetError:
        return None


def by_mapie(scores: np.ndarray, y: np.ndarray, metric: str, target: float, delta: float) -> float | None:
    controller = BinaryClassificationController(lambda s: np.column_stack([1 - s, s]), metric, target, 1 - delta)
    return controller.calibrate(scores, y).best_predict_param


def scored(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The scores and labels of the rows that the model did not see. The rarer class is the positive one."""
    data = fetch(name)
    labels, counts = np.unique(data.y, return_counts=True)
    X, y = TableEncoder().fit_transform(data.X), (np.asarray(data.y) == labels[counts.argmin()]).astype(int)
    train, rest = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 3])
    model = HistGradientBoostingClassifier(max_iter=60, random_state=0).fit(X[train], y[train])
    return model.predict_proba(X[rest])[:, 1], y[rest]


def trials(choose: Chooser, scores: np.ndarray, y: np.ndarray, *request: str | float) -> dict[str, np.ndarray]:
    """For each split, the test rows' recall and precision, and the CPU time. With no threshold, both count as 0."""
    found = []
    for seed in range(SPLITS):
        own, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
        began = time.process_time()
        threshold = choose(scores[own], y[own], *request)
        seconds, flagged = time.process_time() - began, scores[test] >= (np.inf if threshold is None else threshold)
        hits = y[test][flagged].sum()
        found.append((hits / y[test].sum(), hits / max(1, flagged.sum()), threshold is None, seconds))
    return dict(zip(("recall", "precision", "none", "seconds"), np.array(found).T, strict=True))


def table() -> Iterator[list[str]]:
    yield ["Set", "Target", "δ", "Other metric", "riskcert", "MAPIE", "Won, lost", "None found", "CPU ms"]
    yield ["---"] * 9
    for name, targets in TARGETS.items():
        scores, y = scored(name)
        for (metric, target), delta in ((pair, delta) for pair in targets.items() for delta in DELTAS):
            both = [trials(choose, scores, y, metric, target, delta) for choose in (by_riskcert, by_mapie)]
            other = "precision" if metric == "recall" else "recall"
            gain = both[0][other] - both[1][other]
            yield [
                name, f"{metric} {target:.0%}", f"{delta:g}", other, *(f"{one[other].mean():.1%}" for one in both),
                f"{np.sum(gain > 0)}, {np.sum(gain < 0)}", ", ".join(f"{one['none'].sum():.0f}" for one in both),
                milliseconds(both),
            ]  # fmt: skip


def speed_on_many_rows() -> Iterator[list[str]]:
    """Rows are drawn with replacement, so only the time means anything."""
    yield ["Target, on adult's scores repeated", "CPU ms"]
    yield ["---"] * 2
    scores, y = scored("adult")
    rows = np.random.default_rng(0).integers(len(y), size=2 * MANY_ROWS)
    for metric, target in TARGETS["adult"].items():
        both = [trials(choose, scores[rows], y[rows], metric, target, 0.1) for choose in (by_riskcert, by_mapie)]
        yield [f"{metric} {target:.0%}, {MANY_ROWS:,} rows", milliseconds(both)]


def milliseconds(both: list[dict[str, np.ndarray]]) -> str:
    return ", ".join(f"{1000 * np.median(one['seconds']):.0f}" for one in both)


if __name__ == "__main__":
    for cells in (*table(), *speed_on_many_rows()):
        print(f"| {' | '.join(cells)} |", flush=True)
