"""A fitted model as JSON, with its numbers set aside in pools. Each node that is not plain is {kind: content}."""

import functools
import math
from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import Bunch, check_array

from riskcert.errors import RiskcertError
from riskcert.learners.allowed import constant_name
from riskcert.learners.fitted import is_instance
from riskcert.learners.stored import classes, compiled
from riskcert.learners.stored.outside import OutsideParts
from riskcert.learners.stored.pools import NUMBER_TYPES, PoolWriter
from riskcert.models.booster_text import lightgbm_text, xgboost_text

SPARSE_CLASSES = ("csr_matrix", "csr_array", "csc_matrix", "csc_array")


class NotStorableError(RiskcertError):
    """A model holds something that an archive cannot carry."""


class Writer:
    def __init__(self, pools: PoolWriter, outside: OutsideParts) -> None:
        self.pools, self.outside = pools, outside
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
            return {"xgboost": self._text(xgboost_text(value))}
        if is_instance(value, "lightgbm.Booster"):
            return {"lightgbm": self._text(lightgbm_text(value))}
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
            if (digest := self.outside.digest_of(value)) is not None:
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
