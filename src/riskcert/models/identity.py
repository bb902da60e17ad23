"""Knows a function or a fitted object by a digest of its source text and its state."""

import ast
import contextlib
import datetime
import decimal
import enum
import functools
import hashlib
import inspect
import itertools
import linecache
import os
import re
import sys
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from riskcert.data.digest import digest_json
from riskcert.data.rows import is_pandas, is_polars
from riskcert.models import booster_text, references
from riskcert.models.references import NOT_STATE, PLAIN, is_instance, is_library, is_local, package_of

_SHOWN = (*PLAIN, range, slice, np.dtype, enum.Enum, decimal.Decimal, datetime.date, datetime.timedelta)
_NUMERIC_PACKAGES = ("sklearn", "scipy", "numpy", "pandas", "riskcert", "_loss")
_MODEL_FILES = (
    *(".onnx", ".ort", ".json", ".ubj", ".txt", ".model", ".bin", ".skops", ".pkl", ".pickle", ".joblib", ".cbm"),
    *(".pt", ".pth", ".ckpt", ".safetensors", ".h5", ".keras", ".tflite", ".npy", ".npz"),
)
_DEEPEST = 100
_SENT_SOURCES: ContextVar[Mapping[str, str]] = ContextVar("sources", default=MappingProxyType({}))


def model_digest(model: Any) -> str:
    """The SHA-256 by which a certificate or a journal knows a function or a fitted object.

    It covers the source text of the user's code, the values that this code refers to, the numbers and texts that an
    object holds, a booster's trees, a module's weights and the model files that the code names. It leaves out what
    predicting itself changes, such as counters and caches. It cannot see into an installed package or a hosted model.
    """
    return Digests(follows_local_code=True).of(model, frozenset(), 0).hex()


def sources_of(value: Any) -> dict[str, str]:
    """The source text of the user's functions in `value`, for `with_sources` in another process."""
    (digests := Digests(follows_local_code=True)).of(value, frozenset(), 0)
    return digests.sources


@contextlib.contextmanager
def with_sources(sources: Mapping[str, str]) -> Iterator[None]:
    """A function reaches a worker without its source, which may exist only in the sender's notebook."""
    token = _SENT_SOURCES.set(sources)
    try:
        yield
    finally:
        _SENT_SOURCES.reset(token)


class _File(str):
    """The digest of a file's content."""


class Unrepeatable(str):
    """A digest that an earlier release made from its own classes, so that only outputs can tell the model now."""


class Digests:
    result: type[str] = str  # what the digest of all that was walked is given as

    def __init__(self, *, follows_local_code: bool = False) -> None:
        """`follows_local_code` also covers the user's other modules, such as the one that holds a prompt."""
        self.follows_local_code = follows_local_code
        self.files: set[str] = set()
        self.sources: dict[str, str] = {}  # by the digest of the compiled code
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
            if not is_library(code) and (not own or _is_model(value) or (self.follows_local_code and is_local(code))):
                own |= {package_of(code)}
            parts = [self.of(part, own, depth + 1) for part in (*self._contents(value, own), *self.hidden_state(value))]
            self.known[id(value)] = value, hashlib.sha256(b"".join(parts)).digest()
        return self.known.get(id(value), (None, b"deep"))[1]

    def code(self, function: FunctionType) -> list[Any]:
        """Its source text, or else its compiled form, and the contents of the model files that it names."""
        codes = _codes(function.__code__)
        constants = [[held for held in code.co_consts if not isinstance(held, CodeType)] for code in codes]
        files = {file_or_text(held) for held in itertools.chain(*constants) if isinstance(held, str)}
        compiled = [constants, [(code.co_code, code.co_names) for code in codes]]
        place = [codes[0].co_qualname, codes[0].co_firstlineno, codes[0].co_linetable]
        key = Digests().of([compiled, place], frozenset(), 0).hex()
        if written := _SENT_SOURCES.get().get(key) or _source_text(function):
            self.sources[key] = written
        return [written or compiled, sorted(name for name in files if isinstance(name, _File))]

    def variables(self, function: FunctionType) -> dict[str, Any]:
        """The same whether or not the function has run its own import statements yet."""
        if local := is_local(function):
            references.run_imports(function)
        return references.variables(function, scratch=False, with_imports=local)

    def certified(self, value: Any, certificate: Any) -> list[Any]:
        """One of riskcert's models, by what every release reads from its archive, and never by its attributes."""
        task, decisions = certificate.task, [claim.decision for claim in certificate.claims]
        made_of = [certificate.recipe, certificate.data_digest, certificate.picks]  # they fix the rest of its decision
        names = [task.classes, [column.name for column in task.layout.columns]]
        own_class = None if is_library(type(value)) else type(value)
        return [certificate.predictor_digest, digest_json([decisions, made_of, names]), own_class]

    def hidden_state(self, value: Any) -> list[Any]:
        """What compiled objects hold outside their attributes."""
        if is_instance(value, "catboost.CatBoost"):
            return [dict(value.get_metadata()), value.get_leaf_values(), value.get_scale_and_bias()]
        if is_instance(value, "mlflow.pyfunc.PyFuncModel"):
            return [value.metadata.model_uuid]
        if is_instance(value, "torch.nn.Module") and "quantized" in type(value).__module__:
            return [value.state_dict()]  # its weights are packed, and are neither parameters nor buffers
        return []

    def _contents(self, value: Any, own: frozenset[str]) -> Iterator[Any]:
        if isinstance(value, Mapping | list | tuple | deque | set | frozenset | np.ndarray) and not _is_model(value):
            yield from _items(value)
        elif is_instance(value, "riskcert.estimators.serving.ServedModel") and hasattr(value, "certificate_"):
            yield from self.certified(value, value.certificate_)
        elif is_instance(value, "riskcert.protocol.certificate.Certificate"):
            yield from self.certified(value, value)
        elif (native := _native_state(value)) is not None:
            yield from native
        elif isinstance(value, os.PathLike):
            yield file_or_text(value)
        elif isinstance(value, functools.partial):
            yield from (value.func, [file_or_text(held) for held in value.args], _with_files(value.keywords))
        elif inspect.ismethod(value) or inspect.isbuiltin(value):
            yield from (value.__name__, value.__self__)
        elif isinstance(value, FunctionType):
            yield value.__name__
            if package_of(value) in own:
                yield from (self.code(value), _with_files(self.variables(value)))
            else:
                yield _with_files(references.variables(value, scratch=False, with_globals=False))
        elif isinstance(value, type):
            yield value.__name__
            yield _with_files(references.class_members(value)) if package_of(value) in own else None
        elif isinstance(value, ModuleType | np.ufunc):
            yield value.__name__ if is_library(value) or isinstance(value, np.ufunc) else None
        elif not isinstance(value, np.random.RandomState | np.random.Generator):
            yield from (type(value), _object_state(value, own))


