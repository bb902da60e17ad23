"""A fitted model as JSON and back, with its numbers set aside in pools. A node that is not plain is {kind: content}."""

import functools
import inspect
import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
import scipy.sparse
from sklearn.utils import Bunch, check_array

from riskcert.errors import CodeNeededError, RiskcertError
from riskcert.learners.allowed import constant_name, known_constant
from riskcert.learners.fitted import is_instance
from riskcert.learners.pinning import state_digest
from riskcert.learners.stored import classes, compiled, lightgbm_text, xgboost_json
from riskcert.learners.stored.pools import NUMBER_TYPES, PoolReader, PoolWriter, require
from riskcert.models import booster_text
from riskcert.models.identity import Unrepeatable

SPARSE_CLASSES = ("csr_matrix", "csr_array", "csc_matrix", "csc_array")


class NotStorableError(RiskcertError):
    """A model holds something that an archive cannot carry."""


class UserCode:
    """The user's own code inside a model. The file holds only its digest, and whoever loads passes it in again."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    @functools.cached_property
    def _by_digest(self) -> dict[str, Any]:
        # Two parts that share a digest could be mistaken for each other, so neither stands for it.
        found: dict[str, Any] = {}
        for part in self.parts:
            digest = state_digest(part)
            found[digest] = part if _same(found.get(digest, part), part) else None
        return found

    @functools.cached_property
    def _unrepeatable(self) -> Iterator[Any]:
        """Parts whose stored digests cannot be had are taken in order. The model's outputs show a wrong match."""
        parts = {id(part): part for part in self.parts if isinstance(state_digest(part), Unrepeatable)}
        return iter(parts.values())

    def digest_of(self, value: Any) -> str | None:
        """The digest that stands for `value`, if it is one of the parts or an unchanged copy of one."""
        if not any(type(part) is type(value) for part in self.parts):
            return None
        digest = state_digest(value)
        return digest if _same(self._by_digest.get(digest), value) else None

    def named(self, digest: str) -> Any:
        if digest not in self._by_digest:
            self._by_digest[digest] = next(self._unrepeatable, None)
        if self._by_digest[digest] is None:
            raise CodeNeededError(
                "The stored model uses code that is not part of it. Pass in the estimator that it was fitted with."
            )
        return self._by_digest[digest]


def _same(first: Any, second: Any) -> bool:
    """A digest leaves some state out, so a copy must be shown to have learnt nothing at all."""
    if first is second:
        return True
    if type(first) is not type(second) or inspect.isfunction(first):
        return False
    try:
        return bool(joblib.hash(first) == joblib.hash(second))
    except Exception:  # it cannot be pickled
        return False


class Writer:
    def __init__(self, pools: PoolWriter, user_code: UserCode) -> None:
        self.pools, self.user_code = pools, user_code
        self.written: dict[int, tuple[int, Any]] = {}  # with the object, so that its id is not used again

    def write(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return self._list(value)
        if kind is tuple:
            return {"tuple": self._list(list(value))}
        if kind in (set, frozenset):
            return {"set": self._list(sorted(value, key=repr))}
        if kind in (slice, range):
            return {kind.__name__: self._list([value.start, value.stop, value.step])}
        if kind in (dict, OrderedDict, defaultdict, Bunch):
            return {"bunch" if kind is Bunch else "dict": [self._list(list(value)), self._list(list(value.values()))]}
        if kind in (np.ndarray, np.memmap):
            return self._array(value)
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value))}
        return self._other(value)

    def _list(self, values: list[Any]) -> Any:
        if len(values) > 1 and isinstance(values[0], np.number) and len(set(map(type, values))) == 1:
            return {"scalars": self._array(np.array(values))}
        return [self.write(item) for item in values]

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.name in NUMBER_TYPES:
            return {"array": self.pools.put(array)}
        if array.dtype.kind not in "OU":
            raise NotStorableError(f"The model cannot be stored, because it holds an array of {array.dtype}.")
        return {"objects" if array.dtype.kind == "O" else "texts": [array.shape, self._list(array.ravel().tolist())]}

    def _other(self, value: Any) -> Any:
        if (constant := constant_name(value)) is not None:
            return {"constant": constant}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # only training draws from it
        if isinstance(value, np.dtype) and value.name in (*NUMBER_TYPES, "object"):
            return {"dtype": value.name}
        if scipy.sparse.issparse(value):
            matrix = value if type(value).__name__ in SPARSE_CLASSES else value.tocsr()
            return {"sparse": [type(matrix).__name__, *self._list([matrix.shape, *_sparse_parts(matrix)])]}
        if is_instance(value, "pandas.Index"):
            return self._array(value.to_numpy())
        if isinstance(value, functools.partial) and value.func is check_array and not value.args:
            return {"check_array": self.write(value.keywords)}
        if is_instance(value, "xgboost.Booster"):
            return {"xgboost": self._text(booster_text.xgboost_text(value))}
        if is_instance(value, "lightgbm.Booster"):
            return {"lightgbm": self._text(booster_text.lightgbm_text(value))}
        if (helper := compiled.helper_arguments(value)) is not None:
            return {"helper": self.write(helper)}
        return self._object(value)

    def _text(self, text: str) -> Any:
        return self.pools.put(np.frombuffer(text.encode(), np.uint8))

    def _object(self, value: Any) -> Any:
        if id(value) in self.written:
            return {"same": self.written[id(value)][0]}
        cls: Any = type(value)
        name = classes.name_of(cls)
        if name is None:
            if (digest := self.user_code.digest_of(value)) is not None:
                return {"outside": digest}
            raise NotStorableError(
                f"The model cannot be stored, because it holds {getattr(value, '__qualname__', type(value).__name__)}, "
                "which is not part of scikit-learn, XGBoost or LightGBM, or has no stored form."
            )
        state = compiled.taken_apart(value, classes.state_of(value))
        node = {"object": [name, {attribute: self.write(held) for attribute, held in state.items()}]}
        self.written[id(value)] = len(self.written), value
        return node


