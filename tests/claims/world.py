"""A finite population whose metrics are exact sums, and learners that are quick enough to simulate."""

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score

from riskcert.protocol.learner import Learner, Outputs, Predictor

# A row is (x, site, old prediction). Scores are tied on 120 values, and about a third of the rows are positive.
CELLS = np.array([(x, site, x > 0.9) for x in np.linspace(-3, 3, 120) for site in (0, 1)])
CHANCE = expit(1.3 * CELLS[:, 0] - 1.5 + CELLS[:, 1])
ROWS, LABELS = np.tile(CELLS, (2, 1)), np.repeat([0, 1], len(CELLS))
WEIGHTS = np.concatenate([1 - CHANCE, CHANCE]) * np.where(ROWS[:, 1], 0.3, 0.7)
WEIGHTS /= WEIGHTS.sum()


def draw(rows, seed):
    """Sorted by label, and then by score."""
    at = np.sort(np.random.default_rng(seed).choice(len(ROWS), rows, p=WEIGHTS))
    return ROWS[at], LABELS[at]


def score(X):
    return expit(X[:, 0] - 0.6)


def site(X):
    return {"site": X[:, 1].astype(int)}


def true_value(claim, predicted, scores=None, declined=None):
    """The claim's metric in the population, given the predictions at `ROWS`."""
    weights = WEIGHTS * (ROWS[:, 1] == claim.where["site"] if "site" in claim.where else 1)
    if claim.metric == "abstention":
        return np.average(declined, weights=weights)
    if claim.metric == "auc":
        return roc_auc_score(LABELS, scores, sample_weight=weights)
    weights = weights * (claim.where["class"] == LABELS if "class" in claim.where else 1)
    weights = weights * (1 if declined is None else ~declined)
    tn, fp, fn, tp = np.bincount(2 * LABELS + predicted, weights / weights.sum(), 4)
    with np.errstate(invalid="ignore"):
        return {
            "error": fp + fn,
            "accuracy": tp + tn,
            "recall": tp / (tp + fn),
            "false_alarms": fp / (fp + tn),
            "specificity": tn / (fp + tn),
            "precision": tp / (tp + fp),
            "npv": tn / (tn + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "balanced_error": (fn / (tp + fn) + fp / (fp + tn)) / 2,
            "difference": fp + fn - np.average(ROWS[:, 2] != LABELS, weights=weights),
            "brier": None if scores is None else np.average((scores - LABELS) ** 2, weights=weights),
        }[claim.metric]


def as_loss(claim, value):
    """A metric's value as the mean of the loss in [0, 1] that its bound is an upper limit on."""
    value = (value + 1) / 2 if claim.metric == "difference" else value / (2 - value) if claim.metric == "f1" else value
    return 1 - value if claim.side == "at_least" else value


class _Shifted(Predictor):
    probabilistic = exact = True

    def __init__(self, shift, classifies):
        self.shift, self.classifies = shift, classifies

    def outputs(self, X, memo=None):
        if not self.classifies:
            return Outputs(X[:, 0] + self.shift)
        scores = score(X + self.shift)
        return Outputs((scores > 0.5).astype(int), np.column_stack([1 - scores, scores]))


class Shifting(Learner, BaseEstimator):
    """Predicts from the first column, moved a little by its picks."""

    deterministic = exact_memo = probabilistic = True

    def start(self, setup):
        return _Shifted(0.0, setup.task.is_classification)

    def update(self, setup, previous, picked, added):
        return _Shifted(0.1 * np.tanh(picked.X[:, 0].sum() + picked.y.sum()), setup.task.is_classification)


PICKS = {"prior_fraction": 0, "select": "final", "max_steps": 2, "batch_size": 4, "ranking": "tag"}
