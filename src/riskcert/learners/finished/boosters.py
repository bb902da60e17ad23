"""Raw XGBoost and LightGBM boosters as functions of a table, with the columns and category codes of their training."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError, import_extra
from riskcert.learners.finished.columns import numeric_matrix


class XGBoostModel:
    def __init__(self, booster: Any) -> None:
        learner = json.loads(booster.save_raw("json"))["learner"]
        self.booster, self.names, self.width = booster, booster.feature_names, booster.num_features()
        self.objective = learner["objective"]["name"]
        self.output = "margins" if self.objective == "binary:logitraw" else "probabilities"
        encodings = learner["gradient_booster"].get("model", {}).get("cats", {}).get("enc", [])
        self.categories = {at: _names(encoding) for at, encoding in enumerate(encodings) if encoding.get("values")}
        # As XGBoost's own estimators do, where training stopped early.
        self.rounds = (0, int(best) + 1) if (best := booster.attr("best_iteration")) else (0, 0)

    def __call__(self, X: Any) -> np.ndarray:
        matrix = numeric_matrix(X, self.names, self.width, self.categories)
        rows = import_extra("xgboost", "xgboost").DMatrix(
            matrix, feature_types=self.booster.feature_types, enable_categorical=True
        )
        answers = self.booster.predict(rows, validate_features=False, iteration_range=self.rounds)
        return np.asarray(answers.astype(np.int64) if self.objective == "multi:softmax" else answers)


def _names(encoding: dict[str, Any]) -> list[Any]:
    if "offsets" not in encoding:
        return list(encoding["values"])
    text, cuts = bytes(value % 256 for value in encoding["values"]), encoding["offsets"]
    if not text.isascii():
        raise RiskcertError(
            "The model has category names that are not ASCII, which XGBoost stores cut at the wrong places. "
            "Certify a column of its predictions, or its predict function from Python."
        )
    return [text[start:stop].decode() for start, stop in pairwise(cuts)]


class LightGBMModel:
    output = "probabilities"

    def __init__(self, booster: Any) -> None:
        self.booster, names, self.width = booster, booster.feature_name(), booster.num_feature()
        self.names = None if names == [f"Column_{at}" for at in range(self.width)] else names
        listed = booster.model_to_string(1).partition("[categorical_feature: ")[2].partition("]")[0]
        positions = [int(at) for at in listed.split(",") if at.isdigit()]
        known = booster.pandas_categorical or []
        self.categories = dict(zip(positions, known, strict=True)) if len(known) == len(positions) else {}

    def __call__(self, X: Any) -> np.ndarray:
        return np.asarray(self.booster.predict(numeric_matrix(X, self.names, self.width, self.categories)))
