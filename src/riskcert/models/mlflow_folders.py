"""Calls an MLflow model as MLflow serves it, and tells whether its folder can be opened without running its code."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.data.rows import private_copy
from riskcert.errors import RiskcertError, import_extra
from riskcert.models.answers import Answers
from riskcert.models.calls import Call, EstimatorCall, call_for
from riskcert.models.columns import as_matrix, as_pandas, is_frame, select

MANIFEST = "MLmodel"
# For each flavour that MLflow can load without running the folder's code: the values that its settings may have. Any
# other setting, such as `code`, must be empty. None allows any value.
_CLASSES = ("Classifier", "Regressor", "RFClassifier", "RFRegressor", "Ranker")
_SKOPS = {"serialization_format": ["skops"], "skops_trusted_types": None}
_SAFE_SETTINGS: dict[str, Mapping[str, list[str] | None]] = {
    "sklearn": {"pickled_model": None, "sklearn_version": None, **_SKOPS},
    "xgboost": {
        **dict.fromkeys(("data", "model_format", "xgb_version")),
        "model_class": ["xgboost.core.Booster", *(f"xgboost.sklearn.XGB{kind}" for kind in _CLASSES)],
    },
    "lightgbm": dict.fromkeys(("data", "lgb_version", "model_class", *_SKOPS)),
    "catboost": dict.fromkeys(("data", "catboost_version", "model_type", "save_format")),
    "onnx": dict.fromkeys(("data", "onnx_version", "providers")),
    "python_function": {
        **dict.fromkeys(("data", "model_path", "env", "python_version", "loader_module")),
        "predict_fn": ["predict", "predict_proba"],
    },
}


def _import_mlflow(module: str) -> Any:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # riskcert sends nothing anywhere
    return import_extra(module, "mlflow")


def plain_model_file(manifest: bytes) -> tuple[str, str] | None:
    """The name and format of the one file that MLflow will load, if the manifest has it run no code besides."""
    flavours = import_extra("yaml", "mlflow").safe_load(manifest)["flavors"]
    if "python_function" not in flavours:
        raise RiskcertError("MLflow cannot call this model, since it has no python_function flavour. Save it with one.")
    entry = flavours["python_function"]
    library = entry["loader_module"].removeprefix("mlflow.")
    if flavours.keys() != {"python_function", library} or entry["loader_module"] != f"mlflow.{library}":
        return None
    for flavour, settings in flavours.items():
        allowed = _SAFE_SETTINGS.get(flavour, {})
        given = {name: value for name, value in settings.items() if value is not None}
        if not allowed or any(
            name not in allowed or value not in (allowed[name] or [value]) for name, value in given.items()
        ):
            return None
    own = flavours[library]
    names = {settings.get(key) for settings in (entry, own) for key in ("data", "model_path", "pickled_model")} - {None}
    is_estimator = library == "sklearn" or (
        library == "lightgbm" and own.get("model_class") != "lightgbm.basic.Booster"
    )
    if len(names) != 1 or (is_estimator and own.get("serialization_format") != "skops"):
        return None
    return names.pop(), "skops" if is_estimator else library


def load_folder(folder: Path) -> Any:
    return _import_mlflow("mlflow.pyfunc").load_model(str(folder.resolve()), suppress_warnings=True)


class MlflowCall(Call):
    """MLflow gives a classifier's labels alone, so the scores and the classes come from the model that it wraps."""

    expression = "PyFuncModel.predict(rows)"

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        self.schema, entry = model.metadata.get_input_schema(), model.metadata.flavors["python_function"]
        self.inner: Any = None
        if entry["loader_module"] in ("mlflow.sklearn", "mlflow.xgboost", "mlflow.lightgbm", "mlflow.catboost"):
            self.inner = call_for(model.get_raw_model(), from_file=from_file)
            self.inputs, self.text_inputs, self.recorded = (
                self.inner.inputs,
                self.inner.text_inputs,
                self.inner.recorded,
            )
        if (method := entry.get("predict_fn", "predict")) != "predict":
            output = {"predict_proba": "probabilities", "predict_log_proba": "logits"}.get(method)
            self.recorded = replace(self.recorded, output=output, scores=None)
        self.by_columns = self.schema is not None and not self.schema.is_tensor_spec()
        if self.by_columns and self.schema.has_input_names():
            self.inputs = [str(name) for name in self.schema.input_names()]
            self.text_inputs = [str(column.name) for column in self.schema.inputs if _type_of(column) == "string"]

    def answer(self, rows: Any) -> Answers:
        scored = isinstance(self.inner, EstimatorCall) and self.recorded.scores
        scores = self.inner.answer(private_copy(rows)).scores if scored else None
        return Answers.of(self.model.predict(self._prepared(rows)), scores)

    def _prepared(self, rows: Any) -> Any:
        """A file does not say how wide its numbers are, and MLflow refuses any but those of the signature."""
        if self.schema is not None and not self.by_columns and len(self.schema.inputs) == 1:
            kind = self.schema.inputs[0].type
            return as_matrix(rows).astype(kind) if np.dtype(kind).kind == "f" else rows
        if not is_frame(rows):
            return rows
        if not self.by_columns:
            return self.inner.prepared(rows) if self.inner is not None else as_pandas(rows)
        frame = as_pandas(select(rows, self.inputs) if self.inputs else rows)
        for name, column in zip(frame.columns, self.schema.inputs, strict=False):
            kind = frame[name].dtype.kind
            if (_type_of(column) in ("float", "double") and kind in "iuf") or (_type_of(column), kind) == (
                "integer",
                "i",
            ):
                cast = frame[name].astype(column.type.to_numpy())
                frame[name] = cast if cast.dtype.kind == "f" or (cast == frame[name]).all() else frame[name]
        return frame


def _type_of(column: Any) -> str:
    return str(getattr(column.type, "name", ""))
