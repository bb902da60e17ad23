"""How archives of format 1 found and pinned fitted models. Their recipes hold these digests, so they never change."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

_DEEPEST = 12


def fitted_parts(value: Any, depth: int = _DEEPEST) -> list[Any]:
    """The fitted estimators that `value` holds or that its functions refer to, outermost first."""
    inner = [part for held in _held_by(value) for part in fitted_parts(held, depth - 1)] if depth else []
    return [value, *inner] if _is_estimator(value) and is_fitted(value) else inner


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | Mapping):
        return list(value.values() if isinstance(value, Mapping) else value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__self__]
    if inspect.isfunction(value):
        # scikit-learn's optional methods are wrappers around the bound method.
        wrapped = getattr(value, "__wrapped__", None)
        with contextlib.suppress(ValueError):
            names = inspect.getclosurevars(value)
            referred = (*names.nonlocals.values(), *names.globals.values(), *(value.__defaults__ or ()), wrapped)
            return [held for held in referred if _is_estimator(held) or inspect.ismethod(held)]
    return list(value.get_params(deep=False).values()) if _is_estimator(value) else []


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
