"""Finds what is already fitted inside an estimator, and pins it by a digest."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

_DEEPEST = 12


def fitted_parts(value: Any) -> list[Any]:
    """The fitted estimators in `value`, outermost first."""
    if isinstance(value, list | tuple):
        return [part for item in value for part in fitted_parts(item)]
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return []
    inner = fitted_parts(list(value.get_params(deep=False).values()))
    return [value, *inner] if is_fitted(value) else inner


def is_fitted(estimator: Any) -> bool:
    """Whether this estimator itself holds learnt state. A Pipeline does not; its steps do."""
    if isinstance(estimator, FrozenEstimator):
        return True
    learnt = [name for name in getattr(estimator, "__dict__", ()) if name.endswith("_") and not name.startswith("_")]
    # Attributes that the constructor sets were not learnt.
    return bool(learnt) and not set(learnt) <= set(vars(clone(estimator)))


def state_digest(value: Any) -> str:
    """A digest of the numbers and texts that an object holds, the same after pickling and unpickling it."""
    digest = hashlib.sha256()
    _feed(digest, value, _DEEPEST)
    return digest.hexdigest()


def _feed(digest: Any, value: Any, depth: int) -> None:
    if hasattr(value, "state_dict") and not isinstance(value, type):
        value = value.state_dict()
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
        digest.update(str(value.shape).encode() + value.tobytes())
    elif value is None or isinstance(value, str | bytes | int | float | np.generic):
        digest.update(repr(value).encode())
    elif depth:
        for part in _contents(value):
            _feed(digest, part, depth - 1)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value[name] for name in value.dtype.names] if value.dtype.names else list(value.ravel())
    if scipy.sparse.issparse(value):
        return list(scipy.sparse.find(value))
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=str) if key != "_sklearn_version" for part in (key, value[key])]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, type) or callable(value):
        return [getattr(value, "__qualname__", None)]
    try:
        return [value.__getstate__()]
    except (AttributeError, TypeError):
        return []