def _sparse_parts(matrix: Any) -> list[np.ndarray]:
    filled = matrix.indptr[-1]
    return [matrix.data[:filled], matrix.indices[:filled], matrix.indptr]


class Reader:
    """The inverse of `Writer`. It trusts nothing that it reads."""

    def __init__(self, pools: PoolReader, user_code: UserCode) -> None:
        self.pools, self.user_code = pools, user_code
        self.objects: list[Any] = []

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        match kind:
            case "array":
                return self.pools.take(content)
            case "object":
                return self._object(*content)
            case "same":
                return self.objects[content]
            case "outside":
                return self.user_code.named(content)
            case "xgboost" | "lightgbm":
                library = xgboost_json if kind == "xgboost" else lightgbm_text
                return library.booster_from(self.pools.take(content).tobytes().decode())
        return _built(kind, self.read(content))

    def _object(self, name: str, attributes: dict[str, Any]) -> Any:
        cls = classes.class_named(name)
        built = classes.object_from(cls, {attribute: self.read(held) for attribute, held in attributes.items()})
        compiled.put_together(built)
        self.objects.append(built)
        return built


def _built(kind: str, content: Any) -> Any:
    match kind, content:
        case "float", "nan" | "inf" | "-inf":
            return float(content)
        case "tuple", list():
            return tuple(content)
        case "set", list():
            return frozenset(content)
        case "slice" | "range", [_, _, _]:
            return (slice if kind == "slice" else range)(*content)
        case "dict" | "bunch", [list(keys), list(values)]:
            pairs = dict(zip(keys, values, strict=True))
            return pairs if kind == "dict" else Bunch(**pairs)
        case "scalar", np.ndarray():
            return content[()]
        case "scalars", np.ndarray():
            return list(content)
        case "objects", [list(shape), list(items)]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "texts", [list(shape), list(items)]:
            return np.array(items, str).reshape(shape)
        case "constant", str() if known_constant(content) is not None:
            return known_constant(content)
        case "dtype", str() if content in (*NUMBER_TYPES, "object"):
            return np.dtype(content)
        case "sparse", [str(name), shape, data, indices, starts] if name in SPARSE_CLASSES:
            matrix = getattr(scipy.sparse, name)((data, indices, starts), shape=shape)
            matrix.check_format(full_check=True)
            require((np.diff(matrix.indptr) >= 0).all(), "a sparse matrix has rows out of order")
            return matrix
        case "check_array", dict():
            return functools.partial(check_array, **content)
        case "helper", [str(name), dict(arguments)]:
            return compiled.helper_from(name, arguments)
    return require(False, f"it holds a part of the kind {kind!r:.40}, which this version does not know")
