"""The inverse of `writing`. Everything read is untrusted."""

import functools
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import Bunch, check_array

from riskcert.learners.allowed import known_constant
from riskcert.learners.stored import classes, compiled, lightgbm_text, xgboost_json
from riskcert.learners.stored.outside import OutsideParts
from riskcert.learners.stored.pools import NUMBER_TYPES, PoolReader, require
from riskcert.learners.stored.writing import SPARSE_CLASSES


class Reader:
    def __init__(self, pools: PoolReader, outside: OutsideParts) -> None:
        self.pools, self.outside = pools, outside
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
                return self.outside.named(content)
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
