"""The one way in which each kind of object is called: functions, estimators and PyTorch modules.

Boosters, ONNX sessions and MLflow models have files of their own, and `call_for` chooses among them all.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.data.layout import Layout
from riskcert.data.rows import RowSource, count_rows, is_polars, private_copy, take_as_given
from riskcert.errors import RiskcertError, import_extra
from riskcert.models.answers import Answers
from riskcert.models.columns import (
    are_only_positions,
    as_matrix,
    as_pandas,
    check_indicators,
    is_frame,
    select,
    sources_of,
)
from riskcert.models.references import is_instance

if TYPE_CHECKING:
    from riskcert.models.files import ModelFile

CLASSIFICATION, REGRESSION = "classification", "regression"
_ROWS_SEARCHED = 1 << 16


@dataclass(frozen=True)
class Recorded:
    """What a model says about its own outputs, or what the manual says that riskcert takes them for."""

    task: str | None = None
    classes: tuple[Any, ...] | None = None  # the labels that it predicts, in the order of its scores
    output: str | None = "probabilities"  # what real numbers from it are, for a classifier; None if nothing tells
    scores: str | None = None  # what it gives beside its labels
    is_default: bool = True  # whether `output` is only the manual's default


class Call:
    """A model, with the one expression that is evaluated on each batch of rows."""

    expression = "function(rows)"  # for the certificate to print
    recorded = Recorded()
    inputs: Sequence[str] | None = None  # the names of the columns that it reads, if it records them
    text_inputs: Sequence[str] = ()  # those that it records to be text, even where a file's cells look like numbers
    file: "ModelFile | None" = None  # what it was opened from

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        """A model `from_file` has no user at hand to build its frame, so it gets the one that pandas would read."""
        self.model, self.from_file = model, from_file
        self.name: str = getattr(model, "__qualname__", None) or type(model).__qualname__

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A cluster's worker opens the same file, since a model such as an ONNX session cannot be sent."""
        return super().__reduce_ex__(protocol) if self.file is None else (self.file.opened_again, ())

    def answer(self, rows: Any) -> Answers:
        """`rows` is a fresh copy, which the model may change."""
        return Answers.of(self.model(as_pandas(rows) if self.from_file else rows))

    def columns_among(self, columns: Sequence[Any]) -> list[Any]:
        """Those of a table's columns that it reads."""
        if not self.inputs:
            return list(columns)
        return list(dict.fromkeys(columns[at] for at, _ in sources_of(self.inputs, columns)))

    @property
    def names_its_inputs(self) -> bool:
        return bool(self.inputs) and not are_only_positions(self.inputs or ())

    def expression_for(self, rows: Any, order: np.ndarray) -> str:
        """Check that these rows hold its inputs, and say how it is called on them. `order` shuffles the rows."""
        if self.inputs and Layout.of(rows).columns:
            rows = take_as_given(rows, order[:_ROWS_SEARCHED]) if isinstance(rows, RowSource) else rows
            if check_indicators(rows, self.inputs):
                return self.expression.replace("rows", "pandas.get_dummies(rows)")
        return self.expression


class EstimatorCall(Call):
    """Anything with `predict`. Its scores come from `predict_proba`, or else from `decision_function`."""

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model, from_file=from_file)
        self.expression = f"{self.name}.predict(rows)"
        names = _attribute(model, "feature_names_in_")
        names = _names_of_first_step(model) if names is None else names
        self.inputs = None if names is None else [str(name) for name in names]
        classes, kind = _attribute(model, "classes_"), _estimator_type(model)
        classes = (-1, 1) if kind == "outlier_detector" else classes
        classes = tuple(np.asarray(classes).tolist()) if classes is not None and _is_flat(classes) else None
        task = REGRESSION if kind == "regressor" else CLASSIFICATION if classes or kind == "classifier" else None
        self.scorer = next((name for name in ("predict_proba", "decision_function") if hasattr(model, name)), None)
        if self.scorer == "decision_function" and len(classes or ()) > 2 and _compares_pairs_of_classes(model):
            self.scorer = None
        scores = self.scorer and {"predict_proba": "probabilities", "decision_function": "margins"}[self.scorer]
        self.recorded = Recorded(task, classes, scores=scores)
        if task == CLASSIFICATION:
            self.recorded = replace(self.recorded, output="labels", is_default=False)

    def prepared(self, rows: Any) -> Any:
        rows = select(rows, self.inputs) if self.inputs and is_frame(rows) else rows
        return as_pandas(rows) if self.from_file else rows

    def answer(self, rows: Any) -> Answers:
        if not (self.from_file and is_polars(rows) and not self.inputs):
            return self._predict(self.prepared(rows))
        # A model that records no names was fitted on a list of texts or on an array, unless it is its user's own class.
        frame = as_pandas(rows)
        texts = [frame.iloc[:, 0]] if rows.width == 1 and str(rows.dtypes[0]) == "String" else []
        return first_that_works(self._predict, [*texts, frame.to_numpy(), frame])

    def _predict(self, rows: Any) -> Answers:
        import joblib

        # A threaded forest adds up its trees in varying order, which changes the last bits.
        with joblib.parallel_config(backend="sequential"):
            scores = self.scorer and getattr(self.model, self.scorer)(private_copy(rows))
            return Answers.of(self.model.predict(rows), scores)


