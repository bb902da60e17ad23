"""Raw XGBoost and LightGBM boosters as functions of a table, with the columns and category codes of their training."""

import contextlib
import json
from itertools import pairwise
from typing import Any

import numpy as np

from riskcert.data.columns import column_names
from riskcert.data.layout import Layout
from riskcert.data.rows import is_pandas
from riskcert.errors import RiskcertError, import_extra
from riskcert.learners.finished.columns import is_frame, numeric_matrix, position_of
from riskcert.learners.fitted import is_instance


class XGBoostModel:
    def __init__(self, booster: Any, *, from_file: bool) -> None:
        learner = json.loads(booster.save_raw("json"))["learner"]
        self.booster, self.names, self.width = booster, booster.feature_names, booster.num_features()
        self.objective = learner["objective"]["name"]
        self.output = "margins" if self.objective == "binary:logitraw" else "probabilities"
        self.categories = {at: _names(encoding) for at, encoding in _encodings(learner).items()}
        # After early stopping, XGBoost's estimators predict with the best round, and a bare booster with all of them.
        best = booster.attr("best_iteration") if from_file and booster.attr("scikit_learn") else None
        self.rounds = (0, int(best) + 1) if best else (0, 0)

    @property
    def levels(self) -> dict[Any, list[Any]]:
        return {self.names[at] if self.names else at: levels for at, levels in self.categories.items()}

    def __call__(self, X: Any) -> np.ndarray:
        matrix = numeric_matrix(X, self.names, self.width, self.categories)
        rows = import_extra("xgboost", "xgboost").DMatrix(
            matrix, feature_types=self.booster.feature_types, enable_categorical=True
        )
        answers = self.booster.predict(rows, validate_features=False, iteration_range=self.rounds)
        return np.asarray(answers.astype(np.int64) if self.objective == "multi:softmax" else answers)


def _encodings(learner: dict[str, Any]) -> dict[int, dict[str, Any]]:
    encodings = learner["gradient_booster"].get("model", {}).get("cats", {}).get("enc", [])
    return {at: encoding for at, encoding in enumerate(encodings) if encoding.get("values")}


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
        text = booster.model_to_string(1)
        listed = text.partition("[categorical_feature: ")[2].partition("]")[0]
        # A stored copy has no such list. There a number has a range, [low:high], and a category has its codes.
        self.infos = text.partition("\nfeature_infos=")[2].partition("\n")[0].split()
        self.positions = [int(at) for at in listed.split(",") if at.isdigit()] or [
            at for at, info in enumerate(self.infos) if info != "none" and not info.startswith("[")
        ]

    @property
    def levels(self) -> dict[Any, list[Any]]:
        known = self.booster.pandas_categorical or []
        inputs = [self.names[at] if self.names else at for at in self.positions]
        return dict(zip(inputs, known, strict=True)) if self._are_its_categories(known) else {}

    def _are_its_categories(self, known: list[list[Any]]) -> bool:
        """An ordered category is recorded as a number from 0, so a list of numbers could be such a column's too."""
        ranges = {f"[0:{len(levels) - 1}]" for levels in known if not any(isinstance(one, str) for one in levels)}
        return len(self.positions) == len(known) and ranges.isdisjoint(self.infos)

    def __call__(self, X: Any) -> np.ndarray:
        return np.asarray(self.booster.predict(numeric_matrix(X, self.names, self.width, self._categories(X))))

    def _categories(self, X: Any) -> dict[int, list[Any]]:
        """LightGBM keeps the levels of a frame's category columns in order, but not which columns they were."""
        known = self.booster.pandas_categorical or []
        if not known or not is_frame(X):
            return {}
        sources = [position_of(name, column_names(X)) for name in self.names] if self.names else range(X.shape[1])
        columns = Layout.of(X).columns
        typed = [at for at, source in enumerate(sources) if source is not None and columns[source].dtype == "category"]
        if len(typed) == len(known) or self._are_its_categories(known):
            return dict(zip(typed if len(typed) == len(known) else self.positions, known, strict=True))
        raise RiskcertError(
            f"The model was trained on {len(known)} category columns, and does not record which they were. Pass a "
            "pandas frame in which they have that type, or certify a column of its predictions."
        )


def booster_levels(model: Any) -> dict[Any, list[Any]]:
    """Those of a booster's estimator, by column."""
    if is_instance(model, "xgboost.XGBModel"):
        with contextlib.suppress(RiskcertError):  # the estimator itself may still take a frame with such names
            return XGBoostModel(model.get_booster(), from_file=False).levels
    return LightGBMModel(model.booster_).levels if is_instance(model, "lightgbm.LGBMModel") else {}


def with_trained_levels(model: Any, X: Any) -> Any:
    """For a booster's estimator. In the stored form of a frame, booleans are 0 and 1, and gaps alone have no levels."""
    names = [name for name, dtype in X.dtypes.items() if dtype.name == "category"] if is_pandas(X) else []
    if names and is_instance(model, "lightgbm.LGBMModel"):
        for name, levels in zip(names, model.booster_.pandas_categorical or (), strict=False):
            if levels and isinstance(levels[0], bool) and set(X[name].cat.categories) <= {0, 1}:
                X = X.copy()
                X[name] = X[name].cat.rename_categories(bool)
    elif is_instance(model, "xgboost.XGBModel") and (empty := [name for name in names if X[name].cat.categories.empty]):
        X, encodings = X.copy(), _encodings(json.loads(model.get_booster().save_raw("json"))["learner"])
        for name in empty:
            if encoding := encodings.get(X.columns.get_loc(name)):
                X[name] = X[name].cat.set_categories(_names(encoding)[:1])
    return X
