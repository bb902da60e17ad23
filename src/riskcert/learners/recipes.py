"""Estimators as JSON and back, with no pickle and no import of a name that a file supplies.

Classes resolve against the allow-list. Anything else is described as "external", by name and digest, and must be
passed in again by whoever loads or verifies.
"""

import functools
import importlib.metadata
import inspect
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.errors import ArchiveError, CodeNeededError
from riskcert.learners import fitted_format_1
from riskcert.learners.allowed import BOOSTERS, check_parameters, constant_name, known_class, known_constant, known_name
from riskcert.learners.fitted import is_fitted
from riskcert.learners.pinning import holdings_digest, state_digest
from riskcert.models.identity import Unrepeatable
from riskcert.models.references import is_library, package_of

_ARRAY_TYPES = ("bool", "object", "float32", "float64", "int32", "int64", "uint8")
_LARGEST_INLINE_ARRAY = 10_000
_DISTRIBUTIONS = {
    "sklearn": ("scikit-learn",),
    "xgboost": ("xgboost", "xgboost-cpu"),
    "lightgbm": ("lightgbm",),
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu"),
    "torch": ("torch",),
}


class ExternalCodeError(CodeNeededError):
    """`build` met something that a recipe cannot carry. `reason` completes "The recipe uses …"."""

    def __init__(self, name: str, reason: str = "") -> None:
        super().__init__(name)
        self.reason = reason


class _External(dict[str, Any]):
    """The description of what format 1 counted as user code, which also knows how that format described it."""

    format_1: Any = None


def describe(value: Any) -> Any:
    """Describe an estimator, or any parameter of one, as JSON.

    User code and fitted models are given by their name and `state_digest`.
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
    if (constant := constant_name(value)) is not None:
        return {"constant": constant}
    name = known_name(type(value))
    if name is None or is_fitted(value):
        described = _describe_external(value)
    else:
        output = getattr(value, "_sklearn_output_config", {}).get("transform")
        described = {"class": name, "parameters": _describe_all(_parameters(value))}
        described |= {"output": output} if output else {}
        if package_of(type(value)) not in BOOSTERS:
            return described
    described = _External(described)
    described.format_1 = _describe_external_in_format_1(value)
    return described


def _describe_external(value: Any) -> dict[str, Any]:
    if isinstance(value, functools.partial):
        return {"external": "partial", "parameters": _describe_all(_partial_parts(value)), "state": state_digest(value)}
    name = (value if isinstance(value, type) or inspect.isroutine(value) else type(value)).__qualname__
    if inspect.ismethod(value) and package_of(type(value.__self__)) == "riskcert":
        name = value.__name__  # another release may define it in another class
    if is_fitted(value):
        source = {"package": package} if (package := package_of(type(value))) in _DISTRIBUTIONS else {}
        return {"external": name, "fitted": True, "state": state_digest(value), **source}
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return {"external": name, "state": state_digest(value)}
    # A user's estimator may wrap a finished model that none of its parameters shows, such as the content of a file.
    state = {} if is_library(type(value)) else {"state": holdings_digest(value)}
    return {"external": name, "parameters": _describe_all(_parameters(value)), **state}


def _describe_external_in_format_1(value: Any) -> dict[str, Any] | None:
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
    parameters = value.get_params(deep=False)
    for name in parameters.keys() & set(getattr(value, "_described_if_set", ())):
        if parameters[name] is inspect.signature(type(value)).parameters[name].default:  # a label may be 0 or False
            del parameters[name]
    return {**parameters, **({"memory": None} if hasattr(value, "steps") else {})}


def _describe_all(parameters: Mapping[str, Any]) -> dict[str, Any]:
    # scikit-learn marks parameters on their way out with these values.
    passing = ("deprecated", "warn")
    return {
        name: describe(item) for name, item in parameters.items() if not (isinstance(item, str) and item in passing)
    }


def build(description: Any) -> Any:
    """Build the object that `describe` described.

    User code or a fitted model raises `ExternalCodeError`, and a name that is not on the allow-list `ArchiveError`.
    """
    if isinstance(description, list):
        return [build(item) for item in description]
    if not isinstance(description, dict):
        return description
    match description:
        case {"external": str(name)}:
            raise ExternalCodeError(name, _why_external(name, description))
        case {"class": str(name), "parameters": dict(parameters)}:
            built = construct(name, {key: build(item) for key, item in parameters.items()})
            output = description.get("output")
            return built.set_output(transform=output) if output in ("pandas", "polars") else built
        case {"constant": str(name)} if known_constant(name) is not None:
            return known_constant(name)
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(build(items))
        case {"slice": [_, _, _] as parts}:
            return slice(*build(parts))
        case {"dict": list(pairs)}:
            return dict(build(pairs))
        case {"array": values, "dtype": str(dtype)} if dtype in _ARRAY_TYPES:
            return np.array(build(values), dtype=dtype)
    raise ArchiveError(f"The recipe holds {description!r:.80}, which this version does not know. Upgrade riskcert.")


def _why_external(name: str, description: Mapping[str, Any]) -> str:
    if description.get("fitted"):
        return f"{name:.80}, which was already fitted when it was passed in"
    if "digest" in description:
        return f"{name:.80}, which was already fitted or held state of its own when it was passed in"
    return f"{name:.80}, which is not part of scikit-learn, XGBoost, LightGBM or riskcert"


def construct(name: str, parameters: Mapping[str, Any]) -> Any:
    """Make an instance of a class on the allow-list, such as `sklearn.svm.SVC` or `xgboost.XGBClassifier`.

    Any other class raises `ArchiveError`, as does a parameter that would read or write files or use the network.
    """
    known = known_class(name)
    if known is None:
        raise ArchiveError(
            f"The recipe names {name!r:.80}, which is not a scikit-learn, XGBoost, LightGBM or riskcert estimator."
        )
    check_parameters(known, parameters)
    if package_of(known) in BOOSTERS:  # they take any keyword, and hand it to their compiled code
        return known(**{key: item for key, item in parameters.items() if item is not None})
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
    if isinstance(given, _External) and "state" not in recorded and recorded.keys() != given.keys():
        if "digest" in recorded and isinstance(given.get("state"), Unrepeatable):  # its outputs are compared instead
            return bool(recorded["external"] == given["external"])
        return same_code(recorded, given.format_1)
    if recorded.keys() != given.keys():
        return False
    if isinstance(given.get("state"), Unrepeatable):
        return same_code(recorded.get("parameters"), given.get("parameters"))
    shared = recorded.get("parameters", {}).keys() & given.get("parameters", {}).keys()
    return all(same_code(recorded[key], given[key]) for key in recorded if key != "parameters") and all(
        same_code(recorded["parameters"][key], given["parameters"][key]) for key in shared - {"n_jobs", "verbose"}
    )


def packages(recipe: Any) -> set[str]:
    """The distributions that a recipe's models come from, whose versions a certificate should record.

    They are named as installed here, so XGBoost may be `xgboost-cpu`.
    """
    if isinstance(recipe, list):
        return set().union(*map(packages, recipe))
    if not isinstance(recipe, dict):
        return set()
    named = (str(recipe.get("class")).partition(".")[0], recipe.get("package"), recipe.get("library"))
    found = {_installed_as(name) for name in named if isinstance(name, str) and name in _DISTRIBUTIONS}
    return found | packages(list(recipe.values()))


def _installed_as(package: str) -> str:
    names = _DISTRIBUTIONS[package]
    return next((name for name in names if any(importlib.metadata.distributions(name=name))), names[0])
