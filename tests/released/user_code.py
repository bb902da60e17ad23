"""A user's own code, which the archives in fixtures/format-2/python record by its name and digest.

Do not edit, rename or move anything here: those archives would rightly refuse the changed code.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier


def hosted_model(rows):
    """Logs each row that it is asked about, and fails after 64 of them while a file named "outage" exists."""
    log = Path("asked.log")
    log.touch()
    if Path("outage").exists() and len(log.read_text()) >= 64:
        raise ConnectionError("The service is down.")
    log.write_text(log.read_text() + "." * len(rows))
    return np.where(rows[:, 0] + rows[:, 1] > 0, "yes", "no")


class Midpoint(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.cut_ = float(np.median(X[:, 0]))
        return self

    def predict(self, X):
        return self.classes_[(X[:, 0] > self.cut_).astype(int)]


def row_sums(X):
    return X.sum(axis=1, keepdims=True)


def shortfall(y_true, y_predicted):
    return (y_true - y_predicted).clip(0)


def pipeline():
    return make_pipeline(FunctionTransformer(row_sums), DecisionTreeClassifier(max_depth=2, random_state=0))


def trained(estimator):
    rows = pd.read_csv("train.csv")
    return estimator.fit(rows[["a", "b"]].to_numpy(), rows["label"].to_numpy(str))


def network():
    import torch

    module = torch.nn.Linear(2, 2)
    module.load_state_dict({"weight": torch.tensor([[-1.0, -0.5], [1.0, 0.75]]), "bias": torch.tensor([0.125, 0.0])})
    return module
