"""Estimators as JSON and back, with no pickle and no import of a name that a file supplies.

Classes resolve against scikit-learn's and our own. Anything else is described as "external", by name, and must be
passed in again by whoever loads or verifies.
"""

import functools
import importlib
import inspect
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from riskcert.errors import ArchiveError, CodeNeededError
from riskcert.learners import fitted_format_1
from riskcert.learners.fitted import is_fitted, state_digest
from riskcert.learners.references import is_library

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
_LARGEST_INLINE_ARRAY = 10_000


class OutsideCodeError(CodeNeededError):
    """`build` met something that a recipe cannot carry. `reason` completes "The recipe uses …"."""

    def __init__(self, name: str, reason: str = "") -> None:
        super().__init__(name)
        self.reason = reason


class _Outside(dict[str, Any]):
    """The description of outside code, which also knows how format 1 described the same object."""

    format_1: Any = None


def describe(value: Any) -> Any:
    """Describe an estimator, or any parameter of one, as JSON.

    Parameters
    ----------
    value : object
        What to describe. Outside code and fitted models are given by their name and `state_digest`.

    Returns
    -------
    object
        Lists, dictionaries and plain values.

    Examples
    --------
    >>> from sklearn.preprocessing import Normalizer
    >>> describe(Normalizer())
    {'class': 'sklearn.preprocessing.Normalizer', 'parameters': {'copy': True, 'norm': 'l2'}}
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the learner replaces it with a seed from the recipe
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | range):
        return [describe(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [describe(item) for item in value]}
    if isinstance(value, slice):
        return {"slice": [describe(part) for part in (value.start, value.stop, value.step)]}
    if isinstance(value, Mapping):
        return {"dict": [[describe(key), describe(item)] for key, item in value.items()]}
    if type(value).__name__ in ("Index", "RangeIndex"):
        return describe(value.tolist())
    if isinstance(value, np.ndarray) and value.size <= _LARGEST_INLINE_ARRAY and value.dtype.kind in "biufUO":
        return {"array": describe(value.tolist()), "dtype": "object" if value.dtype.kind == "U" else value.dtype.name}
    return _describe_code(value)


def _describe_code(value: Any) -> dict[str, Any]:
    for known, constant in _constants().items():
        if value is constant:
            return {"constant": known}
    name = _known_name(type(value))
    if name is not None and not is_fitted(value):
        output = getattr(value, "_sklearn_output_config", {}).get("transform")
        return {
            "class": name,
            "parameters": _describe_all(_parameters(value)),
            **({"output": output} if output else {}),
        }
    described = _Outside(_describe_outside(value))
    described.format_1 = _describe_outside_in_format_1(value)
    return described


def _describe_outside(value: Any) -> dict[str, Any]:
    if isinstance(value, functools.partial):
        return {"external": "partial", "parameters": _describe_all(_partial_parts(value)), "state": state_digest(value)}
    name = (value if isinstance(value, type) or inspect.isroutine(value) else type(value)).__qualname__
    if is_fitted(value):
        return {"external": name, "fitted": True, "state": state_digest(value)}
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return {"external": name, "state": state_digest(value)}
    # A user's estimator may wrap a finished model that none of its parameters shows, such as the content of a file.
    state = {} if is_library(type(value)) else {"state": state_digest(value)}
    return {"external": name, "parameters": _describe_all(_parameters(value)), **state}


def _describe_outside_in_format_1(value: Any) -> dict[str, Any] | None:
    if isinstance(value, functools.partial):
        return {"external": "partial", "parameters": _describe_all(_partial_parts(value))}
    if isinstance(value, type) or inspect.isroutine(value):
        return {"external": value.__qualname__}
    try:
        if not hasattr(value, "get_params") or fitted_format_1.is_fitted(value):
            return {"external": type(value).__qualname__, "digest": fitted_format_1.state_digest(value)}
    except Exception:  # then no archive of format 1 was ever made with this object
        return None
    return {"external": type(value).__qualname__, "parameters": _describe_all(_parameters(value))}


def _partial_parts(value: functools.partial[Any]) -> dict[str, Any]:
    return {"function": value.func, "arguments": list(value.args), **value.keywords}


def _parameters(value: Any) -> dict[str, Any]:
    if not hasattr(value, "get_params"):
        return {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}
    return {**value.get_params(deep=False), **({"memory": None} if hasattr(value, "steps") else {})}


def _describe_all(parameters: Mapping[str, Any]) -> dict[str, Any]:
    # scikit-learn marks parameters on their way out with these values.
    passing = ("deprecated", "warn")
    return {
        name: describe(item) for name, item in parameters.items() if not (isinstance(item, str) and item in passing)
    }


def build(description: Any) -> Any:
    """The object that `describe` described. Raises `CodeNeededError` on meeting external code."""
    if isinstance(description, list):
        return [build(item) for item in description]
    if not isinstance(description, dict):
        return description
    match description:
        case {"external": str(name)}:
            raise OutsideCodeError(name, _why_outside(name, description))
        case {"class": str(name), "parameters": dict(parameters)}:
            built = construct(name, {key: build(item) for key, item in parameters.items()})
            output = description.get("output")
            return built.set_output(transform=output) if output in ("pandas", "polars") else built
        case {"constant": str(name)} if name in _constants():
            return _constants()[name]
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(build(items))
        case {"slice": [_, _, _] as parts}:
            return slice(*build(parts))
        case {"dict": list(pairs)}:
            return dict(build(pairs))
        case {"array": values, "dtype": str(dtype)} if dtype in ("bool", "object") or dtype in _NUMPY_NAMES[:5]:
            return np.array(build(values), dtype=dtype)
    raise ArchiveError(f"The recipe holds {description!r:.80}, which this version does not know. Upgrade riskcert.")


def _why_outside(name: str, description: Mapping[str, Any]) -> str:
    if description.get("fitted"):
        return f"{name:.80}, which was already fitted on other data, so the recipe cannot build it again"
    if "digest" in description:
        return f"{name:.80}, which was already fitted or holds state of its own, so the recipe cannot build it again"
    return f"{name:.80}, which is not part of scikit-learn or riskcert, and an archive carries no code"


def construct(name: str, parameters: Mapping[str, Any]) -> Any:
    known = _known_class(name)
    if known is None:
        raise ArchiveError(f"The recipe names {name!r:.80}, which is not a scikit-learn or riskcert estimator.")
    if parameters.get("memory") is not None or parameters.get("input") in ("file", "filename"):
        raise ArchiveError(f"The recipe asks {name} to read or write files, which an archive may not do.")
    # A parameter that a newer library has dropped is left out; the check of the predictions tells if it mattered.
    accepted = inspect.signature(known).parameters
    return known(**{key: item for key, item in parameters.items() if key in accepted})


def needs_code(description: Any) -> bool:
    """Whether a description names code that an archive cannot carry."""
    if isinstance(description, dict):
        return "external" in description or needs_code(list(description.values()))
    return isinstance(description, list) and any(map(needs_code, description))


def same_code(recorded: Any, given: Any) -> bool:
    """Whether two descriptions agree, apart from parameters that only one version of a library has."""
    if isinstance(recorded, list) and isinstance(given, list):
        return len(recorded) == len(given) and all(map(same_code, recorded, given))
    if not (isinstance(recorded, dict) and isinstance(given, dict)):
        return bool(recorded == given)
    if isinstance(given, _Outside) and "state" not in recorded and recorded.keys() != given.keys():
        return same_code(recorded, given.format_1)
    if recorded.keys() != given.keys():
        return False
    shared = recorded.get("parameters", {}).keys() & given.get("parameters", {}).keys()
    return all(same_code(recorded[key], given[key]) for key in recorded if key != "parameters") and all(
        same_code(recorded["parameters"][key], given["parameters"][key]) for key in shared - {"n_jobs", "verbose"}
    )


def _known_name(cls: type) -> str | None:
    package, *inner = cls.__module__.split(".")
    if package not in ("riskcert", "sklearn"):
        return None
    modules = [package] if package == "riskcert" else [".".join([package, *inner[:depth]]) for depth in (1, 2)]
    return next((name for module in modules if _known_class(name := f"{module}.{cls.__name__}") is cls), None)


def _known_class(name: str) -> type | None:
    module, _, class_name = name.rpartition(".")
    if module == "riskcert":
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
def _constants() -> dict[str, Any]:
    selection = importlib.import_module("sklearn.feature_selection")
    return {
        **{f"numpy.{name}": getattr(np, name) for name in _NUMPY_NAMES},
        **{f"sklearn.feature_selection.{name}": getattr(selection, name) for name in _SKLEARN_FUNCTIONS},
        **{kind.__name__: kind for kind in (bool, int, float, str, object)},
    }
