"""Each kind of finished model as one function: from rows to its own labels or numbers, and its scores."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

from riskcert.data.columns import column_names, plain_column
from riskcert.data.rows import is_polars, private_copy
from riskcert.errors import RiskcertError, import_extra
from riskcert.learners.finished.boosters import LightGBMModel, XGBoostModel, booster_levels, with_trained_levels
from riskcert.learners.finished.columns import input_column, is_frame, numeric_matrix, position_of
from riskcert.learners.finished.levels import cell_key, encoder_levels, respelt
from riskcert.learners.fitted import is_instance

OUTPUTS = ("auto", "labels", "probabilities", "logits", "margins")


@dataclass(frozen=True, eq=False)
class Answers:
    """`values` is the only output of a model that has just one; what it means is settled when it is certified."""

    values: np.ndarray
    scores: np.ndarray | None = None


class Adapter:
    """A function from rows to one array."""

    names: list[str] | None = None  # of the columns that the model reads, if it knows them
    levels: Mapping[Any, list[Any]] = {}  # the categories that it is known to have, by an input's name or position
    output = "probabilities"  # what real numbers from it are, for a classifier
    score_kind: str | None = None  # what `Answers.scores` are, if it gives them beside its labels

    def __init__(self, model: Any) -> None:
        self.model = model
        self.names, self.output = getattr(model, "names", None), getattr(model, "output", self.output)
        self.levels = getattr(model, "levels", {})

    def ask(self, X: Any) -> Answers:
        return Answers(as_array(self.model(X)))


def as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    array = np.asarray(values)
    array = np.array(array.tolist()) if array.dtype.kind == "O" else array
    return array[:, 0] if array.shape[1:] == (1,) else array


class Function(Adapter):
    def __init__(self, model: Any) -> None:
        self.model = model


class Estimator(Adapter):
    def __init__(self, model: Any, *, from_file: bool) -> None:
        self.model, self.from_file = model, from_file
        with contextlib.suppress(AttributeError, ValueError):
            names = [str(name) for name in model.feature_names_in_]
            self.names = None if names == [f"Column_{at}" for at in range(len(names))] else names
        self.typed_levels = booster_levels(model) if from_file else {}  # a booster wants these as the category type
        self.levels = self.typed_levels or (encoder_levels(model) if from_file else {})
        self.score_kind = (
            "probabilities"
            if hasattr(model, "predict_proba")
            else "margins"
            if hasattr(model, "decision_function")
            else None
        )

    def ask(self, X: Any, *, scored: bool = True) -> Answers:
        if self.from_file and is_polars(X):  # it was most likely fitted on pandas or on an array
            X = self._pandas(X) if self.names else np.column_stack([plain_column(X, at) for at in range(X.width)])
        elif is_frame(X) and self.names and list(map(str, column_names(X))) != self.names:
            present = [position_of(name, column_names(X)) for name in self.names]
            X = X[[X.columns[at] for at in present]] if None not in present else self._pandas(X)
        X = with_trained_levels(self.model, X)
        # A threaded forest adds up its trees in varying order, which changes the last bits.
        with joblib.parallel_config(backend="sequential"):
            method = {"probabilities": "predict_proba", "margins": "decision_function"}.get(str(self.score_kind))
            scores = as_array(getattr(self.model, method)(private_copy(X))).copy() if method and scored else None
            return Answers(as_array(self.model.predict(X)), scores)

    def _pandas(self, X: Any) -> Any:
        pandas, columns = import_extra("pandas", "pandas"), {}
        for name in self.names or ():
            cells, at = input_column(X, name), position_of(name, column_names(X))
            is_text = is_polars(X) and at is not None and str(X.dtypes[at]) == "String"  # though all may be gaps
            levels = self.levels.get(name, [])
            if is_text or name in self.typed_levels or any(isinstance(level, bool) for level in levels):
                cells = np.array(respelt(cells.tolist(), levels, name) if levels else cells, dtype=object)
            column = pandas.Series(np.where(pandas.isna(cells), np.nan, cells))
            is_typed = name in self.typed_levels
            columns[name] = pandas.Categorical(column.where(column.isin(levels)), levels) if is_typed else column
        return pandas.DataFrame(columns)


class Module(Adapter):
    output = "logits"

    def __init__(self, model: Any) -> None:
        self.model = copy.deepcopy(model).eval()

    def ask(self, X: Any) -> Answers:
        torch, rows = import_extra("torch", "torch"), np.array(numeric_matrix(X, None, None, {}))
        tensor, first = torch.as_tensor(rows), next(self.model.parameters(), None)
        embeds = any(isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in self.model.modules())
        if first is not None:
            tensor = tensor.to(first.device, first.dtype if tensor.is_floating_point() or not embeds else torch.int64)
        with torch.no_grad():
            answers = map(self.model, tensor.split(256))
            return Answers(np.concatenate([as_array(getattr(one, "logits", one)).copy() for one in answers]))


class Onnx(Adapter):
    _TYPES = (
        ("float", np.float32),
        ("double", np.float64),
        ("int64", np.int64),
        ("int32", np.int32),
        ("uint8", np.uint8),
        ("bool", bool),
    )

    def __init__(self, model: Any) -> None:
        self.model, self.inputs = model, model.get_inputs()
        self.names = [one.name for one in self.inputs] if len(self.inputs) > 1 else None
        self.score_kind = "probabilities" if len(model.get_outputs()) > 1 else None
        self.output, known = "logits", getattr(model, "known_texts", [])
        texts = [one.name for one in self.inputs if one.type == "tensor(string)"]
        self.levels = {name if self.names else 0: known for name in texts if known}

    def ask(self, X: Any) -> Answers:
        first, feed = self.inputs[0], {}
        for one in self.inputs:
            dtype = next((dtype for name, dtype in self._TYPES if one.type == f"tensor({name})"), object)
            if self.names or dtype is object:
                cells = input_column(X, one.name) if self.names else plain_column(X, 0) if X.shape[1:] else X
                known = self.levels.get(one.name if self.names else 0, []) if is_polars(X) else []
                rows = np.asarray(cells)
                if dtype is object:
                    rows = np.array([cell_key(cell) or "" for cell in respelt(rows.tolist(), known, one.name)])
            else:
                rows = numeric_matrix(
                    X, None, first.shape[1] if len(first.shape) == 2 and isinstance(first.shape[1], int) else None, {}
                )
            feed[one.name] = (rows[:, None] if rows.ndim < len(one.shape) else rows).astype(dtype)
        count = len(feed[first.name])
        size = 1 if first.shape[:1] == [1] else count  # a model may have been exported for one row at a time
        runs = [
            self.model.run(None, {name: rows[at : at + size] for name, rows in feed.items()})
            for at in range(0, count, size)
        ]
        values = np.concatenate([as_array(run[0]) for run in runs])
        if self.score_kind is None:
            return Answers(values)
        scores = [
            [row[label] for label in sorted(row)] if isinstance(row, dict) else row for run in runs for row in run[1]
        ]
        return Answers(values, as_array(scores))


def adapter_for(model: Any, *, from_file: bool = False) -> Adapter:
    if is_instance(model, "xgboost.Booster"):
        return Adapter(XGBoostModel(model, from_file=from_file))
    if is_instance(model, "lightgbm.Booster"):
        return Adapter(LightGBMModel(model))
    if is_instance(model, "onnxruntime.InferenceSession"):
        return Onnx(model)
    if hasattr(model, "predict") and not isinstance(model, type):
        return Estimator(model, from_file=from_file)
    if is_instance(model, "torch.nn.Module") or (hasattr(model, "state_dict") and hasattr(model, "eval")):
        return Module(model)
    if callable(model) and not isinstance(model, type):
        return Function(model)
    raise RiskcertError(
        f"{model!r:.80} is no model. Pass a fitted estimator, a PyTorch module, a booster, a function of the rows, "
        "or the path of a model file."
    )
