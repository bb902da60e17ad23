"""The allow-list: the only classes, functions and parameters that a name in an archive can stand for."""

import functools
import importlib
import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from riskcert.errors import ArchiveError, import_extra
from riskcert.models.references import package_of

_SKLEARN_MODULES = (
    *("calibration", "cluster", "compose", "cross_decomposition", "decomposition", "discriminant_analysis", "dummy"),
    *("ensemble", "feature_extraction", "feature_extraction.text", "feature_selection", "gaussian_process"),
    *("gaussian_process.kernels", "impute", "isotonic", "kernel_approximation", "kernel_ridge", "linear_model"),
    *("manifold", "mixture", "model_selection", "multiclass", "naive_bayes", "neighbors", "neural_network"),
    *("pipeline", "preprocessing", "random_projection", "semi_supervised", "svm", "tree"),
)
_SKLEARN_HELPERS = {"make_column_selector", "KFold", "StratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit"}
_SKLEARN_FUNCTIONS = ("chi2", "f_classif", "f_regression", "r_regression")
_NUMPY_NAMES = (
    *("float32", "float64", "int32", "int64", "uint8", "bool_", "number", "floating", "integer"),
    *("log", "log1p", "exp", "expm1", "sqrt", "square", "absolute", "tanh", "arcsinh"),
)
BOOSTERS = {
    "xgboost": ("XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"),
    "lightgbm": ("LGBMClassifier", "LGBMRegressor"),
}
_OUR_BOOSTERS = ("BoostedClassifier", "BoostedRegressor")
# The boosters' parameters, under all their aliases, that name a file or another host.
_NAMES_FILE_OR_HOST = re.compile(
    r".*(file|path|machine|worker|federated|dmlc|rabit|snapshot|save_|model_(in|out|dir)|(in|out)put_model).*"
    r"|(.*_)?(port|result|config)|(train|valid|test)(_data)?|data|fs|forced_splits|mlist|nodes|convert_model"
    r"|(name_pred|pred_name|predict_name|prediction_name|name_dump)"
)


def known_name(cls: type) -> str | None:
    """The name of a class on the allow-list, or None."""
    package, *inner = cls.__module__.split(".")
    if package not in ("riskcert", "sklearn", *BOOSTERS):
        return None
    modules = [".".join([package, *inner[:depth]]) for depth in (1, 2)] if package == "sklearn" else [package]
    return next((name for module in modules if known_class(name := f"{module}.{cls.__name__}") is cls), None)


def known_class(name: str) -> type | None:
    """The class that a name stands for, or None. Only modules listed here are ever imported."""
    module, _, class_name = name.rpartition(".")
    if module in BOOSTERS:
        return getattr(import_extra(module, module), class_name) if class_name in BOOSTERS[module] else None
    if module == "riskcert" and class_name in _OUR_BOOSTERS:
        found = getattr(importlib.import_module("riskcert.learners.boosters"), class_name)
    elif module == "riskcert":
        package = importlib.import_module("riskcert")
        found = getattr(package, class_name) if class_name in package.EXPORTS else None
    else:
        ours = next((known for known in _SKLEARN_MODULES if f"sklearn.{known}" == module), None)
        found = vars(importlib.import_module(f"sklearn.{ours}")).get(class_name) if ours else None
    if not isinstance(found, type) or class_name.startswith("_") or inspect.isabstract(found):
        return None
    is_kernel = found.__module__ == "sklearn.gaussian_process.kernels" and hasattr(found, "get_params")
    return found if issubclass(found, BaseEstimator) or is_kernel or class_name in _SKLEARN_HELPERS else None


@functools.cache
def _plain_constants() -> dict[str, Any]:
    """Types and functions that need no code passed in, by name."""
    return {
        **{f"numpy.{name}": getattr(np, name) for name in _NUMPY_NAMES},
        **{kind.__name__: kind for kind in (bool, int, float, str, object)},
    }


def known_constant(name: str) -> Any:
    """The type or function that a name stands for, or None."""
    module, _, function = name.rpartition(".")
    if module == "sklearn.feature_selection" and function in _SKLEARN_FUNCTIONS:
        return getattr(importlib.import_module("sklearn.feature_selection"), function)
    return _plain_constants().get(name)


def constant_name(value: Any) -> str | None:
    """The name of a type or function on the allow-list, or None."""
    names = [f"sklearn.feature_selection.{value.__name__}"] if inspect.isfunction(value) else _plain_constants()
    return next((name for name in names if known_constant(name) is value), None)


def check_parameters(cls: type, parameters: Mapping[str, Any]) -> None:
    """Refuse parameters with which a class would read or write files or use the network."""
    settings = [(name, value, package_of(cls) in BOOSTERS) for name, value in parameters.items()]
    for holder in ("kwargs", "_other_params", "param_grid", "param_distributions"):
        # A search sets the parameters of whatever it holds, under names such as "step__input".
        for grid in held if isinstance(held := parameters.get(holder), list | tuple) else [held]:
            pairs = grid.items() if isinstance(grid, Mapping) else ()
            settings += [(str(name).rpartition("__")[2], value, True) for name, value in pairs]
    for name, value, of_booster in settings:
        values = list(np.ravel(value)) if isinstance(value, np.ndarray) else value
        values = [item for item in (values if isinstance(values, list | tuple) else [values]) if item is not None]
        texts = [item for item in values if isinstance(item, str)]
        reads = (name == "memory" and values) or (name == "input" and {"file", "filename"} & set(texts))
        # LightGBM joins its parameters into one text, so "a b=c" would be two of them.
        joined = of_booster and name[:1] != "_" and any("=" in text for text in (name, *_texts(values)))
        if reads or joined or (of_booster and values and any(map(_NAMES_FILE_OR_HOST.fullmatch, name.split()))):
            raise ArchiveError(
                f"The recipe asks {cls.__name__} to read or write files or to use the network, with {name!r:.60}, "
                "which an archive may not do. Fit it without that parameter."
            )


def _texts(values: Any) -> list[str]:
    if isinstance(values, list | tuple | set | frozenset | np.ndarray):
        return [text for item in values for text in _texts(item)]
    return [values] if isinstance(values, str) else []
