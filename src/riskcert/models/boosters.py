"""Calls XGBoost, LightGBM and CatBoost, and reads from a model's objective what its outputs mean.

A file has no "category" type, so the columns that a booster was trained on as categories are given that type again.
The library itself then turns each category into its code.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from riskcert.errors import RiskcertError, import_extra
from riskcert.models.answers import Answers
from riskcert.models.calls import CLASSIFICATION, REGRESSION, Call, EstimatorCall, Recorded
from riskcert.models.columns import are_only_positions, as_matrix, as_pandas, check_width, is_frame, select
from riskcert.models.references import is_instance

_USE_A_FRAME = (
    "Certify it from Python on a pandas frame with the category types of its training, or certify a column of its "
    "predictions."
)


def _classifier(classes: int, output: str) -> Recorded:
    return Recorded(CLASSIFICATION, tuple(range(max(2, classes))), output, is_default=False)


class BoosterCall(Call):
    """What the two libraries' bare boosters share. `categories` holds the recorded ones, by the input's position."""

    width: int
    categories: Mapping[int, list[Any]]

    def category_columns(self, frame: Any) -> Mapping[int, list[Any]]:
        """The categories to give the columns of this frame that lack them."""
        raise NotImplementedError

    @property
    def text_inputs(self) -> list[str]:  # type: ignore[override]
        return [self.inputs[at] for at, levels in self.categories.items() if self.inputs and _are_texts(levels)]

    def prepared(self, rows: Any) -> Any:
        if not is_frame(rows):
            check_width(rows.shape[1], self.width)
            return rows
        frame = as_pandas(select(rows, self.inputs) if self.inputs else rows)
        check_width(frame.shape[1], self.width)
        categories = self.category_columns(frame)
        for at, name in enumerate(frame.columns):
            if at in categories:
                frame[name] = as_category(frame[name], categories[at])
            elif frame[name].dtype.name in ("object", "str", "string"):
                frame[name] = as_matrix(frame[[name]])[:, 0]  # true and false with missing values, or else an error
        return frame


def _are_texts(levels: list[Any]) -> bool:
    return any(isinstance(level, str) for level in levels)


def _is_category(column: Any) -> bool:
    return bool(column.dtype.name == "category")


def _is_of_another_kind(column: Any, levels: list[Any]) -> bool:
    cells = column.dropna().unique().tolist()
    return bool(cells and levels) and _are_texts(cells) != _are_texts(levels)


def as_category(column: Any, levels: list[Any]) -> Any:
    """No cell is changed or lost. One that the model does not know is for its library to deal with."""
    if _is_of_another_kind(column, levels):
        remedy = f"--text {column.name}" if _are_texts(levels) else "--missing, if some cells mark a missing value"
        raise RiskcertError(
            f"The model's categories in column {column.name!r} are such as {levels[0]!r:.40}, but the data have "
            f"{column.dropna().tolist()[0]!r:.40}. Spell them as in training, or read the file with {remedy}."
        )
    known = set(levels)
    others = [cell for cell in column.dropna().unique().tolist() if cell not in known]
    # Whole numbers are floats in a column with missing values, and XGBoost takes no floats for categories.
    others = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in others]
    return import_extra("pandas", "pandas").Categorical(column.astype(object), [*levels, *others])


class XGBoostCall(BoosterCall):
    """A bare `Booster`, which predicts with all its rounds even after early stopping."""

    expression = "Booster.predict(DMatrix(rows))"

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        learner = json.loads(model.save_raw("json"))["learner"]
        self.inputs, self.width, self.types = model.feature_names, model.num_features(), model.feature_types or []
        objective, classes = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
        outputs = {"binary:logitraw": "margins", "binary:hinge": "labels", "multi:softmax": "labels"}
        if objective.startswith(("binary:", "multi:")):
            self.recorded = _classifier(classes, outputs.get(objective, "probabilities"))
        elif classes > 1 or objective.startswith("rank:"):  # a custom objective, or scores that only rank the rows
            self.recorded = Recorded(output=None)
        elif objective != "reg:logistic":  # which serves for both tasks
            self.recorded = Recorded(REGRESSION)
        trees = learner["gradient_booster"]
        encodings = trees.get("gbtree", trees).get("model", {}).get("cats", {}).get("enc", [])
        self.categories = {at: levels for at, one in enumerate(encodings) if (levels := _levels(one))}

    def category_columns(self, frame: Any) -> Mapping[int, list[Any]]:
        untyped = [at for at, kind in enumerate(self.types) if kind == "c" and not _is_category(frame.iloc[:, at])]
        for at in untyped:
            if at not in self.categories:
                raise RiskcertError(
                    f"Column {frame.columns[at]!r} holds categories, and the model does not record their codes. "
                    f"XGBoost records them from version 3.1, and garbles names that are not ASCII. {_USE_A_FRAME}"
                )
            known = set(self.categories[at])
            cells = frame.iloc[:, at].dropna().unique().tolist()
            if (unknown := [cell for cell in cells if cell not in known]) and _are_texts(cells) == _are_texts([*known]):
                raise RiskcertError(
                    f"XGBoost refuses the category {unknown[0]!r:.40} of column {frame.columns[at]!r}, which it was "
                    f"not trained on. If it gets that as a missing value in use, give --missing {unknown[0]!r:.40}."
                )
        return {at: self.categories[at] for at in untyped}

    def answer(self, rows: Any) -> Answers:
        rows = self.prepared(rows)
        matrix = import_extra("xgboost", "xgboost").DMatrix(rows, enable_categorical=True)
        return Answers.of(self.model.predict(matrix, validate_features=False))


def _levels(encoding: Mapping[str, Any]) -> list[Any]:
    if "offsets" not in encoding:
        return list(encoding["values"])
    # XGBoost cuts the bytes at the offsets of characters, which is right only for ASCII.
    text = bytes(value % 256 for value in encoding["values"])
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])] if text.isascii() else []


class LightGBMCall(BoosterCall):
    expression = "Booster.predict(rows)"

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        names, self.width, text = model.feature_name(), model.num_feature(), model.model_to_string(1)
        self.inputs = None if names[0] == "Column_0" and are_only_positions(names) else names
        objective = _setting(text, r"\nobjective=(\w+)")
        if objective in ("binary", "multiclass", "multiclassova"):
            self.recorded = _classifier(model.num_model_per_iteration(), "probabilities")
        elif objective in ("", "custom", "lambdarank", "rank_xendcg", "cross_entropy_lambda"):
            self.recorded = Recorded(output=None)
        elif objective != "cross_entropy":  # which serves for both tasks
            self.recorded = Recorded(REGRESSION)
        # LightGBM lists the categories of a frame's columns in order, but not which columns they were. It does name
        # the unordered ones, or shows them by listing their codes where a number has a range such as [0:3].
        self.levels: list[list[Any]] = model.pandas_categorical or []
        infos = _setting(text, r"\nfeature_infos=(.*)").split()
        listed = re.findall(r"\d+", _setting(text, r"\[categorical_feature: ([\d,]*)\]"))
        self.unordered = [*map(int, listed)] or [at for at, one in enumerate(infos) if one != "none" and one[0] != "["]
        # An ordered category is a number from 0 to it, so a list of numbers could also belong to such a column.
        ranges = {f"[0:{len(levels) - 1}]" for levels in self.levels if not _are_texts(levels)}
        certain = len(self.unordered) == len(self.levels) and ranges.isdisjoint(infos)
        self.categories = dict(zip(self.unordered, self.levels, strict=True)) if certain else {}

    def category_columns(self, frame: Any) -> Mapping[int, list[Any]]:
        typed = [at for at in range(frame.shape[1]) if _is_category(frame.iloc[:, at])]
        if len(typed) == len(self.levels):
            return {}
        if self.categories:
            return {at: levels for at, levels in self.categories.items() if at not in typed}
        raise RiskcertError(
            f"The model was trained on {len(self.levels)} category columns, and does not record which they were. "
            + _USE_A_FRAME
        )

    def answer(self, rows: Any) -> Answers:
        return Answers.of(self.model.predict(self.prepared(rows)))


def _setting(text: str, pattern: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else ""


def last_step(model: Any) -> Any:
    """The estimator that makes the predictions, inside any pipelines and parameter searches."""
    while (inner := getattr(model, "best_estimator_", None)) is not None or getattr(model, "steps", None):
        model = model.steps[-1][1] if inner is None else inner
    return model


class BoosterEstimatorCall(EstimatorCall):
    """The scikit-learn estimator of XGBoost or LightGBM, alone or at the end of a pipeline."""

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        last = last_step(model)
        is_xgboost = is_instance(last, "xgboost.XGBModel")
        self.booster: BoosterCall = XGBoostCall(last.get_booster()) if is_xgboost else LightGBMCall(last.booster_)
        self.is_alone = last is getattr(model, "best_estimator_", model)
        if self.is_alone:
            self.inputs, self.text_inputs = self.booster.inputs, self.booster.text_inputs
        elif self.inputs and self.inputs[0] == "Column_0" and are_only_positions(self.inputs):
            self.inputs = None
        if self.recorded.scores and self.booster.recorded.output == "margins":  # predict_proba passes these on
            self.recorded = replace(self.recorded, scores="margins")

    def prepared(self, rows: Any) -> Any:
        if not (self.from_file and is_frame(rows)):
            return super().prepared(rows)
        if self.is_alone:
            return self.booster.prepared(rows)
        # A pipeline may pass its category columns on to the booster, with or without a prefix such as "remainder__".
        frame, names = super().prepared(rows), self.booster.inputs or ()
        columns = {str(column).replace(" ", "_"): column for column in frame.columns}
        for at, levels in self.booster.categories.items() if names else ():
            column = columns.get(names[at].rpartition("__")[2].replace(" ", "_"))
            if column is not None and not (_is_category(frame[column]) or _is_of_another_kind(frame[column], levels)):
                frame[column] = as_category(frame[column], levels)
        return frame

    def answer(self, rows: Any) -> Answers:
        answers = self._predict(self.prepared(rows)) if self.is_alone else super().answer(rows)
        if isinstance(self.booster, XGBoostCall) and answers.scores is not None and answers.scores.shape[1:] == (2,):
            # The first column is 1 minus the second, which is no margin, and is rounded to single precision.
            return replace(answers, scores=answers.scores[:, 1])
        return answers


class CatBoostCall(EstimatorCall):
    """CatBoost takes categories as they are. It would take a frame's columns by position, so they are put in order."""

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        if self.scorer is None and self.recorded.classes:  # the base class predicts raw scores
            self.recorded = replace(self.recorded, output="logits")
        elif self.scorer is None:
            is_regressor = is_instance(model, "catboost.CatBoostRegressor")
            self.recorded = Recorded(REGRESSION) if is_regressor else Recorded(output=None)
