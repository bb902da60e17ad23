"""Pins a fitted model or a function by a digest of its state."""

import datetime
import decimal
import enum
import functools
import hashlib
import inspect
import os
import re
import site
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse

from riskcert.data.rows import is_pandas, is_polars
from riskcert.learners import booster_text, references
from riskcert.learners.fitted import NOT_STATE, PLAIN, fitted_parts, is_fitted, is_instance
from riskcert.learners.references import is_library, package_of

_SHOWN = (*PLAIN, range, slice, np.dtype, enum.Enum, decimal.Decimal, datetime.date, datetime.timedelta)
_NUMERIC_PACKAGES = ("sklearn", "scipy", "numpy", "pandas", "riskcert", "_loss")
_MODEL_FILES = (
    *(".onnx", ".ort", ".json", ".ubj", ".txt", ".model", ".bin", ".skops", ".pkl", ".pickle", ".joblib", ".cbm"),
    *(".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".keras", ".tflite", ".npy", ".npz"),
)
_DEEPEST = 100


def state_digest(value: Any) -> str:
    """Pin a model by a digest of what it is.

    The digest covers the numbers and texts that the object holds, a booster's trees, a module's weights, the model
    files that it names, and what a function closes over. It leaves out what predicting changes, such as counters and
    caches, and it is the same after pickling and unpickling.

    Parameters
    ----------
    value : object
        A fitted model, a function or a callable object.

    Returns
    -------
    str
        SHA-256, in hexadecimal.

    Examples
    --------
    >>> def above(threshold):
    ...     return lambda X: X[:, 0] > threshold
    >>> state_digest(above(1)) == state_digest(above(1)), state_digest(above(1)) == state_digest(above(2))
    (True, False)
    """
    # Code of other packages is known by its name alone, but the models that it refers to count.
    return _Digests().of([value, fitted_parts(value, scratch=False)], frozenset(), 0).hex()


def local_digest(value: Any) -> str:
    """Like `state_digest`, but it follows all code that is not installed, so it holds for this machine only."""
    installed = (*site.getsitepackages(), site.getusersitepackages())
    own = {
        package_of(module)
        for module in list(sys.modules.values())
        if isinstance(module, ModuleType)
        and not is_library(module)
        and not str(vars(module).get("__file__") or installed[0]).startswith(installed)
    }
    return state_digest(value) + _Digests().of(value, frozenset(own), 0).hex()


def holdings_digest(estimator: Any) -> str:
    """Pin what an unfitted estimator holds besides its parameters: attributes, model files and fitted models.

    Unlike `state_digest` it leaves out the estimator's code, so it outlasts an upgrade of that.

    Parameters
    ----------
    estimator : object
        Anything with `get_params`.

    Returns
    -------
    str
        SHA-256, in hexadecimal.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> holdings_digest(SVC(C=1)) == holdings_digest(SVC(C=2))
    True
    """
    digests, parameters = _Digests(), estimator.get_params(deep=False)
    digests.of(estimator, frozenset(), 0)  # to find the files
    held = {
        name: part for name, part in references.attributes(estimator, scratch=False).items() if name not in parameters
    }
    return state_digest([held, sorted(digests.files), fitted_parts(estimator, scratch=False)])


class _File(str):
    """The digest of a file's content."""


class _Digests:
    def __init__(self) -> None:
        self.files: set[str] = set()
        self.known: dict[int, tuple[Any, bytes]] = {}  # with the object, so that its id is not used again

    def of(self, value: Any, own: frozenset[str], depth: int) -> bytes:
        """`own` holds the packages whose code is the model's, and is followed."""
        if isinstance(value, _File):
            self.files.add(str(value))
        if isinstance(value, _SHOWN):
            plain = value.item() if isinstance(value, np.generic) else value
            return hashlib.sha256(plain if isinstance(plain, bytes) else ascii(plain).encode()).digest()
        if id(value) not in self.known and depth < _DEEPEST:
            self.known[id(value)] = value, b"cycle"
            code = value if isinstance(value, type | FunctionType) else type(value)
            if not is_library(code) and (not own or _is_model(value)):
                own |= {package_of(code)}
            parts = [self.of(part, own, depth + 1) for part in _contents(value, own)]
            self.known[id(value)] = value, hashlib.sha256(b"".join(parts)).digest()
        return self.known.get(id(value), (None, b"deep"))[1]


def _is_model(value: Any) -> bool:
    methods = ("predict", "transform", "get_params", "forward")
    called = callable(value) and not isinstance(value, type | FunctionType)
    return called or any(hasattr(type(value), method) for method in methods)


def _contents(value: Any, own: frozenset[str]) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple | deque | set | frozenset | np.ndarray) and not _is_model(value):
        yield from _items(value)
    elif (native := _native_state(value)) is not None:
        yield from native
    elif isinstance(value, os.PathLike):
        yield _file_or_text(value)
    elif isinstance(value, functools.partial):
        yield from (value.func, [_file_or_text(held) for held in value.args], _with_files(value.keywords))
    elif inspect.ismethod(value) or inspect.isbuiltin(value):
        yield from (value.__name__, value.__self__)
    elif isinstance(value, FunctionType):
        yield value.__name__
        if package_of(value) in own:
            yield from (_outline(value), _with_files(references.variables(value, scratch=False)))
        else:
            yield _with_files(references.variables(value, scratch=False, with_globals=False))
    elif isinstance(value, type):
        yield value.__name__
        yield _with_files(references.class_members(value)) if package_of(value) in own else None
    elif isinstance(value, ModuleType | np.ufunc):
        yield value.__name__ if is_library(value) or isinstance(value, np.ufunc) else None
    elif not isinstance(value, np.random.RandomState | np.random.Generator):
        yield from (type(value), _object_state(value, own))


