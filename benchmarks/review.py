"""A gap's margin beside the normal interval's, and the size of prediction sets beside MAPIE's.

RISKCERT_DATA=data python benchmarks/review.py [gap | sets]
"""

import json
import sys
import time

import numpy as np
from fairlearn.metrics import demographic_parity_difference
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import MultiLabelClassificationController
from scipy.stats import binom, norm
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskcert import certify_predictions
from riskcert.data.rows import take
from riskcert.io.downloads import fetch

DRAWS, SPLITS = 20, 5
COVERAGE, DELTA = 0.9, 0.01
GAPS = ((100, 100, 0.3), (500, 500, 0.3), (500, 700, 0.3), (200, 5000, 0.3), (1000, 1000, 0.05), (5000, 5000, 0.3))


def selections(sizes: list[int], rates: list[float], seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    generator, band = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return generator.integers(2, size=len(band)), (generator.random(len(band)) < np.take(rates, band)).astype(int), band


def gap_margins() -> None:
    print("| Rows | Rates | To the two-sided normal margin: mean, worst | To the one-sided: mean |\n|---|---|---|---|")
    for first, second, rate in GAPS:
        ratios = []
        for seed in range(DRAWS):
            y, selected, band = selections([first, second], [rate, rate * 1.5], seed)
            claim = certify_predictions(y, selected, claims=["selection_rate"], by={"b": band}, gap=True).claims[-1]
            assert np.isclose(claim.measured, demographic_parity_difference(y, selected, sensitive_features=band))
            error = np.sqrt(sum(selected[band == at].var() / np.sum(band == at) for at in (0, 1)))
            ratios.append((claim.bound - claim.measured) / error / norm.isf([claim.delta / 2, claim.delta]))
        (two, one), worst = np.mean(ratios, axis=0), np.max(ratios, axis=0)[0]
        print(f"| {first:,} and {second:,} | {rate:.1%}, {rate * 1.5:.1%} | {two:.2f}, {worst:.2f} | {one:.2f} |")

    y, selected, band = selections([5000] * 20, [0.3] * 20, 0)
    for gap in (False, True):
        began = time.process_time()
        certificate = certify_predictions(y, selected, claims=["selection_rate"], by={"b": band}, gap=gap)
        seconds, size = time.process_time() - began, len(json.dumps(certificate.to_json()))
        print(f"20 subgroups of 5,000 rows, gap={gap}: {seconds:.2f} CPU s, {size:,} bytes of JSON")


def scored(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and labels of the rows that a logistic regression did not see. It trains on 150."""
    X, y = load_digits(return_X_y=True) if name == "digits" else ((data := fetch(name)).X, data.y)
    rows = np.random.default_rng(0).permutation(len(y))[:2150]
    X, y = np.asarray(take(X, rows), dtype=float).reshape(len(rows), -1), np.unique(y[rows], return_inverse=True)[1]
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return model.fit(X[:150], y[:150]).predict_proba(X[150:]), y[150:]


class Given(LogisticRegression):
    """Hands MAPIE the probabilities that it is given as features."""

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)


def all_sets(scores: np.ndarray, y: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    """The sets for the new rows: riskcert's, MAPIE's two with the same guarantee, and MAPIE's usual ones."""
    least = certify_predictions(y, scores=scores, sets=COVERAGE, delta=DELTA).claims[0].decision["least_score"]
    # With one label in each row, the recall of a set is its coverage.
    controller = MultiLabelClassificationController(lambda rows: rows, "recall", "rcps", COVERAGE, 1 - DELTA, "wsr")
    found = [new >= least, controller.calibrate(scores, np.eye(scores.shape[1], dtype=int)[y]).predict(new)[:, :, 0]]
    for level in ((binom.ppf(1 - DELTA, len(y), COVERAGE) + 0.5) / (len(y) + 1), COVERAGE):
        conformal = SplitConformalClassifier(Given().fit(scores, y), level, prefit=True).conformalize(scores, y)
        found.append(conformal.predict_set(new)[1][:, :, 0])
    return found


def set_sizes() -> None:
    print("| Set | Classes | Rows | riskcert | RCPS | Conformal, raised | Conformal |\n" + "|---" * 7 + "|")
    for name in ("digits", "mnist", "spambase"):
        (scores, y), found = scored(name), []
        for seed in range(SPLITS):
            choose, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
            sets = all_sets(scores[choose], y[choose], scores[test])
            found.append([(one.sum(axis=1).mean(), one[np.arange(len(test)), y[test]].mean()) for one in sets])
        cells = " | ".join(f"{size:.3f}, {covered:.1%}" for size, covered in np.mean(found, axis=0))
        print(f"| {name} | {scores.shape[1]} | {len(choose):,} | {cells} |", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("gap", "sets"):
        {"gap": gap_margins, "sets": set_sizes}[part]()