# Opening an older archive sets the walk that its release made.
WALK: ContextVar[type[Digests]] = ContextVar("walk", default=Digests)


def _is_model(value: Any) -> bool:
    methods = ("predict", "transform", "get_params", "forward")
    called = callable(value) and not isinstance(value, type | FunctionType)
    return called or any(hasattr(type(value), method) for method in methods)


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
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
        return [value.shape, *sparse.find(value)]
    if is_pandas(value) or is_polars(value):
        return [list(value.columns), [value[name].to_numpy() for name in value.columns], getattr(value, "index", None)]
    if is_instance(value, "pandas.Series", "pandas.Index", "polars.Series"):
        return [value.to_numpy(), getattr(value, "index", None)]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if is_instance(value, "sklearn.neighbors.KDTree", "sklearn.neighbors.BallTree"):
        return [value.get_arrays()[0]]  # the rest counts queries
    if is_instance(value, "torch.Tensor"):
        return [(value.dequantize() if value.is_quantized else value).detach().cpu().to_dense().double().numpy()]
    if is_instance(value, "torch.nn.Module"):
        settings = {name: held for name, held in references.attributes(value, scratch=False).items() if name[0] != "_"}
        settings.pop("training", None)
        weights = [dict(value.named_parameters(recurse=False)), dict(value.named_buffers(recurse=False))]
        return [type(value), settings, *weights, list(value.named_children())]
    if is_instance(value, "onnxruntime.InferenceSession"):
        model = value._model_bytes
        return [file_or_text(value._model_path, any_suffix=True) if model is None else bytes(model)]
    return _booster_state(value)


def _booster_state(value: Any) -> list[Any] | None:
    if is_instance(value, "xgboost.Booster"):
        return [booster_text.xgboost_text(value)]
    if is_instance(value, "lightgbm.Booster"):
        return [booster_text.lightgbm_text(value)]
    if is_instance(value, "xgboost.XGBModel") and value.__sklearn_is_fitted__():
        return [type(value), value.get_booster(), value.missing]
    if is_instance(value, "lightgbm.LGBMModel") and value.__sklearn_is_fitted__():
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


def _source_text(function: FunctionType) -> str | None:
    """Without comments and layout. None if Python has no source, or the file has been edited since it was imported."""
    code = function.__code__
    # cloudpickle drops the name of the file from the code, and keeps that of the module.
    names = (code.co_filename, str(function.__globals__.get("__file__")))
    lines = next(filter(None, (linecache.getlines(name, function.__globals__) for name in names)), [])
    definitions, compiled = _parsed("".join(lines))
    if code not in compiled:
        return None
    # Several lambdas can share a line. This one is the smallest that holds all of its own positions.
    spans = [(a, c, b, d) for a, b, c, d in code.co_positions() if None not in (a, b, c, d) and (a, c) != (b, d)]
    found = [
        node
        for node in definitions
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == code.co_firstlineno
        and (not isinstance(node, ast.Lambda) or all(_holds(node, span) for span in spans))
    ]
    return min(map(ast.unparse, found), key=len, default=None)


def _holds(node: Any, span: tuple[Any, ...]) -> bool:
    return bool((node.lineno, node.col_offset) <= span[:2] and span[2:] <= (node.end_lineno, node.end_col_offset))


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> tuple[list[Any], set[CodeType]]:
    """The functions that a file defines, as syntax and as code."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            # A notebook compiles each statement of a cell by itself, which can give other bytecode.
            modules = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            compiled = {code for one in modules for code in _codes(compile(one, "", "exec", dont_inherit=True))}
    except (SyntaxError, ValueError):
        return [], set()
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    return [node for node in ast.walk(tree) if isinstance(node, kinds)], compiled


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for held in code.co_consts if isinstance(held, CodeType) for inner in _codes(held))]


def _with_files(named: Mapping[str, Any]) -> dict[str, Any]:
    def resolved(held: Any) -> Any:
        small = isinstance(held, dict) and len(held) < 100
        return {key: file_or_text(item) for key, item in held.items()} if small else file_or_text(held)

    return {name: resolved(held) for name, held in named.items()}


def file_or_text(value: Any, *, any_suffix: bool = False) -> Any:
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
