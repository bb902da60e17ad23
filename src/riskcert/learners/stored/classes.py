"""The classes that a stored model may hold, and which of their attributes are kept."""

import functools
import importlib
import inspect
from typing import Any

from sklearn.base import BaseEstimator

from riskcert.learners.allowed import check_parameters, known_class, known_name
from riskcert.learners.stored.pools import require

# What fitted estimators hold, besides the classes that a recipe may name.
_INNER = {
    "_BinMapper": "sklearn.ensemble._hist_gradient_boosting.binning",
    "_BinaryGaussianProcessClassifierLaplace": "sklearn.gaussian_process._gpc",
    "_CalibratedClassifier": "sklearn.calibration",
    "_ConstantPredictor": "sklearn.multiclass",
    "_SigmoidCalibration": "sklearn.calibration",
    "_TemperatureScaling": "sklearn.calibration",
    "FrozenEstimator": "sklearn.frozen",
}
_OUR_MODELS = ("riskcert.TableEncoder", "riskcert.BoostedClassifier", "riskcert.BoostedRegressor")
# Addresses, timings, thread counts, records of training with a value for each row, and what only training needs.
_LEFT_OUT = frozenset(
    {"_sklearn_version", "_stop_words_id", "refit_time_", "cv_results_", "n_jobs", "n_threads", "_metadata_request"}
    | {"_optimizer", "_loss_function_", "_best_coefs", "_best_intercepts", "_scorer", "scorer_", "_sample_weight"}
    | {"_evals_result", "_best_score", "evals_result_", "oob_decision_function_", "oob_prediction_", "labels_"}
)


@functools.cache
def name_of(cls: type) -> str | None:
    """The name under which a class is stored, or None if it is not on the allow-list."""
    if _INNER.get(cls.__name__) in (cls.__module__, cls.__module__.rpartition(".")[0]):
        return cls.__name__
    name = known_name(cls)
    return None if name is None or (name.startswith("riskcert.") and name not in _OUR_MODELS) else name


def class_named(name: str) -> type:
    cls = getattr(importlib.import_module(_INNER[name]), name, None) if name in _INNER else known_class(name)
    require(cls is not None and name_of(cls) == name, f"it names {name!r:.80}, which is not an allowed class")
    assert cls is not None
    return cls


def state_of(value: Any) -> dict[str, Any]:
    """The attributes to store, sorted."""
    state = dict(value.__getstate__() if isinstance(value, BaseEstimator) else vars(value))
    # Recipes that differ only in this setting count as the same.
    cls: Any = type(value)
    left_out = _LEFT_OUT | ({"verbose"} & _defaults(cls).keys())
    if "_n_threads" in state:
        state["_n_threads"] = 1
    if state.get("memory") is not None:
        state["memory"] = None
    return {name: state[name] for name in sorted(state.keys() - left_out)}


def object_from(cls: Any, state: dict[str, Any]) -> Any:
    """An instance with these attributes. Parameters that were left out, or that are new, take their defaults."""
    check_parameters(cls, state)
    hidden = state.keys() & _class_members(cls)
    require(not hidden, f"{cls.__name__} has attributes that hide its own: {sorted(hidden)}")
    built = cls() if cls.__module__.startswith(("xgboost", "lightgbm")) else cls.__new__(cls)
    vars(built).update({**_defaults(cls), **vars(built), **state})
    if cls.__name__ == "IsotonicRegression" and "X_thresholds_" in state:
        built._build_f(built.X_thresholds_, built.y_thresholds_)
    return built


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


@functools.cache
def _class_members(cls: type) -> frozenset[str]:
    """Methods, and the settings of a class that choose its compiled code."""
    members = {name for base in cls.__mro__ for name, member in vars(base).items() if inspect.isroutine(member)}
    return frozenset({*members, "_impl", "_sparse_kernels", "_in_fit", "__class__", "__dict__"})