def _attribute(model: Any, name: str) -> Any:
    with contextlib.suppress(AttributeError, ValueError):  # a booster's estimator raises either
        return getattr(model, name)


def _names_of_first_step(model: Any) -> Any:
    """A pipeline or a search does not pass on the names that CatBoost records, nor those behind a "passthrough"."""
    model = getattr(model, "best_estimator_", model)
    steps = [step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")]
    if steps:
        return _names_of_first_step(steps[0])
    return _attribute(model, "feature_names_" if is_instance(model, "catboost.CatBoost") else "feature_names_in_")


def _is_flat(classes: Iterable[Any]) -> bool:
    return all(np.ndim(label) == 0 for label in classes) and len(list(classes)) > 0


def _estimator_type(model: Any) -> str | None:
    with contextlib.suppress(AttributeError):
        return model.__sklearn_tags__().estimator_type
    return getattr(model, "_estimator_type", None)


def _compares_pairs_of_classes(model: Any) -> bool:
    """An SVC can give a margin for each pair of classes. With three classes, that looks like one for each class."""
    model = getattr(model, "best_estimator_", model)
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    return any(name.endswith("decision_function_shape") and value == "ovo" for name, value in parameters.items())


def first_that_works(predict: Callable[[Any], Answers], forms: Sequence[Any]) -> Answers:
    """The answers for the first form of the same rows that the model accepts, or else the first form's error."""
    failures: list[Exception] = []
    for rows in forms:
        try:
            if len(answers := predict(rows)) == count_rows(rows):
                return answers
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return answers


class ModuleCall(Call):
    """A PyTorch module, under `eval()` and `no_grad()`. Each of its parts gets its own mode back afterwards."""

    recorded = Recorded(output="logits")
    expression = "module.eval()(torch.as_tensor(rows))"
    _ROWS_AT_A_TIME = 256

    def answer(self, rows: Any) -> Answers:
        torch, module = import_extra("torch", "torch"), self.model
        tensor, modes = torch.as_tensor(as_matrix(rows)), [(part, part.training) for part in module.modules()]
        weights = [one for one in (*module.parameters(), *module.buffers()) if one.is_floating_point()]
        # A quantised network packs its weights away, and takes single precision.
        forms = [tensor.to(weights[0].device, weights[0].dtype)] if weights else [tensor, tensor.float()]
        if not tensor.is_floating_point():  # an embedding takes whole numbers as they are
            embeds = any("Embedding" in type(part).__name__ for part, _ in modes)
            forms.insert(0 if embeds else len(forms), tensor.to(forms[0].device, torch.int64))
        try:
            module.eval()
            with torch.no_grad():
                return first_that_works(self._forward, forms)
        finally:
            for part, training in modes:
                part.training = training

    def _forward(self, tensor: Any) -> Answers:
        outputs = (self.model(batch.clone()) for batch in tensor.split(self._ROWS_AT_A_TIME))
        logits = (one["logits"] if isinstance(one, dict) else getattr(one, "logits", one) for one in outputs)
        return Answers.joined([Answers.of(one) for one in logits])


def call_for(model: Any, *, from_file: bool = False) -> Call:
    """The call for any object that riskcert can certify."""
    from riskcert.models import boosters, mlflow_folders, onnx_graphs

    if isinstance(model, type) or not (callable(model) or hasattr(model, "predict") or hasattr(model, "run")):
        raise _no_model(model)
    last_step = boosters.last_step(model)
    kinds: list[tuple[bool, type[Call]]] = [
        (is_instance(model, "xgboost.Booster"), boosters.XGBoostCall),
        (is_instance(model, "lightgbm.Booster"), boosters.LightGBMCall),
        (is_instance(model, "catboost.CatBoost"), boosters.CatBoostCall),
        (is_instance(last_step, "xgboost.XGBModel", "lightgbm.LGBMModel"), boosters.BoosterEstimatorCall),
        (is_instance(model, "onnxruntime.InferenceSession"), onnx_graphs.OnnxCall),
        (is_instance(model, "mlflow.pyfunc.PyFuncModel"), mlflow_folders.MlflowCall),
        (hasattr(model, "predict"), EstimatorCall),
        (is_instance(model, "torch.nn.Module"), ModuleCall),
        (callable(model), Call),
    ]
    if (kind := next((kind for applies, kind in kinds if applies), None)) is None:
        raise _no_model(model)
    return kind(model, from_file=from_file)


def _no_model(model: Any) -> RiskcertError:
    return RiskcertError(
        f"{model!r:.80} is no model. Pass a fitted estimator, a PyTorch module, a booster, a function of the rows, "
        "or the path of a model file."
    )
