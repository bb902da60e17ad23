"""Model files, told by their contents. None but a pickle can run code, and a pickle is never opened from an archive."""

import contextlib
import io
import re
from typing import Any

import joblib

from riskcert.errors import MissingExtraError, RiskcertError, import_extra
from riskcert.learners import stored
from riskcert.learners.finished.levels import onnx_levels

_STARTS = {
    "xgboost": rb'(\xef\xbb\xbf)?\s*\{\s*"(learner|version)"|\{L\0{7}\x07(learner|version)',
    "lightgbm": rb"(\xef\xbb\xbf)?tree\r?\n",
    "skops": rb"PK\x03\x04",
    "onnx": rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",
    "pickle": rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ",  # joblib compresses in several ways
}
_TRUSTED_IN_SKOPS = ("sklearn", "numpy", "scipy", "xgboost", "lightgbm", "collections")


def format_of(content: bytes) -> str:
    found = next((name for name, start in _STARTS.items() if re.match(start, content[:256])), None)
    if found is None or (found == "skops" and b"schema.json" not in content):
        raise RiskcertError(
            "It is no model file that riskcert reads. "
            "Save the model as XGBoost JSON or UBJSON, LightGBM text, ONNX or skops."
        )
    return found


def read_model(content: bytes, *, allow_pickle: bool = False) -> Any:
    kind = format_of(content)
    if kind == "pickle" and not allow_pickle:
        raise RiskcertError(
            "It is a pickle, and opening one runs any code that it holds. If you trust it, give --allow-pickle "
            "(allow_pickle=True); or save the model as skops or ONNX."
        )
    try:
        return {"xgboost": _xgboost, "lightgbm": _lightgbm, "onnx": _onnx, "skops": _skops, "pickle": _pickle}[kind](
            content
        )
    except (RiskcertError, MissingExtraError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise RiskcertError(
            f"It cannot be read as {kind} ({str(error).strip().splitlines()[:1]}). Save it again."
        ) from error


def _checked(booster: Any) -> Any:
    """Storing and restoring checks the indices that compiled code will trust."""
    with contextlib.suppress(stored.NotStorableError):
        stored.from_arrays(stored.to_arrays(booster))
    return booster


def _xgboost(content: bytes) -> Any:
    booster = import_extra("xgboost", "xgboost").Booster()
    booster.load_model(bytearray(content.removeprefix(b"\xef\xbb\xbf").lstrip()))
    return _checked(booster)


def _lightgbm(content: bytes) -> Any:
    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    if "end of trees" not in text:
        raise ValueError("it is cut short")
    # Without the sizes LightGBM reads the trees in turn, and raises where it would else abort the process.
    return _checked(import_extra("lightgbm", "lightgbm").Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text)))


def _onnx(content: bytes) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    if any(one.type == "tensor(string)" for one in session.get_inputs()):
        session.known_texts = onnx_levels(content)
    return session


def _skops(content: bytes) -> Any:
    skops = import_extra("skops.io", "skops")
    unusual = skops.get_untrusted_types(data=content)
    try:
        if foreign := [name for name in unusual if name.partition(".")[0] not in _TRUSTED_IN_SKOPS]:
            raise stored.NotStorableError(foreign[0])
        model = skops.loads(content, trusted=unusual)
        return stored.from_arrays(stored.to_arrays(model)) if unusual else model
    except stored.NotStorableError as error:
        raise RiskcertError(
            f"It holds code that riskcert will not run from a file ({error!s:.120}). "
            "Load it yourself, and call certify from Python."
        ) from None


def _pickle(content: bytes) -> Any:
    return joblib.load(io.BytesIO(content))
