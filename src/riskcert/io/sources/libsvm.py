"""Read LIBSVM's lines of label index:value with scikit-learn."""

import io
import math
import re

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import damaged
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.record import Reading, feature_names

_NUMBER = rb"[-+]?[0-9.]++(?:[eE][-+]?[0-9]++)?"
_LINE = re.compile(rb"\s*%s(?:\s+qid:[0-9]+)?(?:\s+[0-9]++:%s)*+\s*" % (_NUMBER, _NUMBER))
_TIMES_ONLY = re.compile(rb"\s*\S+(?:\s+[0-9]{1,2}:[0-5][0-9])*\s*")


def is_libsvm(text: bytes) -> bool:
    lines = [kept for line in text[: 1 << 20].split(b"\n", 50)[:50] if (kept := line.partition(b"#")[0].strip())]
    whole = lines[:-1] if len(text) > 1 << 20 and len(lines) > 1 else lines
    return all(map(_LINE.fullmatch, whole)) and not all(map(_TIMES_ONLY.fullmatch, whole))


def read_libsvm(text: bytes, reading: Reading | None, *, sparse: bool) -> RawArrays:
    """The format leaves out zeros, so one file may not show how many features there are, nor whether 0 is the first.

    A finished model gets `sparse` rows, as scikit-learn loads them: to XGBoost, an absent entry is a missing value.
    """
    from sklearn.datasets import load_svmlight_file

    with damaged("LIBSVM"):
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    uses_zero = bool(X.nnz and X.indices.min() == 0) or re.search(rb"\s0:", text) is not None
    first = 0 if uses_zero or (reading and reading["dialect"].get("first_index") == 0) else 1
    if uses_zero and reading and reading["dialect"].get("first_index") == 1:
        raise RiskcertError("It has a feature 0, and the training file counted from 1. Number them alike.")
    width = max(X.shape[1] - first, _recorded_width(reading))
    limits.check_shape(X.shape[0], width)
    if not sparse and X.shape[0] * width > max(limits.FREE_CELLS, limits.MAX_PADDING_RATIO * X.nnz):
        raise RiskcertError(
            f"Its {X.shape[0]:,} rows of {width:,} features are nearly all zeros, past the limit on empty space. "
            "Load it with scikit-learn, and fit the sparse matrix from Python."
        )
    X.resize(X.shape[0], width + first)
    notes = ["Read it as LIBSVM, so the first field of each line is the target."]
    return RawArrays(
        (X if sparse else X.toarray())[:, first:], y, {"format": "libsvm", "first_index": first}, notes=notes
    )


def _recorded_width(reading: Reading | None) -> int:
    if reading is None:
        return 1
    return len(feature_names(reading)) if reading["kind"] == "table" else math.prod(reading.get("shape") or [1])