def _items(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=_order) for part in (key, value[key])]
    if isinstance(value, set | frozenset):
        return sorted(value, key=_order)
    if not isinstance(value, np.ndarray):
        return list(value)
    if value.dtype.names:  # field by field, since the padding between fields is not initialised
        return [value[name] for name in value.dtype.names]
    return [value.shape, *(value.ravel() if value.dtype.kind in "OT" else (value.dtype.str, value.tobytes()))]


def _order(key: Any) -> str:
    return repr(key.item() if isinstance(key, np.generic) else key)


def _native_state(value: Any) -> list[Any] | None:
    """The state of objects that keep it outside their attributes, or beside much that is not state."""
    if scipy.sparse.issparse(value):
        return [value.shape, *scipy.sparse.find(value)]
    if is_pandas(value) or is_polars(value):
        return [list(value.columns), [value[name].to_numpy() for name in value.columns], getattr(value, "index", None)]
    if is_instance(value, "pandas.Series", "pandas.Index", "polars.Series"):
        return [value.to_numpy(), getattr(value, "index", None)]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if is_instance(value, "sklearn.neighbors.KDTree", "sklearn.neighbors.BallTree"):
        return [value.get_arrays()[0]]  # the rest counts queries
    if is_instance(value, "torch.Tensor"):
        return [value.detach().cpu().to_dense().double().numpy()]
    if is_instance(value, "torch.nn.Module"):
        settings = {name: held for name, held in references.attributes(value, scratch=False).items() if name[0] != "_"}
        settings.pop("training", None)
        weights = [dict(value.named_parameters(recurse=False)), dict(value.named_buffers(recurse=False))]
        return [type(value), settings, *weights, list(value.named_children())]
    if is_instance(value, "onnxruntime.InferenceSession"):
        model = value._model_bytes
        return [_file_or_text(value._model_path, any_suffix=True) if model is None else bytes(model)]
    return _booster_state(value)


def _booster_state(value: Any) -> list[Any] | None:
    if is_instance(value, "xgboost.Booster"):
        return [booster_text.xgboost_text(value)]
    if is_instance(value, "lightgbm.Booster"):
        return [booster_text.lightgbm_text(value)]
    if is_instance(value, "xgboost.XGBModel") and is_fitted(value):
        return [type(value), value.get_booster(), value.missing]
    if is_instance(value, "lightgbm.LGBMModel") and is_fitted(value):
        return [type(value), value.booster_, getattr(value, "classes_", None)]
    return None


def _object_state(value: Any, own: frozenset[str]) -> Any:
    package = package_of(type(value))
    if package in _NUMERIC_PACKAGES and not hasattr(value, "__dict__"):
        try:  # compiled classes, such as a tree
            return value.__reduce_ex__(2)[1:3]
        except TypeError:
            return None
    if package not in (*own, *_NUMERIC_PACKAGES) and not isinstance(value, SimpleNamespace):
        # A client, a logger or a lock is no part of the model, and changes as it is used.
        return getattr(value, "__dict__", {}).get("__wrapped__")
    state = {name: held for name, held in references.attributes(value, scratch=False).items() if name not in NOT_STATE}
    return state if package in _NUMERIC_PACKAGES and "kw_args" not in state else _with_files(state)


def _outline(function: FunctionType) -> list[Any]:
    """A function's constants, operators and method names. Unlike its bytecode, they outlast a version of Python."""
    outline: list[Any] = []
    steps = list(references.instructions(function.__code__))
    for step, following in zip(steps, [*steps[1:], steps[0]], strict=True):
        if step.opname in ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT") and following.opname != "CALL_KW":
            outline.extend(_file_or_text(atom) for atom in _atoms(step.argval))
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "COMPARE_OP"):
            outline.append(step.argval)
        elif step.opname in ("BINARY_OP", "UNARY_NEGATIVE", "UNARY_INVERT") and step.argrepr != "[]":
            outline.append(step.argrepr or step.opname)
    return outline


def _atoms(constant: Any) -> Iterator[Any]:
    if isinstance(constant, slice):
        constant = (constant.start, constant.stop, constant.step)
    if isinstance(constant, tuple | frozenset):
        for item in constant if isinstance(constant, tuple) else sorted(constant, key=repr):
            yield from _atoms(item)
    elif isinstance(constant, int | float | str):
        yield constant


def _with_files(named: Mapping[str, Any]) -> dict[str, Any]:
    def resolved(held: Any) -> Any:
        small = isinstance(held, dict) and len(held) < 100
        return {key: _file_or_text(item) for key, item in held.items()} if small else _file_or_text(held)

    return {name: resolved(held) for name, held in named.items()}


def _file_or_text(value: Any, *, any_suffix: bool = False) -> Any:
    """The digest of the model file that `value` names, or else `value`."""
    if not isinstance(value, str | os.PathLike):
        return value
    name = os.fsdecode(value)
    try:
        if (any_suffix or name.lower().endswith(_MODEL_FILES)) and Path(name).is_file():
            with Path(name).open("rb") as file:
                return _File(hashlib.file_digest(file, "sha256").hexdigest())
    except (OSError, ValueError):
        pass
    return name
